"""How a figure moves from release to release."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.budgets.judging.rule_values import RuleValues, Value, names_of, require_objects
from pytest_imgdiag.budgets.judging.runtime_scope import runtime_runs
from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.rules import (
    ALL_PROCESSES,
    NAMING_SECTIONS,
    OBJECTS,
    PROCESS_SECTIONS,
    Rule,
    Subject,
    is_kept_in_history,
)
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Samples, middle, zygotes_like
from pytest_imgdiag.history.folder import History
from pytest_imgdiag.history.former_paths import with_newest_paths
from pytest_imgdiag.history.runs import RecordedProcess, Run
from pytest_imgdiag.metrics.catalog import is_of_one_build
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.patterns import is_pattern
from pytest_imgdiag.process_names import stable_name
from pytest_imgdiag.snapshot.model import is_child_zygote_name


class Point(NamedTuple):
    release: str
    # The median of the release's runs, and their range.
    value: Number
    low: Number
    high: Number
    run_count: int


@dataclass
class Trend:
    """One process name, on one device and ABI. A release that lacks the figure has no point."""

    process: str
    device: str
    abi: str
    against: str
    points: list[Point] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.process} ({self.device}, {self.abi})"


class SeriesKey(NamedTuple):
    process: str
    device: str
    abi: str
    against: str


# The samples of each release, oldest first.
Series = dict[str, Samples]


def series_name(name: str, *, is_zygote: bool) -> str:
    """Return the name by which a process is followed through a history.

    A zygote is ``zygote`` whatever it is called. A child zygote keeps its own name.
    """
    return "zygote" if is_zygote and not is_child_zygote_name(name) else stable_name(name)


def series_of(runs: Iterable[Run], *, zygotes: bool = False) -> dict[SeriesKey, Series]:
    """Group the processes of runs, or their zygotes, by name, device, ABI and reference."""
    result: dict[SeriesKey, Series] = {}
    for run in runs:
        groups: dict[SeriesKey, list[RecordedProcess]] = {}
        for process in run.zygotes if zygotes else run.processes:
            name = series_name(process.name, is_zygote=zygotes)
            key = SeriesKey(name, run.device, run.abi, process.against)
            groups.setdefault(key, []).append(process)
        for key, processes in groups.items():
            result.setdefault(key, {}).setdefault(run.release, []).append(processes)
    return dict(sorted(result.items()))


def ordered_runs(history: History) -> list[Run]:
    position = {release: index for index, release in enumerate(history.releases)}
    return sorted(history.runs, key=lambda run: position[run.release])


def trends(
    history: History,
    subject: Subject,
    *,
    of: str | None = None,
    of_all_spaces: bool = False,
    is_wanted: Callable[[str], bool] | None = None,
    latest: int | None = None,
    zygote_name: str | None = None,
) -> list[Trend]:
    """The trends of what a rule limits. Where a name repeats in a run, its worst process counts.

    A rule under ``unlisted`` limits each class or field, so say which it is ``of``. To save time,
    ``is_wanted`` chooses processes by name, and each process keeps only its ``latest`` points.
    With ``zygote_name``, only the zygotes count that would be the baseline of one of that name.
    """
    if not is_kept_in_history(subject):
        return []
    runs = runtime_runs(ordered_runs(history)) if of_all_spaces else ordered_runs(history)
    if zygote_name is not None:
        runs = [
            replace(run, zygotes=[replace(each, name="zygote") for each in alike])
            for run in runs
            for alike in zygotes_like([run], zygote_name)
        ]
    if subject.section == OBJECTS and not is_pattern(subject.name):
        runs = with_newest_paths(runs, keep=subject.name)
    if is_of_one_build(subject.name):
        newest = {run.image for run in runs if run.release == runs[-1].release} - {None}
        runs = [run for run in runs if run.image in newest]
    rule = Rule(subject, Limit(), history.folder, 0, history.folder)
    rule_id = rule.id
    if any(rule_id in run.figures for run in runs):
        return figure_trends(history, rule_id)
    value_of = _value_reader(subject, RuleValues([rule]), of)
    if subject.section not in PROCESS_SECTIONS:
        return _sum_trends(runs, value_of) if subject.section == ALL_PROCESSES else []
    return [
        Trend(*key, points)
        for key, series in series_of(runs, zygotes=subject.of_zygote).items()
        if is_wanted is None or is_wanted(key.process)
        if (points := _latest_points(series, value_of, latest))
    ]


def _value_reader(
    subject: Subject, values: RuleValues, of: str | None
) -> Callable[[RecordedProcess], Number]:
    section, name, metric, _ = subject
    covers = cache(lambda key: name in values.matcher.covering(section, key))

    def value_of(process: RecordedProcess) -> Number:
        if of is not None:
            return values.by_name(subject, process).get(of, Value.exactly(0)).high
        if section not in NAMING_SECTIONS or not name:
            return values.measure(subject, process).low
        # The same match and sum as in ``values``, which would keep the table of every run.
        require_objects(process)
        table = process.changes.table
        return table.total(np.flatnonzero(names_of(table, section).where(covers)), metric)

    return value_of


def _latest_points(
    series: Series, value_of: Callable[[RecordedProcess], Number], count: int | None
) -> list[Point]:
    """The last ``count`` releases that have the figure, oldest first."""
    values: dict[str, list[Number]] = {}
    for release, by_run in reversed(series.items()):
        if len(values) == count:
            break
        for processes in by_run:
            with suppress(MeasurementError):
                value = max(map(value_of, processes))
                values.setdefault(release, []).append(value)
    return _points(values)[::-1]


def figure_trends(history: History, rule_id: str) -> list[Trend]:
    """The trend of a rule that needs no process."""
    runs = [run for run in ordered_runs(history) if rule_id in run.figures]
    values = grouped((run.release, run.figures[rule_id]) for run in runs)
    return [Trend(rule_id, run.device, run.abi, "", _points(values)) for run in runs[:1]]


def _sum_trends(runs: list[Run], value_of: Callable[[RecordedProcess], Number]) -> list[Trend]:
    sums: dict[SeriesKey, dict[str, list[Number]]] = {}
    for run in runs:
        if run.processes and not run.gone:
            key = SeriesKey("all processes", run.device, run.abi, run.processes[0].against)
            with suppress(MeasurementError):
                total = sum(map(value_of, run.processes))
                sums.setdefault(key, {}).setdefault(run.release, []).append(total)
    return [Trend(*key, _points(values)) for key, values in sorted(sums.items())]


def _points(values: dict[str, list[Number]]) -> list[Point]:
    return [Point(name, middle(v), min(v), max(v), len(v)) for name, v in values.items()]
