"""Makes the entries of an accepted list from runs, and finds the room that the runs showed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from pytest_imgdiag.art.records import ENTRY_POINT
from pytest_imgdiag.budgets.accepted import (
    COUNTED_KINDS,
    HASH_TABLE_CHANGES,
    OBJECT,
    AcceptedList,
    Entry,
    ProcessNames,
    Written,
)
from pytest_imgdiag.budgets.authoring.headroom import SPARE_UNEXPLAINED_PAGES
from pytest_imgdiag.budgets.authoring.spelling import process_pattern
from pytest_imgdiag.budgets.judging.coverage import require_objects
from pytest_imgdiag.budgets.judging.new_writes import (
    UNEXPLAINED,
    ResolvedList,
    count_of,
    is_behind_zygote,
    is_own,
    pages_of,
    traced_by_name,
    writes_by_name,
)
from pytest_imgdiag.budgets.judging.traced_writes import is_traced_in_full
from pytest_imgdiag.budgets.rules import NEW_METRICS
from pytest_imgdiag.budgets.spare import with_spare
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.findings import DirtyMethod
from pytest_imgdiag.metrics.names import UNEXPLAINED_PAGES, Cause
from pytest_imgdiag.metrics.process_report import ProcessReport, Write
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.text import printable

# A line names at most this many processes. What needs more is accepted in all of them.
MAX_NAMES = 20
# Up to this many are named even if fewer others could be left out, since that is easier to read.
_FEW_NAMES = 3
# The limits under ``new`` of a process whose runs were all alike.
LEAST_ROOM = {**dict.fromkeys(NEW_METRICS, 0), UNEXPLAINED_PAGES: SPARE_UNEXPLAINED_PAGES}

# By thing and then by process name: the count that its entry needs.
Counts = dict[Written, dict[str, int]]


class Sample(NamedTuple):
    """One process of one run, and its own writes."""

    report: Report
    process: ProcessReport
    writes: dict[Written, list[Write]]


def samples_of(reports: Sequence[Report]) -> list[Sample]:
    """An object has one name throughout, also where the runs are of different builds."""
    samples: list[Sample] = []
    known: dict[str, None] = {}
    is_traced = _are_traced(process for report in reports for process in report.processes)
    for report in reports:
        for key, processes in grouped((p.image, p) for p in report.processes).items():
            paths = report.images[key].require_catalog().paths
            empty = ResolvedList(AcceptedList(()), report.images[key], report.target.page_size)
            first_names = {
                printable(paths.path(address) or name): name
                for name, address in paths.resolve_all(known).items()
            }
            for process in processes:
                require_objects(process)
                unchanged = empty.without_visible_write(process) if is_traced else []
                found = traced_by_name(process, unchanged) | writes_by_name(process)
                writes = {_renamed(written, first_names): own for written, own in found.items()}
                known.update((written.name, None) for written in writes if written.kind == OBJECT)
                samples.append(Sample(report, process, writes))
    return samples


def _are_traced(processes: Iterable[ProcessReport]) -> bool:
    """One run without a trace would make every lock look like something that varies."""
    return all(map(is_traced_in_full, processes))


def _renamed(written: Written, names: Mapping[str, str]) -> Written:
    name = names.get(written.name, written.name) if written.kind == OBJECT else written.name
    return written if name == written.name else written._replace(name=name)


def needed_count(written: Written, writes: list[Write]) -> int:
    count = count_of(written, writes)
    return with_spare(count) if written.kind == HASH_TABLE_CHANGES else count


def note_count(counts: Counts, written: Written, process: str, count: int) -> None:
    by_process = counts.setdefault(written, {})
    by_process[process] = max(count, by_process.get(process, 0))


def first_entries(samples: Sequence[Sample]) -> list[Entry]:
    """The list that accepts these runs."""
    counts: Counts = {}
    for _, process, writes in samples:
        for written, own in writes.items():
            note_count(counts, written, process.name, needed_count(written, own))
    for sample in samples:
        for written in filter(counts.__contains__, _hashes_in_monitors(sample.process)):
            note_count(counts, written, sample.process.name, 1)
    names = {sample.process.name for sample in samples}
    entries = list(entries_for(counts, names, pages=needed_pages(samples)))
    if all(sample.process.totals["dirty_pages"] is not None for sample in samples):
        pages = entries_for({UNEXPLAINED: _unexplained(samples, entries)}, names)
        is_traced = _are_traced(sample.process for sample in samples)
        entries += [replace(entry, traced=is_traced) for entry in pages]
    return sorted(entries, key=lambda entry: entry.order)


def needed_pages(samples: Iterable[Sample]) -> Counts:
    """A count alone would let a large array's elements move apart, each to a page of its own."""
    spread: Counts = {}
    for report, process, writes in samples:
        for written, own in writes.items():
            pages = pages_of(written, own, report.target.page_size)
            if pages and count_of(written, own) > 1:
                note_count(spread, written, process.name, pages)
    return spread


def _hashes_in_monitors(process: ProcessReport) -> Iterator[Written]:
    """ART's threads contend for some locks by chance, and the monitor then hides a hash."""
    for dirty in process.objects:
        if dirty.path and any(c.runtime_owned and c.cause == Cause.LOCK for c in dirty.changes):
            yield Written(OBJECT, printable(dirty.path), cause=Cause.IDENTITY_HASH)


def _unexplained(samples: Sequence[Sample], entries: list[Entry]) -> dict[str, int]:
    accepted, found = AcceptedList(tuple(entries)), []
    for (report, key), own in grouped(((s.report, s.process.image), s) for s in samples).items():
        resolved = ResolvedList(accepted, report.images[key], report.target.page_size)
        found += [(s.process.name, len(resolved.new_writes(s.process).unexplained)) for s in own]
    return {name: usual_pages(pages) for name, pages in grouped(found).items()}


def usual_pages(counts: Collection[int]) -> int:
    """The count for an entry. It leaves out as much of what varied as the rule's room covers."""
    return max(min(counts), max(counts) - SPARE_UNEXPLAINED_PAGES)


def entries_for(
    counts: Counts,
    everyone: Collection[str] | None,
    reason: str | None = None,
    *,
    pages: Counts | None = None,
    may_widen: bool = True,
) -> Iterator[Entry]:
    """A line for each thing and need. With ``everyone`` known, a line may name those left out."""
    lines_for = cache(partial(_process_names, everyone=everyone))
    for written, by_process in counts.items():
        spread = pages.get(written, {}) if pages else {}
        needs = grouped(((n, spread.get(name, 0)), name) for name, n in by_process.items())
        for (count, most_pages), own in needs.items():
            widens = may_widen and written.kind not in COUNTED_KINDS
            lines = lines_for(frozenset(own), may_widen=widens)
            yield from (Entry(written, each, count, reason, pages=most_pages) for each in lines)


def _process_names(
    names: frozenset[str], everyone: Collection[str] | None, may_widen: bool
) -> list[ProcessNames]:
    others = None if everyone is None else set(everyone) - names
    most_left_out = min(len(names) - 1, MAX_NAMES) if len(names) > _FEW_NAMES else 0
    if others is not None and len(others) <= most_left_out:
        return [ProcessNames(_patterns(others))]
    if len(names) > MAX_NAMES and others is not None and may_widen:
        return [ProcessNames()]
    patterns = _patterns(names)
    starts = range(0, len(patterns), MAX_NAMES)
    return [ProcessNames(patterns[at : at + MAX_NAMES], excluded=False) for at in starts]


def _patterns(names: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted({process_pattern(name).replace(",", "*") for name in names}))


def rooms(samples: Sequence[Sample]) -> dict[str, dict[str, int]]:
    """By process name and metric: the most that one run had which all the other runs lacked.

    Namesakes in one run are not held against each other, since they may do different work. A lock
    needs no room, since it is judged by its page.
    """
    result = {}
    for name, own in grouped((sample.process.name, sample) for sample in samples).items():
        room = result[name] = dict(LEAST_ROOM)
        # The JIT may have chosen alike in all these runs, and choose otherwise in the next.
        room["dirty_methods"] += any(compiled_by_chance(s.report, s.process) for s in own)
        if len({sample.report for sample in own}) == 1:
            continue
        counts = grouped(
            (written, (sample.report, needed_count(written, writes)))
            for sample in own
            for written, writes in sample.writes.items()
        )
        for report, process, by_name in own:
            catalog = report.images[process.image].require_catalog()
            alone = {
                written: writes
                for written, writes in by_name.items()
                if written.cause != Cause.LOCK
                and not is_behind_zygote(process, catalog, writes)
                and all(
                    run is report or n < count_of(written, writes) for run, n in counts[written]
                )
            }
            for metric, value in _size(alone).items():
                room[metric] = max(room[metric], value)
    return result


def compiled_by_chance(report: Report, process: ProcessReport) -> set[str]:
    """The classes with a compiled method, whose callees the JIT may compile or only inline.

    Up to Android 12 there is no chance in it: a callee shows either way, by its hotness counter.
    """
    if not report.images[process.image].require_catalog().image.format.resets_hotness:
        return set()
    return {
        method.declaring_class
        for method in process.methods
        for change in method.changes
        if change.cause == Cause.JIT and change.field.endswith(ENTRY_POINT)
        if is_own(method, change)
    }


def _size(by_name: dict[Written, list[Write]]) -> dict[str, int]:
    writes = [write for own in by_name.values() for write in own]
    owners = {owner for owner, _ in writes}
    methods = sum(isinstance(owner, DirtyMethod) for owner in owners)
    pages = len({change.page for _, change in writes})
    return {"dirty_objects": len(owners) - methods, "dirty_methods": methods, "sole_pages": pages}
