"""Tells what a failure leads with from what it only counts."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pytest_imgdiag.budgets.judging.new_writes import NewWrites, is_own
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Counterparts, typical
from pytest_imgdiag.history.runs import RecordedProcess
from pytest_imgdiag.metrics.catalog import Catalog, is_placeholder
from pytest_imgdiag.metrics.findings import DirtyMethod, DirtyPage
from pytest_imgdiag.metrics.process_report import ProcessReport, Write, writes_in


class Novelty(NamedTuple):
    """What is new in a process, against an accepted list or a baseline."""

    writes: list[Write]
    # The pages that show no write. ``more_pages`` of them are new, but not which.
    pages: list[DirtyPage]
    more_pages: int
    # What the other writes are called.
    known_as: str
    # Writes to methods that a baseline only counts. ``more_methods`` are new, but not which.
    counted: Sequence[Write] = ()
    more_methods: int = 0
    # Writes that are neither new nor known.
    ignored: Sequence[Write] = ()


def against_list(new: NewWrites) -> Novelty:
    locks = [write for writes in new.costless_locks.values() for write in writes]
    return Novelty(new.writes, new.unexplained, new.more_unexplained, "accepted", ignored=locks)


def since_baseline(
    process: ProcessReport, counterparts: Counterparts, catalog: Catalog | None
) -> Novelty:
    earlier = [each for run in counterparts.by_run for each in run]
    writes = _new_in_objects(process, earlier, catalog)
    # Of methods, a history keeps only how many each cause changed.
    methods = grouped((w[1].cause, w) for w in writes_in(process.methods) if is_own(*w))
    counted: list[Write] = []
    more_methods = 0
    for cause, group in methods.items():
        most = max(each.causes.get(cause, {}).get("dirty_methods") or 0 for each in earlier)
        excess = len({owner for owner, _ in group if isinstance(owner, DirtyMethod)}) - int(most)
        if not most:
            writes += group
        elif excess > 0:
            counted += group
            # One method can have several causes.
            more_methods = max(more_methods, excess)
    pages = [page for page in process.pages if page.state == "false_dirty"]
    then = typical(counterparts.by_run, lambda each: each.totals.get("false_dirty_pages"))
    more = 0 if then is None else max(len(pages) - int(then), 0)
    named = {page.written for each in earlier for page in each.false_dirty_pages or ()} - {None}
    pages = [page for page in pages if not (page.writer and page.writer.path in named)]
    return Novelty(writes, pages, more, "in the baseline", counted, more_methods)


def _new_in_objects(
    process: ProcessReport, earlier: Sequence[RecordedProcess], catalog: Catalog | None
) -> list[Write]:
    """A write is new if that field of that object was changed on fewer pages in every run.

    A history keeps an array's pages, and not which of its elements were written.
    """
    paths = {dirty.path for each in earlier for dirty in each.objects if dirty.path}
    # A rebuild can give an object another shortest path.
    moved = paths - {dirty.path for dirty in process.objects}
    addresses = catalog.paths.resolve_all(moved) if catalog else {}
    today = {path: catalog.paths.path(at) for path, at in addresses.items()} if catalog else {}
    known: Counter[tuple[str, str]] = Counter()
    for each in earlier:
        known |= Counter(
            (today.get(dirty.path or "") or dirty.path or dirty.key, field)
            for dirty in each.objects
            for field, _ in {(change.field, change.page) for change in dirty.changes}
        )
    own = grouped(
        ((dirty.path or dirty.key, change.field), (dirty, change))
        for dirty in process.objects
        for change in dirty.changes
        if is_own(dirty, change)
    )
    return [
        write
        for key, group in own.items()
        if len({(dirty, change.page) for dirty, change in group}) > known[key]
        and not is_placeholder("".join(key))
        for write in group
    ]
