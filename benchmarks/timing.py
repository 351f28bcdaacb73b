"""Times whole processes, side by side."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[object]

IMGDIAG = (Path(sys.executable).with_name("imgdiag"),)
IMPORT_NUMPY = (sys.executable, "-c", "import numpy")
MEGABYTE = 1e6


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float


class Result(NamedTuple):
    """A figure that must not exceed its limit."""

    work: str
    figure: float
    limit: float
    unit: str
    basis: str = ""


def test_data() -> Path:
    if "IMGDIAG_TEST_DATA" not in os.environ:
        sys.exit("set IMGDIAG_TEST_DATA to the folder of test data")
    return Path(os.environ["IMGDIAG_TEST_DATA"]).resolve()


def cost(*commands: Command, folder: Path | None = None) -> Cost:
    """Run the commands one after another. Each must succeed."""
    start, peak = time.perf_counter(), 0
    for command in commands:
        with tempfile.TemporaryFile() as output:
            arguments = list(map(str, command))
            process = subprocess.Popen(arguments, cwd=folder, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                output.seek(0)
                sys.exit(f"{' '.join(arguments)} failed:\n{output.read()[-2000:].decode()}")
        peak = max(peak, usage.ru_maxrss * 1024)
    return Cost(time.perf_counter() - start, peak)


def side_by_side(*sides: Sequence[Command], runs: int, folder: Path | None = None) -> list[Cost]:
    """Each side's median cost. They take turns, after one round to warm the caches."""
    rounds = [[cost(*side, folder=folder) for side in sides] for _ in range(runs + 1)][1:]
    return [
        Cost(*map(statistics.median, zip(*side, strict=True))) for side in zip(*rounds, strict=True)
    ]


def time_ratio(work: str, ours: Cost, yardstick: Cost, limit: float) -> Result:
    basis = f"{ours.seconds:.3f} s against {yardstick.seconds:.3f} s"
    return Result(work, ours.seconds / yardstick.seconds, limit, "times", basis)
