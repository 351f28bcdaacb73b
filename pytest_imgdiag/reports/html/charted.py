"""Which figures get a trend chart, and their past values."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from operator import eq
from pathlib import Path
from typing import NamedTuple

from pytest_imgdiag.budgets.judging.rule_values import RuleValues
from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, TOTALS, UNLISTED, Rule, Subject
from pytest_imgdiag.budgets.verdict import Outcome, Reading, Verdict
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.folder import History
from pytest_imgdiag.history.runs import abi_of, device_of
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.process_names import stable_name
from pytest_imgdiag.reports.verdicts import report_of
from pytest_imgdiag.reports.wording import labelled, worst_processes
from pytest_imgdiag.trends.series import Point, Trend, trends

MAX_RELEASES = 40
# Finding a trend reads every run of the history.
_MAX_BROKEN = 60
# Further processes and rules that passed only fill the page up to this many.
_ENOUGH_CHARTS = 12
_MAX_TRIED = 48
_PROCESSES_PER_RULE = 3
_DIRTY_PAGES = Subject(TOTALS, "", "dirty_pages")


class Figure(NamedTuple):
    title: str
    target: str
    subject: Subject
    limit: Limit
    reading: Reading
    report: Report | None
    # The threshold file, as verdicts name it.
    file: str = ""


def charted(
    history: History, reports: Sequence[Report], verdicts: Sequence[Verdict]
) -> tuple[list[tuple[Figure, list[Point]]], list[Figure]]:
    """The charts, of which each broken rule has one first, and the broken rules that have none."""
    past = _Past(history, verdicts)
    figures = [_figures(verdict, reports) for verdict in verdicts]
    broken = [own for own in figures if own and own[0].reading.outcome is not Outcome.PASSED]
    broken.sort(key=lambda own: own[0].reading.outcome is not Outcome.FAILED)
    worst = [(own[0], past.points(own[0])) for own in broken[:_MAX_BROKEN]]
    uncharted = [figure for figure, points in worst if not points]
    uncharted += [own[0] for own in broken[_MAX_BROKEN:]]
    charts = [pair for pair in worst if pair[1]]

    others = [f for own in broken for f in own[1:] if f.reading.outcome is not Outcome.PASSED]
    totals = (
        figure
        for figure in chain.from_iterable(figures)
        if figure.subject.section in (TOTALS, ALL_PROCESSES)
        and figure.reading.outcome is Outcome.PASSED
    )
    has_pages = any(verdict.subject == _DIRTY_PAGES for verdict in verdicts)
    tried = islice(chain(others, totals, () if has_pages else _dirty_pages(reports)), _MAX_TRIED)
    found = ((figure, points) for figure in tried if (points := past.points(figure)))
    return [*charts, *islice(found, max(_ENOUGH_CHARTS - len(charts), 0))], uncharted


def _figures(verdict: Verdict, reports: Sequence[Report]) -> list[Figure]:
    rule = (verdict.rule_id, verdict.target, verdict.subject, verdict.limit)
    report = report_of(verdict, reports)
    return [Figure(*rule, each, report, verdict.file) for each in _worst(verdict.readings)]


def _dirty_pages(reports: Sequence[Report]) -> Iterator[Figure]:
    for label, report in labelled(reports).items():
        readings = (
            Reading(process.pid, process.name, value, Outcome.PASSED)
            for process in worst_processes(report)
            if (value := process.totals["dirty_pages"]) is not None
        )
        for reading in _worst(readings):
            yield Figure("dirty_pages", label, _DIRTY_PAGES, Limit(), reading, report)


def _worst(readings: Iterable[Reading]) -> list[Reading]:
    """A history knows processes by name, so each name counts once."""
    by_name = grouped((stable_name(reading.name), reading) for reading in readings)
    return [same[0] for same in islice(by_name.values(), _PROCESSES_PER_RULE)]


class _Past:
    def __init__(self, history: History, verdicts: Sequence[Verdict]) -> None:
        self._history = history
        self._by_file = grouped(((v.target, v.file, v.subject.of_zygote), v) for v in verdicts)

    def points(self, figure: Figure) -> list[Point]:
        subject = figure.subject
        if subject.section == UNLISTED:
            return self._of_unlisted(figure)
        return self._points(figure)

    def _points(self, figure: Figure, file: RuleValues | None = None) -> list[Point]:
        subject = figure.subject
        if figure.report is None or figure.reading.pid is None:
            return _points(figure, trends(self._history, subject, file))
        own = trends(
            self._history,
            subject,
            file,
            is_wanted=partial(eq, _series_name(figure)),
            latest=MAX_RELEASES,
            zygote_name=figure.reading.name if subject.of_zygote else None,
        )
        return _points(figure, own)

    def _of_unlisted(self, figure: Figure) -> list[Point]:
        """Past runs are judged by today's file."""
        subject, path = figure.subject, Path(figure.file)
        file = RuleValues(
            Rule(other.subject, other.limit, path, 0, path, process=other.process_key)
            for other in self._by_file[figure.target, figure.file, subject.of_zygote]
        )
        # Where pytest selected only some rules, the rest may have listed more.
        now = [file.measure(subject, process).low for process in _processes(figure)]
        if now != [figure.reading.value]:
            return []
        return self._points(figure, file)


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
