import json
import os
import shutil
from pathlib import Path

import pytest

from pytest_imgdiag.tools.demo import SNAPSHOT
from tests.support.command import imgdiag
from tests.support.project import BUDGET, junit_cases


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    (tmp_path / "thresholds").mkdir()
    (tmp_path / "thresholds/app.yaml").write_text(BUDGET)
    (tmp_path / "out.xml").write_text("<testsuites/>")
    return tmp_path


def check(*arguments, **options):
    return imgdiag("check", *arguments, "--junit", "out.xml", **options)


def outcomes():
    return [outcome for outcome, _ in junit_cases("out.xml").values()]


def test_within_budget_is_0_and_over_it_1(folder, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    assert check("--snapshot", SNAPSHOT, "--name", "good").returncode == 0
    assert outcomes() == ["passed", "passed"]
    done = check("--snapshot", SNAPSHOT, "--thresholds", "thresholds/app.yaml")
    assert (done.returncode, done.stderr) == (1, "")
    assert outcomes() == ["failure", "failure"]
    assert "fixture.Table.BIG" in done.stdout
    assert "fixture.Table.BIG" in (folder / "summary.md").read_text()


def test_an_error_wins_over_a_failure(folder):
    (folder / "thresholds/typo.yaml").write_text("classes: {fixture.Countres: {dirty_objects: 0}}")
    done = check("--snapshot", SNAPSHOT)
    assert done.returncode == 3
    assert "fixture.Counters" in done.stdout
    assert outcomes() == ["failure", "failure", "error"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--pid", "4194304"], 3, "process 4194304 does not exist"),
        (["--pid", "own"], 3, "boot image"),
        (["--snapshot", "cut.imgsnap"], 2, "cut.imgsnap"),
        (["--snapshot", SNAPSHOT, "--baseline", "14.1", "--history", "thresholds"], 3, "14.1"),
    ],
)
def test_what_cannot_be_measured_gets_one_message_and_junit_errors(
    folder, arguments, status, message
):
    (folder / "cut.imgsnap").write_bytes(SNAPSHOT.read_bytes()[:-100])
    done = check(*(os.getpid() if argument == "own" else argument for argument in arguments))
    assert (done.returncode, done.stdout) == (status, "")
    (line,) = done.stderr.splitlines()
    assert message in line
    assert outcomes() == ["error", "error"]


@pytest.mark.skipif(os.geteuid() != 0, reason="changing to another user needs root")
def test_a_process_that_may_not_be_read(running, art14):
    (child,) = running(art14.zygote("idle")).children
    powerless = ["setpriv", "--regid=1", "--clear-groups", "--bounding-set=-all"]
    done = check("--pid", child, prefix=powerless)
    assert done.returncode == 3
    (line,) = done.stderr.splitlines()
    assert "root" in line
    assert outcomes() == ["error", "error"]


def test_a_process_that_exits_while_it_is_read(folder, running, art14):
    (folder / "ender.py").write_text(
        """
import os, time, pytest_imgdiag

class Ender(pytest_imgdiag.LocalTarget):
    def read(self, requests):
        if any(request.path.endswith("/mem") for request in requests) and self.pid:
            os.kill(self.pid, 9)
            self.pid = None
            time.sleep(0.2)
        return super().read(requests)

def pytest_imgdiag_target(options):
    target = Ender()
    ((target.pid, _),) = options.pids
    return target
"""
    )
    (child,) = running(art14.zygote("known")).children
    done = check("--pid", child, "--plugin", "ender")
    assert done.returncode == 3
    (line,) = done.stderr.splitlines()
    assert str(child) in line
    assert outcomes() == ["error", "error"]


def test_one_lost_target_does_not_stop_the_others():
    done = check("--snapshot", "absent", "--snapshot", SNAPSHOT, "--name=good", "--format=json")
    assert done.returncode == 2
    assert outcomes() == ["error", "error", "passed", "passed"]
    targets = [verdict["target"] for verdict in json.loads(done.stdout)["verdicts"]]
    assert targets == ["absent", "absent", "demo.imgsnap", "demo.imgsnap"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "the budgets need a target"),
        (["--pid", ""], "--pid is empty"),
        (["--pid", "1", "--thresholds", ""], "give --thresholds a file"),
        (["--pid", "1", "--thresholds", os.devnull], "the file is empty"),
        (["--pid", "1", "--format", "xml"], "xml"),
    ],
)
def test_bad_usage_is_2_and_leaves_no_stale_junit_file(folder, arguments, message):
    done = check(*arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (folder / "out.xml").exists()


def test_growth_is_judged_against_a_recorded_release(folder):
    shutil.copy(SNAPSHOT, "run.imgsnap")
    recorded = imgdiag("record", "--snapshot=run.imgsnap", "--release=1", "--history=history")
    assert recorded.returncode == 0
    (folder / "thresholds/app.yaml").write_text("totals: {dirty_pages: {growth: 0}}")
    flags = ["--baseline=1", "--history=history", "--format=html", "-o", "r.html"]
    assert check("--snapshot=run.imgsnap", *flags).returncode == 0
    assert "dirty_pages[totals]" in (folder / "r.html").read_text()


def test_an_error_that_every_rule_shares_stands_once():
    arguments = ("--snapshot", SNAPSHOT, "--against", "image")
    Path("thresholds/app.yaml").write_text(
        "version: 1\nagainst: zygote\ntotals: {dirty_objects: 1, dirty_methods: 1}"
    )
    done = check(*arguments)
    assert (done.returncode, done.stdout.count("ERROR")) == (3, 1)
    assert "ERROR: 2 rules: " in done.stdout
