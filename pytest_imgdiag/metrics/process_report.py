"""One process's results, with their sums by class, field and cause."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from pytest_imgdiag.columns import Ints
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.change_table import IN_METHOD, ProcessChanges
from pytest_imgdiag.metrics.findings import (
    Change,
    DirtyMethod,
    DirtyObject,
    DirtyPage,
    Holder,
    RecordedObject,
    TableChange,
    Writer,
)
from pytest_imgdiag.metrics.listed_changes import ListedChanges
from pytest_imgdiag.metrics.names import Cause, Metrics

if TYPE_CHECKING:
    from pytest_imgdiag.dex.field_accesses import FieldAccess
    from pytest_imgdiag.metrics.census import Census

# A change, with the object or method that it is in.
Write = tuple[DirtyObject | DirtyMethod, Change]
AnyObject = DirtyObject | RecordedObject

_OF_FIELDS = ("dirty_objects", "differing_bytes", "touched_pages", "sole_pages")
OF_DIRTY_CLASSES = (*_OF_FIELDS, "dirty_object_bytes")


class TraceInfo(NamedTuple):
    """What recorded a process's page faults, and how many samples it lost."""

    # "simpleperf" or "perf".
    recorder: str
    # Of the zygote and all its children. With any, a page may lack its writer.
    lost_samples: int


class SpaceFigures(NamedTuple):
    """What a process has dirtied in one part of its memory."""

    dirty_pages: int | None
    private_dirty_pages: int | None
    # Why a figure is None.
    unavailable: str | None = None


@dataclass
class ComponentReport:
    totals: Metrics
    # Page and content metrics. A page counts in the section of its first byte.
    sections: dict[str, Metrics]


class Findings(Protocol):
    """What was found in one process. A measurement makes each list when it is first read."""

    @property
    def changes(self) -> ProcessChanges: ...
    @property
    def components(self) -> dict[str, ComponentReport]: ...
    @property
    def objects(self) -> list[DirtyObject]: ...
    @property
    def methods(self) -> list[DirtyMethod]: ...
    @property
    def tables(self) -> list[TableChange]: ...
    @property
    def pages(self) -> list[DirtyPage]: ...
    @property
    def page_numbers(self) -> Ints:
        """The number of each of ``pages``, which is much quicker to get than that list."""

    @property
    def figures_key(self) -> Hashable:
        """A value that only processes with the same figures and pages have in common."""


@dataclass(eq=False)
class ListedFindings:
    """Findings that are Python objects already, as those of a JSON report are."""

    components: dict[str, ComponentReport]
    objects: list[DirtyObject]
    methods: list[DirtyMethod]
    tables: list[TableChange]
    pages: list[DirtyPage]

    @cached_property
    def changes(self) -> ProcessChanges:
        return ProcessChanges(ListedChanges(self.objects, self.methods, self.tables), 0)

    @property
    def page_numbers(self) -> Ints:
        return np.array([page.page for page in self.pages], np.int64)

    @property
    def figures_key(self) -> Hashable:
        return self


class ProcessWrites(ABC):
    """The sums that a measured process and one that a history recorded have in common."""

    name: str
    totals: Metrics
    unavailable: dict[str, str]
    causes: dict[str, Metrics]
    objects: Sequence[AnyObject]
    # By page, the differing bytes that lie in no object.
    other_bytes: Counter[int]
    maybe_private_pages: int | None = None

    @property
    @abstractmethod
    def changes(self) -> ProcessChanges:
        """The changes as columns, on which all sums are made."""

    @cached_property
    def classes(self) -> dict[str, Metrics]:
        """The classes with a dirty instance, worst first."""
        sums = self.changes.sums_by(self.changes.table.classes, OF_DIRTY_CLASSES)
        return ranked({name: own | self._unchanged_instances(name) for name, own in sums.items()})

    @cached_property
    def fields(self) -> dict[str, Metrics]:
        """The fields that changed, worst first."""
        return ranked(self.changes.sums_by(self.changes.table.fields, _OF_FIELDS))

    def _unchanged_instances(self, class_name: str) -> Metrics:
        return {}


@dataclass(eq=False)
class ProcessReport(ProcessWrites):
    """The measurement of one process, compared with its zygote, the image or its earlier self."""

    pid: int
    name: str
    age_seconds: float
    # A key of ``Report.images``.
    image: str
    # "zygote", "image" or "before".
    against: str
    zygote_pid: int | None
    # The address of the image's first component in the process.
    image_begin: int
    totals: Metrics
    # Why each metric that is None could not be measured.
    unavailable: dict[str, str]
    findings: Findings = field(repr=False)
    # Against the image: the metrics of the cause "load", which count nowhere else.
    load: Metrics | None = None
    # Each against its own file, by component name. They count in none of the figures above.
    app_images: dict[str, ProcessReport] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # The false-dirty and clean objects by class. A report that was read from JSON has none.
    census: Census | None = field(default=None, repr=False)
    # It was asked for with ``NAME=PID`` or an exact name. JSON does not keep this.
    selected_by_name: bool = False
    # How many pages swap may hide from ``private_dirty_pages``. JSON does not keep this.
    maybe_private_pages: int | None = None
    # With one, each of ``pages`` has a writer.
    trace: TraceInfo | None = None
    # By changed field or holder, the code that uses it. Only those that were asked for are here.
    candidates: dict[str, list[FieldAccess]] = field(default_factory=dict)
    # Searches the jars and APKs for a field's candidates. It gives None without such a file.
    find_accesses: Callable[[ProcessReport, str], list[FieldAccess] | None] | None = field(
        default=None, repr=False
    )
    # From -1000 to 1000, or None if unknown. Above 0, Android may kill the process at will.
    oom_score_adj: int | None = None
    # The pages that are not in ``pages`` and yet not clean: "uncertain" ones or, without frame
    # numbers, "private_dirty" ones with no differing byte. JSON does not keep this.
    unlisted_pages: dict[str, Ints] = field(default_factory=dict, repr=False)
    # With a captured heap: the bytes of it that only each holder's writes keep alive. JSON does
    # not keep this.
    retained_bytes: dict[Holder, int] = field(default_factory=dict)
    # All of the process's memory, by name. The private pages add up to the kernel's count.
    spaces: dict[str, SpaceFigures] = field(default_factory=dict)
    # The same report over the boot image, the zygote's heap and LinearAlloc together. It is None
    # where the writes in those two are not known.
    runtime: ProcessReport | None = field(default=None, repr=False)

    @cached_property
    def changes(self) -> ProcessChanges:
        return self.findings.changes

    @property
    def components(self) -> dict[str, ComponentReport]:
        return self.findings.components

    @property
    def objects(self) -> list[DirtyObject]:  # type: ignore[override]
        return self.findings.objects

    @property
    def methods(self) -> list[DirtyMethod]:
        return self.findings.methods

    @property
    def tables(self) -> list[TableChange]:
        return self.findings.tables

    @property
    def pages(self) -> list[DirtyPage]:
        return self.findings.pages

    def writes_of_holder(self, holder: Holder) -> list[Write]:
        table, rows = self.changes.table, self.changes.rows(last=IN_METHOD)
        own = np.flatnonzero(
            table.holders.at(np.arange(rows.start, rows.stop)).where(holder.__eq__)
        )
        return list(map(table.write, (rows.start + own).tolist()))

    def writer_of(self, write: Write) -> Writer | None:
        """The writer of a change, if it was the first on its page, which is all a trace sees."""
        owner, change = write
        writer = self._writers_by_page.get(change.page)
        if writer is None or writer.address is None:
            return None
        is_inside = 0 <= writer.address - owner.address < owner.size
        is_same = (writer.field, writer.index) == (change.field, change.index)
        return writer if is_inside and is_same else None

    @cached_property
    def _writers_by_page(self) -> dict[int, Writer | None]:
        return {page.page: page.writer for page in self.pages}

    @cached_property
    def writes_by_field(self) -> dict[str, list[Write]]:
        """The changes in objects. Those in methods count under causes only."""
        return grouped((write[1].field, write) for write in writes_in(self.objects))

    @cached_property
    def causes(self) -> dict[str, Metrics]:  # type: ignore[override]
        """The causes that occurred, worst first, and then load-time rewrites."""
        causes = ranked(
            self.changes.sums_by(self.changes.table.causes, (*_OF_FIELDS, "dirty_methods"))
        )
        return causes if self.load is None else {**causes, Cause.LOAD.value: self.load}

    @cached_property
    def other_bytes(self) -> Counter[int]:  # type: ignore[override]
        return self.changes.bytes_by_page(IN_METHOD)

    def _unchanged_instances(self, class_name: str) -> Metrics:
        return {} if self.census is None else self.census.of_instances(class_name)


def writes_in(owners: Iterable[DirtyObject | DirtyMethod]) -> list[Write]:
    return [(owner, change) for owner in owners for change in owner.changes]


def ranked(items: Mapping[str, Metrics]) -> dict[str, Metrics]:
    """Worst first: by the pages that a fix gives back, then by those touched, then by name."""

    def rank(item: tuple[str, Any]) -> tuple[int, int, int, str]:
        name, own = item
        return -own["sole_pages"], -own["touched_pages"], -own["dirty_objects"], name

    return dict(sorted(items.items(), key=rank))


def may_be_killed(process: ProcessReport) -> bool:
    """Tell whether Android may kill a process whenever it needs the memory."""
    return (process.oom_score_adj or 0) > 0
