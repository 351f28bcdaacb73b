"""The files that are kept of each released format."""

import shutil
from pathlib import Path

from tests.dex.builders import tiny_dex

_TESTS = Path(__file__).parents[1]
SNAPSHOT = _TESTS / "snapshot/fixtures/format-1.imgsnap"
FIXTURES = _TESTS / "reliability/fixtures"


def copy_thresholds(folder, version=1):
    """Return the copy of the file that uses every feature, beside the files that it names."""
    shutil.copytree(FIXTURES / f"thresholds-{version}", folder, dirs_exist_ok=True)
    (folder / "app.dex").write_bytes(tiny_dex())
    return folder / "every-feature.yaml"
