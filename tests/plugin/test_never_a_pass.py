"""Every way in which a run with a target might end green without having measured it."""

import json
import os
import shutil

import pytest

from tests.support.project import GOOD, IDS, REGRESSED

USAGE_ERROR = pytest.ExitCode.USAGE_ERROR
MARK_ALL = """
import pytest
def pytest_collection_modifyitems(items):
    for item in items:
        if ".yaml" in item.nodeid:
            item.add_marker(pytest.mark.{})
"""


@pytest.fixture(autouse=True)
def an_unrelated_test(project):
    project.write("test_other.py", "def test_other(): pass")


@pytest.mark.parametrize(
    "selection",
    [["-k", "other"], ["-k", "absent"], ["-m", "slow"], ["--deselect", "thresholds/app.yaml"]],
)
def test_deselecting_every_rule(project, selection):
    result = project.run(*GOOD, *selection)
    assert result.ret == USAGE_ERROR
    assert result.ran == (
        [] if selection[1] in ("absent", "slow") else ["test_other.py::test_other"]
    )
    assert "nothing was measured: every rule was deselected or skipped" in result.text


def test_skipping_every_rule(project):
    project.write("conftest.py", MARK_ALL.format("skip"))
    result = project.run(*GOOD)
    assert result.ret == USAGE_ERROR
    assert "nothing was measured" in result.text


def test_expecting_an_unmeasurable_rule_to_fail(project):
    project.write("conftest.py", MARK_ALL.format("xfail"))
    assert project.run("--imgdiag-snapshot=absent").ret == USAGE_ERROR


def test_selecting_only_rules_that_do_not_apply(project):
    project.write("thresholds/riscv.yaml", "when: {abi: riscv64}\ntotals: {dirty_pages: 1}")
    assert project.run(*GOOD).ret == 0
    assert project.run(*GOOD, "-k", "riscv").ret == USAGE_ERROR


def test_deselecting_one_of_two_targets(project):
    shutil.copy("a.imgsnap", "b.imgsnap")
    result = project.run(*GOOD, "--imgdiag-snapshot=b.imgsnap", "-k", "a.imgsnap")
    assert result.ret == USAGE_ERROR
    assert "nothing was measured on b.imgsnap" in result.text


def test_leaving_early_with_status_0(project):
    project.write("test_other.py", "import pytest\ndef test_other(): pytest.exit('bye', 0)")
    assert project.run(*GOOD).ret == USAGE_ERROR


@pytest.mark.parametrize(
    "test",
    [
        "def test_it(): pass",
        "def test_it(imgdiag_target): pass",
        "import pytest\n@pytest.mark.skip\ndef test_it(imgdiag_report): pass",
    ],
)
def test_no_rule_and_no_test_that_measures(project, test):
    project.drop_thresholds()
    project.write("test_it.py", test)
    result = project.run(*GOOD)
    assert result.ret == USAGE_ERROR
    assert "there is no rule" in result.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--imgdiag-thresholds=thresholds"], "the budgets need a target"),
        (["--imgdiag-pid="], "--imgdiag-pid is empty"),
        (["--imgdiag-snapshot="], "--imgdiag-snapshot is empty"),
        (["--imgdiag-pid=12x"], "--imgdiag-pid takes a process id, not '12x'"),
        (["--imgdiag-adb"], "no process is selected"),
        (["--imgdiag-zygote-pid=7"], "no process is selected"),
        (["--imgdiag-pid=7", "--imgdiag-zygote-pid=7"], "cannot be its own zygote"),
        (["--imgdiag-html=out.html"], "--imgdiag-html needs a target"),
        ([*GOOD, "--imgdiag-serial=x"], "not both"),
        ([*GOOD, "--imgdiag-thresholds="], "--imgdiag-thresholds is empty"),
        ([*GOOD, "--imgdiag-thresholds=absent.yaml"], "absent.yaml"),
        ([*GOOD, "--imgdiag-baseline=1"], "needs --imgdiag-history"),
        ([*GOOD, "--imgdiag-record=1"], "needs --imgdiag-history"),
    ],
)
def test_bad_usage_runs_nothing_and_leaves_no_stale_junit_file(project, flags, message):
    stale = project.write("out.xml", "<testsuites/>")
    result = project.run(*flags)
    assert (result.ret, result.ran) == (USAGE_ERROR, [])
    assert message in result.text
    assert not stale.exists()


def test_an_empty_threshold_file(project):
    stale = project.path / "r.html"
    assert project.run(*GOOD, "--imgdiag-html=r.html").ret == 0
    assert stale.exists()
    project.write("thresholds/app.yaml", "")
    result = project.run(*GOOD, "--imgdiag-html=r.html")
    assert not stale.exists()
    assert result.ret == USAGE_ERROR
    result.stderr.fnmatch_lines(["*app.yaml*the file is empty*"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--imgdiag-pid=4194304"], "process 4194304 does not exist"),
        (["--imgdiag-pid={own}"], "boot image"),
        (["--imgdiag-snapshot=cut.imgsnap"], "cut.imgsnap"),
        (["--imgdiag-snapshot=a.imgsnap", "--imgdiag-name=absent"], "no process named absent"),
        ([*GOOD, "--imgdiag-against=image"], "against"),
        ([*GOOD, "--imgdiag-baseline=14.1", "--imgdiag-history=thresholds"], "14.1"),
        (["--imgdiag-serial=phone", "--imgdiag-all"], "adb"),
    ],
)
def test_what_cannot_be_measured_is_an_error_of_every_rule(project, flags, message):
    (project.path / "cut.imgsnap").write_bytes((project.path / "a.imgsnap").read_bytes()[:9000])
    result = project.run("thresholds", *(flag.format(own=os.getpid()) for flag in flags))
    assert (result.ret, result.ran) == (1, IDS)
    for outcome, text in project.cases().values():
        assert outcome == "error"
        assert message in text


def test_a_misspelt_class_is_an_error_with_a_suggestion(project):
    project.write("thresholds/app.yaml", "classes: {java.util.HashMpa: {dirty_objects: 9}}")
    result = project.run("thresholds", *GOOD)
    result.assert_outcomes(errors=1)
    assert "java.util.HashMap" in result.text


def test_no_file_that_applies(project):
    project.write("thresholds/app.yaml", "when: {abi: riscv64}\ntotals: {dirty_pages: 99}")
    project.run("thresholds", *GOOD).assert_outcomes(errors=1)


@pytest.mark.parametrize("workers", [(), ("-p", "xdist.plugin", "-n1")])
def test_a_shard_without_rules_runs_its_tests_and_may_pass(project, workers):
    result = project.run(*GOOD, *workers, "-k", "other", "--imgdiag-shard", "--imgdiag-json=r.json")
    assert (result.ret, result.ran) == (0, ["test_other.py::test_other"])
    assert "left to other shards: a.imgsnap" in result.text
    assert not os.path.exists("r.json")


def test_a_shard_that_holds_everything_must_measure(project):
    project.write("conftest.py", MARK_ALL.format("skip"))
    assert project.run(*GOOD, "--imgdiag-shard").ret == USAGE_ERROR
    project.drop_thresholds()
    assert project.run(*GOOD, "--imgdiag-shard").ret == USAGE_ERROR


def test_a_process_whose_rules_were_deselected_is_named(project):
    project.write(
        "thresholds/app.yaml",
        "totals: {dirty_pages: 0}\nprocesses: {good: {totals: {dirty_pages: 99}}}",
    )
    result = project.run("--imgdiag-snapshot=a.imgsnap", "-k", "good")
    assert result.ret == 0
    assert "not judged, since its rules were deselected: regressed (pid" in result.text


def test_an_unjudged_process_fails_the_run_whichever_rules_are_selected(project):
    rules = "processes: {good: {totals: {dirty_pages: 99, dirty_objects: 99}}}"
    project.write("thresholds/app.yaml", rules)
    for selected in ("dirty_pages", "dirty_objects"):
        result = project.run("--imgdiag-snapshot=a.imgsnap", "-k", selected)
        assert result.ret != 0
        assert "no rule judged regressed" in result.text


def test_a_run_cannot_record_into_its_own_baseline(project):
    history = "--imgdiag-history=history"
    assert project.run(*GOOD, history, "--imgdiag-record=1").ret == 0
    result = project.run(*GOOD, history, "--imgdiag-record=1", "--imgdiag-baseline=1")
    assert (result.ret, result.ran) == (USAGE_ERROR, [])


def only_the_second_rule_fails(project, hook, action):
    rules = "totals: {dirty_pages: 999}\nfields: {fixture.Counters.regressed: {dirty_objects: 0}}"
    project.write("thresholds/app.yaml", rules)
    conftest = f"import pytest\ndef pytest_{hook}(item):\n    if 'fields' in item.name: {action}"
    project.write("conftest.py", conftest)


def reported(project):
    return json.loads((project.path / "r.json").read_text())["verdicts"]


@pytest.mark.parametrize(
    ("hook", "action"),
    [
        ("itemcollected", "item.add_marker('skip')"),
        ("itemcollected", "item.add_marker(pytest.mark.xfail(run=False))"),
        ("runtest_setup", "pytest.skip()"),
    ],
)
def test_skipping_one_rule_is_like_deselecting_it(project, hook, action):
    only_the_second_rule_fails(project, hook, action)
    result = project.run(*REGRESSED, "--imgdiag-json=r.json")
    assert result.ret == 0
    assert "1 passed, 1 not run" in result.text
    (verdict,) = reported(project)
    assert verdict["notes"] == ["not judged, since deselected or skipped: 1 of 2 rules"]


def test_one_selected_rule_that_is_never_run(project):
    only_the_second_rule_fails(project, "runtest_protocol", "return True")
    assert project.run(*REGRESSED, "--imgdiag-shard").ret == 0
    result = project.run(*REGRESSED, "--imgdiag-json=r.json")
    assert result.ret == USAGE_ERROR
    assert "1 rule not judged, as dirty_objects[fields:" in result.text
    assert not os.path.exists("r.json")

    project.write("test_failing.py", "def test_failing(): assert False")
    assert project.run(*REGRESSED, "--imgdiag-json=r.json").ret == 1
    assert [verdict["outcome"] for verdict in reported(project)] == ["passed", "error"]


@pytest.mark.parametrize(
    ("hook", "action", "status"),
    [
        ("itemcollected", "item.runtest = item.obj", 1),
        ("runtest_call", "pytest.skip()", 1),
        ("runtest_teardown", "pytest.exit('bye', 0)", 1),
        ("itemcollected", "item.add_marker('xfail')", 0),
    ],
)
def test_only_xfail_excuses_a_rule_over_budget(project, hook, action, status):
    only_the_second_rule_fails(project, hook, action)
    assert project.run(*REGRESSED, "--imgdiag-json=r.json").ret == status
    assert [verdict["outcome"] for verdict in reported(project)] == ["passed", "failed"]


@pytest.mark.parametrize("flags", [(*GOOD, "-k", "absent"), ("--imgdiag-snapshot=absent",)])
def test_a_plugin_that_clears_the_status_does_not_pass_what_was_not_judged(project, flags):
    project.write("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 0")
    assert project.run(*flags).ret == USAGE_ERROR


def test_a_passing_report_counts_the_deselected_rules(project):
    assert project.run(*GOOD, "-k", "totals", "--imgdiag-json=r.json").ret == 0
    (verdict,) = reported(project)
    assert verdict["notes"] == ["not judged, since deselected or skipped: 1 of 2 rules"]


def test_a_run_of_one_measuring_test_reports_no_error(project):
    project.write("test_it.py", "def test_it(imgdiag_report): pass")
    assert project.run(*GOOD, "-k", "test_it", "--imgdiag-json=r.json").ret == 0
    assert "verdicts" not in json.loads((project.path / "r.json").read_text())
