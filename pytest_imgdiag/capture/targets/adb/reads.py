"""Serves read requests with cat, grep and dd. Offsets are worked out and lengths checked here."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice

from pytest_imgdiag.capture.targets.adb.batch import (
    Result,
    ShellStep,
    blocks_step,
    command_step,
    run_steps,
)
from pytest_imgdiag.capture.targets.adb.root import RootShell
from pytest_imgdiag.capture.targets.base import (
    Fault,
    ReadBlocks,
    ReadFailure,
    ReadFile,
    ReadLines,
    Request,
)

_PATH_MAX = 4096
_MAX_RUNS_PER_STEP = 100
_MAX_STEP_SIZE = 8 << 20
# dd makes a read, a write and maybe an adb packet of each block, which is ruinous for the 8-byte
# entries of a page map. The aligned middle of a long run is copied in blocks of this size.
_WIDE_BLOCK_SIZE = 256
_MIN_WIDENED_SIZE = 4 * _WIDE_BLOCK_SIZE
# Starting dd takes a phone longer than sending a gap of this size. It is less than a page, so a
# gap in memory lies on the pages of its neighbours.
_MAX_BRIDGED_GAP = 512
_GREP_NO_MATCH = 1
_FAULTS = {
    "No such file or directory": Fault.NOT_FOUND,
    "No such process": Fault.NOT_FOUND,
    "Not a directory": Fault.NOT_FOUND,
    "Permission denied": Fault.DENIED,
    "Operation not permitted": Fault.DENIED,
}


def read_all(shell: RootShell, requests: Sequence[Request]) -> list[bytes | ReadFailure]:
    plans = [list(_steps(request)) if can_exist(request.path) else [] for request in requests]
    results = iter(run_steps(shell, [step for plan in plans for step in plan]))
    return [
        _answer(request, plan, list(islice(results, len(plan))))
        for request, plan in zip(requests, plans, strict=True)
    ]


def can_exist(path: str) -> bool:
    """A path from a damaged image can be one that no command line can hold."""
    try:
        return "\0" not in path and len(os.fsencode(path)) < _PATH_MAX
    except UnicodeEncodeError:
        return False


def _steps(request: Request) -> Iterator[ShellStep]:
    match request:
        case ReadFile(path):
            yield command_step("cat", "--", path)
        case ReadLines(path, containing) if containing:
            patterns = [word for text in containing for word in ("-e", text)]
            yield command_step("grep", "-F", *patterns, "--", path)
        case ReadBlocks():
            yield from _block_steps(request)


def _block_steps(request: ReadBlocks) -> Iterator[ShellStep]:
    runs: list[tuple[int, int, int]] = []
    step_size = 0
    for span in _spans(request):
        for run in _dd_runs(request.block_size, span[0].start, span[-1].stop):
            runs.append(run)
            step_size += run[0] * run[2]
            if len(runs) == _MAX_RUNS_PER_STEP or step_size >= _MAX_STEP_SIZE:
                yield blocks_step(request.path, runs)
                runs, step_size = [], 0
    if runs:
        yield blocks_step(request.path, runs)


def _spans(request: ReadBlocks) -> list[list[range]]:
    """The runs as ranges of bytes, in groups that are each read as one, with their gaps."""
    spans: list[list[range]] = []
    for first, count in request.runs:
        run = range(int(first) * request.block_size, int(first + count) * request.block_size)
        if spans and 0 <= run.start - spans[-1][-1].stop <= _MAX_BRIDGED_GAP:
            spans[-1].append(run)
        else:
            spans.append([run])
    return spans


def _without_gaps(request: ReadBlocks, content: bytes) -> bytes:
    pieces, position = [], 0
    for span in _spans(request):
        shift = position - span[0].start
        pieces += [content[run.start + shift : run.stop + shift] for run in span]
        position = span[-1].stop + shift
    return b"".join(pieces)


def _dd_runs(block_size: int, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    parts = [(block_size, start, end)]
    if block_size < _WIDE_BLOCK_SIZE and not _WIDE_BLOCK_SIZE % block_size:
        low, high = start + -start % _WIDE_BLOCK_SIZE, end - end % _WIDE_BLOCK_SIZE
        if high - low >= _MIN_WIDENED_SIZE:
            parts = [
                (block_size, start, low),
                (_WIDE_BLOCK_SIZE, low, high),
                (block_size, high, end),
            ]
    for size, begin, stop in parts:
        most = max(_MAX_STEP_SIZE // size, 1)
        # An empty part gives no run: to some dds, count=0 means everything.
        for skip in range(begin // size, stop // size, most):
            yield size, skip, min(most, stop // size - skip)


def _answer(request: Request, steps: list[ShellStep], results: list[Result]) -> bytes | ReadFailure:
    if not can_exist(request.path):
        return ReadFailure(Fault.NOT_FOUND, request.path)
    for step, (output, status, error) in zip(steps, results, strict=True):
        no_line = isinstance(request, ReadLines) and status == _GREP_NO_MATCH and not error
        if status and not no_line:
            reason = error.rpartition(": ")[2] or f"exit status {status}"
            return ReadFailure(_FAULTS.get(reason, Fault.SHORT), f"{request.path}: {reason}")
        # dd takes the end of its input for success.
        if step.size not in (None, len(output)):
            detail = f"{request.path}: got {len(output):,} of {step.size:,} bytes"
            return ReadFailure(Fault.SHORT, detail)
    content = b"".join(result.output for result in results)
    return _without_gaps(request, content) if isinstance(request, ReadBlocks) else content
