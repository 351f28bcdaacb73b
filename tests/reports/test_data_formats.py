"""JSON, CSV and flat metrics."""

import csv
import io
import json
from dataclasses import replace
from importlib.resources import files

import pytest
from jsonschema import validate

from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.snapshot.model import GoneProcess
from pytest_imgdiag.text import printable
from tests.reports.builders import AWKWARD, awkward_report, dirty_object, process, report, verdict


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def app(pid=100):
    return process("app", [dirty_object("a.B.x", 1)], pid)


def test_json_is_the_reports_own(both):
    assert json.loads(render("json", [both])) == both.to_json()


def test_json_of_several_targets_keeps_the_shape_of_one():
    first = report(app(1), target="A")
    second = report(app(2), target="B", gone=[GoneProcess(3, "c", "exited")], warnings=["w"])
    document = json.loads(render("json", [first, second], [verdict("failed")]))
    assert document.keys() == first.to_json().keys() | {"targets", "verdicts"}
    assert [(each["pid"], each["target"]) for each in document["processes"]] == [(1, 0), (2, 1)]
    assert [each["target"]["name"] for each in document["targets"]] == ["A", "B"]
    assert (document["gone"][0]["target"], document["warnings"]) == (1, ["w"])
    assert document["verdicts"][0]["outcome"] == "failed"


@pytest.mark.parametrize("output_format", ["text", "json", "markdown", "csv", "metrics", "html"])
def test_verdicts_need_no_report(output_format):
    assert "error" in render(output_format, [], [verdict("error")])


def test_json_of_a_gate_over_several_targets_fits_the_schema(both):
    schema = json.loads((files("pytest_imgdiag") / "schemas/report.schema.json").read_text())
    alone = replace(both, processes=both.processes[:1])
    validate(json.loads(render("json", [alone, alone], [verdict("failed")])), schema)


def test_csv_has_a_row_for_each_thing_measured(both):
    table = rows(render("csv", [both]))
    child = both.process("regressed")
    own = {(row["section"], row["name"]): row for row in table if row["process"] == "regressed"}
    assert own["totals", ""]["dirty_pages"] == str(child.totals["dirty_pages"])
    assert own["fields", "fixture.Counters.regressed"]["dirty_objects"] == "1"
    assert len(own) == 1 + sum(
        map(len, (child.spaces, child.components, child.classes, child.fields, child.causes))
    )


def test_csv_of_verdicts_has_a_row_for_each_reading():
    table = rows(render("csv", [report(app())], [verdict("failed"), verdict("error")]))
    cells = [[row[key] for key in ("outcome", "process", "value", "max")] for row in table]
    assert cells == [["failed", "app", "2", "1"], ["error", "", "", "1"]]


@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
def test_a_targets_text_is_no_formula_and_json_keeps_it(text):
    awkward = awkward_report(text)
    for verdicts in ([], [verdict("failed", text, target=text, headline=text)]):
        table = rows(render("csv", [awkward], verdicts).encode().decode())
        cells = [cell for row in table for cell in row.values()]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
        assert table[0]["target"].removeprefix("'") == printable(text)
    assert json.loads(render("json", [awkward]).encode())["processes"][0]["name"] == text
    assert f"processes.{printable(text)}.dirty_pages" in json.loads(render("metrics", [awkward]))


def test_null_is_not_zero_and_a_plugins_metric_is_kept():
    blind = app()
    blind.totals |= {"dirty_pages": None, "threads": 4}
    totals = rows(render("csv", [report(blind)]))[0]
    assert (totals["dirty_pages"], totals["threads"]) == ("", "4")
    flat = json.loads(render("metrics", [report(blind)]))
    assert (flat["processes.app.dirty_pages"], flat["processes.app.threads"]) == (None, 4)


def test_flat_keys_have_no_pid_and_never_collide():
    measured = report(app(4711), app(4712))
    flat = json.loads(render("metrics", [measured], [verdict("failed")], detail=True))
    assert not [key for key in flat if "471" in key]
    assert flat["processes.app.dirty_bytes"] == flat["processes.app#2.dirty_bytes"] == 4096
    assert flat["processes.app.fields.a.B.x.sole_pages"] == 1
    assert (flat["all_processes.dirty_pages"], flat["rules.failed"], flat["rules.error"]) == (
        2,
        1,
        0,
    )
    both = json.loads(render("metrics", [measured, report(app())]))
    assert (both["local.all_processes.count"], both["local#2.all_processes.count"]) == (2, 1)
