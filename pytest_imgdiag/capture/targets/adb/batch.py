"""Runs many small steps in few round trips, and tells their outputs and failures apart.

The scripts keep to what Android 7.1 has. They do no arithmetic, which is 32-bit in mksh, and
use no here-document, for which mksh makes a temporary file.
"""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from pytest_imgdiag.capture.targets.adb.root import RootShell
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.text import printable

# A quarter of what adb takes, and little enough work for one deadline.
MAX_SCRIPT_SIZE = 16 << 10
MAX_REPLY_SIZE = 32 << 20
# The shell's status for a command that it cannot run. Higher ones are for signals.
_CANNOT_EXECUTE = 126
_Part = TypeVar("_Part")

# t COMMAND...                  passes the output on and keeps the error text in $e
# b FILE [SIZE SKIP COUNT]...   copies runs of blocks, with the operands that every dd has
# B FILE [SIZE SKIP COUNT]...   does so with toybox's dd
# m                             ends a step: "@KEY<status> <error>" if it failed, then "@KEY"
# "@KEY" is joined only as it is printed, since a sweep reads this shell's command line too.
_FUNCTIONS = (
    "export LC_ALL=C;exec 3>&1;"
    't(){ e=$("$@" 2>&1 >&3);};'
    'b(){ f=$1;shift;while [ $# != 0 ];do t $x dd "if=$f" bs=$1 skip=$2 count=$3||return;'
    'shift 3;done;};x=;B(){ x=toybox;b "$@";};'
    'm(){ c=$?;[ $c = 0 ]||echo "@$k$c $e";e=;echo "@$k";};'
)


class ShellStep(NamedTuple):
    script: str
    # How many bytes it must print, where that is known.
    size: int | None = None


class Copy(NamedTuple):
    """A whole file, or runs of it, each ``(block size, first block, block count)``."""

    path: str
    runs: Sequence[tuple[int, int, int]] | None = None

    @property
    def size(self) -> int | None:
        return None if self.runs is None else sum(size * count for size, _, count in self.runs)


class Result(NamedTuple):
    output: bytes
    status: int
    error: str


def command_step(*words: str) -> ShellStep:
    """One command, whose words stay text whatever they hold."""
    return ShellStep(f"t {shlex.join(words)}")


def run_with_stock_tools(
    shell: RootShell, parts: Sequence[Copy | ShellStep], *, toybox: bool
) -> list[Result]:
    """Run the parts in order, copying with cat and dd. ``toybox`` chooses toybox's dd."""
    steps = [_copy_step(each, toybox) if isinstance(each, Copy) else each for each in parts]
    return run_steps(shell, steps)


def _copy_step(copy: Copy, toybox: bool) -> ShellStep:
    if copy.runs is None and copy.path.endswith("/oom_score_adj"):
        # The shell reads this one number by itself, which saves starting a command.
        return ShellStep(f'read -r v 2>/dev/null <{shlex.quote(copy.path)}&&echo "$v"')
    if copy.runs is None:
        return command_step("cat", "--", copy.path)
    operands = " ".join(f"{number:d}" for run in copy.runs for number in run)
    return ShellStep(f"{'B' if toybox else 'b'} {shlex.quote(copy.path)} {operands}", copy.size)


def run_steps(shell: RootShell, steps: Sequence[ShellStep]) -> list[Result]:
    """Run the steps in order. One that fails does not stop the rest."""
    groups = batches(steps, lambda step: step)
    return [result for batch in groups for result in _run_batch(shell, batch)]


def batches(
    parts: Sequence[_Part], as_step: Callable[[_Part], ShellStep], room: int = MAX_SCRIPT_SIZE
) -> Iterator[list[_Part]]:
    """Split the parts into lists that each fit one round trip, with ``room`` for their scripts."""
    batch: list[_Part] = []
    script_size = reply_size = 0
    for part in parts:
        step = as_step(part)
        quoted_size = len(os.fsencode(shlex.quote(step.script))) + 1
        script_size += quoted_size
        reply_size += step.size or 0
        if batch and (script_size > room or reply_size > MAX_REPLY_SIZE):
            yield batch
            batch, script_size, reply_size = [], quoted_size, step.size or 0
        batch.append(part)
    if batch:
        yield batch


def _run_batch(shell: RootShell, steps: Sequence[ShellStep]) -> list[Result]:
    # A new random key cannot be in the memory that is read.
    key = os.urandom(8).hex()
    reply = shell.run(f"k={key};{_FUNCTIONS}" + ";".join(f"{step.script};m" for step in steps))
    mark = f"@{key}".encode()
    *pieces, rest = reply.stdout.split(mark + b"\n")
    if len(pieces) != len(steps) or rest:
        raise MeasurementError(
            f"short read from {shell.device.label}: it answered {len(pieces)} of {len(steps)} "
            f"requests ({reply._replace(stdout=b'').complaint}); check that root is still granted"
        )
    results = [_parse(piece, mark) for piece in pieces]
    for result in results:
        if result.status >= _CANNOT_EXECUTE:
            raise MeasurementError(
                f"a command could not run on {shell.device.label}, or was killed "
                f"(exit status {result.status}): {printable(result.error)}"
            )
    return results


def _parse(piece: bytes, mark: bytes) -> Result:
    output, _, failure = piece.partition(mark)
    status, _, error = failure.decode(errors="replace").partition(" ")
    # dd follows its error with statistics.
    return Result(output, int(status or 0), error.partition("\n")[0])
