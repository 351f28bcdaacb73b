"""Which figures get a trend chart, each with its history, its budget and its present value."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from pytest_imgdiag.budgets.history import History
from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, TOTALS, Subject
from pytest_imgdiag.budgets.runs import abi_of, device_of
from pytest_imgdiag.budgets.trends import Point, Trend, trends
from pytest_imgdiag.budgets.verdict import Outcome, Reading, Verdict
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.reports.verdicts import needs_attention, report_of
from pytest_imgdiag.reports.wording import worst_processes

_MAX_CHARTS = 12
# Finding a trend reads every run of the history.
_MAX_TRIED = 48
_PROCESSES_PER_RULE = 3
_DIRTY_PAGES = Subject(TOTALS, "", "dirty_pages")


class Figure(NamedTuple):
    title: str
    subject: Subject
    limit: Limit
    reading: Reading
    report: Report | None


def charted(
    history: History, reports: Sequence[Report], verdicts: Sequence[Verdict]
) -> list[tuple[Figure, list[Point]]]:
    """What broke its budget, and then the totals. A figure without a history is left out."""
    trends_of = cache(partial(trends, history))
    figures = islice(_figures(reports, verdicts), _MAX_TRIED)
    found = ((figure, _points(figure, trends_of(figure.subject))) for figure in figures)
    return list(islice((pair for pair in found if pair[1]), _MAX_CHARTS))


def _figures(reports: Sequence[Report], verdicts: Sequence[Verdict]) -> Iterator[Figure]:
    for verdict in verdicts:
        if needs_attention(verdict) or verdict.subject.section in (TOTALS, ALL_PROCESSES):
            report = report_of(verdict, reports)
            for reading in _worst_of_each_name(verdict.readings):
                yield Figure(verdict.rule_id, verdict.subject, verdict.limit, reading, report)
    if all(verdict.subject != _DIRTY_PAGES for verdict in verdicts):
        for report in reports:
            readings = [
                Reading(process.pid, process.name, value, Outcome.PASSED)
                for process in worst_processes(report)
                if (value := process.totals["dirty_pages"]) is not None
            ]
            for reading in _worst_of_each_name(readings):
                yield Figure("dirty_pages", _DIRTY_PAGES, Limit(), reading, report)


def _worst_of_each_name(readings: Sequence[Reading]) -> list[Reading]:
    by_name: dict[str, Reading] = {}
    for reading in readings:
        by_name.setdefault(reading.name, reading)
    return list(by_name.values())[:_PROCESSES_PER_RULE]


def _points(figure: Figure, candidates: Sequence[Trend]) -> list[Point]:
    """The history of the same process on the same device and ABI, against the same reference."""
    report, reading, subject = figure.report, figure.reading, figure.subject
    if report is None or (reading.pid is None and subject.section != ALL_PROCESSES):
        return _summed(candidates)
    here = [trend for trend in candidates if trend.device == device_of(report)]
    if reading.pid is None:
        return _summed(here)
    processes = report.zygotes if subject.of_zygote else report.processes
    name = "zygote" if subject.of_zygote else reading.name
    keys = {(name, abi_of(report, p), p.against) for p in processes if p.pid == reading.pid}
    return _summed([trend for trend in here if (trend.process, trend.abi, trend.against) in keys])


def _summed(parts: Sequence[Trend]) -> list[Point]:
    """A history keeps each ABI apart, and a limit on all processes covers them together."""
    by_release: dict[str, list[Point]] = {}
    for point in (point for trend in parts for point in trend.points):
        by_release.setdefault(point.release, []).append(point)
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
