"""Tells a process's new writes from the accepted ones.

A list is resolved against an image once, and each distinct write is named once. What is new in a
process is then its set of names, less the set that is accepted in all, less its own entries.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from pytest_imgdiag.art.fields import ELEMENTS
from pytest_imgdiag.budgets.accepted import (
    CLASS,
    HASH_TABLE_CHANGES,
    METHOD,
    OBJECT,
    AcceptedList,
    Entry,
    Written,
)
from pytest_imgdiag.budgets.judging.traced_writes import traced_write, was_written_first
from pytest_imgdiag.budgets.spare import HASH_TABLE_PARTS
from pytest_imgdiag.columns import Flags, Labels, run_starts
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.catalog import Catalog
from pytest_imgdiag.metrics.change_table import IN_METHOD
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, DirtyPage
from pytest_imgdiag.metrics.measuring.suspects import REWRITTEN_AT_FORK
from pytest_imgdiag.metrics.names import IMAGE, UNEXPLAINED_PAGES, Cause
from pytest_imgdiag.metrics.process_report import ProcessReport, Write
from pytest_imgdiag.metrics.report import ImageInfo
from pytest_imgdiag.metrics.runtime_owned import RUNTIME_OWNED
from pytest_imgdiag.patterns import matches
from pytest_imgdiag.text import printable

UNEXPLAINED = Written(UNEXPLAINED_PAGES)
_LOCK_WORD_CAUSES = (Cause.LOCK, Cause.IDENTITY_HASH)
# Verification also sets the flags of a class that is never initialised.
_CLASS_FLAGS = f"{JAVA_LANG_CLASS}.accessFlags"


@dataclass
class NewWrites:
    """One process against a list."""

    # Only what is new. An array with more changed elements than accepted is new as a whole.
    by_name: dict[Written, list[Write]]
    # How many things the process wrote that the list accepts.
    accepted_count: int
    # The pages that neither ART itself, a visible write nor an entry explains.
    unexplained: list[DirtyPage]
    accepted_unexplained: int
    # The new locks and values written back, on pages that would be unexplained without them.
    named: list[Write]
    # Whether the list was made from traces, and so has every lock that is known.
    lists_locks: bool
    # The locks that are neither listed nor new, since they cost no page.
    costless_locks: dict[Written, list[Write]]

    @property
    def writes(self) -> list[Write]:
        return [write for writes in self.by_name.values() for write in writes]

    @property
    def more_unexplained(self) -> int:
        return max(len(self.unexplained) - self.accepted_unexplained, 0)

    @property
    def pages_without_reason(self) -> int:
        """Knowing which lock dirtied a page does not make that page an accepted one."""
        return len(self.unexplained) + len({change.page for _, change in self.named})


def is_own(owner: DirtyObject | DirtyMethod, change: Change) -> bool:
    """Whether the process's own code is behind a change, so that it needs an entry."""
    if isinstance(owner, DirtyMethod) and change.zygote_moved:
        return False
    return not change.runtime_owned and change.cause != Cause.GC


def is_behind_zygote(process: ProcessReport, catalog: Catalog, writes: list[Write]) -> bool:
    """Whether these are hotness counters that the zygote has raised since the fork.

    The process may have raised them too, so they are listed, but they prove no new write.
    """
    if process.against == IMAGE or catalog.image.format.resets_hotness:
        return False
    return all(
        c.cause == Cause.HOTNESS and int(c.after or 0) < int(c.before or 0) for _, c in writes
    )


def writes_by_name(process: ProcessReport) -> dict[Written, list[Write]]:
    """A process's own writes, under the names that entries give them."""
    table, rows, names = process.changes.table, process.changes.rows(), _own_names(process)
    codes = enumerate(names.codes[rows].tolist(), rows.start)
    return grouped((names.values[code], table.write(row)) for row, code in codes if code >= 0)


def traced_by_name(process: ProcessReport, pages: list[DirtyPage]) -> dict[Written, list[Write]]:
    """What a trace saw written on pages that show no change."""
    writes = filter(None, (traced_write(process, page) for page in pages))
    return grouped((_name(process.against, *write), write) for write in writes)


def count_of(written: Written, writes: list[Write]) -> int:
    """The ``count`` that an entry needs for these writes."""
    if _counts_once(written):
        return 1
    # A value that was written back counts 0, so that its entry accepts no change.
    return sum(bool(change.differing_offsets or written.cause) for _, change in writes)


def pages_of(written: Written, writes: list[Write], page_size: int) -> int:
    """The ``pages`` that an entry needs for the elements of a large array, or else 0.

    These are the fewest pages that could hold them, so a rebuild that moves the array changes
    nothing. Where a key lands in a hash table is chance.
    """
    if written.kind != OBJECT or written.field != ELEMENTS:
        return 0
    array = writes[0][0]
    if not isinstance(array, DirtyObject) or array.size <= page_size:
        return 0
    if matches(HASH_TABLE_PARTS, array.class_name):
        return 0
    pages = end = 0
    for offset in sorted(change.offset for _, change in writes if change.differing_offsets):
        if offset >= end:
            pages, end = pages + 1, offset + page_size
    return pages


def _counts_once(written: Written) -> bool:
    return written.kind == METHOD or written.cause == Cause.CLASS_INIT


def _own_names(process: ProcessReport) -> Labels[Written]:
    """For the whole table that the process is in, whose processes have one kind of reference."""
    return process.changes.table.labels(_own_namer(process.against))


@cache
def _own_namer(against: str) -> Callable[[DirtyObject | DirtyMethod, Change], Written | None]:
    return lambda *write: _name(against, *write) if is_own(*write) else None


def _name(against: str, owner: DirtyObject | DirtyMethod, change: Change) -> Written:
    if isinstance(owner, DirtyMethod):
        # ART moves a class's entry points some time after it has initialised the class.
        if change.cause == Cause.CLASS_INIT:
            return Written(OBJECT, printable(owner.declaring_class), cause=change.cause)
        return Written(METHOD, printable(owner.name))
    if against == IMAGE and matches(HASH_TABLE_PARTS, owner.class_name):
        return Written(HASH_TABLE_CHANGES)
    return _object_name(owner.path, owner.class_name, change.field, change.cause, change.static)


@lru_cache(maxsize=1 << 16)
def _object_name(
    path: str | None, class_name: str, field: str, cause: str, is_static: bool
) -> Written:
    kind, name = (OBJECT, path) if path else (CLASS, class_name)
    is_status = cause == Cause.CLASS_INIT and not is_static and field != _CLASS_FLAGS
    if is_status or cause in _LOCK_WORD_CAUSES:
        return Written(kind, printable(name), cause=cause)
    return Written(kind, printable(name), printable(field.rpartition(".")[2]))


class ResolvedList:
    """A list in one image. Each path is spelled as that image's reports spell its object."""

    def __init__(self, accepted: AcceptedList, image: ImageInfo, page_size: int) -> None:
        self._image = image
        self._page_size = page_size
        self._catalog = catalog = image.require_catalog()
        paths = {entry.written.name for entry in accepted.entries if entry.written.kind == OBJECT}
        self._addresses = catalog.paths.resolve_all(paths)
        self.unresolved = paths - self._addresses.keys()
        self.entries = grouped((self._respelled(e.written), e) for e in accepted.entries)
        self._found: dict[ProcessReport, NewWrites] = {}
        self._are_accepted_in_all = cache(self._find_accepted_in_all)

    def new_writes(self, process: ProcessReport) -> NewWrites:
        if process not in self._found:
            self._found[process] = self._judge(process)
        return self._found[process]

    def _judge(self, process: ProcessReport) -> NewWrites:
        (new, own_count), name = self._beyond_the_list(process), process.name
        # A lock shows only while it is held, or once threads have met at it, which is chance. So it
        # is new only if its page is: one that nothing else explains, beyond the accepted number.
        locks = {written: new.pop(written) for written in list(new) if written.cause == Cause.LOCK}
        unexplained = self._unexplained(process, [w for ws in locks.values() for w in ws])
        accepted_pages = self.accepted_count(UNEXPLAINED, name)
        # A list from untraced runs names no lock, so against it they can only be counted.
        lists_locks = any(entry.traced for entry in self.entries_for(UNEXPLAINED, name))
        pages = {page.page: page for page in unexplained}
        named: list[Write] = []
        for written, writes in locks.items():
            shown = [write for write in writes if write[1].page in pages]
            if len(pages) <= accepted_pages:
                shown = [w for w in shown if lists_locks and was_written_first(w, pages[w[1].page])]
            if shown:
                new[written] = writes
                named += shown
        costless = {written: writes for written, writes in locks.items() if written not in new}
        accepted = own_count - len(new) - len(costless)
        traced = traced_by_name(process, _without(unexplained, named)) if lists_locks else {}
        for written, writes in traced.items():
            entries, count = self.entries_for(written, name), count_of(written, writes)
            if not any(entry.count >= count for entry in entries):
                new[written] = [*new.get(written, ()), *writes]
                named += writes
        unexplained = _without(unexplained, named)
        return NewWrites(new, accepted, unexplained, accepted_pages, named, lists_locks, costless)

    def _beyond_the_list(self, process: ProcessReport) -> tuple[dict[Written, list[Write]], int]:
        """The writes that no entry allows for, and how many things the process wrote in all."""
        table, span, names = process.changes.table, process.changes.rows(), _own_names(process)
        rows = span.start + np.flatnonzero(names.codes[span] >= 0)
        rows = rows[np.argsort(names.codes[rows], kind="stable")]
        starts = run_starts(names.codes[rows])
        codes, counts = names.codes[rows[starts]], np.diff(starts, append=len(rows))
        is_open = (counts > 1) | ~self._are_accepted_in_all(names)[codes]
        new = {}
        for code, start, count in zip(
            *(c[is_open].tolist() for c in (codes, starts, counts)), strict=True
        ):
            written = names.values[code]
            accepted = self.accepted_count(written, process.name)
            if (1 if _counts_once(written) else count) > accepted or written in self._with_pages:
                writes = list(map(table.write, rows[start : start + count].tolist()))
                is_behind = is_behind_zygote(process, self._catalog, writes)
                if not (is_behind or self._allows(written, process.name, writes)):
                    new[written] = writes
        return dict(sorted(new.items())), len(starts)

    def _allows(self, written: Written, process: str, writes: list[Write]) -> bool:
        count, pages = count_of(written, writes), pages_of(written, writes, self._page_size)
        return not count or any(e.allows(count, pages) for e in self.entries_for(written, process))

    def _find_accepted_in_all(self, names: Labels[Written]) -> Flags:
        return np.array([written in self._accepted_in_all for written in names.values], np.bool_)

    def _unexplained(self, process: ProcessReport, ignored: list[Write]) -> list[DirtyPage]:
        return [
            page
            for page in self.without_visible_write(process, ignored)
            if not any(process.name in entry.processes for entry in self.entries_on(page.page))
        ]

    def entries_for(self, written: Written, process: str) -> list[Entry]:
        return [entry for entry in self.entries.get(written, ()) if process in entry.processes]

    def accepted_count(self, written: Written, process: str) -> int:
        return max((entry.count for entry in self.entries_for(written, process)), default=0)

    def without_visible_write(
        self, process: ProcessReport, ignored: Iterable[Write] = ()
    ) -> list[DirtyPage]:
        """The dirty pages that are not ART's own, and on which no object or method changed."""
        changes = process.changes
        changed = Counter(changes.table.pages[changes.rows(last=IN_METHOD)].tolist())
        changed.subtract(change.page for _, change in ignored)
        return [
            page
            for page in process.pages
            if changed.get(page.page, 0) <= 0
            and page.page not in self._runtime_pages
            and page.section != "DexCacheArrays"
        ]

    def entries_on(self, page: int) -> list[Entry]:
        """An accepted write explains its page also when the old value has been put back."""
        return self._entries_by_page.get(page, [])

    def _respelled(self, written: Written) -> Written:
        if written.kind != OBJECT or written.name not in self._addresses:
            return written
        shortest = self._catalog.paths.path(self._addresses[written.name])
        return written._replace(name=printable(shortest)) if shortest else written

    @cached_property
    def without_place(self) -> set[Entry]:
        """The entries whose page is not known, such as those of an array's elements."""
        placed = {entry for entries in self._entries_by_page.values() for entry in entries}
        entries = (entry for own in self.entries.values() for entry in own if entry not in placed)
        return {e for e in entries if e.written.name and e.written.name not in self.unresolved}

    @cached_property
    def _with_pages(self) -> set[Written]:
        return {written for written, own in self.entries.items() if any(e.pages for e in own)}

    @cached_property
    def _accepted_in_all(self) -> set[Written]:
        return {
            written
            for written, entries in self.entries.items()
            if any(e.count and e.processes.excluded and not e.processes.names for e in entries)
        }

    @cached_property
    def _entries_by_page(self) -> dict[int, list[Entry]]:
        return grouped(
            (self._page_at(address + offset), entry)
            for written, entries in self.entries.items()
            if written.kind == OBJECT and (address := self._addresses.get(entries[0].written.name))
            for offset in _offsets(self._catalog, address, written)
            for entry in entries
        )

    @cached_property
    def _runtime_pages(self) -> set[int]:
        """The pages that ART dirties by itself, whether or not a byte differs."""
        objects = self._catalog.image.objects
        addresses = self._catalog.paths.resolve_all([*RUNTIME_OWNED, *REWRITTEN_AT_FORK]).values()
        ends = (address + int(objects.sizes[objects.row_at(address)]) - 1 for address in addresses)
        return set(map(self._page_at, [*addresses, *ends]))

    def _page_at(self, address: int) -> int:
        begun = (part for part in self._image.components if part.begin <= address)
        part = max(begun, key=lambda part: part.begin)
        return part.first_page + (address - part.begin) // self._page_size


def _without(pages: list[DirtyPage], writes: list[Write]) -> list[DirtyPage]:
    written = {change.page for _, change in writes}
    return [page for page in pages if page.page not in written]


def _offsets(catalog: Catalog, address: int, written: Written) -> list[int]:
    """Where in its object an entry's write lies. Which elements of an array is not known."""
    if written.cause:
        return [0]
    classes, klass = catalog.image.classes, catalog.image.memory.word(address)
    statics = classes.static_fields(address) if classes.name(klass) == JAVA_LANG_CLASS else ()
    return [
        f.offset for f in (*classes.instance_fields(klass), *statics) if f.name == written.field
    ]
