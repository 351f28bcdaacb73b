"""Finds the entries that no longer occur. An entry stays for any process that was not measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path

from pytest_imgdiag.budgets.accepted import (
    METHOD,
    OBJECT,
    AcceptedList,
    Entry,
    ProcessNames,
    Written,
)
from pytest_imgdiag.budgets.authoring.editing import EntryChange
from pytest_imgdiag.budgets.authoring.listed_runs import Judged, judged_by_list, new_writes_of
from pytest_imgdiag.budgets.authoring.listing import compiled_by_chance, needed_count
from pytest_imgdiag.budgets.judging.new_writes import (
    UNEXPLAINED,
    NewWrites,
    ResolvedList,
    pages_of,
    traced_by_name,
    writes_by_name,
)
from pytest_imgdiag.budgets.judging.scope import scopes
from pytest_imgdiag.budgets.judging.traced_writes import is_traced_in_full
from pytest_imgdiag.budgets.rules import ThresholdFile, Thresholds
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics.names import UNEXPLAINED_PAGES, Cause
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.patterns import PatternSet
from pytest_imgdiag.text import capped, counted, printable


@dataclass
class _Needs:
    """What the runs need of the entries, over all the files that share them."""

    # By entry, and then by process name: the count that it needs.
    counts: dict[object, dict[str, int]] = field(default_factory=dict)
    # By entry: the most pages that any process's elements need.
    _pages: dict[object, int] = field(default_factory=dict)
    _paths: dict[Path, Path] = field(default_factory=dict)

    def of(self, entry: Entry) -> dict[str, int]:
        return self.counts.setdefault(self._key(entry), {})

    def pages(self, entry: Entry) -> int:
        return self._pages.get(self._key(entry), 0)

    def note(self, entry: Entry, process: str, count: int, pages: int = 0) -> None:
        own = self.of(entry)
        own[process] = max(count, own.get(process, 0))
        if pages:
            self._pages[self._key(entry)] = max(pages, self.pages(entry))

    def _key(self, entry: Entry) -> object:
        if entry.path not in self._paths:
            self._paths[entry.path] = entry.path.resolve()
        return self._paths[entry.path], entry.order


def plan(thresholds: Thresholds, reports: Sequence[Report]) -> list[EntryChange | str]:
    """The changes, and notes on what stays.

    A base that was not itself measured keeps its list, since it may serve other devices.
    """
    runs = [(report, scopes(report, thresholds)) for report in reports]
    needs, measured = _Needs(), {}
    for file in thresholds.files:
        if file.accepted and (judged := judged_by_list(file, runs)):
            try:
                _gather(needs, file.accepted, judged)
            except MeasurementError:
                return []
            measured[file] = judged
    return [change for file, own in measured.items() for change in _changes(file, own, needs)]


def _gather(needs: _Needs, accepted: AcceptedList, judged: list[Judged]) -> None:
    first = list(new_writes_of(accepted, judged))
    for each, resolved, _ in first:
        _note_writes(needs, each, resolved)
        for written in _absent_by_chance(each, resolved):
            for entry in resolved.entries_for(written, each.process.name):
                needs.note(entry, each.process.name, entry.count)
    kept = (e for e in accepted.entries if e.written == UNEXPLAINED or needs.of(e))
    second = new_writes_of(AcceptedList(tuple(kept)), judged)
    for (each, resolved, before), (_, _, after) in zip(first, second, strict=True):
        _note_pages(needs, each, resolved, before, after)


def _note_writes(needs: _Needs, each: Judged, resolved: ResolvedList) -> None:
    process, name = each.process, each.process.name
    seen = traced_by_name(process, process.pages) | writes_by_name(process)
    for written, writes in seen.items():
        entries, count = resolved.entries_for(written, name), needed_count(written, writes)
        pages = pages_of(written, writes, each.report.target.page_size)
        _note_lowest(needs, entries, name, count, pages)
    # A lock leaves no change, and a trace misses it behind another write to its page.
    unseen = [entry for page in process.pages for entry in resolved.entries_on(page.page)]
    if not is_traced_in_full(process):
        unseen += resolved.without_place
    for entry in unseen:
        if (entry.written.cause == Cause.LOCK or not entry.count) and name in entry.processes:
            needs.note(entry, name, entry.count)


def _absent_by_chance(each: Judged, resolved: ResolvedList) -> Iterator[Written]:
    """A monitor hides its object's hash, and a method that was only inlined shows no change."""
    for dirty in each.process.objects:
        if dirty.path and any(change.cause == Cause.LOCK for change in dirty.changes):
            yield Written(OBJECT, printable(dirty.path), cause=Cause.IDENTITY_HASH)
    if classes := compiled_by_chance(each.report, each.process):
        methods = (written for written in resolved.entries if written.kind == METHOD)
        yield from (method for method in methods if _declaring_class(method.name) in classes)


def _declaring_class(method: str) -> str:
    """``a.B`` for ``int a.B.c(long)``."""
    return method.partition("(")[0].rpartition(" ")[2].rpartition(".")[0]


def _note_pages(
    needs: _Needs, each: Judged, resolved: ResolvedList, before: NewWrites, after: NewWrites
) -> None:
    """``before`` is against the whole list, and ``after`` against the entries that occurred."""
    process, name = each.process, each.process.name
    entries, count = resolved.entries_for(UNEXPLAINED, name), len(after.unexplained)
    if process.totals["dirty_pages"] is None or process.totals.get("uncertain_pages"):
        count = before.accepted_unexplained
    _note_lowest(needs, entries, name, count)
    if UNEXPLAINED_PAGES in each.limits and after.more_unexplained > before.more_unexplained:
        # Their pages are still dirty, so these writes may only have been undone.
        for page in after.unexplained:
            for entry in resolved.entries_on(page.page):
                if name in entry.processes:
                    needs.note(entry, name, entry.count)


def _note_lowest(
    needs: _Needs, entries: list[Entry], process: str, count: int, pages: int = 0
) -> None:
    """Of several entries for one thing, the lowest that is enough is the one that is needed."""
    entries = sorted(entries, key=lambda entry: (entry.count, entry.pages or inf, not entry.traced))
    if entries:
        enough = (entry for entry in entries if entry.allows(count, pages))
        needs.note(next(enough, entries[-1]), process, count, pages)


def _changes(
    file: ThresholdFile, judged: list[Judged], needs: _Needs
) -> Iterator[EntryChange | str]:
    # A placeholder may stand for any entry.
    if file.accepted is None or any(j.report.images[j.process.image].missing for j in judged):
        return
    names = {each.process.name for each in judged}
    lists = {entry.processes for entry in file.accepted.entries}
    known = {name for processes in lists for name in processes.names}
    known.update(file.known_processes, (rule.process for rule in file.rules if rule.process))
    matching = PatternSet(known).matching
    absent = known - {pattern for name in names for pattern in matching(name)}
    absent.update(process.name for each in judged for process in each.report.gone)
    all_measured = {
        processes: any(name in processes for name in names)
        and not any(name in processes for name in absent)
        for processes in lists
    }
    entries = [entry for entry in file.accepted.entries if entry.path == file.path]
    if unseen := sum(not (all_measured[entry.processes] or needs.of(entry)) for entry in entries):
        missed = ", ".join(capped(sorted(absent), 5)) or "their processes"
        kept = counted(unseen, "entry", "entries")
        yield printable(f"{file.path}: kept {kept} that did not occur; to drop, measure {missed}")
    for entry in entries:
        own, new = needs.of(entry), entry
        if all_measured[entry.processes] and not own:
            yield EntryChange(file.path, entry, None)
            continue
        if all_measured[entry.processes] and max(own.values()) < entry.count:
            new = replace(new, count=max(own.values()))
        if all_measured[entry.processes] and 0 < needs.pages(entry) < entry.pages:
            new = replace(new, pages=needs.pages(entry))
        if not entry.processes.excluded:
            used = absent.union(*map(matching, own))
            left = tuple(pattern for pattern in entry.processes.names if pattern in used)
            new = replace(new, processes=ProcessNames(left, excluded=False)) if left else new
        if new.order != entry.order:
            yield EntryChange(file.path, entry, new)
