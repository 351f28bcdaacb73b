"""The hooks that plugins implement. pytest and the command line call the same ones.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from collections.abc import Mapping

    from pytest_imgdiag.capture.targets.base import Target
    from pytest_imgdiag.metrics.process_report import ProcessReport
    from pytest_imgdiag.metrics.report import Report
    from pytest_imgdiag.workflows.targets import TargetOptions

hookspec = pluggy.HookspecMarker("pytest")


@hookspec(firstresult=True)
def pytest_imgdiag_target(options: TargetOptions) -> Target | None:
    """Return the machine to read, or ``None`` for the usual one: this one, or an adb device.

    ``options`` names one source, and never a snapshot. The target is closed after use.
    """


@hookspec
def pytest_imgdiag_metrics(
    process: ProcessReport, report: Report
) -> Mapping[str, float | None] | None:
    """Return further metrics for the process's ``totals``, which threshold files can then limit.

    ``None`` as a value says that the metric could not be measured.
    """


@hookspec
def pytest_imgdiag_report(report: Report) -> None:
    """Receive each finished report, before any rule judges it."""
