"""The JSON that the package reads back: the runs of a history, and reports."""

import json

from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.snapshot.file import load_snapshot
from pytest_imgdiag.tools.compare import comparison_json, load_side, render_comparison
from pytest_imgdiag.tools.history import render_timeline, timeline_json
from pytest_imgdiag.trends.comparison import compare
from pytest_imgdiag.trends.timeline import timeline
from pytest_imgdiag.trends.typical_process import Item
from pytest_imgdiag.workflows.checking import check
from tests.fuzz.harness import edit_json, editing, written
from tests.support.released import SNAPSHOT, copy_thresholds

FORMATS = ("text", "json", "markdown", "csv", "metrics", "html")


def history(scratch, test_data):
    measured = _small_report()
    rules = load_thresholds(copy_thresholds(scratch))
    folder = scratch / "history"
    path, _ = load_history(folder).add([*runs_of(measured, "1"), *runs_of(measured, "2")])

    def run(original, edits):
        path.write_text(_edited(original, edits))
        releases = load_history(folder)
        trend = timeline(releases, "*", [Item("classes", "*"), Item("fields", "*")])
        render_timeline(trend, detail=True)
        json.dumps(timeline_json(trend), allow_nan=False)
        verdicts = check(measured, rules, releases.baseline("1"))
        render("html", [measured], verdicts, history=releases)
        _compare(releases.runs_of("1"), releases.runs_of("2"))

    return editing([path.read_text()], run)


def report(scratch, test_data):
    measured = _small_report()

    def run(original, edits):
        path = written(scratch / "report.json", _edited(original, edits).encode())
        _compare(load_side(str(path), None), runs_of(measured, "1"))
        read = report_from_json(json.loads(path.read_bytes()), path.name)
        for output_format in FORMATS:
            render(output_format, [read], zygotes=True)

    return editing([json.dumps(measured.to_json(zygotes=True))], run)


def _compare(one, other):
    for comparison in (compare(one, other), compare(other, one)):
        render_comparison(comparison, detail=True)
        json.dumps(comparison_json(comparison), allow_nan=False)


def _small_report():
    """A few findings of each kind, so that each run is short."""
    measured = measure(load_snapshot(SNAPSHOT))
    for process in (*measured.processes, *measured.zygotes):
        for findings in (process.objects, process.methods, process.tables):
            del findings[4:]
    return measured


def _edited(text, edits):
    document = json.loads(text)
    for random in edits:
        edit_json(document, random)
    return json.dumps(document)
