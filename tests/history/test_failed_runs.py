"""A run that failed is kept for trends, but no regression can pass against it."""

import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from pytest_imgdiag import load_history, load_snapshot, save_snapshot
from pytest_imgdiag.cli.main import main
from pytest_imgdiag.tools.demo import SNAPSHOT
from tests.dex.builders import tiny_dex

TARGET = (f"--snapshot={SNAPSHOT}", "--name=regressed")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.dex").write_bytes(tiny_dex())

    def status(command, rules, *flags):
        (tmp_path / "t.yaml").write_text(rules)
        arguments = [command, "--thresholds=t.yaml", "--history=history", *flags]
        return CliRunner().invoke(main, arguments).exit_code

    return status


@pytest.mark.parametrize(
    ("rule", "target"),
    [("totals: {dirty_pages: {%s}}", TARGET), ("dex: {app.dex: {totals: {bytes: {%s}}}}", ())],
    ids=["process", "dex"],
)
@pytest.mark.parametrize("limit", ["max: 1", "max: 1, growth: 0"])
def test_a_run_over_its_limits_is_a_baseline_once_its_file_says_so(
    run, tmp_path, rule, target, limit
):
    assert run("record", rule % limit, *target, "--release=1") == 0
    assert load_history("history").releases == ["1"]
    assert run("check", rule % "growth: 0", *target, "--baseline=1") == 3
    (path,) = tmp_path.glob("history/1/*/*/*.json")
    path.write_text(json.dumps({**json.loads(path.read_text()), "failed": []}))
    assert run("check", rule % "growth: 0", *target, "--baseline=1") == 0


def test_a_growth_rule_does_not_keep_the_first_release_from_being_a_baseline(run):
    rule = "totals: {dirty_pages: {max: 999, growth: 0}}"
    assert run("record", rule, *TARGET, "--release=1") == 0
    assert run("check", rule, *TARGET, "--baseline=1") == 0


def test_runs_that_failed_do_not_raise_the_median(run):
    snapshot = load_snapshot(SNAPSHOT)
    for process in snapshot.processes:
        name, process.name = process.name, "app"
        save_snapshot(replace(snapshot, processes=[process]), name)
    for name in ("good", "regressed", "regressed"):
        run("record", "totals: {dirty_pages: 30}", f"--snapshot={name}", "--release=1")
    assert [len(each.failed) for each in load_history("history").runs] == [0, 1, 1]
    growth = "totals: {dirty_pages: {growth: 0}}"
    assert run("check", growth, "--snapshot=good", "--baseline=1") == 0
    assert run("check", growth, "--snapshot=regressed", "--baseline=1") == 1


def test_a_run_that_could_not_be_judged_is_no_baseline(run):
    assert (
        run("record", "processes: {absent: {totals: {dirty_pages: 9}}}", *TARGET, "--release=1")
        == 0
    )
    assert run("check", "totals: {dirty_pages: {growth: 0}}", *TARGET, "--baseline=1") == 3
