"""An adb device with a kernel of its own, under QEMU's software emulation.

It has zram, the cgroup freezer and kprobes, and on arm64 16 KiB pages. Its tools are busybox's.
"""

import shlex
import subprocess
from contextlib import contextmanager
from string import ascii_lowercase

from tests.adb.debian_packages import run, unpacked_packages
from tests.adb.sandbox import SERVER_PORT, Sandbox, wait_until
from tests.capture import puppet
from tests.support.guests.disks import ADBD_PORT, READY, make_disk, system_files
from tests.support.host_art import ArtProcess
from tests.support.mapped_image import DELTA, MappedZygote, mapper_arguments

# What the stand-ins for a zygote need.
PYTHON = ("python3-minimal", "libpython3-stdlib")

_MACHINES = {
    "amd64": "qemu-system-x86_64 -machine q35 -cpu max",
    "arm64": "qemu-system-aarch64 -machine virt -cpu neoverse-n1",
}
_CONSOLES = {"amd64": "ttyS0", "arm64": "ttyAMA0"}
_BOOT_SECONDS = 600


@contextmanager
def booted(architecture, packages=(), folders=()):
    """A guest with these further Debian packages, and copies of these folders at the same paths.

    It runs in a sandbox of its own. What it writes is thrown away.
    """
    system = system_files(architecture, packages)
    with Sandbox(unpacked_packages()) as sandbox:
        sandbox.start()
        disks = [sandbox.folder / f"{number}.img" for number in range(len(folders))]
        for folder, disk in zip(folders, disks, strict=True):
            make_disk(folder, disk)
        guest = Guest(sandbox, _boot(sandbox, architecture, system, disks))
        for letter, folder in zip(ascii_lowercase[1:], folders, strict=False):
            path = shlex.quote(str(folder))
            guest.shell(f"mkdir -p {path} && mount -t ext4 /dev/vd{letter} {path}")
        yield guest


def _boot(sandbox, architecture, system, disks):
    console = sandbox.folder / "console.log"
    console.touch()
    options = f"console={_CONSOLES[architecture]} quiet panic=-1 mitigations=off cryptomgr.notests"

    def command(port):
        words = f"""{_MACHINES[architecture]} -accel tcg -m 1024 -nodefaults -display none
            -netdev user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:{ADBD_PORT}
            -device virtio-net-pci,netdev=net,romfile= -snapshot -no-reboot""".split()
        words += ["-kernel", system / "vmlinuz", "-initrd", system / "initrd.cpio"]
        for disk in (system / "root.img", *disks):
            words += ["-drive", f"file={disk},format=raw,if=virtio"]
        return [*words, "-serial", f"file:{console}", "-append", options]

    def wait_for_boot(emulator):
        def is_ready():
            printed = console.read_text(errors="replace")
            assert emulator.poll() is None, printed
            return READY in printed

        wait_until(is_ready, _BOOT_SECONDS)

    return sandbox.emulated_device(command, wait_for_boot)


class Guest:
    """Pids are those inside it."""

    def __init__(self, sandbox, serial):
        self.serial = serial
        self._sandbox = sandbox
        self._adb = sandbox.adb_command(serial)

    @contextmanager
    def attached(self, monkeypatch):
        """For the block, this is the only device that adb clients see."""
        with self._sandbox.network():
            monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(SERVER_PORT))
            yield self

    def shell(self, script):
        """Run a script that must succeed, and return what it printed."""
        return run(*self._adb, "shell", "-n", script)

    def push(self, source, destination):
        """Copy a file or a folder in."""
        run(*self._adb, "push", source, destination)

    def pull(self, source, destination):
        run(*self._adb, "pull", source, destination)

    @contextmanager
    def process(self, *command):
        """Yields the pid of a command, and the pipes to it. It and its forks end with the block."""
        script = f"echo $$; exec {shlex.join(map(str, command))}"
        with subprocess.Popen(
            [*self._adb, "shell", "-T", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            pid = int(process.stdout.readline())
            try:
                yield pid, process
            finally:
                # adbd gives each command a session and a process group of its own.
                self.shell(f"kill -s KILL -- -{pid}; true")

    @contextmanager
    def zygote(self, art, *tasks, image="", cgroup=None):
        """Real ART, on amd64. The guest must have the runtime's folder."""
        command = ["env", f"ART_IMAGE={image}", art.root / "bin/run-zygote", *tasks]
        with self.process(*(cgroup.prefix if cgroup else ()), *command) as (pid, process):
            zygote = ArtProcess(process)
            zygote.pid = pid
            yield zygote

    @contextmanager
    def mapped_zygote(self, image, folder, delta=DELTA):
        """The guest must have the image's folder and ``PYTHON``. ``folder`` is scratch space."""
        arguments = mapper_arguments(image, folder, delta)
        self.push(f"{folder}/.", folder)
        with self.process("python3", *arguments) as (pid, process):
            assert process.stdout.readline() == "ready\n"
            zygote = MappedZygote(process, delta)
            zygote.pid = pid
            yield zygote

    @contextmanager
    def puppet(self):
        """The guest must have the packages ``PYTHON``."""
        with self.process("python3", *puppet.COMMAND[1:]) as (pid, process):
            started = puppet.Puppet(process)
            started.pid = pid
            yield started
