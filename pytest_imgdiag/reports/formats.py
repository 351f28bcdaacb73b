"""A report in any format. Each format's module is imported when it is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.reports.request import RenderRequest

if TYPE_CHECKING:
    from pytest_imgdiag.budgets.verdict import Verdict
    from pytest_imgdiag.history.folder import History
    from pytest_imgdiag.metrics.report import Report

# Each module has a function ``render(request)``.
_MODULES = {
    "text": "text",
    "json": "json_report",
    "markdown": "markdown",
    "csv": "csv_report",
    "metrics": "flat_metrics",
    "html": "html.page",
    "upstream": "upstream",
}


def render(
    output_format: str,
    reports: Sequence[Report],
    verdicts: Sequence[Verdict] = (),
    *,
    detail: bool = False,
    zygotes: bool = False,
    history: History | None = None,
    dump_dirty_objects: bool = False,
) -> str:
    """The reports of any number of targets, with the verdicts on them if there are any."""
    if output_format not in _MODULES:
        raise UsageError(f"unknown format {output_format!r}: choose from {', '.join(_MODULES)}")
    module = import_module(f"{__package__}.{_MODULES[output_format]}")
    text: str = module.render(
        RenderRequest(reports, verdicts, detail, zygotes, history, dump_dirty_objects)
    )
    return text
