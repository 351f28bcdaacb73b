"""Storing measurements in a history."""

from collections.abc import Sequence
from pathlib import Path

from pytest_imgdiag.budgets.judging.coverage import require_objects
from pytest_imgdiag.budgets.rules import Thresholds
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.files import StrPath
from pytest_imgdiag.history.folder import check_release_name, load_history
from pytest_imgdiag.history.runs import run_of_figures, runs_of
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.metrics.report import Report


def record(
    reports: Sequence[Report],
    release: str,
    history: StrPath,
    *,
    replace: bool = False,
    thresholds: Thresholds | None = None,
) -> list[Path]:
    """Add a run for each report, and one for the rules that need no process. Return the files."""
    runs = [run for report in reports for run in runs_of(report, release)]
    for process in (process for run in runs for process in run.processes):
        require_objects(process)
    if figures := _figures(thresholds) if thresholds else {}:
        runs.append(run_of_figures(release, figures))
    if not runs:
        raise UsageError(
            "there is nothing to record; "
            "give a target, or a threshold file with dex rules or image rules"
        )
    return load_history(history).add(runs, replace=replace)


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
