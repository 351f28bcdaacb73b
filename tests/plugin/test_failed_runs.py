"""What a run that failed leaves behind never says that it passed."""

import json
import sys

import pytest

from pytest_imgdiag import load_history
from tests.support.project import GOOD, REGRESSED

RECORD = ("--imgdiag-history=history", "--imgdiag-record=1")
REPORTS = ("--imgdiag-json=r.json", "--imgdiag-markdown=r.md", "--imgdiag-html=r.html")
FAILING = "def test_it(imgdiag_report):\n    assert not imgdiag_report.processes\n"


@pytest.fixture
def outcomes(project, monkeypatch):
    """Runs pytest, and gives the verdicts that are not passes, which every format must show."""
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.path / "summary.md"))

    def run(*flags):
        project.run(*flags, *REPORTS)
        verdicts = json.loads((project.path / "r.json").read_text())["verdicts"]
        found = {v["rule_id"]: v["outcome"] for v in verdicts if v["outcome"] != "passed"}
        for name in ("summary.md", "r.md", "r.html"):
            text = (project.path / name).read_text()
            assert ("within budget" in text.lower()) == (not found)
            assert all(rule_id in text for rule_id in found)
        return found

    return run


@pytest.mark.parametrize("has_rules", [True, False])
def test_a_failed_marker_is_in_every_report(
    project, outcomes, running, art14, monkeypatch, has_rules
):
    process = running(art14.workload("idle"))
    monkeypatch.setitem(sys.modules, "app", process)
    project.drop_thresholds()
    if has_rules:
        project.write("thresholds/app.yaml", "against: image\ntotals: {dirty_pages: 9999}")
    test = "@pytest.mark.imgdiag_budget(differing_pages=1)\ndef test_it(): app.run('regress')"
    project.write("test_it.py", f"import app, pytest\n{test}")
    found = outcomes(f"--imgdiag-pid={process.pid}", *RECORD)
    assert found == {"test_it::differing_pages[totals]": "failed"}
    assert [run.failed for run in load_history("history").runs] == [list(found)]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (FAILING, {"test_it": "failed"}),
        ("def test_it(imgdiag_dex): assert False", {"test_it": "failed"}),
        ("@pytest.mark.imgdiag_budget(dirty_pages=1)\ndef test_it(): pass", {"test_it": "error"}),
        (f"@pytest.mark.xfail\n{FAILING}", {}),
        ("def test_of_something_else(): assert False", {}),
    ],
    ids=["assertion", "dex", "marker-on-a-snapshot", "xfail", "unrelated"],
)
def test_a_failed_test_that_measures_is_in_every_report(project, outcomes, test, expected):
    project.write("test_it.py", f"import pytest\n{test}")
    assert outcomes(*GOOD) == expected


def test_a_failed_test_reaches_the_xdist_controller(project, outcomes):
    project.write("test_it.py", FAILING)
    assert outcomes(*GOOD, "-p", "xdist.plugin", "-n", "1") == {"test_it": "failed"}


def test_a_regression_does_not_pass_against_its_own_failed_run(project):
    assert project.run(*REGRESSED, *RECORD).ret == 1
    project.write("thresholds/app.yaml", "totals: {dirty_pages: {growth: 0}}")
    assert project.run(*REGRESSED, RECORD[0], "--imgdiag-baseline=1").ret == 1
    assert [outcome for outcome, _ in project.cases().values()] == ["error"]


@pytest.mark.parametrize("flags", [(), ("-p", "xdist.plugin", "-n1")])
def test_a_run_that_breaks_a_deselected_rule_is_no_baseline(project, flags):
    project.drop_thresholds()
    project.write("thresholds/app.yaml", "totals: {dirty_pages: 1, dirty_objects: 999}")
    assert project.run(*REGRESSED, *RECORD, "-k", "dirty_objects", *flags).ret == 0
    (run,) = load_history(project.path / "history").runs
    assert run.failed == ["dirty_pages[totals]"]
