"""Finds the entries that no longer occur, and those that allow more than they have to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path

from pytest_imgdiag.art.fields import ELEMENTS
from pytest_imgdiag.budgets.accepted import (
    HASH_TABLE_CHANGES,
    HOLDER,
    METHOD,
    PAGE_KINDS,
    Entry,
    EntryProcesses,
)
from pytest_imgdiag.budgets.authoring.changes import Changes, EntryChange
from pytest_imgdiag.budgets.authoring.evidence import Evidence, ListedProcess
from pytest_imgdiag.budgets.authoring.needs import Need, hashes_behind_locks
from pytest_imgdiag.budgets.authoring.unmeasured import Unmeasured
from pytest_imgdiag.budgets.noise_margins import (
    ENOUGH_RUNS,
    SPARE_COUNT,
    SPARE_LOCK_PAGES,
    holder_pages,
    with_margin,
)
from pytest_imgdiag.budgets.process_lists import ProcessPatterns, is_transient_name, spelled_name
from pytest_imgdiag.budgets.rules import NEW, ThresholdFile
from pytest_imgdiag.columns import rows_of
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.names import Cause
from pytest_imgdiag.metrics.write_sites import is_traced_in_full
from pytest_imgdiag.text import capped, counted, printable


@dataclass
class _Use:
    """What the runs need of one line, in all the files that have it."""

    names: set[str] = field(default_factory=set)
    count: int = 0
    pages: int = 0
    # Some process needs the line, though no run showed how much of it.
    is_needed_whole: bool = False
    is_in_some_image: bool = False
    unmeasured: set[str] = field(default_factory=set)


def prune(evidence: Evidence, unmeasured: Mapping[Path, Unmeasured]) -> Changes:
    """Return the changes. A base that was not itself measured keeps its list for other devices."""
    changes, uses = Changes(), dict[object, _Use]()
    measured: dict[ThresholdFile, list[ListedProcess]] = {}
    for file in evidence.thresholds.files:
        of_new = [each for each in evidence.judgements(file) if each.rule.subject.section == NEW]
        listed = evidence.listed(file)
        # A placeholder may stand for any entry.
        is_unnamed = any(each.report.images[each.process.image].missing for each in listed)
        if is_unnamed or any(each.errors or each.scope.errors for each in of_new):
            return changes
        if listed:
            measured[file] = listed
    paths = {
        path: path.resolve() for file in measured for path in {e.path for e in file.accepted or ()}
    }
    by_file = {
        file: {e: uses.setdefault((paths[e.path], e.order), _Use()) for e in file.accepted or ()}
        for file in measured
    }
    for file, listed in measured.items():
        _note_uses(by_file[file], listed, unmeasured[file.path])
    for file, listed in measured.items():
        own = {entry: use for entry, use in by_file[file].items() if entry.path == file.path}
        runs = grouped((each.process.name, each.report) for each in listed)
        few = {name for name, reports in runs.items() if len(set(reports)) < ENOUGH_RUNS}
        has_few = {each: any(map(each.includes, few)) for each in {e.processes for e in own}}
        well_measured = [
            n for n in runs.keys() - few if n in file.known_processes and not is_transient_name(n)
        ]
        covered = {each: list(filter(each.includes, well_measured)) for each in has_few}
        for entry, use in own.items():
            new = _tightened(entry, use, has_few[entry.processes], covered[entry.processes])
            if new is None or new.order != entry.order:
                changes.entries.append(EntryChange(file.path, entry, new))
        if kept := [use for use in own.values() if use.unmeasured and not use.names]:
            missed = ", ".join(capped(sorted(set[str]().union(*(u.unmeasured for u in kept))), 5))
            entries = counted(len(kept), "entry", "entries")
            note = f"{file.path}: kept {entries} that did not occur; to drop, measure {missed}"
            changes.notes.append(printable(note))
    return changes


def _note_uses(
    uses: Mapping[Entry, _Use], listed: list[ListedProcess], unmeasured: Unmeasured
) -> None:
    names = {each.process.name for each in listed}
    lists = {entry.processes for entry in uses}
    is_judged = {processes: any(map(processes.includes, names)) for processes in lists}
    for entry, use in uses.items():
        use.unmeasured.update(unmeasured.of_entry(entry.processes))
        use.unmeasured.update(() if is_judged[entry.processes] else entry.processes.patterns or "*")
    tables = {each.values.tables.of(each.process).table: each.values for each in listed}
    for table, values in tables.items():
        targets = values.allowance(table).targets
        for entry, use in uses.items():
            use.is_in_some_image = use.is_in_some_image or not targets.is_gone(entry)
    for each in listed:
        for entry, size in (*_written(each), *_unseen(each), *_page_counts(each)):
            use = uses[entry]
            use.names.add(each.process.name)
            use.is_needed_whole |= size is None
            use.count, use.pages = map(max, (use.count, use.pages), size or (0, 0))


_Size = tuple[int, int] | None


def _written(listed: ListedProcess) -> Iterator[tuple[Entry, _Size]]:
    """Keep the smallest entry that covers each write, or all for it if none does alone."""
    usage, table = listed.writes.usage, listed.values.tables.of(listed.process).table
    pairs = zip(
        listed.writes.positions.tolist(), listed.values.allowance(table).entries, strict=True
    )
    for position, entries in grouped(pair for pair in pairs if pair[0] >= 0).items():
        size = int(usage.counts[position]), int(usage.pages[position])
        bounds = {e: (inf if e.count is None else e.count, e.pages or inf) for e in entries}
        enough = [e for e in entries if size[0] <= bounds[e][0] and size[1] <= bounds[e][1]]
        if not enough:
            yield from ((entry, None) for entry in entries)
        else:
            smallest = min(enough, key=bounds.__getitem__)
            yield from ((entry, size) for entry in enough if entry.sometimes or entry is smallest)


def _unseen(listed: ListedProcess) -> Iterator[tuple[Entry, _Size]]:
    """Yield the entries whose write may have been made without leaving a change."""
    process, own = listed.process, listed.values.tables.of(listed.process)
    allowance, pages = listed.values.allowance(own.table), own.table.pages
    is_dirty = rows_of(pages[own.where(own.table.is_page)], allowance.entry_pages) >= 0
    is_dirty |= (allowance.entry_pages < 0) & (not is_traced_in_full(process))
    # Where such pages are counted, one would look like a new lock without its entry.
    is_quiet = rows_of(pages[listed.writes.quiet_pages], allowance.entry_pages) >= 0
    is_quiet &= listed.values.counts_lock_pages
    hidden = hashes_behind_locks(allowance.names, own.number)
    for row, entry in enumerate(allowance.entries):
        cause = entry.written.cause
        is_undone = is_quiet[row] or (is_dirty[row] and (cause == Cause.LOCK or entry.count == 0))
        is_hidden = cause == Cause.IDENTITY_HASH and allowance.targets.spelled(entry) in hidden
        if (is_undone or is_hidden) and entry.processes.includes(process.name):
            yield entry, None


def _page_counts(listed: ListedProcess) -> Iterator[tuple[Entry, _Size]]:
    """Yield the entries for numbers of pages that a process needs, or may need."""
    process, writes = listed.process, listed.writes
    totals, table = process.totals, listed.values.tables.of(process).table
    is_known = totals["dirty_pages"] is not None and not totals.get("uncertain_pages")
    for entry in listed.values.allowance(table).page_entries:
        if is_known and entry is writes.page_entry:
            yield entry, (len(writes.unexplained_pages), 0)
        elif (entry.traced or not is_known) and entry.processes.includes(process.name):
            yield entry, None


def _tightened(
    entry: Entry, use: _Use, has_few_runs: bool, well_measured: list[str]
) -> Entry | None:
    """Return the entry as narrow as the runs allow, or ``None`` if it can go.

    ``well_measured`` has the known processes that the entry is for and that enough runs measured.
    """
    is_absence_sure = not (entry.sometimes or (_is_by_chance(entry) and has_few_runs))
    if not (use.names or use.unmeasured) and (is_absence_sure or not use.is_in_some_image):
        return None
    if is_absence_sure and entry.processes.excluded:
        entry = _with_longer_not_in(entry, use, well_measured)
    elif is_absence_sure:
        entry = _with_shorter_in(entry, use)
    if use.unmeasured or use.is_needed_whole or not use.names or entry.sometimes:
        return entry
    return _with_lower_bounds(entry, use, has_few_runs)


def _is_by_chance(entry: Entry) -> bool:
    """Which methods the JIT picks and which elements a process hits differ from run to run."""
    kind, name, written_field, _ = entry.written
    return kind == METHOD or "[" in name or written_field == ELEMENTS


def _with_longer_not_in(entry: Entry, use: _Use, well_measured: list[str]) -> Entry:
    """Add the processes that have stopped the write to ``not_in``."""
    needed = ProcessPatterns([*map(spelled_name, use.names), *use.unmeasured])
    stopped = sorted({spelled_name(name) for name in well_measured if name not in needed})
    narrowed = EntryProcesses((*entry.processes.patterns, *stopped))
    return replace(entry, processes=narrowed) if stopped and use.names else entry


def _with_shorter_in(entry: Entry, use: _Use) -> Entry:
    """Remove the processes that have stopped the write from ``in``."""
    processes = entry.processes
    idle = set(processes.unmatched([*use.names, *use.unmeasured])) - use.unmeasured
    left = tuple(each for each in processes.patterns if each not in idle)
    return replace(entry, processes=EntryProcesses(left, excluded=False)) if left else entry


def _with_lower_bounds(entry: Entry, use: _Use, has_few_runs: bool) -> Entry:
    """Lower an entry's count or pages to what the runs need.

    A few runs may all have been clean by chance, so their gain must exceed the noise.
    """
    kind, count, noise = entry.written.kind, use.count, 0
    if kind == HOLDER:
        pages = holder_pages(use.pages)
        is_gain = (entry.pages or 0) > (holder_pages(pages) if has_few_runs else pages)
        return replace(entry, pages=pages) if is_gain else entry
    if kind in PAGE_KINDS:
        noise = SPARE_LOCK_PAGES
    elif kind == HASH_TABLE_CHANGES:
        count = with_margin(count)
    else:
        count = Need.of(entry.written, count, 0).count or 0
        noise = SPARE_COUNT if _is_by_chance(entry) else 0
    is_gain = (entry.count or 0) > count + noise * has_few_runs
    return replace(entry, count=count) if is_gain else entry
