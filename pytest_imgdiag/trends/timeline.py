"""A history told release by release: the totals, and what turned dirty for the first time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pytest_imgdiag.budgets.rules import Subject
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.history.folder import History
from pytest_imgdiag.history.former_paths import with_newest_paths
from pytest_imgdiag.metrics.names import Metrics
from pytest_imgdiag.patterns import matches
from pytest_imgdiag.trends.series import (
    Series,
    SeriesKey,
    Trend,
    figure_trends,
    ordered_runs,
    series_of,
    trends,
)
from pytest_imgdiag.trends.typical_process import SECTIONS, Item, TypicalProcess


@dataclass
class Milestone:
    release: str
    run_count: int
    totals: Metrics
    # Dirty in this release and in no earlier one, worst first, without the runtime's own.
    first_dirty: dict[Item, Metrics]


@dataclass
class Timeline:
    releases: list[str]
    series: dict[SeriesKey, list[Milestone]]
    # The dirty objects of each class, field or path that was asked for.
    watched: dict[Item, list[Trend]]
    figures: list[Trend]


def timeline(history: History, process: str = "*", watched: Sequence[Item] = ()) -> Timeline:
    """Return how the processes of a history changed from release to release.

    ``process`` is a name or pattern, in which zygotes are called ``zygote``.
    """
    runs = with_newest_paths(ordered_runs(history))
    if not runs:
        raise MeasurementError(
            f"{history.folder} holds no release; store one with `imgdiag record`"
        )
    is_wanted = partial(matches, process)
    every = series_of(runs) | series_of(runs, zygotes=True)
    series = {key: _milestones(own) for key, own in every.items() if is_wanted(key.process)}
    if every and not series:
        names = ", ".join(sorted({key.process for key in every})[:10])
        raise MeasurementError(f"no process of the history matches {process}; it has {names}")
    followed = {
        item: [
            trend
            for of_zygote in (False, True)
            for trend in trends(
                history, Subject(*item, "dirty_objects", of_zygote), is_wanted=is_wanted
            )
            if is_wanted(trend.process)
        ]
        for item in watched
    }
    rule_ids = sorted({rule_id for run in runs for rule_id in run.figures})
    figures = [trend for rule_id in rule_ids for trend in figure_trends(history, rule_id)]
    return Timeline(history.releases, series, followed, figures)


def first_dirty_release(trend: Trend) -> str | None:
    return next((point.release for point in trend.points if point.value), None)


def _milestones(series: Series) -> list[Milestone]:
    milestones = []
    # The names that have been dirty, and the placeholders, which are never listed.
    known: dict[str, set[str]] = {section: set() for section in SECTIONS}
    for release, samples in series.items():
        process = TypicalProcess(samples, without=known)
        fresh = process.items.keys() - process.runtime_owned
        for section, name in fresh | process.left_out:
            known[section].add(name)
        ranked = sorted((-(process.items[item]["touched_pages"] or 0), item) for item in fresh)
        first_dirty = {item: process.items[item] for _, item in ranked}
        milestones.append(Milestone(release, len(samples), process.totals, first_dirty))
    return milestones
