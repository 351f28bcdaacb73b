"""A program that reads the JSON of a release gets the same answers from this one."""

import json

import pytest

from tests.support.command import imgdiag
from tests.support.released import SNAPSHOT, holds, released_report


@pytest.mark.parametrize("form", ["report", "check"])
def test_a_released_snapshot_gives_the_released_answers(form, tmp_path):
    (tmp_path / "budgets.yaml").write_text("totals: {dirty_pages: 18, dirty_objects: 99}")
    rules = ["--thresholds", "budgets.yaml"] if form == "check" else []
    done = imgdiag(form, "--snapshot", SNAPSHOT, "--format", "json", *rules, cwd=tmp_path)
    expected = released_report(form)
    correct(expected)
    assert holds(json.loads(done.stdout), expected)


def correct(document):
    """Apply the corrections that CHANGELOG.md lists, and no others."""
    (process,) = document["processes"]
    (cleaner,) = (each for each in process["objects"] if each["path"] == "sun.misc.Cleaner")
    for part in (cleaner, *cleaner["changes"]):
        part["runtime_owned"] = True
    for page in process["pages"]:
        if any(suspect["path"] == "java.lang.Daemons" for suspect in page["suspects"]):
            first = ("java.lang.ref.FinalizerReference", "java.lang.Daemons")
            page["suspects"] = [{"path": path} for path in (*first, "dalvik.system.ZygoteHooks")]
    for verdict in document.get("verdicts", ()):
        del verdict["details"]
