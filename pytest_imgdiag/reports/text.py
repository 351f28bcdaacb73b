"""The report for a terminal: short, ranked, worst first."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from pytest_imgdiag.metrics.census import Census
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, DirtyPage, own_class
from pytest_imgdiag.metrics.report import ProcessReport, Report
from pytest_imgdiag.reports import rankings, wording
from pytest_imgdiag.reports.rankings import Ranking
from pytest_imgdiag.reports.table import Cell, table
from pytest_imgdiag.text import printable

Item = TypeVar("Item")
# Lines that belong together. A blank line stands between two blocks.
Block = list[str]


class _Caps(NamedTuple):
    processes: int | None = None
    rows: int | None = None
    objects: int | None = None
    # Changes in an object, suspects on a page, methods and pages.
    parts: int | None = None


_SHORT = _Caps(processes=3, rows=10, objects=10, parts=4)


def render_text(reports: Sequence[Report], *, detail: bool = False) -> str:
    blocks = [
        block
        for label, report in wording.labelled(reports).items()
        for block in _report(label, report, detail)
    ]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block) + "\n"


def _report(label: str, report: Report, detail: bool) -> Iterator[Block]:
    caps = _Caps() if detail else _SHORT
    yield [
        f"{label}: {wording.describe_target(report)}",
        *(f"warning: {problem}" for problem in wording.describe_problems(report)),
    ]
    if len(report.processes) > 1:
        yield [rankings.device_summary(report)]
        yield from (_table(ranking, caps) for ranking in rankings.of_device(report))
    processes = wording.worst_processes(report)
    for process in processes[: caps.processes]:
        yield from _process(wording.describe_process(process), process, caps)
        if detail:
            yield from _unchanged(process)
        for name, app_image in process.app_images.items():
            yield from _process(f"App image {name} against its file", app_image, caps)
    if not detail:
        left_out = len(processes[caps.processes :])
        others = f"the other {left_out:,} of the processes, " if left_out else ""
        yield [f"--detail lists {others}every row, and the false-dirty and clean classes."]


def _process(title: str, process: ProcessReport, caps: _Caps) -> Iterator[Block]:
    yield [title, *(f"  {line}" for line in rankings.summary(process.totals))]
    yield from (_table(ranking, caps) for ranking in rankings.of_process(process))
    objects = wording.worst_objects(process)
    false_dirty = [page for page in process.pages if page.state == "false_dirty"]
    yield _listing("Dirty objects", objects, caps.objects, lambda item: _object(item, caps))
    yield _listing("Dirty methods", process.methods, caps.parts, lambda item: _method(item, caps))
    yield _listing("False-dirty pages", false_dirty, caps.parts, lambda item: _page(item, caps))


def _table(ranking: Ranking, caps: _Caps) -> Block:
    if not ranking.rows:
        return []
    return table(*ranking, align=ranking.align, limit=caps.rows, indent="  ")


def _listing(
    title: str, items: Sequence[Item], limit: int | None, describe: Callable[[Item], Block]
) -> Block:
    return _nested(f"  {title}", items, limit, describe, indent="    ") if items else []


def _nested(
    title: str,
    items: Sequence[Item],
    limit: int | None,
    describe: Callable[[Item], Block],
    indent: str = "  ",
) -> Block:
    lines = [line for item in items[:limit] for line in describe(item)]
    if limit is not None and len(items) > limit:
        lines.append(f"... and {len(items) - limit:,} more")
    return [title, *(indent + line for line in lines)]


def _object(dirty: DirtyObject, caps: _Caps) -> Block:
    remarks = [dirty.status, dirty.runtime_owned and wording.RUNTIME_OWNED]
    title = ", ".join([wording.describe_object(dirty), *(str(text) for text in remarks if text)])
    return _nested(title, dirty.changes, caps.parts, _change)


def _method(method: DirtyMethod, caps: _Caps) -> Block:
    return _nested(method.name, method.changes, caps.parts, _change)


def _change(change: Change) -> Block:
    return [wording.describe_change(change)]


def _page(page: DirtyPage, caps: _Caps) -> Block:
    return _nested(
        f"{page.address:#x} in {page.section} of {page.component}",
        page.suspects,
        caps.parts,
        lambda suspect: [f"suspect {wording.describe_object(suspect)}: {suspect.reason}"],
    )


def _unchanged(process: ProcessReport) -> Iterator[Block]:
    yield _table(rankings.of_components(process), _Caps())
    if process.census is not None:
        yield _table(_unchanged_classes(process.census), _Caps())
        names = process.census.false_dirty_method_names() or []
        yield _listing("False-dirty methods", names, None, lambda name: [name])


def _unchanged_classes(census: Census) -> Ranking:
    columns = ("false_dirty_objects", "false_dirty_object_bytes", "clean_objects")
    keys = defaultdict(list)
    for key in census.population.counts:
        keys[own_class(key)].append(key)
    classes = {name: census.of_keys(keys[name]) for name in keys}
    order = sorted(classes, key=lambda name: ([-(classes[name][c] or 0) for c in columns], name))
    rows: list[list[Cell]] = [
        [*map(classes[name].get, columns), name] for name in order if classes[name]["clean_objects"]
    ]
    return Ranking(["False dirty", "Their bytes", "Clean", "Class, unchanged objects"], rows)
