"""Draws the layout of core-oj.jar, against ``dexlayout -s`` and gnuplot."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import IMGDIAG, Result, side_by_side, test_data, time_ratio


def results() -> Iterator[Result]:
    runtime = test_data() / "host-art-10"
    jar = runtime / "framework/core-oj.jar"
    ours = [(*IMGDIAG, "dex", "layout", jar, "-o", "ours.png")]
    upstream = [(runtime / "bin/dexlayout", "-s", jar), ("gnuplot", "layout.gnuplot")]
    with tempfile.TemporaryDirectory() as folder:
        costs = side_by_side(ours, upstream, runs=3, folder=Path(folder))
        assert all(Path(folder, name).stat().st_size for name in ("ours.png", "layout.png"))
    yield time_ratio("the layout of core-oj.jar, against dexlayout and gnuplot", *costs, 1)
