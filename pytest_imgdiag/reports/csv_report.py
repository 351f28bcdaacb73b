"""One table for a spreadsheet: of the verdicts if there are any, else of the measurements."""

import csv
import io
from collections.abc import Iterator

from pytest_imgdiag.budgets.verdict import Verdict
from pytest_imgdiag.metrics.names import CLASS_METRICS, IMAGE, TOTAL_METRICS
from pytest_imgdiag.reports.rankings import metrics_by_section
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.reports.wording import labelled
from pytest_imgdiag.table import Cell
from pytest_imgdiag.text import printable

CsvRow = dict[str, Cell]

_MEASUREMENT_COLUMNS = (
    *("target", "pid", "process", "against", "section", "name"),
    *TOTAL_METRICS,
    *CLASS_METRICS,
)
_VERDICT_COLUMNS = (
    *("target", "file", "rule", "outcome", "pid", "process", "process_outcome", "value"),
    *("baseline", "max", "warn", "message"),
)
_FORMULA_STARTS = ("=", "+", "-", "@")


def render(request: RenderRequest) -> str:
    if request.verdicts:
        rows = [row for verdict in request.verdicts for row in _verdict_rows(verdict)]
    else:
        rows = list(_measurement_rows(request))
    known = _VERDICT_COLUMNS if request.verdicts else _MEASUREMENT_COLUMNS
    # Plugins can add metrics.
    columns = list(dict.fromkeys([*known, *(column for row in rows for column in row)]))
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    return stream.getvalue()


def _inert(cell: Cell) -> Cell:
    """A spreadsheet takes what follows an apostrophe as text."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _verdict_rows(verdict: Verdict) -> list[CsvRow]:
    rule: CsvRow = {
        "target": verdict.target,
        "file": verdict.file,
        "rule": verdict.rule_id,
        "outcome": verdict.outcome.value,
        "value": verdict.value,
        "max": verdict.limit.max,
        "warn": verdict.limit.warn,
        "message": verdict.headline,
    }
    readings: list[CsvRow] = [
        {
            **rule,
            "pid": reading.pid,
            "process": reading.name,
            "process_outcome": reading.outcome.value,
            "value": reading.value,
            "baseline": reading.baseline,
        }
        for reading in verdict.readings
    ]
    return readings or [rule]


def _measurement_rows(request: RenderRequest) -> Iterator[CsvRow]:
    for label, report in labelled(request.reports).items():
        for process in [*report.processes, *request.zygotes_of(report)]:
            who: CsvRow = {"target": label, "pid": process.pid, "process": process.name}
            for section, items in metrics_by_section(process).items():
                for name, metrics in items.items():
                    against = process.against if section != "app_images" else IMAGE
                    yield {**who, "against": against, "section": section, "name": name, **metrics}
