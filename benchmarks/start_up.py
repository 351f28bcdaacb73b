"""Commands that are mostly start-up."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import (
    IMGDIAG,
    IMPORT_NUMPY,
    Result,
    device_firmware,
    side_by_side,
    time_ratio,
)

# A whole pytest run varies by more than the plugin costs, so it is timed from within as well.
_PLUGIN_IMPORT = """
import time, pytest
start = time.perf_counter()
import pytest_imgdiag.plugin
print(time.perf_counter() - start)
"""


def results() -> Iterator[Result]:
    inspect = (*IMGDIAG, "inspect", device_firmware())
    costs = side_by_side([inspect], [IMPORT_NUMPY], runs=11)
    yield time_ratio("inspect on 32 MB of firmware, against importing numpy", *costs, 4)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_other.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
        pytest = (sys.executable, "-m", "pytest", "-q")
        sides = ([pytest], [(*pytest, "-p", "no:imgdiag")])
        loaded, blocked = side_by_side(*sides, runs=41, folder=Path(folder))
    importing = float(subprocess.check_output([sys.executable, "-c", _PLUGIN_IMPORT]))
    yield Result(
        "added to a pytest run that does not use the plugin",
        1000 * (loaded.seconds - blocked.seconds),
        10,
        "ms",
        f"{loaded.seconds:.3f} s against {blocked.seconds:.3f} s; import {1000 * importing:.1f} ms",
    )
