"""Times ``imgdiag dex layout`` against ``dexlayout -s`` and gnuplot, picture included.

Needs gnuplot, matplotlib and IMGDIAG_TEST_DATA. Exits 1 if imgdiag is the slower.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 3


def seconds(*commands: list[str | Path]) -> float:
    """Run the commands one after another in an empty folder, where they must leave layout.png."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        for command in commands:
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        elapsed = time.perf_counter() - start
        assert Path(folder, "layout.png").stat().st_size
    return elapsed


def main() -> int:
    runtime = Path(os.environ["IMGDIAG_TEST_DATA"], "host-art-10").resolve()
    jar = runtime / "framework/core-oj.jar"
    runs = [
        (
            seconds([sys.executable, "-m", "pytest_imgdiag", "dex", "layout", jar, "-olayout.png"]),
            seconds([runtime / "bin/dexlayout", "-s", jar], ["gnuplot", "layout.gnuplot"]),
        )
        for _ in range(RUNS)
    ]
    ours, upstream = map(statistics.median, zip(*runs, strict=True))
    print(f"imgdiag dex layout       {ours:.2f} s")
    print(f"dexlayout -s and gnuplot {upstream:.2f} s")
    print(f"ratio                    {ours / upstream:.2f} (at most 1)")
    return int(ours > upstream)


if __name__ == "__main__":
    sys.exit(main())
