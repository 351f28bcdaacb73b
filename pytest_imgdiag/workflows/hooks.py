"""Calling plugins' hooks, with their results checked and their faults made errors of ours."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from pytest_imgdiag.errors import ImgdiagError, MeasurementError

if TYPE_CHECKING:
    from pluggy import HookRelay

    from pytest_imgdiag.metrics.process_report import ProcessReport
    from pytest_imgdiag.metrics.report import Report

_METRICS = "pytest_imgdiag_metrics"


class Hooks:
    """The hooks of a plugin manager. Without one they do nothing."""

    def __init__(self, relay: HookRelay | None = None) -> None:
        self._relay = relay

    @property
    def adds_metrics(self) -> bool:
        return self._relay is not None and bool(getattr(self._relay, _METRICS).get_hookimpls())

    @property
    def extra_metrics(self) -> tuple[()] | None:
        """Return what ``load_thresholds`` takes, which is ``None`` if a hook may add metrics."""
        return None if self.adds_metrics else ()

    def add_metrics(self, report: Report) -> Report:
        """The zygotes get theirs when they are measured, which is on first use."""
        if self.adds_metrics:
            report.measure_zygotes = cache(partial(self._zygotes, report, report.measure_zygotes))
        for process in report.processes:
            self._measure(process, report)
        return report

    def _zygotes(
        self, report: Report, measure: Callable[[], list[ProcessReport]]
    ) -> list[ProcessReport]:
        # Set first, since a hook may read it.
        zygotes = report.zygotes = measure()
        for zygote in zygotes:
            try:
                self._measure(zygote, report)
            except ImgdiagError as error:
                # A hook may be written for apps alone. A rule on the missing metric is an error.
                report.warnings.append(f"zygote {zygote.pid} lacks plugins' metrics: {error}")
        return zygotes

    def _measure(self, process: ProcessReport, report: Report) -> None:
        for metrics in self.call(_METRICS, process=process, report=report) or ():
            _add_metrics(process, metrics)

    def finish(self, report: Report) -> Report:
        """Add the plugins' metrics to a new report, and hand it to them."""
        self.call("pytest_imgdiag_report", report=self.add_metrics(report))
        return report

    def call(self, hook: str, **arguments: object) -> Any:
        if self._relay is None:
            return None
        try:
            return getattr(self._relay, hook)(**arguments)
        except ImgdiagError:
            raise
        except Exception as error:
            raise MeasurementError(f"the hook {hook} raised {_with_place(error)}") from error


def _with_place(error: Exception) -> str:
    import traceback  # Local, since it is slow to import and only a faulty hook needs it.

    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {place.filename}:{place.lineno}"


def _add_metrics(process: ProcessReport, metrics: object) -> None:
    if not isinstance(metrics, Mapping):
        raise MeasurementError(f"{_METRICS} returned {metrics!r}; return a dict or None")
    for name, value in metrics.items():
        if not isinstance(name, str) or not name.isidentifier():
            raise MeasurementError(f"{_METRICS} returned the name {name!r}; use letters and _")
        if name in process.totals:
            raise MeasurementError(f"{_METRICS} returned {name}, which exists; choose another name")
        if value is not None and not isinstance(value, Real):
            raise MeasurementError(f"{_METRICS} returned {value!r} for {name}; return a number")
        # NaN is over no limit, so it would pass every rule.
        if value is None or not math.isfinite(value):
            process.totals[name] = None
            process.unavailable[name] = f"{_METRICS} returned {value}"
        else:
            process.totals[name] = int(value) if isinstance(value, Integral) else float(value)
