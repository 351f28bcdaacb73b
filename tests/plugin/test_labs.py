"""Several targets under pytest-xdist."""

import json
import shutil

import pytest

from tests.support.project import GOOD

XDIST = ("-p", "xdist.plugin")
TARGETS = ("--imgdiag-snapshot=a.imgsnap", "--imgdiag-snapshot=b.imgsnap")
CONFTEST = """
import os

def log(*words):
    with open({log!r}, "a") as stream:
        print(os.environ.get("PYTEST_XDIST_WORKER", "none"), *words, file=stream)

def pytest_imgdiag_metrics(process):
    return {{"name_length": len(process.name)}}

def pytest_imgdiag_report(report):
    log("report", report.source)
"""
TESTS = """
import pytest
from conftest import log

@pytest.mark.parametrize("number", range(3))
def test_with_target(imgdiag_target, number):
    log("test", imgdiag_target.options.label)

@pytest.mark.parametrize("number", range(3))
def test_without(number): pass
"""


@pytest.fixture
def lab(project):
    shutil.copy("a.imgsnap", "b.imgsnap")
    project.write("conftest.py", CONFTEST.format(log=str(project.path / "log")))
    project.write("test_it.py", TESTS)
    return project


def events_by_worker(lab):
    events = {}
    for line in (lab.path / "log").read_text().splitlines():
        worker, event = line.split(maxsplit=1)
        events.setdefault(worker, []).append(event)
    return sorted(events.values())


def test_each_target_has_one_worker_and_one_capture_and_the_report_is_merged(lab):
    lab.run(*TARGETS, "--imgdiag-json=alone.json")
    cases = lab.cases()
    (lab.path / "log").unlink()

    result = lab.run(*XDIST, "-n2", *TARGETS, "--imgdiag-json=merged.json")
    result.assert_outcomes(passed=9, failed=4)
    assert lab.cases() == cases
    assert events_by_worker(lab) == [
        [*[f"test {name}"] * 3, f"report {name}"] for name in ("a.imgsnap", "b.imgsnap")
    ]
    merged = json.loads((lab.path / "merged.json").read_text())
    assert merged == json.loads((lab.path / "alone.json").read_text())
    assert [process["totals"]["name_length"] for process in merged["processes"]] == [4, 9, 4, 9]
    result.stdout.fnmatch_lines(["a.imgsnap: *2 rules: 2 failed", "b.imgsnap: *2 rules: 2 failed"])


def test_one_target_stays_on_one_worker_and_the_controller_updates(lab):
    path = lab.write("thresholds/app.yaml", "fields: {fixture.Counters.hits: {dirty_objects: 7}}")
    assert lab.run(*XDIST, "-n2", "--dist=loadscope", *GOOD, "--imgdiag-update").ret == 0
    assert events_by_worker(lab) == [[*["test a.imgsnap"] * 3, "report a.imgsnap"]]
    assert "dirty_objects: 1" in path.read_text()


def test_a_worker_elsewhere_needs_no_shared_folder(lab, tmp_path_factory):
    remote = shutil.copytree(lab.path, tmp_path_factory.mktemp("remote") / "checkout")
    for name in ("a.imgsnap", "b.imgsnap"):
        (lab.path / name).unlink()
    worker = f"--tx=popen//chdir={remote}"
    result = lab.run(*XDIST, "--dist=load", worker, *TARGETS, "--imgdiag-json=merged.json")
    result.assert_outcomes(passed=9, failed=4)
    assert len(json.loads((lab.path / "merged.json").read_text())["processes"]) == 4
    assert not (remote / "merged.json").exists()


def test_the_controller_knows_when_nothing_was_measured(lab):
    result = lab.run(*XDIST, "-n1", *GOOD, "-k", "without")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "nothing was measured" in result.text


@pytest.mark.parametrize("fixture", ["", "imgdiag_target"])
def test_a_test_that_crashes_its_worker_is_not_repeated(lab, fixture):
    crash = f"import os, conftest\ndef test_crash({fixture}): conftest.log('crash'); os._exit(1)"
    lab.write("test_crash.py", crash)
    lab.run(*XDIST, "-n1", *GOOD).assert_outcomes(passed=8, failed=1)
    assert (lab.path / "log").read_text().count("crash") == 1


HOOKS_THAT_ADD = """
def pytest_imgdiag_metrics(process):
    process.warnings.append(f"seen {process.name}")
    return {"name_length": len(process.name) if process.against == "zygote" else %s}

def pytest_imgdiag_report(report):
    report.warnings.append("the lab is warm")
"""


@pytest.mark.parametrize(("of_a_zygote", "recorded"), [("7", 7), ("1 / 0", None)])
def test_what_hooks_add_reaches_the_controller(project, of_a_zygote, recorded):
    project.write("conftest.py", HOOKS_THAT_ADD % of_a_zygote)
    results = []
    for name, flags in (("alone", ()), ("spread", (*XDIST, "-n1"))):
        record = ("--imgdiag-record=1", f"--imgdiag-history={name}")
        assert project.run(*GOOD, *flags, *record, "--imgdiag-json=out.json").ret == 0
        (run,) = (json.loads(path.read_text()) for path in (project.path / name).rglob("*.json"))
        report = json.loads((project.path / "out.json").read_text())
        assert run["zygotes"][0]["totals"].get("name_length") == recorded
        assert "the lab is warm" in report["warnings"]
        assert "seen good" in report["processes"][0]["warnings"]
        results.append((run["zygotes"], run["processes"], report))
    assert results[0] == results[1]
