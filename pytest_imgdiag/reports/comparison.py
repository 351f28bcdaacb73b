"""A comparison of two measurements, as text and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from pytest_imgdiag.budgets.comparison import SECTIONS, Comparison, Difference, ProcessComparison
from pytest_imgdiag.metrics.names import Metric
from pytest_imgdiag.reports.table import Cell, cell_text, table
from pytest_imgdiag.text import printable

SHOWN_TOTALS = ("dirty_pages", "differing_pages", "dirty_objects", "dirty_methods")
_ROWS = 25


def comparison_json(comparison: Comparison) -> dict[str, Any]:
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
