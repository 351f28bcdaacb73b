"""The geometry that ``chart.svg.j2`` draws."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_imgdiag.budgets.limits import is_size, show
from pytest_imgdiag.budgets.rules import ALL_PROCESSES
from pytest_imgdiag.budgets.verdict import Outcome
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.reports.html.charted import MAX_RELEASES, Figure
from pytest_imgdiag.text import byte_size, counted, printable
from pytest_imgdiag.trends.series import Point

LEFT, RIGHT, TOP, BOTTOM = 48, 350, 20, 130

_MAX_LABELS = 6
# Of a digit or a capital, in the chart's font.
_LETTER_WIDTH = 6.6


class Dot(NamedTuple):
    x: float
    y: float
    # The range of the release's runs.
    low: float
    high: float
    value: str
    # The lines of the release's name. Where there are many releases, some have none.
    label: list[str]
    tooltip: str
    # "over" the limit, the "baseline", or nothing.
    kind: str


class Level(NamedTuple):
    """A horizontal line."""

    y: float
    label: str
    kind: str


class Chart(NamedTuple):
    title: str
    target: str
    process: str
    dots: list[Dot]
    grid: list[Level]
    budgets: list[Level]
    # The verdict's baseline, where that is not the point of its release, and the reason.
    baseline: Dot | None
    note: str


def chart(figure: Figure, history: Sequence[Point]) -> Chart:
    """The latest releases and then the present run, on an axis from 0."""
    metric, value = figure.subject.metric, figure.reading.value
    points = [*history[-MAX_RELEASES:], Point("now", value, value, value, 1)]
    budgets = list(_budgets(figure))
    top = _round_top(
        max([*(point.high for point in points), *(amount for _, amount, _ in budgets)]), metric
    )
    step = (RIGHT - LEFT) / len(points)
    label_every = math.ceil(len(points) / _MAX_LABELS)
    line_length = int(step * label_every / _LETTER_WIDTH)

    def height(amount: Number) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * amount / top, 1)

    def dot(index: int, point: Point) -> Dot:
        from_end = len(points) - 1 - index
        return Dot(
            round(LEFT + step * (index + 0.5), 1),
            *(height(point.value), height(point.low), height(point.high)),
            byte_size(point.value) if is_size(metric) else show(metric, point.value),
            [] if from_end % label_every else textwrap.wrap(printable(point.release), line_length),
            f"{point.release}: {show(metric, point.value)} ({counted(point.run_count, 'run')})",
            _kind(figure, point, is_now=from_end == 0),
        )

    then = figure.reading.baseline
    apart = (
        dot(index, Point(point.release, then, then, then, point.run_count))
        for index, point in enumerate(points[:-1])
        if then is not None and point.release == figure.baseline and point.value != then
    )
    baseline = next(apart, None)
    ticks = [top * share for share in (0, 0.5, 1)]
    return Chart(
        figure.title,
        figure.target,
        figure.reading.name,
        [dot(index, point) for index, point in enumerate(points)],
        [Level(height(n), byte_size(n) if is_size(metric) else f"{n:,g}", "grid") for n in ticks],
        [Level(height(amount), label, kind) for kind, amount, label in budgets],
        baseline,
        _why_apart(figure) if baseline else "",
    )


def _kind(figure: Figure, point: Point, *, is_now: bool) -> str:
    """Return the style of a point in a chart.

    A past release is over only a ``max``, since a growth rule is judged against one baseline.
    """
    if is_now:
        return "over" if figure.reading.outcome is Outcome.FAILED else ""
    if point.release == figure.baseline and point.value == figure.reading.baseline:
        return "baseline"
    return "over" if figure.limit.max is not None and point.value > figure.limit.max else ""


def _why_apart(figure: Figure) -> str:
    is_sum = figure.subject.section == ALL_PROCESSES
    return (
        f"The line counts all that was recorded. The baseline of {figure.baseline} counts only "
        f"the runs that passed{', and only the processes that are running now' * is_sum}."
    )


def _budgets(figure: Figure) -> Iterator[tuple[str, Number, str]]:
    """Give each line's kind, amount and label. The limit is the one that the gate applied."""
    limit, reading, metric = figure.limit, figure.reading, figure.subject.metric
    if reading.limit is not None:
        why = "" if reading.baseline is None else f" ({limit.describe(metric)})"
        yield "limit", reading.limit, f"limit {show(metric, reading.limit)}{why}"
    if limit.warn is not None:
        yield "warn", limit.warn, f"warning above {show(metric, limit.warn)}"
    if reading.baseline is not None:
        then = show(metric, reading.baseline)
        yield "baseline", reading.baseline, f"baseline {then} in {figure.baseline}"


def _round_top(peak: Number, metric: str) -> float:
    """A round number above the peak, whose half is round too."""
    least = max(peak * 1.1, 2) if peak >= 1 or peak == 0 else peak * 1.1
    unit = 1024 ** int(math.log(least, 1024)) if is_size(metric) else 1
    scale: float = unit * 10 ** math.floor(math.log10(least / unit))
    return next(scale * factor for factor in (1, 2, 4, 6, 8, 10) if scale * factor >= least)
