"""Turns read requests into parts that a device can run, and checks the lengths of the answers."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from pytest_imgdiag.capture.targets.adb.batch import Copy, Result, ShellStep, command_step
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
# A page map has an entry for every address, and reading one changes nothing. So one dd takes all
# that is wanted of an image, in whole wide blocks.
_MAX_PAGEMAP_GAP = 32 << 10
# The entries of 4 GiB in pages of 16 KiB.
_ROUND_PAGEMAP_SIZE = 2 << 20
_GREP_NO_MATCH = 1
_FAULTS = {
    "No such file or directory": Fault.NOT_FOUND,
    "No such process": Fault.NOT_FOUND,
    "Not a directory": Fault.NOT_FOUND,
    "Permission denied": Fault.DENIED,
    "Operation not permitted": Fault.DENIED,
}


def read_all(
    run: Callable[[Sequence[Copy | ShellStep]], list[Result]], requests: Sequence[Request]
) -> list[bytes | ReadFailure]:
    """Serve the requests in order. ``run`` uses either the reader or the device's own tools."""
    plans = [list(_steps(each)) if can_exist(each.path) else [] for each in requests]
    results = iter(run([step for plan in plans for step in plan]))
    return [
        _answer(request, plan, list(islice(results, len(plan))))
        for request, plan in zip(requests, plans, strict=True)
    ]


def can_exist(path: str) -> bool:
    """Tell whether a path can exist. One from a damaged image may fit no command line."""
    try:
        return "\0" not in path and len(os.fsencode(path)) < _PATH_MAX
    except UnicodeEncodeError:
        return False


def _steps(request: Request) -> Iterator[Copy | ShellStep]:
    match request:
        case ReadFile(path):
            yield Copy(path)
        case ReadLines(path, containing) if containing:
            patterns = [word for text in containing for word in ("-e", text)]
            yield command_step("grep", "-F", *patterns, "--", path)
        case ReadBlocks():
            for runs in _runs_by_step(request):
                yield Copy(request.path, runs)


def _runs_by_step(request: ReadBlocks) -> Iterator[list[tuple[int, int, int]]]:
    runs: list[tuple[int, int, int]] = []
    step_size = 0
    for span in _spans(request):
        for run in _dd_runs(request.block_size, _extent(request, span)):
            runs.append(run)
            step_size += run[0] * run[2]
            if len(runs) == _MAX_RUNS_PER_STEP or step_size >= _MAX_STEP_SIZE:
                yield runs
                runs, step_size = [], 0
    if runs:
        yield runs


def _spans(request: ReadBlocks) -> list[list[range]]:
    """The runs as ranges of bytes, in groups that are each read as one, with their gaps."""
    spans: list[list[range]] = []
    widest_gap = _MAX_PAGEMAP_GAP if _is_pagemap(request) else _MAX_BRIDGED_GAP
    for first, count in request.runs:
        run = range(int(first) * request.block_size, int(first + count) * request.block_size)
        if spans and 0 <= run.start - spans[-1][-1].stop <= widest_gap:
            spans[-1].append(run)
        else:
            spans.append([run])
    return spans


def _is_pagemap(request: ReadBlocks) -> bool:
    return request.path.startswith("/proc/") and request.path.endswith("/pagemap")


def _extent(request: ReadBlocks, span: list[range]) -> range:
    """The bytes that are copied for a span."""
    start, stop = span[0].start, span[-1].stop
    if not _is_pagemap(request) or stop - start < _MIN_WIDENED_SIZE:
        return range(start, stop)
    wide_stop = stop + -stop % _WIDE_BLOCK_SIZE
    # A page map ends with the address space, which may be a few pages short of a round size.
    may_pass_end = not wide_stop % _ROUND_PAGEMAP_SIZE
    return range(start - start % _WIDE_BLOCK_SIZE, stop if may_pass_end else wide_stop)


def _without_gaps(request: ReadBlocks, content: bytes) -> bytes:
    pieces, position = [], 0
    for span in _spans(request):
        extent = _extent(request, span)
        shift = position - extent.start
        pieces += [content[run.start + shift : run.stop + shift] for run in span]
        position += len(extent)
    return b"".join(pieces)


def _dd_runs(block_size: int, extent: range) -> Iterator[tuple[int, int, int]]:
    start, end = extent.start, extent.stop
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


def _answer(
    request: Request, steps: list[Copy | ShellStep], results: list[Result]
) -> bytes | ReadFailure:
    if not can_exist(request.path):
        return ReadFailure(Fault.NOT_FOUND, request.path)
    for step, (output, status, error) in zip(steps, results, strict=True):
        no_line = isinstance(request, ReadLines) and status == _GREP_NO_MATCH and not error
        if status and not no_line:
            reason = error.rpartition(": ")[2] or f"exit status {status}"
            return ReadFailure(_FAULTS.get(reason, Fault.SHORT), f"{request.path}: {reason}")
        # Both dd and the reader take the end of a file for success.
        if step.size not in (None, len(output)):
            detail = f"{request.path}: got {len(output):,} of {step.size:,} bytes"
            return ReadFailure(Fault.SHORT, detail)
    content = b"".join(result.output for result in results)
    return _without_gaps(request, content) if isinstance(request, ReadBlocks) else content
