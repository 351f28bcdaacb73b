"""The report for a terminal: one screen or, in detail, everything with the worst first."""

from collections.abc import Iterable, Iterator, Sequence

from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.candidates import describe_candidates
from pytest_imgdiag.metrics.census import Census
from pytest_imgdiag.metrics.findings import DirtyMethod, DirtyObject, DirtyPage, own_class
from pytest_imgdiag.metrics.process_report import ProcessReport, writes_in
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.metrics.stacks import describe_stack, describe_writer, nearest_to_app_first
from pytest_imgdiag.reports import rankings, verdicts, wording
from pytest_imgdiag.reports.overview import overview
from pytest_imgdiag.reports.rankings import Ranking
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.reports.space_summary import space_summary
from pytest_imgdiag.table import Cell, table
from pytest_imgdiag.text import printable

# Lines that belong together. A blank line stands between two blocks.
Block = list[str]


def render(request: RenderRequest) -> str:
    """Render the verdicts or, if there are none or in detail, the measurements."""
    blocks = []
    for label, report in wording.labelled(request.reports).items():
        problems = (f"warning: {problem}" for problem in wording.describe_problems(report))
        blocks.append([f"{label}: {wording.describe_target(report)}", *problems])
        if request.detail:
            blocks += _measurements(report, request)
        elif not request.verdicts:
            blocks += overview(report, request.zygotes_of(report))
    if request.verdicts:
        blocks += _verdicts(request.verdicts)
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block) + "\n"


def _verdicts(judged: Sequence[Verdict]) -> Iterator[Block]:
    with_target = verdicts.spans_targets(judged)

    def lead(verdict: Verdict) -> str:
        target = f" on {verdict.target}" if with_target and verdict.target else ""
        return f"{verdict.outcome.name}{target}"

    def described(alert: verdicts.Alert) -> Block:
        place = f"; set at {alert.location}" if alert.location else ""
        return [f"{lead(alert.verdict)}: {alert.headline}{place}", *(f"  {x}" for x in alert.lines)]

    # A terminal shows the end of a long text, so errors go first and what is over budget last.
    shown = verdicts.alerts(judged)
    yield from (described(alert) for alert in shown if alert.verdict.outcome is Outcome.ERROR)
    for where, lines in verdicts.blamed(judged):
        yield [f"Culprits{where}:", *(f"  {line}" for line in lines)]
    broken = [alert for alert in shown if alert.verdict.outcome is not Outcome.ERROR]
    yield [line for alert in broken for line in described(alert)]
    yield [verdicts.TO_ACCEPT + command for command in verdicts.remedies(judged)]
    warnings = (f"warning: {warning}" for warning in verdicts.warnings(judged))
    notes = (f"note: {note}" for note in verdicts.notes(judged))
    yield [*warnings, *notes, f"{verdicts.overall(judged)}. {verdicts.tally(judged)}."]


def _measurements(report: Report, request: RenderRequest) -> Iterator[Block]:
    if len(report.processes) > 1:
        yield [*space_summary(report, report.processes), rankings.device_summary(report.runtime)]
        yield from map(_table, rankings.of_device(report.runtime))
    yield from map(_table, rankings.of_groups(report.runtime))
    yield _table(rankings.of_callers(report.runtime))
    for process in [*wording.worst_processes(report), *request.zygotes_of(report)]:
        spaces = space_summary(report, [process])
        title = [wording.describe_process(process), *(f"  {line}" for line in spaces)]
        yield from _process(title, process.runtime or process)
        yield _table(rankings.of_spaces(process))
        yield from _unchanged(process)
        for name, app_image in process.app_images.items():
            yield from _process([f"App image {name} against its file"], app_image)


def _process(title: Block, process: ProcessReport) -> Iterator[Block]:
    yield [*title, *(f"  {line}" for line in rankings.summary(process.totals))]
    yield from map(_table, rankings.of_process(process))
    yield _listing("Dirty objects", (_object(process, o) for o in wording.worst_objects(process)))
    yield _listing("Dirty methods", (_changes(process, m, m.name) for m in process.methods))
    yield from _pages(process)


def _pages(process: ProcessReport) -> Iterator[Block]:
    """List the false-dirty pages, and the pages whose writer is not shown under a change."""
    pages = nearest_to_app_first(sorted(process.pages, key=lambda page: not page.suspects))
    yield _listing("False-dirty pages", (_page(p) for p in pages if p.state == "false_dirty"))
    if process.trace:
        writes = writes_in([*process.objects, *process.methods])
        shown = {write[1].page for write in writes if process.writer_of(write)}
        rest = [page for page in pages if page.state != "false_dirty" and page.page not in shown]
        yield _listing("Other first writes", map(_page, rest))


def _table(ranking: Ranking) -> Block:
    return table(*ranking, align=ranking.align, indent="  ") if ranking.rows else []


def _listing(title: str, items: Iterable[Block]) -> Block:
    lines = [f"    {line}" for item in items for line in item]
    return [f"  {title}", *lines] if lines else []


def _object(process: ProcessReport, dirty: DirtyObject) -> Block:
    remarks = [dirty.status, dirty.runtime_owned and wording.RUNTIME_OWNED]
    title = ", ".join([wording.describe_object(dirty), *(str(text) for text in remarks if text)])
    return _changes(process, dirty, title)


def _changes(process: ProcessReport, owner: DirtyObject | DirtyMethod, title: str) -> Block:
    lines = [title]
    for change in sorted(owner.changes, key=lambda change: not process.writer_of((owner, change))):
        stack = describe_stack(process.writer_of((owner, change)), whole=True)
        stack += describe_candidates(process, [(owner, change)], whole=True)
        lines += [f"  {wording.describe_change(change)}", *(f"    {line}" for line in stack)]
    return lines


def _page(page: DirtyPage) -> Block:
    lines = describe_writer(page, whole=True) or [
        f"page {page.page}, in {page.section} of {page.component}"
        + (", which the trace does not explain" if page.writer else "")
    ]
    suspects = (f"  suspect {wording.describe_object(s)}: {s.reason}" for s in page.suspects)
    return [*lines, *suspects]


def _unchanged(process: ProcessReport) -> Iterator[Block]:
    yield _table(rankings.of_components(process.runtime or process))
    if process.census is not None:
        yield _table(_unchanged_classes(process.census))
        names = process.census.false_dirty_method_names() or []
        yield _listing("False-dirty methods", ([name] for name in names))


def _unchanged_classes(census: Census) -> Ranking:
    columns = ("false_dirty_objects", "false_dirty_object_bytes", "clean_objects")
    keys = grouped((own_class(key), key) for key in census.population.counts)
    classes = {name: census.of_keys(keys[name]) for name in keys}
    order = sorted(classes, key=lambda name: ([-(classes[name][c] or 0) for c in columns], name))
    rows: list[list[Cell]] = [
        [*map(classes[name].get, columns), name] for name in order if classes[name]["clean_objects"]
    ]
    return Ranking(["False dirty", "Their bytes", "Clean", "Class, unchanged objects"], rows)
