"""Sends ``programs/reader.c`` to a device, where one process of it serves many requests.

The program is written to a private folder, opened by a shell that stays (its keeper), and deleted
at once. It is run through the keeper's ``/proc/PID/fd``, so no ending can leave a file behind: not
even a reboot. The keeper exits when its connection closes, or when it has not been needed for a
while.
"""

import os
import shlex
import struct
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import resources
from itertools import groupby

from pytest_imgdiag.capture.targets.adb import lease
from pytest_imgdiag.capture.targets.adb.batch import (
    MAX_SCRIPT_SIZE,
    Copy,
    Result,
    ShellStep,
    batches,
    run_steps,
)
from pytest_imgdiag.capture.targets.adb.device import with_retries
from pytest_imgdiag.capture.targets.adb.root import RootShell
from pytest_imgdiag.capture.targets.procfs import parse_stats
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.text import printable

IDLE_SECONDS = 20

# By the start of Android's name for the ABI, or of what `uname -m` says.
_PROGRAMS = {
    "arm64": "arm64",
    "aarch64": "arm64",
    "arm": "arm",
    "x86_64": "x86_64",
    "x86": "x86",
    "i686": "x86",
}
# Signals are ignored only until the folder is gone. adbd on Linux has no /data/local/tmp.
_KEEPER = """trap '' HUP INT PIPE TERM
d=/data/local/tmp; [ -d $d ] || d=/tmp; d=$d/imgdiag-{key}
{{ command -v rm >/dev/null && mkdir -m 700 "$d" || exit; }} 2>&1
{{ printf '{program}' >"$d/reader" && chmod 500 "$d/reader" || failed=1; }} 2>&1
[ "$failed" ] || exec 9<"$d/reader"
rm -rf "$d"
[ "$failed" ] && exit
trap - HUP INT PIPE TERM
read -r s </proc/$$/stat; echo "$s"; echo {key}
{wait}"""
# The start time proves that the pid is still the keeper's, before root runs a file of that process.
_RUN = (
    "read -r s 2>/dev/null </proc/{pid:d}/stat&&"
    "case $s in *' 0 {start:d} '*)t {words};;*)false;;esac"
)
_FRAME_HEADER = struct.Struct("<i")
# The numbers are Linux's, which this host need not share.
_ERRORS = {
    1: "Operation not permitted",
    2: "No such file or directory",
    3: "No such process",
    5: "I/O error",
    12: "Out of memory",
    13: "Permission denied",
    20: "Not a directory",
}

# The copies that one process of the reader serves, or a step that needs no reader.
_Group = list[Copy] | ShellStep


class CannotRunReaderError(MeasurementError):
    """The device does not take the reader, or does not run it."""


class Reader:
    """Copies with the reader, which it sends on first use and again if the keeper has ended."""

    def __init__(self, shell: RootShell, abi: str | None) -> None:
        self._shell = shell
        self._abi = abi
        self._keeper: _Keeper | None = None

    def _send(self) -> "_Keeper":
        """Raises ``CannotRunReaderError`` unless the reader works on the device."""
        if not self._keeper:
            start = partial(_Keeper, self._shell, _program_for(self._abi or ""))
            self._keeper = with_retries(start, self._shell.device.deadline())
        return self._keeper

    def run(self, parts: Sequence[Copy | ShellStep]) -> list[Result]:
        """Run the parts in order. One process of the reader serves adjacent copies."""
        results = []
        for batch in batches(list(_grouped(parts)), self._send().step):
            answers = self._send().run(batch)
            if answers is None:
                self.close()
                answers = self._send().run(batch)
            if answers is None:
                raise CannotRunReaderError("the device kills the shell that holds the reader open")
            results += answers
        return results

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()
        self._keeper = None


class _Keeper:
    """A shell that holds a reader which has read its own file correctly."""

    def __init__(self, shell: RootShell, program: bytes) -> None:
        self._shell = shell
        device = shell.device
        key, deadline = os.urandom(8).hex(), device.deadline()
        script = _KEEPER.format(
            key=key,
            program="".join(f"\\{byte:03o}" for byte in program),
            wait=lease.wait_for_end(IDLE_SECONDS),
        )
        with device.link_errors(deadline):
            self._stream = device.start(script, deadline)
            self.close = weakref.finalize(self, self._stream.close)
            self._renewed_at = time.monotonic()
            said = self._stream.read_until(f"{key}\n".encode(), deadline)
            if said is None:
                complaint = self._stream.finish(deadline).complaint
                raise CannotRunReaderError(f"the reader cannot be stored ({complaint})")
        if not (stats := parse_stats(said)):
            raise CannotRunReaderError("the shell cannot read its own /proc/PID/stat")
        (self._stat,) = stats.values()
        self._path = f"/proc/{self._stat.pid:d}/fd/9"
        self._try_out(program)

    def step(self, group: _Group) -> ShellStep:
        if isinstance(group, ShellStep):
            return group
        operands = list(map(_operands, group))
        words = " ".join([self._path, *(each.script for each in operands)])
        return ShellStep(
            _RUN.format(pid=self._stat.pid, start=self._stat.start_time, words=words),
            sum(each.size or 0 for each in operands),
        )

    def run(self, groups: Sequence[_Group]) -> list[Result] | None:
        """A result for each part of the groups, or ``None`` if the keeper has ended."""
        self._renew()
        replies = run_steps(self._shell, list(map(self.step, groups)))
        results = []
        for group, reply in zip(groups, replies, strict=True):
            if isinstance(group, ShellStep):
                results.append(reply)
            elif reply.status and not reply.output:
                return None
            elif len(answers := list(_answers(reply.output))) == len(group):
                results += answers
            else:
                raise MeasurementError(
                    f"short read from {self._shell.device.label}: its reader answered "
                    f"{len(answers)} of {len(group)} requests"
                )
        return results

    def _try_out(self, program: bytes) -> None:
        """Check that the device runs the reader.

        Root may be forbidden to run it, or it may be for another processor than the kernel's.
        """
        half = len(program) // 2
        trial = self.step([Copy(self._path), Copy(self._path, [(half, 1, 1)])])
        # Without this, a program that is refused or killed would be taken for a broken device.
        (reply,) = run_steps(self._shell, [ShellStep(f"{trial.script}||false")])
        if [each.output for each in _answers(reply.output)] != [program, program[half : 2 * half]]:
            problem = printable(reply.error) or "it gave no right answer"
            raise CannotRunReaderError(f"the device does not run the reader ({problem})")

    def _renew(self) -> None:
        if time.monotonic() - self._renewed_at > IDLE_SECONDS / 4:
            self._renewed_at = time.monotonic()
            # A keeper that has ended shows when the reader is run.
            with suppress(OSError):
                lease.renew(self._stream)


def _program_for(abi: str) -> bytes:
    for start, name in _PROGRAMS.items():
        if abi.startswith(start):
            return (resources.files(__package__) / "programs" / f"reader-{name}").read_bytes()
    raise CannotRunReaderError(f"no reader is built for its processor ({printable(abi)})")


def _grouped(parts: Sequence[Copy | ShellStep]) -> Iterator[_Group]:
    for _, alike in groupby(parts, type):
        adjacent = list(alike)
        yield from (each for each in adjacent if isinstance(each, ShellStep))
        copies = [each for each in adjacent if isinstance(each, Copy)]
        yield from batches(copies, _operands, MAX_SCRIPT_SIZE - 2 * len(_RUN))


def _operands(copy: Copy) -> ShellStep:
    runs = ",".join(f"{number:x}" for run in copy.runs or () for number in run)
    return ShellStep(shlex.join([copy.path, runs]), copy.size)


def _answers(output: bytes) -> Iterator[Result]:
    """Take the reader's frames apart. An answer that is cut short is left out."""
    view, position = memoryview(output), 0
    pieces: list[memoryview] = []
    while position + _FRAME_HEADER.size <= len(output):
        (header,) = _FRAME_HEADER.unpack_from(output, position)
        position += _FRAME_HEADER.size
        if header > 0:
            pieces.append(view[position : position + header])
            position += header
        else:
            error = _ERRORS.get(-header, f"errno {-header}") if header else ""
            yield Result(b"".join(pieces), -header, error)
            pieces = []
