"""Which figures get a trend chart, and their past values.

A figure's present value, baseline and limit are its verdict's. Its past is what ``trends`` gives,
as for ``imgdiag history``.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import NamedTuple

from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.rules import (
    ALL_PROCESSES,
    FIELDS,
    NEW,
    OBJECTS,
    TOTALS,
    Subject,
    is_kept_in_history,
)
from pytest_imgdiag.budgets.verdict import Culprit, Outcome, Reading, Verdict
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.folder import History
from pytest_imgdiag.history.runs import abi_of, device_of
from pytest_imgdiag.metrics.names import UNEXPLAINED_PAGES, Cause
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.patterns import matches
from pytest_imgdiag.process_names import stable_name
from pytest_imgdiag.reports.verdicts import report_of
from pytest_imgdiag.reports.wording import labelled, worst_processes
from pytest_imgdiag.trends.series import Point, Trend, trends

MAX_RELEASES = 40
# Finding a trend reads every run of the history.
_MAX_BROKEN, _MAX_TOTALS = 60, 16
# Of a total's processes that passed: this many of the highest, and those that rose by this factor.
_HIGHEST, _STEEP_RISE, _MAX_STEEP = 3, 2, 12
_CULPRITS_CHARTED = 3
_DIRTY_PAGES = Subject(TOTALS, "", "dirty_pages")
_NOT_KEPT = "a history does not keep this figure"
_NOT_RECORDED = "no release has this metric for this process, device, ABI and reference"
_TOO_MANY = f"only the worst {_MAX_BROKEN} have one"


class Figure(NamedTuple):
    title: str
    target: str
    subject: Subject
    reading: Reading
    report: Report | None
    limit: Limit = Limit()
    # The release that the reading's baseline is of.
    baseline: str | None = None
    # The figure counts all three spaces, so ``report`` is the ``runtime`` part of a report.
    of_all_spaces: bool = False

    @property
    def is_broken(self) -> bool:
        return self.reading.outcome is not Outcome.PASSED


@dataclass
class Trends:
    charts: list[tuple[Figure, list[Point]]] = field(default_factory=list)
    # What is over a limit and has no chart, with the reason.
    uncharted: list[tuple[Figure, str]] = field(default_factory=list)
    # For a total: one of its figures, and how many of its processes passed and have no chart.
    left_out: list[tuple[Figure, int]] = field(default_factory=list)


def charted(history: History, reports: Sequence[Report], verdicts: Sequence[Verdict]) -> Trends:
    """Chart each process that is over a limit, and then the totals that are highest or rose."""
    by_rule = [list(_figures(verdict, report_of(verdict, reports))) for verdict in verdicts]
    if not any(verdict.subject == _DIRTY_PAGES for verdict in verdicts):
        by_rule += (_dirty_pages(label, report) for label, report in labelled(reports).items())
    result = Trends()
    _add_broken(result, history, [[f for f in own if f.is_broken] for own in by_rule])
    # Where each process has a limit of its own, those rules count as one.
    passed = grouped(
        ((figure.target, figure.subject, figure.of_all_spaces), figure)
        for figure in chain.from_iterable(by_rule)
        if not figure.is_broken and figure.subject.section in (TOTALS, ALL_PROCESSES)
    )
    totals = [sorted(own, key=lambda figure: -figure.reading.value) for own in passed.values()]
    for own in totals[:_MAX_TOTALS]:
        _add_passed(result, history, own)
    result.left_out += [(own[0], len(own)) for own in totals[_MAX_TOTALS:]]
    return result


def _add_broken(result: Trends, history: History, by_rule: list[list[Figure]]) -> None:
    """Each rule's worst process comes before any rule's second."""
    figures = list(filter(None, chain.from_iterable(zip_longest(*by_rule))))
    figures.sort(key=lambda figure: figure.reading.outcome is Outcome.WARNED)
    for figure in figures[:_MAX_BROKEN]:
        if points := _points(figure, _trends(history, [figure])):
            result.charts.append((figure, points))
        else:
            is_kept = is_kept_in_history(figure.subject)
            result.uncharted.append((figure, _NOT_RECORDED if is_kept else _NOT_KEPT))
    result.uncharted += [(figure, _TOO_MANY) for figure in figures[_MAX_BROKEN:]]


def _add_passed(result: Trends, history: History, figures: list[Figure]) -> None:
    """Add charts for a total that passed. ``figures`` has the highest first."""
    if figures[0].subject.of_zygote:
        found = [(each, _points(each, _trends(history, [each]))) for each in figures]
    else:
        past = _trends(history, figures)
        found = [(each, _points(each, past)) for each in figures]
    found = [pair for pair in found if pair[1]]

    def rise(pair: tuple[Figure, list[Point]]) -> float:
        return pair[0].reading.value / max(min(point.value for point in pair[1]), 1)

    steep = sorted((p for p in found[_HIGHEST:] if rise(p) >= _STEEP_RISE), key=rise, reverse=True)
    shown = found[:_HIGHEST] + steep[:_MAX_STEEP]
    result.charts += shown
    if len(found) > len(shown):
        result.left_out.append((figures[0], len(found) - len(shown)))


def _figures(verdict: Verdict, report: Report | None) -> Iterator[Figure]:
    if report and verdict.of_all_spaces:
        report = report.runtime
    # A history knows processes by name, so the worst of each name stands for it.
    for reading, *_ in grouped((stable_name(r.name), r) for r in verdict.readings).values():
        figure = Figure(verdict.rule_id, verdict.target, verdict.subject, reading, report)
        figure = figure._replace(of_all_spaces=verdict.of_all_spaces)
        if verdict.subject.section == NEW:
            yield from _behind_new(figure, verdict.culprits)
        else:
            title = ", for ".join(filter(None, [verdict.rule_id, reading.of]))
            yield figure._replace(title=title, limit=verdict.limit, baseline=verdict.baseline)


def _behind_new(rule: Figure, culprits: Sequence[Culprit]) -> Iterator[Figure]:
    """Yield the figures to chart for a rule under ``new``.

    A history has no accepted list, so it gives the past of each culprit, or else of a total.
    """

    def figure(what: str, subject: Subject, value: float) -> Figure:
        reading = Reading(rule.reading.pid, rule.reading.name, value, rule.reading.outcome)
        return rule._replace(title=f"{rule.title}: {what}", subject=subject, reading=reading)

    for process in _processes(rule):
        own = (each for each in culprits if each.pid == process.pid and each.sentence)
        named = [(each, found) for each in own if (found := _pages_of(each, process))]
        for culprit, (subject, pages) in named[:_CULPRITS_CHARTED]:
            yield figure(f"pages of {culprit.name}", subject, pages)
        metric = rule.subject.metric
        metric = "false_dirty_pages" if metric == UNEXPLAINED_PAGES else metric
        if not named and (total := process.totals.get(metric)) is not None:
            where = " in all spaces" * rule.of_all_spaces
            yield figure(
                f"all {metric}{where}, accepted or new", Subject(TOTALS, "", metric), total
            )


def _pages_of(culprit: Culprit, process: ProcessReport) -> tuple[Subject, int] | None:
    """Return what a rule on a culprit's pages would be about, and their number now."""
    if culprit.cause == Cause.STATIC_WRITE and culprit.name in process.fields:
        writes = process.writes_by_field[culprit.name]
        return Subject(FIELDS, culprit.name, "touched_pages"), len({c.page for _, c in writes})
    addresses = set(culprit.addresses[:1])
    path = next((each.path for each in process.objects if each.address in addresses), None)
    if path is None:
        return None
    # The parts of a collection have paths that go on from its own.
    name = (
        f"{culprit.name}*" if path.startswith(culprit.name) and len(culprit.addresses) > 1 else path
    )
    objects = [each for each in process.objects if each.path and matches(name, each.path)]
    pages = {change.page for each in objects for change in each.changes}
    return Subject(OBJECTS, name, "touched_pages"), len(pages)


def _dirty_pages(label: str, report: Report) -> list[Figure]:
    figures = (
        Figure(
            "dirty_pages",
            label,
            _DIRTY_PAGES,
            Reading(p.pid, p.name, value, Outcome.PASSED),
            report,
        )
        for p in worst_processes(report)
        if (value := p.totals["dirty_pages"]) is not None
    )
    return [first for first, *_ in grouped((_series_name(f), f) for f in figures).values()]


def _trends(history: History, figures: Sequence[Figure]) -> list[Trend]:
    """Read the past of these figures, which differ only in their process."""
    subject, reading = figures[0].subject, figures[0].reading
    if figures[0].report is None or reading.pid is None:
        return trends(history, subject, of_all_spaces=figures[0].of_all_spaces)
    return trends(
        history,
        subject,
        of=reading.of,
        of_all_spaces=figures[0].of_all_spaces,
        is_wanted=set(map(_series_name, figures)).__contains__,
        latest=MAX_RELEASES,
        zygote_name=reading.name if subject.of_zygote else None,
    )


def _series_name(figure: Figure) -> str:
    return "zygote" if figure.subject.of_zygote else stable_name(figure.reading.name)


def _processes(figure: Figure) -> list[ProcessReport]:
    """The one that the figure is of, if it is in the report."""
    if figure.report is None:
        return []
    processes = figure.report.zygotes if figure.subject.of_zygote else figure.report.processes
    return [process for process in processes if process.pid == figure.reading.pid]


def _points(figure: Figure, candidates: Sequence[Trend]) -> list[Point]:
    """The history of the same process on the same device and ABI, against the same reference."""
    report, reading, subject = figure.report, figure.reading, figure.subject
    if report is None or (reading.pid is None and subject.section != ALL_PROCESSES):
        return _summed(candidates)
    here = [trend for trend in candidates if trend.device == device_of(report)]
    if reading.pid is None:
        return _summed(here)
    keys = {(_series_name(figure), abi_of(report, p), p.against) for p in _processes(figure)}
    return _summed([trend for trend in here if (trend.process, trend.abi, trend.against) in keys])


def _summed(parts: Sequence[Trend]) -> list[Point]:
    """A history keeps each ABI apart, and a limit on all processes covers them together."""
    by_release = grouped((point.release, point) for trend in parts for point in trend.points)
    return [
        Point(
            release,
            sum(point.value for point in points),
            sum(point.low for point in points),
            sum(point.high for point in points),
            min(point.run_count for point in points),
        )
        for release, points in by_release.items()
        if len(points) == len(parts)
    ]
