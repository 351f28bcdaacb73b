"""The files that are kept of each released format."""

import gzip
import json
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


def released_report(form):
    return json.loads(gzip.decompress((FIXTURES / f"reports-1/{form}.json.gz").read_bytes()))


def holds(whole, part):
    """Whether a document has all of another, and perhaps further keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part
