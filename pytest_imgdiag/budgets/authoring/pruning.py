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
from pytest_imgdiag.budgets.authoring.needs import hashes_behind_locks
from pytest_imgdiag.budgets.authoring.unmeasured import Unmeasured
from pytest_imgdiag.budgets.noise_margins import (
    ENOUGH_RUNS,
    SPARE_COUNT,
    SPARE_LOCK_PAGES,
    holder_pages,
    with_margin,
)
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
        for entry, use in own.items():
            new = _tightened(entry, use, has_few[entry.processes])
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
    usage = listed.writes.usage
    for position, entries in grouped((at, e) for e, at in listed.writes.used.items()).items():
        size = int(usage.counts[position]), int(usage.pages[position])
        bounds = {e: (inf if e.count is None else e.count, e.pages or inf) for e in entries}
        enough = [e for e in entries if size[0] <= bounds[e][0] and size[1] <= bounds[e][1]]
        if not enough:
            yield from ((entry, None) for entry in entries)
        else:
            # A larger one that was accepted later stays for the runs that needed it.
            yield from (
                (e, size) for e in enough if e.sometimes or e is min(enough, key=bounds.__getitem__)
            )


def _unseen(listed: ListedProcess) -> Iterator[tuple[Entry, _Size]]:
    """Yield the entries whose write may have been made without leaving a change."""
    process, own = listed.process, listed.values.tables.of(listed.process)
    allowance = listed.values.allowance(own.table)
    is_dirty = rows_of(own.table.pages[own.where(own.table.is_page)], allowance.entry_pages) >= 0
    is_dirty |= (allowance.entry_pages < 0) & (not is_traced_in_full(process))
    is_quiet = rows_of(own.table.pages[listed.writes.quiet_pages], allowance.entry_pages) >= 0
    # Where such pages are counted, one would look like a new lock without its entry.
    is_quiet &= listed.values.counts_lock_pages
    hidden = hashes_behind_locks(own)
    for entry, dirty, quiet in zip(
        allowance.entries, is_dirty.tolist(), is_quiet.tolist(), strict=True
    ):
        leaves_no_change = entry.written.cause == Cause.LOCK or entry.count == 0
        is_hidden = (
            entry.written.cause == Cause.IDENTITY_HASH
            and allowance.targets.spelled(entry) in hidden
        )
        if (quiet or (dirty and leaves_no_change) or is_hidden) and entry.processes.includes(
            process.name
        ):
            yield entry, None


def _page_counts(listed: ListedProcess) -> Iterator[tuple[Entry, _Size]]:
    process, own = listed.process, listed.values.tables.of(listed.process)
    is_known = process.totals["dirty_pages"] is not None and not process.totals.get(
        "uncertain_pages"
    )
    allowance = listed.values.allowance(own.table)
    for entry in allowance.page_entries:
        if entry.processes.includes(process.name):
            is_best = entry is listed.writes.page_entry
            if is_best or entry.traced or not is_known:
                yield (
                    entry,
                    (len(listed.writes.unexplained_pages), 0) if is_best and is_known else None,
                )


def _tightened(entry: Entry, use: _Use, has_few_runs: bool) -> Entry | None:
    """Return the entry as narrow as the runs allow, or ``None`` if it can go."""
    kind, name, written_field, _ = entry.written
    # Which methods the JIT picks and which elements a process hits differ from run to run.
    is_by_chance = kind == METHOD or "[" in name or written_field == ELEMENTS
    is_absence_sure = not (entry.sometimes or (is_by_chance and has_few_runs))
    if not (use.names or use.unmeasured) and (is_absence_sure or not use.is_in_some_image):
        return None
    processes = entry.processes
    if is_absence_sure and not processes.excluded:
        idle = set(processes.unmatched(use.names)) - use.unmeasured
        idle -= {pattern for each in use.unmeasured for pattern in processes.matching(each)}
        if idle and len(idle) < len(processes.patterns):
            left = tuple(each for each in processes.patterns if each not in idle)
            entry = replace(entry, processes=EntryProcesses(left, excluded=False))
    if use.unmeasured or use.is_needed_whole or not use.names or entry.sometimes:
        return entry
    if kind == HOLDER and entry.pages:
        pages = holder_pages(use.pages)
        return (
            replace(entry, pages=pages)
            if entry.pages > (holder_pages(pages) if has_few_runs else pages)
            else entry
        )
    if entry.count is None:
        return entry
    count = (
        with_margin(use.count)
        if kind == HASH_TABLE_CHANGES
        else max(use.count, not written_field and kind not in PAGE_KINDS)
    )
    noise = SPARE_LOCK_PAGES if kind in PAGE_KINDS else SPARE_COUNT * is_by_chance
    return replace(entry, count=int(count)) if entry.count > count + noise * has_few_runs else entry
