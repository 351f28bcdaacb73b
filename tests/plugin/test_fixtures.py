import shutil

import pytest

from tests.support.project import GOOD, REGRESSED


def test_the_fixtures_give_the_public_types(project):
    project.write(
        "test_it.py",
        """
from pytest_imgdiag import Snapshot, check

def test_it(imgdiag_target, imgdiag_report, imgdiag_thresholds):
    assert isinstance(imgdiag_target.capture(), Snapshot)
    assert imgdiag_report.process().fields["fixture.Counters.hits"]["dirty_objects"] == 1
    assert [verdict.ok for verdict in check(imgdiag_report, imgdiag_thresholds)] == [True, True]
""",
    )
    project.run(*GOOD).assert_outcomes(passed=3)


def test_a_fixture_is_enough_without_rules(project):
    project.drop_thresholds()
    project.write("test_it.py", "def test_it(imgdiag_report): assert imgdiag_report.processes")
    assert project.run(*GOOD, "--imgdiag-json=r.json").ret == 0
    assert '"good"' in (project.path / "r.json").read_text()


def test_a_test_runs_for_each_target(project):
    shutil.copy("a.imgsnap", "b.imgsnap")
    project.write(
        "test_it.py",
        "def test_it(imgdiag_report, request): assert imgdiag_report.source in request.node.name",
    )
    result = project.run(*GOOD, "--imgdiag-snapshot=b.imgsnap")
    result.assert_outcomes(passed=6)
    assert result.ran[:2] == ["test_it.py::test_it[a.imgsnap]", "test_it.py::test_it[b.imgsnap]"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--imgdiag-pid=4194304"], "does not exist"), (REGRESSED, "needs a live process")],
)
def test_a_test_that_cannot_be_measured_is_an_error(project, flags, message):
    project.drop_thresholds()
    project.write(
        "test_it.py",
        """
import pytest

@pytest.mark.imgdiag_budget(dirty_pages=99)
def test_marker(): pass
def test_meter(imgdiag): pass
""",
    )
    project.run(*flags).assert_outcomes(errors=2)
    assert all(message in text for _, text in project.cases().values())


def test_the_marker_measures_each_target_too(project):
    project.drop_thresholds()
    project.write(
        "test_it.py",
        "import pytest\n@pytest.mark.imgdiag_budget(dirty_pages=9)\ndef test_it(): pass",
    )
    project.run("--imgdiag-snapshot=x", "--imgdiag-snapshot=y").assert_outcomes(errors=2)
    for (_, name), (_, text) in project.cases().items():
        assert f"{name[-2]} is a recording" in text


def test_hooks_add_metrics_that_rules_limit_and_receive_the_report(project):
    project.write(
        "conftest.py",
        """
def pytest_imgdiag_metrics(process):
    return {"fixture_fields": sum(name.startswith("fixture.") for name in process.fields)}

def pytest_imgdiag_report(report):
    with open("seen", "a") as seen:
        print(report.process().totals["fixture_fields"], file=seen)
""",
    )
    project.write("thresholds/app.yaml", "totals: {fixture_fields: 20, dirty_pages: 99}")
    project.run(*GOOD).assert_outcomes(passed=2)
    project.run(*REGRESSED).assert_outcomes(passed=1, failed=1)
    good, regressed = map(int, (project.path / "seen").read_text().split())
    assert good <= 20 < regressed


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("{'mine': float('nan')}", "returned nan"),
        ("{'mine': None}", "returned None"),
        ("{'mine': '3'}", "return a number"),
        ("{'dirty_pages': 0}", "choose another name"),
        ("{'mien': 0}", "mien"),
        ("3", "return a dict"),
        ("1 / 0", "raised ZeroDivisionError"),
    ],
)
def test_a_hook_that_gives_no_number_is_an_error(project, returned, message):
    project.write("conftest.py", f"def pytest_imgdiag_metrics(): return {returned}")
    project.write("thresholds/app.yaml", "totals: {mine: 1}")
    result = project.run(*GOOD)
    result.assert_outcomes(errors=1)
    assert message in result.text
