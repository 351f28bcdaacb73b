"""Commands that are mostly start-up."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import (
    IMGDIAG,
    IMPORT_NUMPY,
    Result,
    cost,
    device_firmware,
    instructions,
    side_by_side,
    time_ratio,
)

# That is 10 ms of the third of a second which such a run takes.
MOST_ADDED_PERCENT = 3


def results() -> Iterator[Result]:
    inspect = (*IMGDIAG, "inspect", device_firmware())
    costs = side_by_side([inspect], [IMPORT_NUMPY], runs=11)
    yield time_ratio("inspect on 32 MB of firmware, against importing numpy", *costs, 4)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_other.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
        pytest = (sys.executable, "-m", "pytest", "-q")
        without = (*pytest, "-p", "no:imgdiag")
        cost(pytest, folder=Path(folder))
        # A whole pytest run varies by more time than the plugin costs.
        loaded, blocked = (instructions(command, Path(folder)) for command in (pytest, without))
    work = "instructions added to a pytest run that does not use the plugin"
    yield Result(work, 100 * (loaded / blocked - 1), MOST_ADDED_PERCENT, "%")
