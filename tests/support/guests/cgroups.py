"""A guest's control groups, through which Android too swaps apps out and freezes them."""

from contextlib import contextmanager


class Cgroup:
    def __init__(self, guest, name):
        self._guest = guest
        self._folder = f"/sys/fs/cgroup/{name}"
        self._reclaim = f"echo 1G swappiness=200 >{self._folder}/memory.reclaim"
        # Starts the command that follows it in this group.
        self.prefix = ["sh", "-c", f'echo $$ >{self._folder}/cgroup.procs && exec "$@"', "sh"]
        guest.shell(f"mkdir -p {self._folder}")

    def add(self, pid):
        """Pages stay charged to the group in which they were first written."""
        self._guest.shell(f"echo {pid} >{self._folder}/cgroup.procs")

    def swap_out(self):
        """Every page that is charged to this group, for all the processes that share it."""
        # The write fails once there is no more to reclaim.
        self._guest.shell(f"{self._reclaim}; true")

    def swapping_out(self):
        """For the block, as on a device that is short of memory."""
        return self._guest.process("sh", "-c", f"while :; do {self._reclaim}; sleep 1; done 2>&-")

    def is_frozen(self):
        return "frozen 1" in self._guest.shell(f"cat {self._folder}/cgroup.events")

    @contextmanager
    def frozen(self):
        wait = f"until grep -q 'frozen 1' {self._folder}/cgroup.events; do sleep 0.05; done"
        self._guest.shell(f"echo 1 >{self._folder}/cgroup.freeze; {wait}")
        try:
            yield
        finally:
            self._guest.shell(f"echo 0 >{self._folder}/cgroup.freeze")


def swap_everything_in(guest):
    """Shared pages come back shared."""
    guest.shell("swapoff /dev/zram0 && swapon /dev/zram0")
