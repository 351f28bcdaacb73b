"""A script that runs on this machine until its input ends, as it does when this process dies."""

import select
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from pytest_imgdiag.capture.targets.base import Output, RunningScript
from pytest_imgdiag.errors import MeasurementError

TIMEOUT_SECONDS = 300


@contextmanager
def local_script(script: str) -> Iterator[RunningScript]:
    # Nobody reads its errors while it runs, and a pipe would fill.
    with tempfile.TemporaryFile() as errors:
        running = _LocalScript(script, errors)
        try:
            yield running
        finally:
            running.wait_for_clean_up()


class _LocalScript(RunningScript):
    def __init__(self, script: str, errors: IO[bytes]) -> None:
        self._errors = errors
        self._is_finishing = False
        # In a session of its own, Ctrl-C does not reach it before it has cleaned up.
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", script],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )

    def first_line(self) -> bytes:
        assert self._process.stdout
        waiting = select.poll()
        waiting.register(self._process.stdout, select.POLLIN)
        if not waiting.poll(TIMEOUT_SECONDS * 1000):
            raise MeasurementError(f"the recorder did not start in {TIMEOUT_SECONDS} s")
        line: bytes = self._process.stdout.readline()
        return line

    def finish(self) -> Output:
        self._is_finishing = True
        try:
            # A fork of this process would keep the pipe open, so a line ends the input too.
            stdout, _ = self._process.communicate(b"\n", TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise MeasurementError(f"the recorder did not end in {TIMEOUT_SECONDS} s") from None
        self._errors.seek(0)
        return Output(self._process.returncode, stdout, self._errors.read())

    def wait_for_clean_up(self) -> None:
        if not self._is_finishing:
            self.finish()
