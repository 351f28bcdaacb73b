"""Reads different processes side by side, since a device starts each dd on one core."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial

from pytest_imgdiag.capture.targets.adb.batch import run_with_stock_tools
from pytest_imgdiag.capture.targets.adb.reads import read_all
from pytest_imgdiag.capture.targets.adb.root import RootShell
from pytest_imgdiag.capture.targets.base import ReadBlocks, ReadFailure, Request, rows_by_process

# It leaves a phone's other cores to the processes that are measured.
MAX_LANES = 3
# Fewer are not worth a further round trip.
_MIN_RUNS_PER_LANE = 200


def read_in_lanes(
    shell: RootShell, requests: Sequence[Request], *, toybox: bool
) -> list[bytes | ReadFailure]:
    """The requests for one process keep their order."""

    def read(own: RootShell, part: Sequence[Request]) -> list[bytes | ReadFailure]:
        return read_all(partial(run_with_stock_tools, own, toybox=toybox), part)

    lanes = _lanes(requests)
    if len(lanes) < 2:
        return read(shell, requests)
    # Each counts its own time, so that the capture is charged only the longest.
    shells = [RootShell(copy(shell.device), shell.route) for _ in lanes]
    pool = ThreadPoolExecutor(len(lanes), "imgdiag-read")
    try:
        replies = [
            pool.submit(read, own, [requests[row] for row in rows])
            for own, rows in zip(shells, lanes, strict=True)
        ]
        results = {
            row: result
            for rows, reply in zip(lanes, replies, strict=True)
            for row, result in zip(rows, reply.result(), strict=True)
        }
    finally:
        # After Ctrl-C or a failure, a pause must end without waiting for the other lanes.
        pool.shutdown(wait=False)
        shell.device.spent = max(own.device.spent for own in shells)
    return [results[row] for row in range(len(requests))]


def _lanes(requests: Sequence[Request]) -> list[list[int]]:
    """The rows of the requests in each lane. Only reads of processes' blocks are shared out."""
    by_process = rows_by_process(requests)
    blocks = [each for each in requests if isinstance(each, ReadBlocks)]
    if None in by_process or len(blocks) < len(requests):
        return []
    runs = sum(len(each.runs) if each.path.endswith("/mem") else 1 for each in blocks)
    count = min(MAX_LANES, len(by_process), runs // _MIN_RUNS_PER_LANE)
    processes = list(by_process.values())
    return [[row for rows in processes[lane::count] for row in rows] for lane in range(count)]
