"""Times whole processes, side by side."""

import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[object]

IMGDIAG = (Path(sys.executable).with_name("imgdiag"),)
IMPORT_NUMPY = (sys.executable, "-c", "import numpy")
MEGABYTE = 1e6

# In a small process of its own, since a child's peak memory starts from its parent's.
_MEASURE = """
import json, resource, subprocess, sys, time
commands = json.load(sys.stdin)
start = time.perf_counter()
for command in commands:
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
seconds = time.perf_counter() - start
print([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024])
"""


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


def device_firmware() -> Path:
    """The tree whose image stands for a device's."""
    return test_data() / "firmware/15-gsi_bp11-arm64"


def cost(*commands: Command, folder: Path | None = None) -> Cost:
    """Run the commands one after another. Each must succeed."""
    plan = json.dumps([list(map(str, command)) for command in commands])
    # An installed package has its bytecode compiled.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _MEASURE],
        input=plan,
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return Cost(*json.loads(done.stdout))


def side_by_side(*sides: Sequence[Command], runs: int, folder: Path | None = None) -> list[Cost]:
    """Return each side's lowest time and median memory. The sides take turns.

    Other work on the machine only ever adds time, so the lowest is the one that repeats best.
    """
    rounds = [[cost(*side, folder=folder) for side in sides] for _ in range(runs + 1)][1:]
    return [
        Cost(min(c.seconds for c in side), statistics.median(c.peak_bytes for c in side))
        for side in zip(*rounds, strict=True)
    ]


def instructions(command: Command, folder: Path) -> int:
    """Count the instructions of a command, which do not depend on what else the machine does."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONHASHSEED": "0"}
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]
    words = [*counter, *map(str, command)]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, check=True)
    (count,) = re.findall(rb"I\s+refs:\s+([\d,]+)", done.stderr)
    return int(count.replace(b",", b""))


def time_ratio(work: str, ours: Cost, yardstick: Cost, limit: float) -> Result:
    basis = f"{ours.seconds:.3f} s against {yardstick.seconds:.3f} s"
    return Result(work, ours.seconds / yardstick.seconds, limit, "times", basis)
