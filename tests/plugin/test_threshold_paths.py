"""Every threshold file that a run names is read."""

import os
from pathlib import Path

import pytest

from tests.support.project import BUDGET, GOOD, IDS

USAGE_ERROR = pytest.ExitCode.USAGE_ERROR
STRICT = "totals: {dirty_pages: 0}"


def files_of(result):
    return sorted({nodeid.partition("::")[0] for nodeid in result.ran if ".y" in nodeid})


@pytest.mark.parametrize(
    ("arguments", "files"),
    [
        ("a/thresholds b/thresholds", "a/thresholds/x.yaml b/thresholds/y.yml"),
        ("a b", "a/thresholds/x.yaml b/thresholds/y.yml"),
        ("thresholds/pixel", "thresholds/pixel/9/pro.yaml thresholds/pixel/z.yaml"),
        ("thresholds/pixel/z.yaml", "thresholds/pixel/z.yaml"),
        ("budgets", "budgets/w.yaml"),
        ("budgets/w.yaml::dirty_pages[totals]", "budgets/w.yaml"),
        ("budgets --imgdiag-thresholds=a", "a/thresholds/x.yaml budgets/w.yaml"),
        ("a budgets/w.yaml::dirty_pages[totals]", "a/thresholds/x.yaml budgets/w.yaml"),
        ("", "thresholds/app.yaml thresholds/pixel/9/pro.yaml thresholds/pixel/z.yaml"),
        (
            "mixed",
            "mixed/v.yaml thresholds/app.yaml thresholds/pixel/9/pro.yaml thresholds/pixel/z.yaml",
        ),
    ],
)
def test_what_is_named_is_judged(project, arguments, files):
    for name in (
        *("a/thresholds/x.yaml", "b/thresholds/y.yml", "budgets/w.yaml", "mixed/v.yaml"),
        *("thresholds/pixel/z.yaml", "thresholds/pixel/9/pro.yaml"),
    ):
        project.write(name, STRICT)
    project.write("budgets/README.md", "Ours.")
    project.write("mixed/test_it.py", "def test_it(): pass")
    project.write("mixed/settings.yaml", "fields: [a]\nhost: b\nport: 1")
    result = project.run(*arguments.split(), *GOOD)
    assert (result.ret, files_of(result)) == (1, files.split())


@pytest.mark.parametrize("content", [None, "totls: {dirty_pages: 0}", "totals: ["])
@pytest.mark.parametrize("folder", ["budgets", "thresholds/pixel"])
def test_a_named_folder_without_a_valid_file_is_not_replaced_by_the_default(
    project, folder, content
):
    Path(folder).mkdir()
    if content:
        project.write(f"{folder}/a.yaml", content)
    result = project.run(folder, *GOOD)
    assert (result.ret, result.ran) == (USAGE_ERROR, [])


@pytest.mark.parametrize("workers", [(), ("-p", "xdist.plugin", "-n1")])
@pytest.mark.parametrize("named", ["thresholds", "budgets", "thresholds/app.yaml", IDS[0]])
def test_naming_thresholds_without_a_target(project, named, workers):
    project.write("budgets/app.yaml", BUDGET)
    project.write("tests/test_it.py", "def test_it(): pass")
    result = project.run(named, "tests", *workers)
    assert (result.ret, result.ran) == (USAGE_ERROR, [])
    assert "the budgets need a target" in result.text


def test_testpaths_without_a_target_say_what_was_not_judged(project):
    project.write("pytest.ini", "[pytest]\ntestpaths = thresholds tests")
    project.write("tests/test_it.py", "def test_it(): pass")
    result = project.run()
    assert result.ret == 0
    assert "thresholds/app.yaml not judged" in result.text


def test_other_yaml_files_are_left_alone(project):
    project.write("deploy/service.yaml", "kind: Service")
    project.write("tests/test_it.py", "def test_it(): pass")
    project.write("tests/data/budget.yaml", STRICT)
    assert project.run("deploy", "tests").ret == 0
    assert files_of(project.run("tests", *GOOD)) == ["thresholds/app.yaml"]


@pytest.mark.parametrize("workers", [(), ("-p", "xdist.plugin", "-n1")])
def test_a_file_name_that_is_not_utf_8(project, workers):
    project.write(os.fsdecode(b"thresholds/caf\xe9.yaml"), STRICT)
    project.write(os.fsdecode(b"thresholds/\xff.yaml"), f"when: {{abi: arm}}\n{STRICT}")
    project.run(*GOOD, *workers, "-o", "junit_family=xunit1").assert_outcomes(2, 1, 1)
    assert project.cases()[r"thresholds.caf\udce9.yaml", "dirty_pages[totals]"][0] == "failure"


@pytest.mark.parametrize("flag", ["--junitxml", "--imgdiag-json"])
@pytest.mark.parametrize("victim", ["thresholds/app.yaml", "a.imgsnap", "base.yaml"])
def test_no_output_replaces_an_input(project, flag, victim):
    project.write("base.yaml", BUDGET)
    project.write("thresholds/app.yaml", "extend: ../base.yaml")
    content = Path(victim).read_bytes()
    result = project.run(*GOOD, f"{flag}={victim}")
    assert (result.ret, Path(victim).read_bytes()) == (USAGE_ERROR, content)
    assert "would replace" in result.text


@pytest.mark.parametrize("workers", [(), ("-p", "xdist.plugin", "-n1")])
@pytest.mark.parametrize(
    ("content", "beside"),
    [("totals: [", "README.md"), ("totls: {dirty_pages: 0}", "OWNERS"), (STRICT, "generate.py")],
)
def test_a_named_folder_that_gives_neither_test_nor_rule_is_an_error(
    project, content, beside, workers
):
    project.write("budgets/pixel/a.yaml", content)
    project.write(f"budgets/{beside}", "")
    result = project.run("budgets", *GOOD, *workers)
    assert result.ret == USAGE_ERROR
    assert "not read as threshold files: budgets/pixel/a.yaml;" in result.text


@pytest.mark.parametrize("arguments", [(), ("tests",), (".",)])
def test_threshold_files_that_collection_passes_are_named(project, arguments):
    project.write("tests/test_it.py", "def test_it(): pass")
    project.write("tests/budgets/a.yaml", STRICT)
    project.write("tests/budgets/base.yaml", BUDGET)
    project.write("tests/settings.yaml", "host: b")
    project.write("thresholds/app.yaml", "extend: ../tests/budgets/base.yaml")
    result = project.run(*arguments, *GOOD)
    assert result.ret == 0
    assert "note: not read as threshold files: tests/budgets/a.yaml;" in result.text
    assert "not read" not in project.run(*arguments, *GOOD, "--imgdiag-thresholds=thresholds").text


@pytest.mark.parametrize("name", ["strict.yaml.txt", "strict.rst", "strict"])
def test_a_named_threshold_file_is_judged_whatever_its_suffix(project, name):
    project.write(name, STRICT)
    result = project.run(name, *GOOD)
    assert (result.ret, result.ran) == (1, [f"{name}::dirty_pages[totals]"])


def test_a_named_doctest_is_no_threshold_file(project):
    project.write("guide.txt", "Add them:\n\n>>> 1 + 1\n2\n")
    result = project.run("guide.txt", *GOOD)
    assert (result.ret, sorted(result.ran)) == (0, sorted(["guide.txt::guide.txt", *IDS]))


def test_a_named_folder_that_holds_nothing_to_run_is_named(project):
    project.write("budgets/README.md", "Ours.")
    assert "budgets holds no test and no .yaml" in project.run("budgets", *GOOD).text
    assert "holds no test" not in project.run("thresholds", *GOOD).text


def test_a_folder_may_be_named_for_its_conftest(project):
    project.write("device/conftest.py", "")
    project.write("device/settings.yaml", "host: b")
    assert project.run("device", *GOOD).ret == 0


def test_a_link_to_a_folder_that_is_missing_is_an_error(project):
    Path("thresholds/pixel").symlink_to("../vendor/pixel")
    result = project.run(*GOOD)
    assert (result.ret, result.ran) == (USAGE_ERROR, [])
    assert "pixel: it is a link that leads nowhere" in result.text


@pytest.mark.parametrize("victim", ["pytest.ini", "test_it.py", "budgets/other.yaml"])
def test_a_flag_that_lacks_its_value_does_not_replace_the_next_path(project, victim):
    project.write("test_it.py", "def test_it(): pass")
    project.write("budgets/other.yaml", BUDGET)
    content = Path(victim).read_bytes()
    result = project.run(*GOOD, "--imgdiag-html", victim)
    assert (result.ret, Path(victim).read_bytes()) == (USAGE_ERROR, content)


def test_a_nul_in_an_output_path(project):
    project.write("pytest.ini", "[pytest]\nimgdiag_json = a\0b")
    result = project.run(*GOOD)
    assert result.ret == USAGE_ERROR
    assert "it is no valid path" in result.text


def test_a_file_in_a_merge_conflict_is_not_passed_over_among_tests(project):
    project.write("checks/test_a.py", "def test_a(): pass")
    project.write(
        "checks/app.yaml", "totals:\n<<<<<<< HEAD\n  dirty_pages: 1\n=======\n>>>>>>> b\n"
    )
    result = project.run(*GOOD, "checks")
    assert (result.ret, result.ran) == (pytest.ExitCode.USAGE_ERROR, [])
    assert "merge conflict" in result.text


def test_a_heading_in_a_doctest_is_no_merge_conflict(project):
    project.write("usage.rst", "Example\n=======\n\n>>> 1\n1\n")
    assert project.run("usage.rst").ret == pytest.ExitCode.OK


def test_no_report_lands_in_the_usual_folder_although_the_run_reads_another(project):
    project.write("other.yaml", "totals: {dirty_pages: 30}")
    flags = ("--imgdiag-thresholds=other.yaml", "--imgdiag-json=thresholds/log.yaml")
    assert project.run(*GOOD, *flags).ret == pytest.ExitCode.USAGE_ERROR
    assert not (project.path / "thresholds/log.yaml").exists()
