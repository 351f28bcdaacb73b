"""A history's timeline, as text and as JSON."""

from collections.abc import Iterator

from pytest_imgdiag.budgets.rules import FIELDS
from pytest_imgdiag.metrics.names import RUNTIME_DIRTY_PAGES
from pytest_imgdiag.stored import Json
from pytest_imgdiag.table import table
from pytest_imgdiag.text import printable
from pytest_imgdiag.tools.compare import SHOWN_TOTALS
from pytest_imgdiag.trends.series import SeriesKey, Trend
from pytest_imgdiag.trends.timeline import Milestone, Timeline, first_dirty_release
from pytest_imgdiag.trends.typical_process import SECTIONS, Item

_ROWS = 25


def timeline_json(timeline: Timeline) -> Json:
    return {
        "schema": 1,
        "releases": timeline.releases,
        "series": [_series_json(key, milestones) for key, milestones in timeline.series.items()],
        "watched": [
            {**item._asdict(), **_trend_json(trend), "first_dirty": first_dirty_release(trend)}
            for item, trends in timeline.watched.items()
            for trend in trends
        ],
        "figures": {trend.process: _trend_json(trend)["points"] for trend in timeline.figures},
    }


def render_timeline(timeline: Timeline, *, detail: bool = False) -> str:
    """The watched names if there are any, and otherwise everything."""
    blocks = [list(_watched(item, trends)) for item, trends in timeline.watched.items()]
    if not blocks:
        limit = None if detail else _ROWS
        blocks = [list(_series(key, own, limit)) for key, own in timeline.series.items()]
        blocks += [
            [printable(trend.process), *_points(trend, "value")] for trend in timeline.figures
        ]
    return "\n\n".join("\n".join(block) for block in blocks)


def _series_json(key: SeriesKey, milestones: list[Milestone]) -> Json:
    first_dirty: dict[str, dict[str, str]] = {section: {} for section in SECTIONS}
    for milestone in milestones:
        for section, name in milestone.first_dirty:
            first_dirty[section][name] = milestone.release
    points = [
        {"release": m.release, "run_count": m.run_count, "totals": m.totals} for m in milestones
    ]
    return {**key._asdict(), "points": points, "first_dirty": first_dirty}


def _trend_json(trend: Trend) -> Json:
    return {**vars(trend), "points": [point._asdict() for point in trend.points]}


def _series(key: SeriesKey, milestones: list[Milestone], limit: int | None) -> Iterator[str]:
    yield printable(f"{key.process} ({key.device}, {key.abi}, against the {key.against})")
    is_led = any(each.totals.get(RUNTIME_DIRTY_PAGES) is not None for each in milestones)
    shown = (*[RUNTIME_DIRTY_PAGES] * is_led, *SHOWN_TOTALS)
    rows = [(m.release, m.run_count, *map(m.totals.get, shown)) for m in milestones]
    yield from table(("release", "runs", *shown), rows, indent="  ")
    for milestone in milestones[1:]:
        if milestone.first_dirty:
            yield from ("", printable(f"  first dirty in {milestone.release}:"))
        for section in SECTIONS:
            if found := [
                (metrics["touched_pages"], metrics["dirty_objects"], item.name)
                for item, metrics in milestone.first_dirty.items()
                if item.section == section
            ]:
                yield from table(("pages", "objects", section), found, limit=limit, indent="    ")


def _watched(item: Item, trends: list[Trend]) -> Iterator[str]:
    dirty = [trend for trend in trends if first_dirty_release(trend) is not None]
    if not dirty:
        yield printable(f"{item.name} is not dirty in any release; it is either clean or misspelt")
        if item.section == FIELDS:
            yield "For writes to the array or object that a static field holds, use --object."
    for trend in dirty:
        yield printable(
            f"{item.name} is first dirty in {first_dirty_release(trend)}, in {trend.label}"
        )
        yield from _points(trend, "dirty_objects")


def _points(trend: Trend, metric: str) -> list[str]:
    rows = [(p.release, p.run_count, p.value, p.low, p.high) for p in trend.points]
    return table(("release", "runs", metric, "lowest", "highest"), rows, indent="  ")
