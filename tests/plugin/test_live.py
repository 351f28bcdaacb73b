"""The plugin on running ART processes."""

import shutil
import sys
from pathlib import Path

import pytest

THRESHOLDS = Path(__file__).parents[2] / "thresholds"


@pytest.mark.parametrize("image", ["", "lz4"])
@pytest.mark.parametrize("relocation", ["-Xrelocate", "-Xnorelocate"])
def test_the_shipped_thresholds_catch_the_regression(project, running, art, relocation, image):
    project.drop_thresholds()
    shutil.copytree(THRESHOLDS, "thresholds")
    zygote = running(art.zygote(relocation, "text,known", "text,known,regress", image=image))
    good, regressed = zygote.children

    result = project.run("thresholds", f"--imgdiag-pid={good}")
    assert result.ret == 0
    assert {outcome for outcome, _ in project.cases().values()} == {"passed", "skipped"}

    assert project.run("thresholds", f"--imgdiag-pid={regressed}").ret == 1
    outcomes = project.cases().values()
    assert {outcome for outcome, _ in outcomes} == {"passed", "skipped", "failure"}
    failures = "\n".join(text for outcome, text in outcomes if outcome == "failure")
    assert "fixture.Counters.regressed" in failures
    assert "fixture.Table.BIG" in failures


@pytest.fixture
def workload(project, running, art14, monkeypatch):
    """A lone process, which the project's tests drive through the module ``app``."""
    process = running(art14.workload("idle"))
    monkeypatch.setitem(sys.modules, "app", process)
    project.drop_thresholds()
    return process


def test_a_block_is_measured_against_its_own_start_and_rules_see_the_end(project, workload):
    project.write(
        "test_it.py",
        """
import app, pytest
from pytest_imgdiag import UsageError

def test_it(imgdiag, imgdiag_report):
    app.run("known")
    with imgdiag.measure() as delta:
        app.run("regress")
        with pytest.raises(UsageError, match="until its with block has ended"):
            delta.totals
    assert delta.against == delta.to_json()["processes"][0]["against"] == "before"
    assert delta.totals["dirty_pages"] >= 16
    assert "fixture.Counters.regressed" in delta.fields
    assert "fixture.Counters.hits" not in delta.fields
""",
    )
    rule = "against: image\nfields: {fixture.Counters.regressed: {dirty_objects: 0}}"
    project.write("thresholds/app.yaml", rule)
    project.run(f"--imgdiag-pid={workload.pid}")
    assert [outcome for outcome, _ in project.cases().values()] == ["passed", "failure"]


def test_the_marker_limits_a_tests_call(project, workload):
    project.write(
        "test_it.py",
        """
import os, unittest, app, pytest

budget = pytest.mark.imgdiag_budget
pytestmark = budget(classes={"fixture.Counters": {"dirty_objects": 0}})

@pytest.fixture
def prepared():
    app.run("known")

def test_set_up_is_not_counted(prepared): pass

@budget(dirty_pages=999)
@budget(fields={"fixture.Counters.regressed": {"dirty_objects": 0}})
def test_over():
    app.run("regress")

class TestCase(unittest.TestCase):
    @budget(classes={"fixture.Mutable": {"dirty_objects": 0}})
    def test_unittest(self):
        app.run("preload")

@budget()
def test_no_limit(): pass

@budget(classes={"fixture.Countres": {"dirty_objects": 0}})
def test_misspelt(): pass

def test_exit():
    os.kill(app.pid, 9)
    os.waitid(os.P_PID, app.pid, os.WEXITED | os.WNOWAIT)
""",
    )
    project.run(f"--imgdiag-pid={workload.pid}")
    cases = {name: result for (_, name), result in project.cases().items()}
    assert {name: outcome for name, (outcome, _) in cases.items()} == {
        "test_set_up_is_not_counted": "passed",
        "test_over": "failure",
        "test_unittest": "failure",
        "test_no_limit": "error",
        "test_misspelt": "error",
        "test_exit": "failure",
    }
    assert cases["test_over"][1].startswith("dirty_objects[fields:fixture.Counters.regressed]: 1 ")
    assert "fixture.Counters" in cases["test_misspelt"][1]


def test_a_project_can_supply_the_target_as_a_fixture(project, workload):
    project.write(
        "test_it.py",
        """
import app, pytest, pytest_imgdiag

@pytest.fixture(scope="session")
def imgdiag_target():
    with pytest_imgdiag.attach(app.pid) as target:
        yield target

@pytest.mark.imgdiag_budget(dirty_pages=8)
def test_it():
    app.run("regress")
""",
    )
    project.run().assert_outcomes(failed=1)


def test_a_hook_supplies_the_machine_of_each_serial(project, running, art14):
    project.write(
        "conftest.py",
        """
import pytest_imgdiag

class Board(pytest_imgdiag.LocalTarget):
    def close(self):
        with open("closed", "a") as log:
            print(self.serial, file=log)

def pytest_imgdiag_target(options):
    board = Board()
    (board.serial,) = options.serials
    return board
""",
    )
    (child,) = running(art14.zygote("text,known")).children
    result = project.run("--imgdiag-serial=one", "--imgdiag-serial=two", f"--imgdiag-pid={child}")
    result.assert_outcomes(passed=4)
    assert "thresholds/app.yaml::two::dirty_pages[totals]" in result.ran
    assert (project.path / "closed").read_text() == "one\ntwo\n"


@pytest.mark.parametrize(
    "test",
    [
        "@budget\ndef test_it(): app.run('regress')",
        "@budget\ndef test_it(request):\n"
        "    app.run('regress')\n    assert request.node.execution_count > 1",
        "def test_it(imgdiag):\n    with imgdiag.measure() as delta: app.run('regress')\n"
        "    assert 'fixture.Counters.regressed' not in delta.fields",
    ],
)
def test_a_rerun_does_not_start_from_the_first_attempts_writes(project, workload, test):
    marker = (
        "pytest.mark.imgdiag_budget(fields={'fixture.Counters.regressed': {'dirty_objects': 0}})"
    )
    project.write("test_it.py", f"import app, pytest\nbudget = {marker}\n{test}")
    result = project.run(
        f"--imgdiag-pid={workload.pid}", "-p", "pytest_rerunfailures", "--reruns=2"
    )
    assert result.parseoutcomes() == {"failed": 1, "rerun": 2}
    assert "fixture.Counters.regressed" in result.text
    # These limits are in Python, which `budgets accept` cannot edit.
    assert "budgets accept" not in result.text


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("def test_it(request): request.applymarker(budget); app.run('regress')", "too late"),
        (
            "@pytest.fixture\ndef limited(request): request.applymarker(budget)\n"
            "def test_it(limited): app.run('regress')",
            "over the limit of 8",
        ),
    ],
)
def test_a_marker_that_is_added_at_run_time_is_no_pass(project, workload, test, message):
    marker = "pytest.mark.imgdiag_budget(dirty_pages=8)"
    project.write("test_it.py", f"import app, pytest\nbudget = {marker}\n{test}")
    result = project.run(
        f"--imgdiag-pid={workload.pid}", "-p", "pytest_rerunfailures", "--reruns=1"
    )
    assert result.parseoutcomes() == {"failed": 1, "rerun": 1}
    assert message in result.text


@pytest.mark.parametrize(
    ("limits", "remark"),
    [
        ({"fields": {"fixture.Table.BIG": {"dirty_objects": 0}}}, "is static final"),
        ({"classes": {"no.Such": {"dirty_objects": 0, "optional": True}}}, "not judged, since"),
    ],
)
def test_a_marker_that_guards_nothing_says_so_although_it_passes(project, workload, limits, remark):
    test = f"@pytest.mark.imgdiag_budget(**{limits})\ndef test_it(): app.run('regress')"
    project.write("test_it.py", f"import app, pytest\n{test}")
    result = project.run(f"--imgdiag-pid={workload.pid}")
    assert result.ret == 0
    assert remark in result.text


def test_a_marker_over_its_warning_level_says_so_in_the_summary(project, workload):
    limits = "dirty_pages={'warn': 1, 'max': 500}"
    test = f"@pytest.mark.imgdiag_budget({limits})\ndef test_it(): app.run('regress')"
    project.write("test_it.py", f"import app, pytest\n{test}")
    result = project.run(f"--imgdiag-pid={workload.pid}")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*warning: test_it.py::test_it: *over the warning level of 1 *"])


MARKED = "@pytest.mark.imgdiag_budget(dirty_pages={limit})\ndef test_it(): {action}"
MEASURING = """def test_it(imgdiag):
    with imgdiag.measure() as delta: {action}
    assert max(each.totals["dirty_pages"] for each in delta.processes) <= {limit}"""


@pytest.fixture
def launching(project, running, art14, monkeypatch):
    """A zygote with one child, which the project's tests know as ``app``."""
    zygote = running(art14.zygote("idle"))
    monkeypatch.setitem(sys.modules, "app", zygote)
    project.drop_thresholds()
    return zygote


@pytest.mark.parametrize(("limit", "status"), [(500, 0), (10, 1)])
@pytest.mark.parametrize("test", [MARKED, MEASURING], ids=["marker", "measure"])
@pytest.mark.parametrize("first", ["", "os.kill(app.children[0], 9); "], ids=["start", "restart"])
def test_a_process_that_starts_meanwhile_is_judged_against_its_zygote(
    project, launching, first, test, limit, status
):
    body = test.format(limit=limit, action=f"{first}app.fork('regress')")
    project.write("test_it.py", f"import app, os, pytest\n{body}")
    result = project.run(f"--imgdiag-children-of={launching.pid}")
    assert (result.ret, "is left out" in result.text) == (status, False)
    assert ("over the limit of 10" in result.text or "<= 10" in result.text) == bool(status)


def test_a_swept_process_that_ends_meanwhile_fails_the_test(project, launching):
    launching.fork("idle")
    body = MARKED.format(limit=500, action="os.kill(app.children[0], 9); time.sleep(0.2)")
    project.write("test_it.py", f"import app, os, pytest, time\n{body}")
    result = project.run(f"--imgdiag-children-of={launching.pid}")
    assert (result.ret, f"(pid {launching.children[0]}) dirtied is" in result.text) == (1, True)


def test_a_rerun_still_answers_for_the_process_that_it_launched(project, launching):
    body = MARKED.format(limit=10, action="app.children[1:] or app.fork('regress')")
    project.write("test_it.py", f"import app, pytest\n{body}")
    result = project.run(
        f"--imgdiag-children-of={launching.pid}", "-p", "pytest_rerunfailures", "--reruns=1"
    )
    assert (result.ret, result.parseoutcomes()["rerun"]) == (1, 1)
