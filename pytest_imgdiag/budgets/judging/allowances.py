"""Subtracts what is allowed from a process's writes, which leaves what is new.

An accepted list and a baseline are both lists of entries. An entry selects rows of the table of
writes, and accepts them if they are within its count and its pages.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.budgets.accepted import (
    CLASS,
    LOCK_PAGES,
    OBJECT,
    PAGE_KINDS,
    Entry,
    EntryProcesses,
    Written,
    entries_covering,
    entry_for,
    without_numbers,
)
from pytest_imgdiag.budgets.entry_targets import EntryTargets
from pytest_imgdiag.columns import Flags, Ints, Labels, distinct, expand, numbered, rows_of
from pytest_imgdiag.history.baseline import Samples
from pytest_imgdiag.metrics.catalog import Catalog
from pytest_imgdiag.metrics.change_table import IN_METHOD
from pytest_imgdiag.metrics.names import IMAGE, Cause
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.write_sites import Origin, Site
from pytest_imgdiag.metrics.writes import ProcessRows, Writes
from pytest_imgdiag.snapshot.spaces import ZYGOTE_SPACES

_UNBOUNDED = 1 << 40


class EntryUsage(NamedTuple):
    """What a process wrote under each name that an entry could have."""

    # The names' codes in the ``EntryNames``, ascending, and what an entry for each would need.
    codes: Ints
    counts: Ints
    pages: Ints
    # A row for each name that it comes under, and that name's position in ``codes``.
    rows: Ints
    positions: Ints


class EntryNames:
    """The names under which entries can accept the rows of one table."""

    def __init__(self, table: Writes) -> None:
        self.table = table
        sites = table.sites.values
        covering = [dict.fromkeys((entry_for(site), *entries_covering(site))) for site in sites]
        self.names = Labels.of(name for own in covering for name in own)
        lengths = np.array([len(own) for own in covering], np.int64)
        self._sites_of_names = np.arange(len(sites)).repeat(lengths)
        # By site: the code of the name that a new entry would have.
        self.drafted: Ints = self.names.codes[np.cumsum(lengths) - lengths]
        self._counts = np.array(list(map(_counts_as_one, sites)), np.bool_)
        self.is_lock = table.sites.where(lambda site: site.cause == Cause.LOCK)

    def drafted_for(self, rows: Ints) -> Ints:
        """Return the codes of the names that new entries for some rows would have."""
        return distinct(self.drafted[self.table.sites.codes[rows]])

    def counter(self, wanted: Ints) -> Callable[[Ints], EntryUsage]:
        """Return what adds up rows under each name that covers them and has one of these codes."""
        is_wanted = rows_of(distinct(wanted), self.names.codes) >= 0
        covering = self.names.codes[is_wanted]
        name_counts = np.bincount(self._sites_of_names[is_wanted], minlength=len(self.drafted))
        starts, table = np.cumsum(name_counts) - name_counts, self.table

        def usage(rows: Ints) -> EntryUsage:
            sites = table.sites.codes[rows]
            lengths = name_counts[sites]
            codes, positions = numbered(covering[expand(starts[sites], lengths)])
            # A value that was put back counts 0, so that its entry accepts no change.
            is_counted = self._counts[sites] & (~table.is_page[rows] | self.is_lock[rows])
            rows, is_counted = rows.repeat(lengths), is_counted.repeat(lengths)
            on_pages = distinct(positions << 32 | table.pages[rows]) >> 32
            counts, pages = (
                np.bincount(of, minlength=len(codes)) for of in (positions[is_counted], on_pages)
            )
            return EntryUsage(codes, counts, pages, rows, positions)

        return usage

    @cached_property
    def drafted_usage(self) -> Callable[[Ints], EntryUsage]:
        return self.counter(self.drafted)


def _counts_as_one(site: Site) -> bool:
    """A method or a class's initialisation is one thing, however many words it changes."""
    is_initialisation = entry_for(site).cause == Cause.CLASS_INIT
    return site.method is None and (not is_initialisation or site.field == "status")


@dataclass
class NewWrites:
    """One process's rows, divided by what is allowed."""

    # The rows that entries have to name: those that none accepts, and the others.
    new: Ints
    known: Ints
    # What those rows add up to, by name.
    usage: EntryUsage
    # For each of ``Allowance.entries``: its position in ``usage``, or -1 if it covers nothing here.
    positions: Ints
    # The rows of the pages with no visible write: all that count, and those without an entry.
    quiet_pages: Ints
    unexplained_pages: Ints
    # The entry for such pages that leaves the fewest over.
    page_entry: Entry
    # Whether the list was made from traces, and so has every lock that is known.
    lists_locks: bool

    @property
    def accepted_pages(self) -> int:
        return self.page_entry.count or 0

    @property
    def more_pages(self) -> int:
        return max(len(self.unexplained_pages) - self.accepted_pages, 0)


class Allowance:
    """A list of entries, with each path spelled as one table's image spells its object."""

    def __init__(
        self,
        entries: Sequence[Entry],
        names: EntryNames,
        catalog: Catalog,
        *,
        names_methods: bool = False,
    ) -> None:
        """With ``names_methods``, a changed method needs an entry too."""
        self.names, self.table, self._catalog = names, names.table, catalog
        self.entries = [entry for entry in entries if entry.written.kind not in PAGE_KINDS]
        self.page_entries = [entry for entry in entries if entry.written.kind in PAGE_KINDS]
        self._names_methods = names_methods
        self.targets = EntryTargets(self.entries, catalog)
        codes = map(names.names.code_of, map(self.targets.spelled, self.entries))
        self._codes = np.array([-1 if code is None else code for code in codes], np.int64)
        self._usage = names.counter(self._codes)
        bounds = [(_bound(entry.count), _bound(entry.pages)) for entry in self.entries]
        self._counts, self._pages = np.array(bounds, np.int64).reshape(-1, 2).T
        # Entries that differ only in numbers name one thing, so together they accept their sum.
        is_numbered = [without_numbers(e.written.name) != e.written.name for e in self.entries]
        self._is_numbered = np.array(is_numbered, np.bool_)
        self._lists = Labels.of(entry.processes for entry in self.entries)

    def subtract(self, number: int, *, is_newcomer: bool = False) -> NewWrites:
        """Divide the rows of the process with this number into new and known ones."""
        table, own = self.table, ProcessRows(self.table, number)
        name = table.members[number].name
        is_for = self._lists.where(lambda names: names.includes(name, is_newcomer=is_newcomer))
        page_entries = [
            entry
            for entry in self.page_entries
            if entry.processes.includes(name, is_newcomer=is_newcomer)
        ]
        lists_locks = any(entry.traced for entry in page_entries)
        explained = distinct(self.entry_pages[is_for])

        def pages_against(entry: Entry) -> tuple[Ints, Ints, Entry]:
            quiet = own.where(table.is_unexplained)
            if entry.written.kind == LOCK_PAGES:
                quiet = quiet[table.origins[quiet] == Origin.LOCK.value]
            return quiet, quiet[rows_of(explained, table.pages[quiet]) < 0], entry

        quiet, unexplained, page_entry = min(
            map(pages_against, page_entries or [Entry(Written(LOCK_PAGES), EntryProcesses(), 0)]),
            key=lambda pages: len(pages[1]) - (pages[2].count or 0),
        )
        rows = self.rows_to_name(number, with_traced=lists_locks)
        usage = self._usage(rows)
        positions = np.where(is_for, rows_of(usage.codes, self._codes), -1)
        used = np.flatnonzero(positions >= 0)
        is_known = rows_of(usage.rows[self._is_allowed(usage, used, positions[used])], rows) >= 0
        # A lock that a trace names is new only if its page is.
        is_new = ~is_known & (~table.is_page[rows] | (rows_of(unexplained, rows) >= 0))
        return NewWrites(
            self._without_the_zygotes_counters(self._without_the_zygotes_writes(rows[is_new])),
            rows[is_known],
            usage,
            positions,
            quiet,
            unexplained,
            page_entry,
            lists_locks,
        )

    def rows_to_name(self, number: int, *, with_traced: bool) -> Ints:
        """Return the rows of a process that are new unless an entry accepts them."""
        rows = ProcessRows(self.table, number).where(self._needs_entry)
        return rows if with_traced else rows[~self.table.is_page[rows]]

    @cached_property
    def entry_pages(self) -> Ints:
        """The page of each entry's write, or -1. An entry explains it even if nothing differs."""
        places = np.array(list(map(self.targets.place, self.entries)), np.int64)
        return np.where(places > 0, self.table.page_at(places), -1)

    @cached_property
    def _needs_entry(self) -> Flags:
        table = self.table
        is_named = table.origins == Origin.CODE.value
        if self._names_methods:
            is_named |= (table.kinds == IN_METHOD) & (table.origins != Origin.RUNTIME.value)
        is_traced = table.sites.where(lambda site: site.origin <= Origin.LOCK)
        return np.where(table.is_page, is_traced, is_named)

    def _is_allowed(self, usage: EntryUsage, used: Ints, positions: Ints) -> Flags:
        """Tell for each of ``usage.rows`` whether the entries for its name accept it."""
        counts, pages = self._counts[used], self._pages[used]
        is_within = usage.counts[positions] <= counts
        is_allowed = np.zeros(len(usage.codes), np.bool_)
        is_allowed[positions[is_within & (usage.pages[positions] <= pages)]] = True
        pooled = [
            np.bincount(positions, bounds * self._is_numbered[used], len(usage.codes))
            for bounds in (counts, pages)
        ]
        is_allowed |= (usage.counts <= pooled[0]) & (usage.pages <= pooled[1])
        for index in np.flatnonzero(is_within & ~is_allowed[positions]).tolist():
            if self.entries[used[index]].written.kind == OBJECT:
                rows = usage.rows[usage.positions == positions[index]]
                is_allowed[positions[index]] |= self._fewest_pages(rows) <= pages[index]
        return is_allowed[usage.positions]

    def _fewest_pages(self, rows: Ints) -> int:
        """Count the pages that would hold some elements of one array, wherever it began."""
        pages = end = 0
        for offset in sorted(self.table.write(row)[1].offset for row in rows.tolist()):
            if offset >= end:
                pages, end = pages + 1, offset + self.table.page_size
        return pages

    def _without_the_zygotes_writes(self, rows: Ints) -> Ints:
        """Drop what sharing or a trace proves the zygote to have written in its heap.

        Another run may lack that proof, so a draft still lists such a write if it sees one.
        """
        writes = map(self.table.write, rows.tolist())
        is_zygotes = [c.zygote_moved and owner.component in ZYGOTE_SPACES for owner, c in writes]
        return rows[~np.array(is_zygotes, np.bool_)]

    def _without_the_zygotes_counters(self, rows: Ints) -> Ints:
        """Up to Android 12, a hotness counter below the zygote's shows that the zygote ran on."""
        table = self.table
        if self._catalog.image.format.resets_hotness:
            return rows

        def is_behind(row: int) -> bool:
            process, change = table.members[table.processes[row]], table.write(row)[1]
            is_counter = change.cause == Cause.HOTNESS and change.after < change.before
            return is_counter and isinstance(process, ProcessReport) and process.against != IMAGE

        methods = rows[table.kinds[rows] == IN_METHOD].tolist()
        return np.setdiff1d(rows, [row for row in methods if is_behind(row)])


def _bound(amount: int | None) -> int:
    return _UNBOUNDED if amount is None else min(amount, _UNBOUNDED)


def entries_of_baseline(by_run: Samples) -> list[Entry]:
    """Return entries for what any run wrote. A history keeps an array's pages, not its elements."""
    pages = Counter[Written]()
    for process in (process for run in by_run for process in run):
        pages |= Counter(
            Written(OBJECT if dirty.path else CLASS, dirty.path or dirty.class_name, field)
            for dirty in process.objects
            for field, _ in {(c.field.rpartition(".")[2], c.page) for c in dirty.changes}
        )
    everyone = EntryProcesses()
    return [Entry(written, everyone, None, count) for written, count in pages.items()]
