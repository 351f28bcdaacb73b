"""Which figures get a trend chart, and the geometry that ``chart.svg.j2`` draws."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from pytest_imgdiag.budgets.limits import Limit, is_size, show
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, TOTALS, Subject
from pytest_imgdiag.budgets.verdict import Outcome, Reading, Verdict
from pytest_imgdiag.history.folder import History
from pytest_imgdiag.history.runs import abi_of, device_of
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.metrics.process_report import grouped
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.reports.verdicts import needs_attention, report_of
from pytest_imgdiag.reports.wording import worst_processes
from pytest_imgdiag.text import byte_size, counted
from pytest_imgdiag.trends.series import Point, Trend, trends

_MAX_CHARTS = 12
# Finding a trend reads every run of the history.
_MAX_TRIED = 48
_PROCESSES_PER_RULE = 3
_DIRTY_PAGES = Subject(TOTALS, "", "dirty_pages")
LEFT, RIGHT, TOP, BOTTOM = 48, 350, 12, 130

_MAX_RELEASES = 40
_MAX_LABELS = 6
_LABEL_LENGTH = 10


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


class Dot(NamedTuple):
    x: float
    y: float
    # The range of the release's runs.
    low: float
    high: float
    label: str
    tooltip: str
    is_over: bool


class Level(NamedTuple):
    """A horizontal line."""

    y: float
    label: str
    kind: str


class Chart(NamedTuple):
    title: str
    process: str
    dots: list[Dot]
    grid: list[Level]
    budgets: list[Level]


def chart(figure: Figure, history: Sequence[Point]) -> Chart:
    """The latest releases and then the present run, on an axis from 0."""
    metric, value = figure.subject.metric, figure.reading.value
    points = [*history[-_MAX_RELEASES:], Point("now", value, value, value, 1)]
    budgets = _budgets(figure)
    top = _round_top(max([*(point.high for point in points), *budgets.values()]), metric)
    maximum = figure.limit.max
    step = (RIGHT - LEFT) / len(points)
    label_every = math.ceil(len(points) / _MAX_LABELS)

    def height(amount: Number) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * amount / top, 1)

    def dot(index: int, point: Point) -> Dot:
        from_end = len(points) - 1 - index
        is_over = maximum is not None and point.value > maximum
        return Dot(
            round(LEFT + step * (index + 0.5), 1),
            *(height(point.value), height(point.low), height(point.high)),
            "" if from_end % label_every else _shortened(point.release),
            f"{point.release}: {show(metric, point.value)} ({counted(point.run_count, 'run')})",
            is_over or (from_end == 0 and figure.reading.outcome is Outcome.FAILED),
        )

    ticks = [top * share for share in (0, 0.5, 1)]
    return Chart(
        figure.title,
        figure.reading.name,
        [dot(index, point) for index, point in enumerate(points)],
        [Level(height(n), byte_size(n) if is_size(metric) else f"{n:,g}", "grid") for n in ticks],
        [Level(height(n), f"{kind} {show(metric, n)}", kind) for kind, n in budgets.items()],
    )


def _budgets(figure: Figure) -> dict[str, Number]:
    limit, baseline = figure.limit, figure.reading.baseline
    growth = None if baseline is None else limit.ceiling_over(baseline)
    levels = {"max": limit.max, "growth": growth, "warn": limit.warn}
    return {kind: amount for kind, amount in levels.items() if amount is not None}


def _round_top(peak: Number, metric: str) -> float:
    """A round number above the peak, whose half is round too."""
    least = max(peak * 1.1, 2) if peak >= 1 or peak == 0 else peak * 1.1
    unit = 1024 ** int(math.log(least, 1024)) if is_size(metric) else 1
    scale: float = unit * 10 ** math.floor(math.log10(least / unit))
    return next(scale * factor for factor in (1, 2, 4, 6, 8, 10) if scale * factor >= least)


def _shortened(release: str) -> str:
    # Release names differ at their ends.
    return release if len(release) <= _LABEL_LENGTH else f"…{release[1 - _LABEL_LENGTH :]}"
