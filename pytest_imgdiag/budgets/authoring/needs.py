"""Works out the entries and limits that some runs need.

``init`` writes these, ``accept`` raises a file to them, and ``tighten`` lowers it to them.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from statistics import median_high

import numpy as np

from pytest_imgdiag.budgets.accepted import HOLDER, Entry, EntryProcesses, Written, entry_for
from pytest_imgdiag.budgets.judging.allowances import EntryNames
from pytest_imgdiag.budgets.judging.rule_values import RuleValues
from pytest_imgdiag.budgets.noise_margins import (
    CHANCE_PAGES,
    SPARE_BYTES,
    SPARE_COUNT,
    SPARE_IN_COLLECTION,
    SPARE_LOCK_PAGES,
    SPARE_SHARE,
    holder_pages,
    with_margin,
)
from pytest_imgdiag.budgets.rules import CAUSES, NAMING_SECTIONS, Subject, counts_clean_objects
from pytest_imgdiag.columns import NO_INTS, Ints, rows_of
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics import names
from pytest_imgdiag.metrics.names import IMAGE, Cause, Number
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import ImageInfo
from pytest_imgdiag.metrics.runtime_writes import RuntimeWrites
from pytest_imgdiag.metrics.write_sites import Origin
from pytest_imgdiag.metrics.writes import ProcessRows

# The causes that the runtime's own writes to objects have.
_RUNTIME_CAUSES = (Cause.LOCK, Cause.INSTANCE_WRITE, Cause.STATIC_WRITE)
# Up to this many are named even if fewer others could be left out, since that is easier to read.
_FEW_NAMES = 3


@dataclass(frozen=True)
class Need:
    """What an entry has to allow one process."""

    count: int | None = 1
    pages: int | None = None
    sometimes: bool = False

    @staticmethod
    @lru_cache(maxsize=1 << 15)
    def of(written: Written, count: int, pages: int) -> "Need":
        """Return what a write of so many fields or elements, on so many pages, needs."""
        if written.kind == HOLDER:
            return Need(None, holder_pages(pages))
        # Only a value that was put back counts 0.
        return Need(count if written.field else max(count, 1))

    def highest(self, other: "Need") -> "Need":
        count, pages = (
            None if a is None or b is None else max(a, b)
            for a, b in ((self.count, other.count), (self.pages, other.pages))
        )
        return Need(count, pages)


# By what is written, and then by the name of the process as a file spells it.
Needs = dict[Written, dict[str, Need]]


def needs_of(entry_names: EntryNames, rows: Ints, others: Ints = NO_INTS) -> dict[Written, Need]:
    """Return the entries that would accept some rows of one process.

    An entry also counts what it covers of the ``others``, though other entries accept those.
    """
    usage = entry_names.drafted_usage(np.append(rows, others))
    wanted = rows_of(usage.codes, entry_names.drafted_for(rows))
    written = map(entry_names.names.values.__getitem__, usage.codes[wanted].tolist())
    sizes = zip(written, usage.counts[wanted].tolist(), usage.pages[wanted].tolist(), strict=True)
    return {each: Need.of(each, count, pages) for each, count, pages in sizes}


def add_needs(needs: Needs, process: str, own: Mapping[Written, Need]) -> None:
    for written, need in own.items():
        by_process = needs.setdefault(written, {})
        if (earlier := by_process.setdefault(process, need)) is not need:
            by_process[process] = need.highest(earlier)


def with_sometimes(
    needs: Needs, seen: Mapping[tuple[Written, str], int], counts: Mapping[str, int]
) -> Needs:
    """Mark each write that was ``seen`` fewer times than its process was measured."""
    return {
        written: {
            name: replace(need, sometimes=True) if seen[written, name] < counts[name] else need
            for name, need in by_process.items()
        }
        for written, by_process in needs.items()
    }


def hashes_behind_locks(entry_names: EntryNames, number: int) -> dict[Written, Origin]:
    """Return the hashes that a process may have taken unseen, and who holds each one's lock.

    Once threads have met at a lock, the object's header points to a monitor, which has the hash.
    """
    table = entry_names.table
    rows = ProcessRows(table, number).where(entry_names.is_lock)
    sites = table.sites.values_in(rows[~table.is_page[rows]])
    return {
        entry_for(site._replace(cause=Cause.IDENTITY_HASH.value)): site.origin for site in sites
    }


def usual_lock_pages(counts: Collection[int]) -> int:
    """Return the number for a ``lock_pages`` entry. The rule's room covers the rest of these."""
    return max(median_high(counts), max(counts) - SPARE_LOCK_PAGES)


def entries_for(
    needs: Needs, everyone: Collection[str] | None = None, reason: str | None = None
) -> Iterator[Entry]:
    """Yield a line for each thing and need. With ``everyone``, a line may name those left out."""

    @cache
    def processes(own: frozenset[str]) -> EntryProcesses:
        others = set(everyone or ()) - own
        is_shorter = not others or (len(own) > _FEW_NAMES and len(others) < len(own))
        if everyone is not None and is_shorter:
            return EntryProcesses(tuple(sorted(others)))
        return EntryProcesses(tuple(sorted(own)), excluded=False)

    for written, by_process in needs.items():
        for (count, pages), own in grouped(
            ((n.count, n.pages), name) for name, n in by_process.items()
        ).items():
            sometimes = any(by_process[name].sometimes for name in own)
            yield Entry(
                written, processes(frozenset(own)), count, pages, reason, sometimes=sometimes
            )


class LimitChooser:
    """Chooses the limit for a measured value: exact, but for what varies between healthy runs."""

    def __init__(self, values: RuleValues, image: ImageInfo, *, has_list: bool) -> None:
        self._values, self._image = values, image
        # Where a list names the writes, a total has nothing to catch but what ART does by chance.
        has_arrays = any(s.name == "DexCacheArrays" for c in image.components for s in c.sections)
        self._spare_pages = SPARE_COUNT + CHANCE_PAGES * (has_list or has_arrays)

    def limit(self, subject: Subject, process: ProcessReport) -> Number:
        """Return the limit. It raises ``MeasurementError`` if the process lacks the metric."""
        section, name, metric, _ = subject
        value, kind = self._values.measure(subject, process), names.metric_type(metric)
        if metric in names.DIRTY_PAGE_METRICS and value.high > value.low:
            # With the uncertain pages it could be the whole image, and without them too low.
            raise MeasurementError(
                f"no limit can be set for {metric} of {process.name}: {value.doubt}"
            )
        if kind.state == "private dirty":
            # A swapped page may be private, and a limit that such pages could exceed is an error.
            return self._with_margin(metric, value.high)
        if not name and metric not in names.PROCESS_METRICS:
            return value.low
        if section == CAUSES and name not in _RUNTIME_CAUSES and metric == "dirty_objects":
            return value.low
        if section in NAMING_SECTIONS and not counts_clean_objects(subject):
            return self._of_named_writes(subject, process)
        return self._with_margin(metric, value.low)

    def _of_named_writes(self, subject: Subject, process: ProcessReport) -> Number:
        """Allow the process's own writes, and all that the runtime can write under that name."""
        own, rows = self._values.tables.of(process), self._values.rows(subject, process)
        rows = rows[~own.table.runtime_owned[rows]]
        value = own.total(rows, subject.metric)
        sites = own.table.sites.values_in(rows)
        if any(site.collection or site.origin is not Origin.CODE for site in sites):
            least = SPARE_COUNT if process.against == IMAGE else SPARE_IN_COLLECTION
            is_size = names.metric_type(subject.metric).unit == "bytes"
            value = with_margin(value, least * SPARE_BYTES // SPARE_COUNT if is_size else least)
        worst = self._runtime_writes
        sums = self._values.sums_by_name(worst, subject.section, False)
        return value + (sums.get(subject.name, {}).get(subject.metric) or 0)

    def _with_margin(self, metric: str, value: Number) -> Number:
        unit, page_size = names.metric_type(metric).unit, self._values.tables.page_size
        if unit == "share":
            return math.ceil(value * (1 + SPARE_SHARE) * 1000) / 1000
        if unit == "bytes" and metric in names.COPY_METRICS:
            return with_margin(value / page_size, self._spare_pages) * page_size
        least = {"bytes": SPARE_BYTES, "pages": self._spare_pages}.get(unit, SPARE_COUNT)
        return with_margin(value, least)

    @cached_property
    def _runtime_writes(self) -> RuntimeWrites:
        return RuntimeWrites(self._image.require_catalog(), self._values.tables.page_size)


def highest(limits: Iterable[tuple[str, Number]]) -> dict[str, Number]:
    """Return the highest limit of each name."""
    return {name: max(own) for name, own in grouped(limits).items()}
