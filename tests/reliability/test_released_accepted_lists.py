"""The accepted lists, traces and histories that a release wrote keep their meaning."""

import json

import pytest
from click.testing import CliRunner

import pytest_imgdiag as imgdiag
from pytest_imgdiag.cli.main import main
from tests.support.command import imgdiag_json
from tests.support.released import FIXTURES, holds, released_report

FOLDER = FIXTURES / "accepted-1"
HISTORY = FIXTURES / "history-1-two-releases"
RELEASED = json.loads((FOLDER / "verdicts.json").read_bytes())


@pytest.mark.parametrize("arguments", RELEASED)
def test_a_released_file_gives_the_released_outcomes(arguments, monkeypatch):
    monkeypatch.chdir(FOLDER)
    done = CliRunner().invoke(main, ["check", *arguments.split(), "--format", "json"])
    verdicts = {each["rule_id"]: each for each in json.loads(done.stdout)["verdicts"]}
    assert done.exit_code == RELEASED[arguments]["exit_status"]
    for rule_id, (outcome, value, owners) in RELEASED[arguments]["verdicts"].items():
        verdict = verdicts[rule_id]
        assert (rule_id, verdict["outcome"]) == (rule_id, outcome)
        assert sorted(verdict.get("owners", [])) == sorted(owners)
        # What counts as one new write may change, but a measurement may not.
        if "[new" not in rule_id:
            assert max(each["value"] for each in verdict["readings"]) == value, rule_id


def test_a_released_trace_still_names_the_writer_of_each_page():
    report = imgdiag.measure(imgdiag.load_snapshot(FOLDER / "traced.imgsnap"))
    process = report.process("regressed")
    assert (process.totals["dirty_pages"], process.trace.lost_samples) == (48, 0)
    writers = [page.writer for page in process.pages if page.writer]
    table = [writer for writer in writers if writer.path == "fixture.Table.BIG"]
    assert (len(writers), len(table)) == (48, 15)
    assert all(any("Tasks.regress" in (f.name or "") for f in each.stack) for each in table)


def test_a_released_history_gives_the_released_trends():
    assert imgdiag.load_history(HISTORY).releases == ["14.1", "14.2"]
    compared = imgdiag_json("compare", "14.1", "14.2", "--history", HISTORY)
    assert holds(compared, released_report("compare"))
    assert holds(imgdiag_json("history", "--history", HISTORY), released_report("history"))
