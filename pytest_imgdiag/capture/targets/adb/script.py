"""A script that runs as root on a device until this host ends it, or is gone."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from pytest_imgdiag.capture.targets.adb import lease
from pytest_imgdiag.capture.targets.adb.link import Deadline
from pytest_imgdiag.capture.targets.adb.root import RootShell
from pytest_imgdiag.capture.targets.base import Output, RunningScript
from pytest_imgdiag.errors import MeasurementError

LEASE_SECONDS = 20

_IGNORE_SIGNALS = "trap '' HUP INT PIPE TERM"
# Some builds of su pass no input on, so the script's input comes from a loop that watches a keeper.
_WHILE_KEPT = "{ignore}; while [ -d /proc/{keeper:d} ]; do sleep 0.2; done | {{ {script}\n}}"


@contextmanager
def leased_script(shell: RootShell, script: str) -> Iterator[RunningScript]:
    with ExitStack() as stack:
        yield _LeasedScript(stack, shell, script)


class _LeasedScript(RunningScript):
    def __init__(self, stack: ExitStack, shell: RootShell, script: str) -> None:
        self._device = device = shell.device
        self._first_line = b""
        self._is_released = False
        deadline = Deadline(device.timeout)
        with device.link_errors(deadline):
            keeping = f'echo $$\n{lease.wait_for_end(LEASE_SECONDS)}\necho "ended by $c"'
            self._keeper = stack.enter_context(closing(device.start(keeping, deadline)))
            self._renewal = stack.enter_context(ExitStack())
            self._renewal.enter_context(lease.renewing(self._keeper))
            if not (pid := self._keeper.read_until(b"\n", deadline) or b"").isdigit():
                raise ConnectionError("the shell ended")
            kept = _WHILE_KEPT.format(ignore=_IGNORE_SIGNALS, keeper=int(pid), script=script)
            command = f"{_IGNORE_SIGNALS}; {shell.command(kept)} </dev/null"
            self._stream = stack.enter_context(closing(device.start(command, deadline)))
        stack.callback(self._wait_for_clean_up)

    def first_line(self) -> bytes:
        deadline = self._patient_deadline()
        with self._device.link_errors(deadline):
            line = self._stream.read_until(b"\n", deadline)
        self._first_line = b"" if line is None else line + b"\n"
        return self._first_line

    def finish(self) -> Output:
        self._is_released = True
        self._renewal.close()
        if not lease.release(self._device, self._keeper, LEASE_SECONDS):
            raise MeasurementError(
                f"the link that kept a command running on {self._device.label} was lost; "
                "check the connection and try again"
            )
        deadline = self._patient_deadline()
        with self._device.link_errors(deadline):
            output = self._stream.finish(deadline)
        return output._replace(stdout=output.stdout.removeprefix(self._first_line))

    def _wait_for_clean_up(self) -> None:
        # Without a link, the script ends by itself when the lease does.
        if not self._is_released:
            with suppress(MeasurementError):
                self.finish()

    def _patient_deadline(self) -> Deadline:
        """Return a deadline that allows silence, as a recorder is silent while it reads symbols."""
        return Deadline(self._device.timeout, allows_silence=True)
