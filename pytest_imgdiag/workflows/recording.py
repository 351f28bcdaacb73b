"""Storing measurements in a history."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_imgdiag.budgets.judging.rule_values import require_objects
from pytest_imgdiag.budgets.rules import Thresholds
from pytest_imgdiag.budgets.verdict import Verdict
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.files import StrPath
from pytest_imgdiag.history.baseline import Baseline
from pytest_imgdiag.history.folder import check_release_name, load_history
from pytest_imgdiag.history.runs import run_of_figures, runs_of
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.reports.verdicts import report_of
from pytest_imgdiag.workflows.checking import check

NO_BASELINE = "a run that failed is kept for trends, but will not serve as a baseline"


def record(
    reports: Sequence[Report],
    release: str,
    history: StrPath,
    *,
    replace: bool = False,
    thresholds: Thresholds | None = None,
    failures: Sequence[Verdict] = (),
) -> list[Path]:
    """Add a run for each report, and one for the rules that need no process. Return the files.

    A run whose target has any of the ``failures`` shows in trends, but is never a baseline.
    """
    runs = []
    for report in reports:
        own = [v for v in failures if not v.target or report_of(v, reports) is report]
        for run in runs_of(report, release):
            run.failed = _ids(own)
            runs.append(run)
    for process in (process for run in runs for process in run.processes):
        require_objects(process)
    if figures := _figures(thresholds) if thresholds else {}:
        runs.append(run_of_figures(release, figures))
        runs[-1].failed = _ids([verdict for verdict in failures if verdict.rule_id in figures])
    if not runs:
        raise UsageError(
            "there is nothing to record; "
            "give a target, or a threshold file with dex rules or image rules"
        )
    return load_history(history).add(runs, replace=replace)


def broken_limits(reports: Sequence[Report], thresholds: Thresholds) -> list[Verdict]:
    """Return the verdicts of the rules that are over their ``max``, or could not be judged."""
    figures, broken = run_of_figures("", _figures(thresholds)), []
    measured: Sequence[Report | None] = reports
    for report in measured or [None]:
        # Against the run itself nothing has grown, so only ``max`` can fail.
        itself = Baseline("", [figures, *(runs_of(report, "") if report else [])])
        target = (report.source or report.target.name) if report else ""
        broken += [
            replace(verdict, target=target)
            for verdict in check(report, thresholds, itself)
            if not verdict.ok
        ]
    return broken


def _ids(verdicts: Sequence[Verdict]) -> list[str]:
    return sorted({verdict.rule_id for verdict in verdicts})


def check_recording(release: str | None, baseline: str | None, flag_prefix: str = "--") -> None:
    """Refuse, before anything runs, to record into the release that the run is judged against.

    Each run would shift the baseline, until a regression passed.
    """
    if release is None:
        return
    check_release_name(release)
    # A release is found by its exact name, so "1.0" or "V1" is never part of "1" or "v1".
    if release == baseline:
        raise UsageError(
            f"{flag_prefix}record and {flag_prefix}baseline both name the release {release!r}, so "
            "each run would shift what it is judged against; record under the new release's name"
        )


def _figures(thresholds: Thresholds) -> dict[str, Number]:
    figures: dict[str, Number] = {}
    for rule in thresholds.rules:
        if rule.figure_reader is not None:
            value = rule.figure_reader.value()
            if figures.setdefault(rule.id, value) != value:
                raise UsageError(
                    f"{rule.location}: another file measures something else as {rule.id}, "
                    "and a history keeps one figure by that name; rename one of them"
                )
    return figures
