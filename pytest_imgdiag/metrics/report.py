"""The Report: the measurement of every process of a snapshot, and of their images."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.device_wide import device_wide
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.to_json import SCHEMA_VERSION, SharedText, process_json
from pytest_imgdiag.snapshot.model import Conditions, GoneProcess, TargetInfo
from pytest_imgdiag.stored import Json

if TYPE_CHECKING:
    from pytest_imgdiag.metrics.catalog import Catalog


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

    def require_catalog(self) -> Catalog:
        if self.catalog is None:
            raise UsageError("this needs a process or a snapshot, not a JSON report")
        return self.catalog

    def to_json(self) -> Json:
        return {
            "image_version": self.image_version,
            "pointer_size": self.pointer_size,
            "abi": self.abi,
            "missing": self.missing,
            "components": {
                part.name: {
                    "path": part.path,
                    "begin": part.begin,
                    "size": part.size,
                    "first_page": part.first_page,
                    "page_count": part.page_count,
                    "sections": {
                        s.name: {"offset": s.offset, "size": s.size} for s in part.sections
                    },
                }
                for part in self.components
            },
        }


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
    # The names and patterns by which the user chose the processes, or None for a sweep.
    asked_for: tuple[str, ...] | None = None
    # Whether the user asked for a sweep or, if they chose no process, the snapshot is of one.
    is_from_sweep: bool = field(default=False, kw_only=True)
    # Measures the processes that a snapshot has, but that the user did not choose.
    measure_unselected: Callable[[], Report] | None = field(default=None, repr=False, compare=False)
    # By pid, the pages of the boot image, heap and LinearAlloc that each zygote has made.
    zygote_pages: dict[int, int | None] = field(default_factory=dict)
    # By the ``image`` of a process's ``runtime``: a boot image as one zygote has extended it.
    zygote_images: dict[str, ImageInfo] = field(default_factory=dict)

    @cached_property
    def runtime(self) -> Report:
        """The report with each process's ``runtime`` in its place, where it has one."""
        processes = [each.runtime or each for each in self.processes]
        return replace(self, processes=processes, images=self.images | self.zygote_images)

    @cached_property
    def zygotes(self) -> list[ProcessReport]:
        """The zygotes of the processes, each against its image. They are measured on first use."""
        return self.measure_zygotes()

    def process(self, which: int | str | None = None) -> ProcessReport:
        """Return the process with this pid or name. Without an argument, return the only one."""
        found = [p for p in self.processes if which in (None, p.pid, p.name)]
        if len(found) != 1:
            known = ", ".join(f"{process.name} ({process.pid})" for process in self.processes)
            raise ProcessNotFoundError(
                f"{len(found)} processes match {which!r}; the report has {known}"
            )
        return found[0]

    def to_json(self, *, detail: bool = False, zygotes: bool = False) -> Json:
        """Return what ``--format json`` prints, as dictionaries and lists.

        ``detail`` adds false-dirty and clean classes and methods; ``zygotes`` adds the zygotes.
        """
        return report_json(self, detail, zygotes)


def report_json(
    report: Report, detail: bool, zygotes: bool, shared: SharedText | None = None
) -> Json:
    document = {
        "schema": SCHEMA_VERSION,
        "target": asdict(report.target),
        "captured_at": report.captured_at,
        "conditions": asdict(report.conditions),
        "warnings": report.warnings,
        "gone": [gone.to_json() for gone in report.gone],
        "processes": [process_json(process, detail, shared) for process in report.processes],
        "device_wide": device_wide(report),
        "zygote_pages": {str(pid): pages for pid, pages in report.zygote_pages.items()},
    }
    if zygotes:
        document["zygotes"] = [process_json(zygote, detail, shared) for zygote in report.zygotes]
    document["images"] = {key: image.to_json() for key, image in report.images.items()}
    document["zygote_images"] = {key: each.to_json() for key, each in report.zygote_images.items()}
    return document
