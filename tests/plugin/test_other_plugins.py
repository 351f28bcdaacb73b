"""Each conftest does to the items what some widely used plugin does."""

import json
from pathlib import Path

import pytest

from tests.support.project import GOOD, IDS, REGRESSED

# As pytest-retry, which pays no heed to how the second set-up ends.
RETRY = """
import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" and report.failed:
        item.ihook.pytest_runtest_teardown(item=item, nextitem=item.session)
        item._initrequest()
        pytest.CallInfo.from_call(lambda: item.ihook.pytest_runtest_setup(item=item), "setup")
        call = pytest.CallInfo.from_call(lambda: item.ihook.pytest_runtest_call(item=item), "call")
        report.outcome = pytest.TestReport.from_item_and_call(item, call).outcome
    return report
"""
# As pytest-timeout, whose signal handler fails the item wherever it is.
TIMEOUT = """
import pytest
left = [1]
def pytest_imgdiag_report():
    if left and left.pop():
        pytest.fail("Timeout")
"""
# As pytest-forked.
FORKED = """
import os, pickle
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item):
    if not (child := os.fork()):
        try:
            with open("reports", "wb") as stream:
                pickle.dump(runtestprotocol(item, log=False), stream)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    with open("reports", "rb") as stream:
        for report in pickle.load(stream):
            item.ihook.pytest_runtest_logreport(report=report)
    return True
"""


@pytest.mark.parametrize(
    "key",
    [
        "item.fixturenames",
        "item.module.__name__",
        "item.function.__name__",
        "item.obj.__doc__ or ''",
        "item.originalname",
        "str(item.cls)",
        "item.location[1]",
        "item._fixtureinfo.argnames",
    ],
)
def test_sorting_by_what_test_functions_have(project, key):
    project.write("test_a.py", "def test_a(): pass")
    sort = f"items.sort(key=lambda item: {key}, reverse=True)"
    project.write("conftest.py", f"def pytest_collection_modifyitems(items): {sort}")
    result = project.run(*GOOD)
    assert (result.ret, result.ran[0], set(result.ran[1:])) == (0, "test_a.py::test_a", set(IDS))


def test_a_retried_rule_still_fails(project):
    project.write("conftest.py", RETRY)
    project.run(*REGRESSED).assert_outcomes(failed=2)


def test_a_retry_does_not_pass_a_marked_test_whose_process_has_ended(project, running, art14):
    pid = running(art14.workload("idle")).pid
    project.drop_thresholds()
    project.write("conftest.py", RETRY)
    project.write(
        "test_a.py",
        f"""
import os, pytest

@pytest.mark.imgdiag_budget(dirty_pages=999)
def test_a():
    os.kill({pid}, 9)
    os.waitid(os.P_PID, {pid}, os.WEXITED | os.WNOWAIT)
""",
    )
    project.run(f"--imgdiag-pid={pid}").assert_outcomes(failed=1)


def test_a_rule_that_times_out_is_an_error_in_the_report(project):
    project.write("conftest.py", TIMEOUT)
    assert project.run(*GOOD, "--imgdiag-json=out.json").ret == 1
    verdicts = json.loads(Path("out.json").read_text())["verdicts"]
    assert [verdict["outcome"] for verdict in verdicts] == ["error", "passed"]


def test_the_report_leaves_a_forked_item(project):
    project.write("conftest.py", FORKED)
    assert project.pytester.runpytest_subprocess(*GOOD, "--imgdiag-json=out.json").ret == 0
    processes = json.loads(Path("out.json").read_text())["processes"]
    assert [process["name"] for process in processes] == ["good"]
