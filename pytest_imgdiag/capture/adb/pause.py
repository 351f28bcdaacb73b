"""Stops processes under a lease, which the device itself ends if this host stops renewing it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from threading import Event, Thread

from pytest_imgdiag.capture.adb.link import Deadline, ShellStream
from pytest_imgdiag.capture.adb.root import RootShell
from pytest_imgdiag.errors import MeasurementError

LEASE_SECONDS = 5
_RENEWAL_SECONDS = 0.5
_RENEW, _RELEASE = "+", "x"

# adbd answers a closed connection with SIGHUP and the end of input. A link that has merely gone
# silent gives neither, hence the timeout. Either way the script goes on to SIGCONT.
_KEEPER = """trap '' HUP INT PIPE TERM
kill -s STOP {pids} 2>/dev/null
echo stopped
while c=$(timeout -s KILL {lease} dd bs=1 count=1 2>/dev/null); [ "$c" = {renew} ]; do :; done
kill -s CONT {pids} 2>/dev/null
echo "resumed by $c"
"""


@contextmanager
def stopped(shell: RootShell, pids: Sequence[int]) -> Iterator[None]:
    """Keep the processes stopped for the block, or raise if they resumed before its end."""
    device, numbers = shell.device, " ".join(f"{pid:d}" for pid in pids)
    script = _KEEPER.format(pids=numbers, lease=LEASE_SECONDS, renew=_RENEW)
    deadline = device.deadline()
    with device.link_errors(deadline):
        keeper = device.start(shell.command(script), deadline)
    with closing(keeper):
        try:
            with _renewing(keeper):
                with device.link_errors(deadline):
                    has_started = keeper.wait_for(b"stopped\n", deadline)
                if not has_started:
                    raise MeasurementError(f"could not stop the processes on {device.label}")
                yield
        finally:
            was_held = _release(shell, keeper)
            if not was_held:
                # The keeper may have been killed before it could resume them.
                with suppress(MeasurementError):
                    shell.run(f"kill -s CONT {numbers}", timeout=LEASE_SECONDS)
    if not was_held:
        raise MeasurementError(
            f"the link that kept the processes on {device.label} paused was lost, so they may have "
            "run during the capture; check the connection and capture again"
        )


@contextmanager
def _renewing(keeper: ShellStream) -> Iterator[None]:
    ended = Event()

    def renew() -> None:
        # A broken link shows when the lease is released.
        with suppress(OSError):
            while not ended.wait(_RENEWAL_SECONDS):
                keeper.write(_RENEW.encode())

    thread = Thread(target=renew, name="imgdiag-pause", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _release(shell: RootShell, keeper: ShellStream) -> bool:
    """Whether the keeper confirms that it held the processes until now."""
    deadline = Deadline(LEASE_SECONDS)
    with suppress(MeasurementError), shell.device.link_errors(deadline):
        keeper.write(_RELEASE.encode())
        return keeper.wait_for(f"resumed by {_RELEASE}\n".encode(), deadline)
    return False
