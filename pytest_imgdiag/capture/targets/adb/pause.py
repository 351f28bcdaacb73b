"""Stops processes under a lease, which the device itself ends if this host stops renewing it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from threading import Event, Thread

from pytest_imgdiag.capture.targets.adb.device import Device
from pytest_imgdiag.capture.targets.adb.link import Deadline, ShellStream
from pytest_imgdiag.capture.targets.adb.root import RootShell
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.text import printable

LEASE_SECONDS = 5
NO_SUCH_PROCESS = "No such process"
_RENEWAL_SECONDS = 0.5
_RENEW, _RELEASE = "+", "x"

# adbd answers a closed connection with SIGHUP and the end of input. A link that has merely gone
# silent gives neither, hence the timeout. Either way the script goes on to SIGCONT.
# Only the signals go through su, as some builds of it pass no input on. Android's shell is mksh;
# that of adbd on Linux may have no `read -t`.
_KEEPER = """trap '' HUP INT PIPE TERM
if [ "$KSH_VERSION" ]; then next() {{ read -t {lease} c; }}
else next() {{ c=$(timeout -s KILL {lease} sh -c 'read c; echo "$c"'); }}
fi
{stop} </dev/null 2>&1
echo stopped
while c=; next; [ "$c" = {renew} ]; do :; done
{resume} </dev/null >/dev/null 2>&1 && echo "resumed by $c"
"""


@contextmanager
def stopped(shell: RootShell, pids: Sequence[int]) -> Iterator[None]:
    """Keep the processes stopped for the block, or raise if they resumed before its end."""
    device, numbers = shell.device, " ".join(f"{pid:d}" for pid in pids)
    # A process that has exited is no failure to resume.
    stop, resume = f"kill -s STOP {numbers}", f"kill -s CONT {numbers};true"
    script = _KEEPER.format(
        stop=shell.command(stop), resume=shell.command(resume), lease=LEASE_SECONDS, renew=_RENEW
    )
    deadline = device.deadline()
    with device.link_errors(deadline):
        keeper = device.start(script, deadline)
    with closing(keeper):
        try:
            with _renewing(keeper):
                _confirm_stop(device, keeper, deadline)
                yield
        finally:
            was_held = _release(shell, keeper)
            if not was_held:
                # The keeper may have been killed before it could resume them.
                with suppress(MeasurementError):
                    shell.run(resume, timeout=LEASE_SECONDS)
    if not was_held:
        raise MeasurementError(
            f"the link that kept the processes on {device.label} paused was lost, so they may have "
            "run during the capture; check the connection and capture again"
        )


def _confirm_stop(device: Device, keeper: ShellStream, deadline: Deadline) -> None:
    """A sleeping process that was refused the signal would otherwise pass for a stopped one."""
    with device.link_errors(deadline):
        said = keeper.read_until(b"stopped\n", deadline)
    lines = ["the shell ended"] if said is None else said.decode(errors="replace").splitlines()
    if refusals := [line for line in lines if line and NO_SUCH_PROCESS not in line]:
        raise MeasurementError(
            f"could not stop the processes on {device.label}: {printable(refusals[0])}"
        )


@contextmanager
def _renewing(keeper: ShellStream) -> Iterator[None]:
    ended = Event()

    def renew() -> None:
        # A broken link shows when the lease is released.
        with suppress(OSError):
            while not ended.wait(_RENEWAL_SECONDS):
                keeper.write(f"{_RENEW}\n".encode())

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
        keeper.write(f"{_RELEASE}\n".encode())
        return keeper.read_until(f"resumed by {_RELEASE}\n".encode(), deadline) is not None
    return False
