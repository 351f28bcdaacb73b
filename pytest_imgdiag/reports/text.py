"""The report for a terminal: short, ranked, worst first."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from pytest_imgdiag.budgets.verdict import Verdict
from pytest_imgdiag.metrics.candidates import describe_candidates
from pytest_imgdiag.metrics.census import Census
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, DirtyPage, own_class
from pytest_imgdiag.metrics.process_report import ProcessReport, grouped, writes_in
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.metrics.stacks import describe_stack, describe_writer, nearest_to_app_first
from pytest_imgdiag.reports import rankings, verdicts, wording
from pytest_imgdiag.reports.rankings import Ranking
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.table import Cell, table
from pytest_imgdiag.text import and_more, printable

Item = TypeVar("Item")
# Lines that belong together. A blank line stands between two blocks.
Block = list[str]


class _TextLimits(NamedTuple):
    processes: int | None = None
    rows: int | None = None
    objects: int | None = None
    # Changes in an object, suspects on a page, methods and pages.
    parts: int | None = None


_SHORT = _TextLimits(processes=1, rows=10, objects=10, parts=3)
_MAX_FURTHER_FIELDS = 60


def render(request: RenderRequest) -> str:
    """With verdicts it is about those, and has the measurements only in detail."""
    blocks = []
    for label, report in wording.labelled(request.reports).items():
        problems = (f"warning: {problem}" for problem in wording.describe_problems(report))
        blocks.append([f"{label}: {wording.describe_target(report)}", *problems])
        if request.detail or not request.verdicts:
            blocks += _measurements(report, request)
    if request.verdicts:
        blocks += _verdicts(request.verdicts, request.detail)
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block) + "\n"


def _verdicts(judged: Sequence[Verdict], detail: bool) -> Iterator[Block]:
    with_target = verdicts.spans_targets(judged)

    def describe(verdict: Verdict) -> Block:
        target = f" on {verdict.target}" if with_target and verdict.target else ""
        details = (f"  {line}" for line in verdict.details.splitlines())
        return [f"{verdict.outcome.name}{target}: {verdict.headline}", *details]

    ordered = verdicts.gravest_first(judged)
    if detail:
        yield [describe(each)[0] for each in ordered if not verdicts.needs_attention(each)]
    yield from map(describe, filter(verdicts.needs_attention, ordered))
    doubts = (f"warning: {doubt}" for doubt in verdicts.doubts(judged))
    notes = (f"note: {note}" for note in verdicts.notes(judged))
    yield [*doubts, *notes, f"{verdicts.overall(judged)}. {verdicts.tally(judged)}."]


def _measurements(report: Report, request: RenderRequest) -> Iterator[Block]:
    caps = _TextLimits() if request.detail else _SHORT
    if len(report.processes) > 1:
        yield [rankings.device_summary(report)]
        yield from (_table(ranking, caps) for ranking in rankings.of_device(report))
    yield _table(rankings.of_callers(report), caps)
    processes = wording.worst_processes(report)
    for process in [*processes[: caps.processes], *request.zygotes_of(report)]:
        yield from _process(wording.describe_process(process), process, caps)
        if request.detail:
            yield from _unchanged(process)
        for name, app_image in process.app_images.items():
            yield from _process(f"App image {name} against its file", app_image, caps)
    if not request.detail:
        yield ["--detail lists every process and row, and the false-dirty and clean classes."]


def _process(title: str, process: ProcessReport, caps: _TextLimits) -> Iterator[Block]:
    yield [title, *(f"  {line}" for line in rankings.summary(process.totals))]
    fields, classes, causes = (_table(ranking, caps) for ranking in rankings.of_process(process))
    yield from (fields + _further_fields(process, caps), classes, causes)
    objects = wording.worst_objects(process)
    yield _listing("Dirty objects", objects, caps.objects, lambda o: _object(process, o, caps))
    yield _listing(
        "Dirty methods", process.methods, caps.parts, lambda m: _changes(process, m, m.name, caps)
    )
    yield from _pages(process, caps)


def _pages(process: ProcessReport, caps: _TextLimits) -> Iterator[Block]:
    """Those on which nothing differs, and those whose writer stands under no change."""
    pages = nearest_to_app_first(sorted(process.pages, key=lambda page: not page.suspects))
    false_dirty = [page for page in pages if page.state == "false_dirty"]
    limit = caps.rows if process.trace else caps.parts
    yield _listing("False-dirty pages", false_dirty, limit, lambda page: _page(page, caps))
    if process.trace:
        writes = writes_in([*process.objects, *process.methods])
        shown = {write[1].page for write in writes if process.writer_of(write)}
        rest = [page for page in pages if page.state != "false_dirty" and page.page not in shown]
        yield _listing("Other first writes", rest, caps.parts, lambda page: _page(page, caps))


def _further_fields(process: ProcessReport, caps: _TextLimits) -> Block:
    """A new write to a page that was dirty anyway ranks low, but should still be seen."""
    names = list(process.fields)[caps.rows :] if caps.rows else []
    words = ", ".join(
        [*names[:_MAX_FURTHER_FIELDS], *(["..."] if names[_MAX_FURTHER_FIELDS:] else [])]
    )
    indent = "    "
    return textwrap.wrap(
        words, 100, initial_indent=indent, subsequent_indent=indent, break_long_words=False
    )


def _table(ranking: Ranking, caps: _TextLimits) -> Block:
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
    lines += and_more(len(items) - len(items[:limit]), "... ")
    return [title, *(indent + line for line in lines)]


def _object(process: ProcessReport, dirty: DirtyObject, caps: _TextLimits) -> Block:
    remarks = [dirty.status, dirty.runtime_owned and wording.RUNTIME_OWNED]
    title = ", ".join([wording.describe_object(dirty), *(str(text) for text in remarks if text)])
    return _changes(process, dirty, title, caps)


def _changes(
    process: ProcessReport, owner: DirtyObject | DirtyMethod, title: str, caps: _TextLimits
) -> Block:
    def describe(change: Change) -> Block:
        stack = describe_stack(process.writer_of((owner, change)), whole=caps.parts is None)
        stack += describe_candidates(process, [(owner, change)], whole=caps.parts is None)
        return [wording.describe_change(change), *(f"  {line}" for line in stack)]

    changes = sorted(owner.changes, key=lambda change: not process.writer_of((owner, change)))
    return _nested(title, changes, caps.parts, describe)


def _page(page: DirtyPage, caps: _TextLimits) -> Block:
    title, *stack = describe_writer(page, whole=caps.parts is None) or [
        f"{page.address:#x} in {page.section} of {page.component}"
        + (", which the trace does not explain" if page.writer else "")
    ]
    suspects = _nested(
        title,
        page.suspects,
        caps.parts,
        lambda suspect: [f"suspect {wording.describe_object(suspect)}: {suspect.reason}"],
    )
    return [title, *stack, *suspects[1:]]


def _unchanged(process: ProcessReport) -> Iterator[Block]:
    yield _table(rankings.of_components(process), _TextLimits())
    if process.census is not None:
        yield _table(_unchanged_classes(process.census), _TextLimits())
        names = process.census.false_dirty_method_names() or []
        yield _listing("False-dirty methods", names, None, lambda name: [name])


def _unchanged_classes(census: Census) -> Ranking:
    columns = ("false_dirty_objects", "false_dirty_object_bytes", "clean_objects")
    keys = grouped((own_class(key), key) for key in census.population.counts)
    classes = {name: census.of_keys(keys[name]) for name in keys}
    order = sorted(classes, key=lambda name: ([-(classes[name][c] or 0) for c in columns], name))
    rows: list[list[Cell]] = [
        [*map(classes[name].get, columns), name] for name in order if classes[name]["clean_objects"]
    ]
    return Ranking(["False dirty", "Their bytes", "Clean", "Class, unchanged objects"], rows)
