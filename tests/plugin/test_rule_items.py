import shutil

import pytest

from tests.support.command import imgdiag
from tests.support.project import BUDGET, GOOD, IDS, REGRESSED


def test_each_rule_is_one_passing_case(project):
    result = project.run("thresholds", *GOOD)
    assert (result.ret, result.ran) == (0, IDS)
    assert project.cases() == {
        ("thresholds.app.yaml", "dirty_pages[totals]"): ("passed", ""),
        ("thresholds.app.yaml", "dirty_objects[fields:fixture.Counters.regressed]"): ("passed", ""),
    }
    result.stdout.fnmatch_lines(["a.imgsnap: * dirty pages in 1 process; 2 rules: 2 passed"])


def test_over_budget_is_a_failure_that_starts_with_the_figures(project):
    result = project.run(*REGRESSED)
    result.assert_outcomes(failed=2)
    (_, total), (outcome, field) = project.cases().values()
    assert outcome == "failure"
    assert field.startswith(
        "dirty_objects[fields:fixture.Counters.regressed]: 1 is over the limit of 0 by 1"
    )
    assert "fixture.Table.BIG" in total


def test_the_command_line_writes_the_same_cases(project):
    shutil.copy("a.imgsnap", "b.imgsnap")
    project.write("thresholds/other.yaml", "when: {abi: riscv64}\ntotals: {dirty_pages: 1}")
    project.write("thresholds/typo.yaml", "classes: {fixture.Countres: {dirty_objects: 1}}")
    for snapshots in (["a.imgsnap"], ["a.imgsnap", "b.imgsnap"]):
        project.run(*(f"--imgdiag-snapshot={name}" for name in snapshots))
        imgdiag("check", *(f"--snapshot={name}" for name in snapshots), "--junit", "cli.xml")
        ours, theirs = project.cases("cli.xml"), project.cases()
        outcomes = {key: outcome for key, (outcome, _) in ours.items()}
        assert outcomes == {key: outcome for key, (outcome, _) in theirs.items()}
        assert set(outcomes.values()) == {"failure", "skipped", "error"}


def test_a_warning_level_changes_no_status_even_with_warnings_as_errors(project):
    project.write("thresholds/app.yaml", "totals: {dirty_pages: {max: 99, warn: 1}}")
    result = project.run(*GOOD, "-W", "error")
    assert result.ret == 0
    assert "WARNED dirty_pages[totals]" in result.text


@pytest.mark.parametrize(
    "paths",
    [
        [],
        ["test_z.py"],
        ["thresholds", "test_z.py"],
        ["thresholds/app.yaml", "thresholds", "test_z.py"],
    ],
)
def test_rules_run_once_and_last_whatever_paths_are_named(project, paths):
    project.write("test_z.py", "def test_z(): pass")
    assert project.run(*paths, *GOOD).ran == ["test_z.py::test_z", *IDS]


def test_rules_stay_last_when_failures_are_run_first(project):
    project.write("test_z.py", "def test_z(): pass")
    project.run(*REGRESSED)
    assert project.run(*REGRESSED, "--ff").ran == ["test_z.py::test_z", *IDS]
    assert project.run(*GOOD, "--lf").ran == IDS


def test_one_rule_can_be_selected(project):
    project.write("thresholds/more.yaml", BUDGET)
    result = project.run(IDS[1], *GOOD)
    assert (result.ret, result.ran) == (0, IDS[1:])
    assert "4 rules: 1 passed, 3 not run" in result.text
    assert project.run("-k", "app.yaml and totals", *GOOD).ran == IDS[:1]


def test_an_override_has_its_key_in_the_id(project):
    override = "processes:\n  regressed:\n    totals: {dirty_pages: 99}\n"
    project.write("thresholds/app.yaml", f"totals: {{dirty_pages: 30}}\n{override}")
    result = project.run("--imgdiag-snapshot=a.imgsnap")
    assert result.ret == 0
    assert result.ran == [IDS[0], "thresholds/app.yaml::dirty_pages[totals@regressed]"]


def test_files_outside_the_project_are_named_as_briefly_as_tells_them_apart(
    project, tmp_path_factory
):
    outside = tmp_path_factory.mktemp("outside")
    for name in ("x", "y"):
        (outside / name).mkdir()
        (outside / name / "budget.txt").write_text("totals: {dirty_pages: 30}")
    flags = [f"--imgdiag-thresholds={outside / name / 'budget.txt'}" for name in ("x", "y")]
    assert project.run(*GOOD, flags[0]).ran == ["budget.txt::dirty_pages[totals]"]
    assert project.run(*GOOD, *flags).ran == [f"{n}/budget.txt::dirty_pages[totals]" for n in "xy"]


def test_a_named_yaml_file_is_not_passed_over(project):
    project.write("other.yaml", BUDGET)
    result = project.run("other.yaml", *GOOD)
    assert result.ran == [each.replace("thresholds/app", "other") for each in IDS]
    assert project.run("other.yaml", *REGRESSED).ret == 1


@pytest.mark.parametrize("flag", ["--collect-only", "--setup-plan"])
def test_looking_touches_no_target(project, flag):
    result = project.run(flag, "--imgdiag-snapshot=absent.imgsnap")
    assert result.ret == 0
    assert "dirty_pages[totals]" in result.text


def test_a_rerun_replaces_its_result(project):
    result = project.run(*REGRESSED, "-p", "pytest_rerunfailures", "--reruns=1")
    assert result.parseoutcomes() == {"failed": 2, "rerun": 2}
    assert "2 rules: 2 failed" in result.text


def test_a_hostile_process_name_leaves_the_junit_file_readable(project):
    project.write(
        "conftest.py",
        "def pytest_imgdiag_report(report):\n"
        "    report.processes[0].name = '<a>\\x12\\0\\ud800\\uffff'",
    )
    project.run(*REGRESSED).assert_outcomes(failed=2)
    assert all(r"<a>\x12\x00\ud800\uffff" in text for _, text in project.cases().values())


def test_dex_rules_need_no_target(project, test_data):
    jar = test_data / "host-art-14/framework/fixture.jar"
    project.write("dex.yaml", f"dex:\n  {jar}:\n    totals: {{bytes: 1}}\n")
    result = project.run("--imgdiag-thresholds=dex.yaml")
    result.assert_outcomes(failed=1)
