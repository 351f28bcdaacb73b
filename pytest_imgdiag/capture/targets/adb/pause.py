"""Stops processes under a lease, which the device itself ends if this host stops renewing it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from pytest_imgdiag.capture.targets.adb import lease
from pytest_imgdiag.capture.targets.adb.device import Device
from pytest_imgdiag.capture.targets.adb.link import Deadline, ShellStream
from pytest_imgdiag.capture.targets.adb.root import RootShell
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.text import printable

LEASE_SECONDS = 5
NO_SUCH_PROCESS = "No such process"

# However the lease ends, the script goes on to SIGCONT.
# Only the signals go through su, as some builds of it pass no input on.
_KEEPER = """trap '' HUP INT PIPE TERM
{stop} </dev/null 2>&1
echo stopped
{wait}
{resume} </dev/null >/dev/null 2>&1 && echo "resumed by $c"
"""


@contextmanager
def stopped(shell: RootShell, pids: Sequence[int]) -> Iterator[None]:
    """Keep the processes stopped for the block, or raise if they resumed before its end."""
    device, numbers = shell.device, " ".join(f"{pid:d}" for pid in pids)
    # A process that has exited is no failure to resume.
    stop, resume = f"kill -s STOP {numbers}", f"kill -s CONT {numbers};true"
    script = _KEEPER.format(
        stop=shell.command(stop),
        resume=shell.command(resume),
        wait=lease.wait_for_end(LEASE_SECONDS),
    )
    deadline = device.deadline()
    with device.link_errors(deadline):
        keeper = device.start(script, deadline)
    with closing(keeper):
        try:
            with lease.renewing(keeper):
                _confirm_stop(device, keeper, deadline)
                yield
        finally:
            was_held = lease.release(device, keeper, LEASE_SECONDS)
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
