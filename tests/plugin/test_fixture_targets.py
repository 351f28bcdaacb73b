"""A target that a project supplies by overriding ``imgdiag_target`` does all that a flag's does."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.project import GOOD, IDS

USAGE_ERROR = pytest.ExitCode.USAGE_ERROR
XDIST = ("-p", "xdist.plugin", "-n2")
CONFTEST = """
import pytest, pytest_imgdiag

@pytest.fixture(scope={scope!r})
def imgdiag_target():
    with pytest_imgdiag.attach(snapshot="a.imgsnap", name={name!r}) as target:
        yield target
"""
METRIC = "def pytest_imgdiag_metrics(process): return {'name_length': len(process.name)}\n"


def supply(project, name, folder=".", scope="session", more=""):
    project.write(f"{folder}/conftest.py", CONFTEST.format(name=name, scope=scope) + more)


@pytest.mark.parametrize(("tasks", "status"), [("text,known", 0), ("text,known,regress", 1)])
def test_plain_pytest_gates_a_zygote_that_a_fixture_starts(
    project, art14, tasks, status, monkeypatch
):
    project.drop_thresholds()
    shutil.copytree(Path(__file__).parents[2] / "thresholds", "thresholds")
    monkeypatch.setitem(sys.modules, "art", art14)
    project.write(
        "conftest.py",
        f"""
import art, pytest, pytest_imgdiag

@pytest.fixture(scope="session")
def app():
    with art.zygote({tasks!r}) as zygote:
        yield zygote.children[0]

@pytest.fixture(scope="session")
def imgdiag_target(app):
    with pytest_imgdiag.attach(app) as target:
        yield target
""",
    )
    result = project.run()
    from pytest_imgdiag import load_thresholds

    rules = load_thresholds("thresholds").rules
    assert result.ran == [f"{rule.file}::{rule.id}" for rule in rules]
    assert result.ret == status
    assert ("fixture.Counters.regressed" in result.text) == bool(status)


@pytest.mark.parametrize("folder", [".", "tests", "checks/device"])
@pytest.mark.parametrize(("name", "status"), [("good", 0), ("regressed", 1)])
def test_each_rule_is_an_item_wherever_the_override_is(project, folder, name, status):
    supply(project, name, folder)
    result = project.run()
    assert (result.ret, result.ran) == (status, IDS)


@pytest.mark.parametrize(
    ("arguments", "ran"),
    [
        (["thresholds"], IDS),
        (["thresholds/app.yaml"], IDS),
        ([IDS[1]], IDS[1:]),
        (["-k", "totals"], IDS[:1]),
        (["--imgdiag-thresholds=thresholds/app.yaml"], IDS),
    ],
)
def test_rules_are_named_and_selected_as_with_a_flag(project, arguments, ran):
    supply(project, "regressed")
    result = project.run(*arguments)
    assert (result.ret, result.ran) == (1, ran)


def test_an_override_is_found_after_a_named_file(project):
    supply(project, "regressed", "device")
    assert project.run("thresholds/app.yaml", "device").ran == IDS


@pytest.mark.parametrize("workers", [(), XDIST])
def test_hooks_fixtures_and_outputs_work(project, workers):
    supply(project, "regressed", "checks/device", more=METRIC)
    project.write("thresholds/app.yaml", "totals: {name_length: 8}")
    project.write(
        "checks/device/test_it.py",
        "def test_it(imgdiag_thresholds, imgdiag_report):\n"
        "    assert len(imgdiag_thresholds.rules) == 1\n"
        "    assert imgdiag_report.process().totals['name_length'] == 9\n",
    )
    flags = ["--imgdiag-json=r.json", "--imgdiag-record=1", "--imgdiag-history=history"]
    project.run(*workers, *flags).assert_outcomes(passed=1, failed=1)
    document = json.loads(Path("r.json").read_text())
    assert document["processes"][0]["totals"]["name_length"] == 9
    assert [verdict["outcome"] for verdict in document["verdicts"]] == ["failed"]
    assert len(list(Path("history/1").rglob("*.json"))) == 1


@pytest.mark.parametrize("workers", [(), XDIST])
def test_a_report_is_written_without_rules(project, workers):
    supply(project, "good")
    project.drop_thresholds()
    project.write("test_it.py", "def test_it(imgdiag_report): assert imgdiag_report.processes")
    assert project.run(*workers, "--imgdiag-json=r.json").ret == 0
    assert json.loads(Path("r.json").read_text())["processes"][0]["name"] == "good"


def test_flags_say_how_a_fixtures_target_is_measured(project):
    supply(project, "good")
    result = project.run("--imgdiag-against=image")
    assert result.ret == 1
    assert "was measured against the image" in result.text


def test_each_parameter_is_a_target_that_is_judged_while_it_lives(project):
    project.write(
        "conftest.py",
        """
import pytest, pytest_imgdiag

@pytest.fixture(scope="session", params=["good", "regressed"])
def app(request):
    with open("started", "a") as log:
        print(request.param, file=log)
    return request.param

@pytest.fixture(scope="session")
def imgdiag_target(app):
    return pytest_imgdiag.attach(snapshot="a.imgsnap", name=app)
""",
    )
    project.write("test_it.py", "def test_it(app): pass")
    result = project.run()
    result.assert_outcomes(passed=4, failed=2)
    assert result.ran == [
        nodeid
        for name in ("good", "regressed")
        for nodeid in (
            f"test_it.py::test_it[{name}]",
            *(i.replace("::", f"::{name}::") for i in IDS),
        )
    ]
    assert Path("started").read_text().split() == ["good", "regressed"]


def test_each_folders_override_is_a_target(project):
    supply(project, "good", "one")
    supply(project, "regressed", "two")
    project.run().assert_outcomes(passed=2, failed=2)


def test_autouse_fixtures_of_the_session_run_and_those_of_a_function_do_not(project):
    more = """
@pytest.fixture(scope="session", autouse=True)
def start(): open("started", "w").close()

@pytest.fixture(autouse=True)
def restart(): raise AssertionError
"""
    supply(project, "good", more=more)
    project.run("-W", "error").assert_outcomes(passed=2)
    assert Path("started").exists()


@pytest.mark.parametrize(
    ("scope", "body", "message"),
    [
        ("session", "raise OSError('no zygote')", "raised OSError: no zygote at "),
        ("session", "return 4242", "gave a int"),
        ("module", "return None", 'give it scope="session"'),
    ],
)
def test_an_override_that_gives_no_target_is_an_error_of_every_rule(project, scope, body, message):
    fixture = f"import pytest\n@pytest.fixture(scope={scope!r})\ndef imgdiag_target(): {body}"
    project.write("conftest.py", fixture)
    project.run().assert_outcomes(errors=2)
    assert all(message in text for _, text in project.cases().values())


def test_an_override_that_skips_has_measured_nothing(project):
    fixture = (
        "import pytest\n@pytest.fixture(scope='session')\ndef imgdiag_target(): pytest.skip('')"
    )
    project.write("conftest.py", fixture)
    assert project.run().ret == USAGE_ERROR


def test_an_override_that_builds_on_the_plugins_fixture_needs_a_flag(project):
    project.write(
        "conftest.py",
        "import pytest\n@pytest.fixture(scope='session')\n"
        "def imgdiag_target(imgdiag_target): return imgdiag_target",
    )
    project.write("test_it.py", "def test_it(imgdiag_report): pass")
    result = project.run()
    assert (result.ret, result.parseoutcomes()) == (0, {"skipped": 1})
    project.run(*GOOD).assert_outcomes(passed=3)


def test_an_override_without_rules_asks_for_nothing(project):
    supply(project, "good")
    project.drop_thresholds()
    project.write("test_it.py", "def test_it(): pass")
    assert project.run().ret == 0


@pytest.mark.parametrize("workers", [(), XDIST])
def test_a_bad_file_runs_nothing_and_leaves_no_result(project, workers):
    supply(project, "good")
    project.write("test_it.py", "def test_it(): pass")
    assert project.run().ret == 0
    project.write("thresholds/app.yaml", "totls: {}")
    result = project.run(*workers)
    assert (result.ret, result.ran) == (USAGE_ERROR, [])
    assert "did you mean totals" in result.text
    assert not Path("out.xml").exists()


def test_an_override_in_a_plugin_that_loads_before_ours(project):
    project.write("lab.py", CONFTEST.format(name="regressed", scope="session"))
    project.write("test_it.py", "def test_it(): pass")
    project.pytester.syspathinsert()
    project.run("-p", "lab").assert_outcomes(passed=1, failed=2)


@pytest.mark.parametrize("workers", [(), XDIST])
def test_a_run_without_rules_does_not_pass_over_a_thresholds_folder(project, workers):
    supply(project, "regressed", "tests")
    project.write("tests/test_it.py", "def test_it(): pass")
    Path("thresholds").rename("tests/thresholds")
    result = project.run(*workers)
    assert result.ret == USAGE_ERROR
    assert "not read as threshold files: tests/thresholds/app.yaml" in result.text


def test_an_override_that_the_rules_do_not_judge_is_named(project):
    supply(project, "good", "one")
    assert "no rule judged" not in project.run().text
    assert "one/conftest.py: a flag or an ini key names the target" in project.run(*GOOD).text
    supply(project, "regressed", "two", scope="module")
    assert 'two/conftest.py: it lacks scope="session"' in project.run().text


def test_a_target_that_only_a_tests_parameter_gives_is_named(project):
    supply(project, "good")
    project.write(
        "test_it.py",
        "import pytest\n@pytest.mark.parametrize('imgdiag_target', ['other'], indirect=True)\n"
        "def test_it(imgdiag_target): pass",
    )
    assert "no rule judged imgdiag_target of test_it.py::test_it[other]" in project.run().text


@pytest.mark.parametrize("flag", ["--junitxml", "--imgdiag-json"])
def test_no_output_replaces_the_snapshot_that_the_fixture_opens(project, flag):
    supply(project, "good")
    content = Path("a.imgsnap").read_bytes()
    result = project.run(f"{flag}=a.imgsnap")
    assert (result.ret, Path("a.imgsnap").read_bytes()) == (USAGE_ERROR, content)


@pytest.mark.parametrize("fault", ["--bogus", "missing", "tests"])
def test_a_run_that_pytest_refuses_leaves_no_passing_result(project, fault):
    supply(project, "good")
    assert project.run("--imgdiag-json=r.json").ret == 0
    for only_looks in ("--help", "--collect-only", "--markers"):
        project.run("--imgdiag-json=r.json", only_looks)
        assert Path("r.json").exists()
    project.write("tests/conftest.py", "1 / 0" if fault == "tests" else "")
    assert project.pytester.runpytest_inprocess("--imgdiag-json=r.json", fault).ret == USAGE_ERROR
    assert not Path("r.json").exists()


@pytest.mark.parametrize(
    "marker", ["", "@pytest.mark.parametrize('imgdiag_target', ['good'], indirect=True)\n"]
)
def test_an_override_with_parameters_keeps_them_beside_several_flags(project, marker):
    shutil.copy("a.imgsnap", "b.imgsnap")
    project.write(
        "conftest.py",
        """
import pytest, pytest_imgdiag

@pytest.fixture(scope="session", params=["good", "regressed"])
def imgdiag_target(request):
    return pytest_imgdiag.attach(snapshot="a.imgsnap", name=request.param)
""",
    )
    check = "assert imgdiag_report.process().name in request.node.name"
    test = f"def test_it(imgdiag_report, request): {check}"
    project.write("test_it.py", f"import pytest\n{marker}{test}")
    result = project.run(*GOOD, "--imgdiag-snapshot=b.imgsnap")
    result.assert_outcomes(passed=2 * len(IDS) + (1 if marker else 2))
    assert "a flag or an ini key names the target" in result.text


@pytest.mark.parametrize("more", [(), ("--imgdiag-snapshot=b.imgsnap",)])
def test_an_override_that_builds_on_a_flags_target_cannot_have_parameters(project, more):
    shutil.copy("a.imgsnap", "b.imgsnap")
    fixture = "@pytest.fixture(scope='session', params=[['x']])"
    override = "def imgdiag_target(imgdiag_target): return imgdiag_target"
    project.write("conftest.py", f"import pytest\n{fixture}\n{override}")
    project.write("test_it.py", "def test_it(imgdiag_report): pass")
    result = project.run(*GOOD, *more)
    assert (result.ret, result.parseoutcomes()["errors"]) == (1, 1)
    assert "give the parameters to another fixture" in result.text
