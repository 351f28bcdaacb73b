"""A run: what a history keeps of one measurement, for the processes of one ABI."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import cached_property

from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.class_places import pack_class_places
from pytest_imgdiag.history.object_columns import ObjectColumns, columns_of
from pytest_imgdiag.history.recorded_changes import RecordedChanges
from pytest_imgdiag.metrics.catalog import Catalog
from pytest_imgdiag.metrics.change_table import ProcessChanges
from pytest_imgdiag.metrics.findings import Change, DirtyPage, RecordedChange, RecordedObject
from pytest_imgdiag.metrics.names import Metrics, Number
from pytest_imgdiag.metrics.process_report import ProcessReport, ProcessWrites, SpaceFigures
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.metrics.stacks import caller_of
from pytest_imgdiag.process_names import stable_name

# The device and ABI of a run that has figures and no process.
NO_TARGET = "any"


@dataclass(slots=True)
class RecordedPage:
    """What a history keeps of a false-dirty page."""

    page: int
    component: str
    section: str
    # From a trace: the path or method that was written, and the caller.
    written: str | None
    caller: str | None
    # Their paths.
    suspects: list[str]


@dataclass(eq=False)
class RecordedProcess(ProcessWrites):
    """What a history keeps of a ``ProcessReport``: names and counts."""

    name: str
    against: str
    age_seconds: float
    totals: Metrics
    unavailable: dict[str, str]
    causes: dict[str, Metrics]
    objects: Sequence[RecordedObject]
    other_bytes: Counter[int]
    # None if they were not measured, or the first release recorded the run.
    false_dirty_pages: list[RecordedPage] | None = None
    spaces: dict[str, SpaceFigures] = field(default_factory=dict)
    # The record of its ``runtime``, but with only the objects of the zygote's heap.
    zygote_spaces: RecordedProcess | None = None

    @cached_property
    def runtime(self) -> RecordedProcess | None:
        """The process over the boot image, the zygote's heap and LinearAlloc together."""
        rest = self.zygote_spaces
        return rest and replace(rest, objects=[*self.objects, *rest.objects])

    @cached_property
    def columns(self) -> ObjectColumns:
        return columns_of(self.objects)

    @property
    def changes(self) -> ProcessChanges:
        """A new table each time, since those of a long history would fill the memory."""
        return ProcessChanges(RecordedChanges(self.columns, self.other_bytes), 0)


@dataclass(eq=False)
class Run:
    release: str
    device: str
    abi: str
    page_size: int | None
    fingerprint: str | None
    # ISO 8601, in UTC.
    recorded_at: str
    processes: list[RecordedProcess] = field(default_factory=list)
    zygotes: list[RecordedProcess] = field(default_factory=list)
    # How many processes of the sweep were gone or unreadable.
    gone: int = 0
    # The ids of the rules and tests that the run did not pass. With any, it is no baseline.
    failed: list[str] = field(default_factory=list)
    # The values of the rules that need no process, by rule id.
    figures: dict[str, Number] = field(default_factory=dict)
    # The id of the boot image, if all the processes had the same one.
    image: str | None = None
    # Paths of earlier runs, and the shortest path that each one's object has in this run.
    former_paths: dict[str, str] = field(default_factory=dict)
    # What ``pack_class_places`` gave for its zygote.
    classes: str | None = field(default=None, repr=False)
    # The names of the image, while the run is fresh from a process or a snapshot.
    catalog: Catalog | None = field(default=None, repr=False)

    @cached_property
    def processes_by_name(self) -> dict[str, list[RecordedProcess]]:
        """The processes by their ``stable_name``."""
        return grouped((stable_name(process.name), process) for process in self.processes)


def runs_of(report: Report, release: str) -> list[Run]:
    """One run for each ABI in the report."""
    runs: dict[str, Run] = {}
    target = report.target
    for process in report.processes:
        abi = abi_of(report, process)
        if abi not in runs:
            device, gone = device_of(report), len(report.gone)
            runs[abi] = Run(
                release, device, abi, target.page_size, target.fingerprint, _now(), gone=gone
            )
            runs[abi].image = process.image
            runs[abi].catalog = report.images[process.image].catalog
        elif runs[abi].image != process.image:
            runs[abi].image = runs[abi].catalog = None
        if process.runtime and not runs[abi].classes:
            catalog = report.zygote_images[process.runtime.image].catalog
            runs[abi].classes = pack_class_places(catalog)
        runs[abi].processes.append(_recorded(process))
    for zygote in report.zygotes:
        runs[abi_of(report, zygote)].zygotes.append(_recorded(zygote))
    return list(runs.values())


def are_of_one_image(runs: Iterable[Run]) -> bool:
    """Only then does a placeholder stand for the same thing in each of these runs."""
    images = {run.image for run in runs}
    return len(images) == 1 and None not in images


def _recorded(p: ProcessReport, skipped_objects: int = 0) -> RecordedProcess:
    objects = [
        RecordedObject(
            dirty.key, dirty.size, dirty.path, list(map(_recorded_change, dirty.changes))
        )
        for dirty in p.objects[skipped_objects:]
    ]
    recorded = RecordedProcess(
        p.name, p.against, p.age_seconds, p.totals, p.unavailable, p.causes, objects, p.other_bytes
    )
    if p.totals.get("false_dirty_pages") is not None:
        recorded.false_dirty_pages = [
            _recorded_page(g) for g in p.pages if g.state == "false_dirty"
        ]
    if p.runtime:
        recorded.zygote_spaces = _recorded(p.runtime, len(p.objects))
    recorded.spaces = p.spaces
    return recorded


def _recorded_page(page: DirtyPage) -> RecordedPage:
    writer = page.writer
    written, caller = (writer.path or writer.method, caller_of(writer)) if writer else (None, None)
    suspects = [suspect.path for suspect in page.suspects if suspect.path]
    return RecordedPage(page.page, page.component, page.section, written, caller, suspects)


def _recorded_change(change: Change) -> RecordedChange:
    return RecordedChange(change.field, change.page, change.differing_bytes, change.runtime_owned)


def run_of_figures(release: str, figures: dict[str, Number]) -> Run:
    return Run(release, NO_TARGET, NO_TARGET, None, None, _now(), figures=figures)


def device_of(report: Report) -> str:
    """The device's model from its fingerprint, so that any unit of a lab continues one series."""
    parts = (report.target.fingerprint or "").partition(":")[0].split("/")
    return parts[2] if len(parts) == 3 and parts[2] else report.target.name


def abi_of(report: Report, process: ProcessReport) -> str:
    image = report.images[process.image]
    return image.abi or f"{image.pointer_size * 8}-bit"


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")
