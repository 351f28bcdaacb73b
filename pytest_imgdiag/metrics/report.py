"""The Report: plain results, and the arithmetic that sums any selection of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, DirtyPage, TableChange
from pytest_imgdiag.metrics.names import Cause, Metrics
from pytest_imgdiag.snapshot.model import Conditions, GoneProcess, TargetInfo

if TYPE_CHECKING:
    from pytest_imgdiag.metrics.catalog import Catalog
    from pytest_imgdiag.metrics.census import Census

# A change, with the object or method that it is in.
Write = tuple[DirtyObject | DirtyMethod, Change]


class ProcessNotFoundError(UsageError, LookupError):
    """No process of a report, or more than one, has the pid or name."""


class SectionInfo(NamedTuple):
    name: str
    offset: int
    size: int


@dataclass
class ComponentInfo:
    name: str
    path: str
    # The file address, and the image's size in memory.
    begin: int
    size: int
    first_page: int
    page_count: int
    # In address order, without the empty ones and the bitmap.
    sections: list[SectionInfo]


@dataclass
class ImageInfo:
    image_version: str
    pointer_size: int
    abi: str | None
    components: list[ComponentInfo]
    # Dex files and components that were not found. Their classes and fields have placeholders.
    missing: list[str]
    # Everything that the image names. A report that was read from JSON has none.
    catalog: Catalog | None = field(default=None, repr=False, compare=False)


@dataclass
class ComponentReport:
    totals: Metrics
    # Page and content metrics. A page counts in the section of its first byte.
    sections: dict[str, Metrics]


@dataclass(eq=False)
class ProcessReport:
    """One process against one reference."""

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
    components: dict[str, ComponentReport]
    objects: list[DirtyObject]
    methods: list[DirtyMethod]
    tables: list[TableChange]
    pages: list[DirtyPage]
    # Against the image: the metrics of the cause "load", which count nowhere else.
    load: Metrics | None = None
    # Each against its own file, by component name. They count in none of the figures above.
    app_images: dict[str, ProcessReport] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # The false-dirty and clean objects by class. A report that was read from JSON has none.
    census: Census | None = field(default=None, repr=False)
    # It was asked for with ``NAME=PID`` or an exact name. JSON does not keep this.
    selected_by_name: bool = False

    @cached_property
    def objects_by_key(self) -> dict[str, list[DirtyObject]]:
        """By ``DirtyObject.key``, which tells Class objects apart."""
        return _grouped((dirty.key, dirty) for dirty in self.objects)

    @cached_property
    def writes_by_field(self) -> dict[str, list[Write]]:
        """The changes in objects. Those in methods count under causes only."""
        return _grouped((write[1].field, write) for write in writes_in(self.objects))

    @cached_property
    def writes_by_cause(self) -> dict[str, list[Write]]:
        writes = writes_in([*self.objects, *self.methods])
        return _grouped((write[1].cause, write) for write in writes)

    @cached_property
    def classes(self) -> dict[str, Metrics]:
        """The classes with a dirty instance, worst first."""
        groups = _grouped((dirty.class_name, dirty) for dirty in self.objects)
        classes = {name: self.tally_objects(objects) for name, objects in groups.items()}
        if self.census is not None:
            for name, metrics in classes.items():
                metrics.update(self.census.of_instances(name))
        return ranked(classes)

    @cached_property
    def fields(self) -> dict[str, Metrics]:
        """The fields that changed, worst first."""
        return ranked({name: self.tally_writes(w) for name, w in self.writes_by_field.items()})

    @cached_property
    def causes(self) -> dict[str, Metrics]:
        """The causes that occurred, worst first, and then load-time rewrites."""
        names = {*self.writes_by_cause, *(table.cause for table in self.tables)}
        causes = ranked({name: self.tally_causes([name]) for name in names})
        return causes if self.load is None else {**causes, Cause.LOAD.value: self.load}

    def tally_objects(self, objects: Iterable[DirtyObject]) -> Metrics:
        """The dirty metrics of a set of objects, in which each page counts once."""
        objects = list(objects)
        metrics = self.tally_writes(writes_in(objects))
        return {**metrics, "dirty_object_bytes": sum(dirty.size for dirty in objects)}

    def tally_writes(self, writes: Iterable[Write], tables: Iterable[TableChange] = ()) -> Metrics:
        """The metrics of a set of changes, in which each object and page counts once."""
        owners = set()
        by_page: dict[int, int] = {}
        for owner, change in writes:
            owners.add(owner)
            by_page[change.page] = by_page.get(change.page, 0) + len(change.differing_offsets)
        for table in tables:
            by_page[table.page] = by_page.get(table.page, 0) + table.differing_bytes
        everything = self._differing_bytes_by_page
        return {
            "dirty_objects": sum(isinstance(owner, DirtyObject) for owner in owners),
            "differing_bytes": sum(by_page.values()),
            "touched_pages": len(by_page),
            "sole_pages": sum(count == everything[page] for page, count in by_page.items()),
        }

    def tally_causes(self, causes: Iterable[str]) -> Metrics:
        """The metrics of a set of causes other than "load"."""
        causes = set(causes)
        writes = [write for cause in causes for write in self.writes_by_cause.get(cause, ())]
        metrics = self.tally_writes(writes, (t for t in self.tables if t.cause in causes))
        methods = {owner for owner, _ in writes if isinstance(owner, DirtyMethod)}
        return {**metrics, "dirty_methods": len(methods)}

    @cached_property
    def _differing_bytes_by_page(self) -> Counter[int]:
        counts: Counter[int] = Counter()
        for _, change in writes_in([*self.objects, *self.methods]):
            counts[change.page] += len(change.differing_offsets)
        for table in self.tables:
            counts[table.page] += table.differing_bytes
        return counts


@dataclass(eq=False)
class Report:
    """The measurement of every process of a snapshot."""

    target: TargetInfo
    images: dict[str, ImageInfo]
    processes: list[ProcessReport]
    captured_at: str
    gone: list[GoneProcess] = field(default_factory=list)
    conditions: Conditions = field(default_factory=Conditions)
    warnings: list[str] = field(default_factory=list)
    measure_zygotes: Callable[[], list[ProcessReport]] = field(default=list, repr=False)
    # Among several devices or snapshot files, the one that this is of, as verdicts name it.
    source: str | None = None

    @cached_property
    def zygotes(self) -> list[ProcessReport]:
        """The zygotes of the processes, each against its image. They are measured on first use."""
        return self.measure_zygotes()

    def process(self, which: int | str | None = None) -> ProcessReport:
        """The one process with this pid or name, or without an argument the only process."""
        found = [p for p in self.processes if which in (None, p.pid, p.name)]
        if len(found) != 1:
            known = ", ".join(f"{process.name} ({process.pid})" for process in self.processes)
            raise ProcessNotFoundError(
                f"{len(found)} processes match {which!r}; the report has {known}"
            )
        return found[0]

    def to_json(self, *, detail: bool = False, zygotes: bool = False) -> dict[str, Any]:
        """What ``--format json`` prints, as dictionaries and lists."""
        from pytest_imgdiag.metrics.to_json import report_to_json

        return report_to_json(self, detail=detail, zygotes=zygotes)


def writes_in(owners: Iterable[DirtyObject | DirtyMethod]) -> list[Write]:
    return [(owner, change) for owner in owners for change in owner.changes]


def ranked(items: Mapping[str, Metrics]) -> dict[str, Metrics]:
    """Worst first: by the pages that a fix gives back, then by those touched, then by name."""
    order = ("sole_pages", "touched_pages", "dirty_objects")
    return dict(
        sorted(items.items(), key=lambda item: ([-(item[1].get(m) or 0) for m in order], item[0]))
    )


def _grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for name, item in pairs:
        groups.setdefault(name, []).append(item)
    return groups
