"""Finds the two sides of a comparison, and prints what changed between them."""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import read_file, read_start
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.history.runs import Run, runs_of
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.metrics.names import Metric
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.stored import Json
from pytest_imgdiag.table import Cell, cell_text, table
from pytest_imgdiag.text import printable
from pytest_imgdiag.trends.comparison import SECTIONS, Comparison, Difference, ProcessComparison
from pytest_imgdiag.workflows.attachment import take_report
from pytest_imgdiag.workflows.targets import TargetOptions

MAX_REPORT_BYTES = 1 << 30
# Both the suffix of a snapshot and its first bytes.
_SNAPSHOT = "imgsnap"
SHOWN_TOTALS = ("dirty_pages", "differing_pages", "dirty_objects", "dirty_methods")
_ROWS = 25


def load_side(name: str, history: Path | None) -> list[Run]:
    """The runs of a file or, if there is none of this name, of a release."""
    if os.path.isfile(name):
        runs = runs_of(_load_report(Path(name)), name)
        if not runs:
            raise BadFileError(f"{name} holds no process")
        return runs
    if history is None:
        raise BadFileError(f"there is no file {name}; if it is a release, give --history DIR")
    return load_history(history).runs_of(name)


def _load_report(path: Path) -> Report:
    start = read_start(path)
    # JSON may have a byte order mark, and be UTF-16.
    is_json = start.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith((b"{", b"["))
    if start.startswith(_SNAPSHOT.encode()) or (path.suffix == f".{_SNAPSHOT}" and not is_json):
        return take_report(TargetOptions(snapshots=(path,)))

    def refuse_other_kinds(_: bytes) -> None:
        if not is_json:
            raise BadFileError(f"{path} is neither a snapshot nor a JSON report")

    content = read_file(path, limit=MAX_REPORT_BYTES, check_start=refuse_other_kinds)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise BadFileError(f"{path} is neither a snapshot nor a JSON report: {error}") from error
    return report_from_json(document, str(path))


def comparison_json(comparison: Comparison) -> Json:
    figures = {key: {"before": a, "after": b} for key, (a, b) in comparison.figures.items()}
    return {"schema": 1, **asdict(comparison), "figures": figures}


def render_comparison(comparison: Comparison, *, detail: bool = False) -> str:
    lines = [printable(f"{comparison.before} -> {comparison.after}")]
    for process in comparison.processes:
        lines += ["", *_process(process, None if detail else _ROWS)]
    for what, names in (("new", comparison.new_processes), ("gone", comparison.gone_processes)):
        lines += ["", printable(f"{what} processes: {', '.join(names)}")] if names else []
    if comparison.figures:
        rows = [(key, _move(*values)) for key, values in comparison.figures.items()]
        lines += ["", *table(("rule", "value"), rows)]
    return "\n".join(lines)


def _process(process: ProcessComparison, limit: int | None) -> Iterator[str]:
    yield printable(f"{process.name} ({process.abi}, against the {process.against})")
    for metric in SHOWN_TOTALS:
        before, after = process.totals_before.get(metric), process.totals_after.get(metric)
        yield f"  {metric}: {_move(before, after)}"
    if not process.differences:
        yield "  no class, field or cause differs"
    for section in SECTIONS:
        if rows := [_row(found) for found in process.differences if found.section == section]:
            yield ""
            yield from table(("", "pages", "objects", section), rows, limit=limit, indent="  ")


def _row(difference: Difference) -> list[Cell]:
    before, after = difference.before, difference.after
    moves = [_move(before[metric], after[metric]) for metric in ("touched_pages", "dirty_objects")]
    mark = " (runtime-owned)" if difference.runtime_owned else ""
    return [difference.status, *moves, difference.name + mark]


def _move(before: Metric, after: Metric) -> str:
    return cell_text(after) if before == after else f"{cell_text(before)} -> {cell_text(after)}"
