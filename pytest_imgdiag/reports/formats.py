"""A report in any format. Each format's module is imported when it is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pytest_imgdiag.errors import UsageError

if TYPE_CHECKING:
    from pytest_imgdiag.metrics.report import Report

FORMATS = ("text", "json", "markdown", "csv", "metrics", "html", "upstream")


def render(
    output_format: str,
    reports: Sequence[Report],
    verdicts: Sequence[object] = (),
    *,
    detail: bool = False,
    history: object = None,
    dump_dirty_objects: bool = False,
) -> str:
    """The reports of one or more targets, with the verdicts on them if there are any."""
    match output_format:
        case "text":
            from pytest_imgdiag.reports.text import render_text

            return render_text(reports, detail=detail)
        case "json":
            from pytest_imgdiag.reports.json_report import render_json

            return render_json(reports, detail=detail)
    raise UsageError(f"unknown format {output_format!r}: choose from {', '.join(FORMATS)}")
