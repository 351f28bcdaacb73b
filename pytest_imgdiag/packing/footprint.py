"""What a report tells of where each process wrote. Addresses are those of the image files."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.columns import Ints, rows_of
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics.measuring.suspects import REWRITTEN_AT_FORK
from pytest_imgdiag.metrics.names import IMAGE, ZYGOTE
from pytest_imgdiag.metrics.process_report import ProcessReport, writes_in
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.packing.bins import Bins


@dataclass(eq=False)
class Footprint:
    process: ProcessReport
    # The process's bit in a mask of processes.
    bit: int
    # Sorts the captures by age: the report's time, and its place among the reports.
    capture: tuple[str, int]
    # Pages, sorted: the dirty ones, and those of them that no new order of objects can clean.
    dirty_pages: Ints
    fixed_pages: Ints
    # The first byte of each change in an object, and a byte of each object rewritten at the fork.
    changes: Ints
    fork_writes: Ints
    # By false-dirty page, the objects that may have dirtied it, likeliest first.
    suspects: dict[int, list[int]]
    # The byte that a trace saw written first on each page, where that is in an object.
    traced_writes: Ints
    # The same two kinds of write, as this process made them on earlier builds of the image.
    earlier_changes: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    earlier_traced_writes: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def is_traced(self) -> bool:
        """Whether a trace named what was written. Older arm64 kernels tell only the page."""
        return any(page.writer and page.writer.address is not None for page in self.process.pages)

    def add_earlier(self, changes: Ints, traced_writes: Ints) -> None:
        self.earlier_changes = np.union1d(self.earlier_changes, changes)
        self.earlier_traced_writes = np.union1d(self.earlier_traced_writes, traced_writes)


class MeasuredImage:
    """An image, and the processes that run on it."""

    def __init__(self, bins: Bins, page_size: int) -> None:
        self.bins = bins
        self.image = bins.image
        self.pages = PageTable(bins.image, page_size)
        self.footprints: list[Footprint] = []
        self._masks_by_page: dict[int, int] = {}
        objects = bins.image.objects
        found = np.array([*filter(None, map(bins.paths.resolve, REWRITTEN_AT_FORK))], np.int64)
        # Their last bytes, which is where a class keeps its static fields.
        self._fork_writes: Ints = found + objects.sizes[objects.rows_at(found)] - 1

    def dirtiers(self, row: int) -> int:
        """The mask of the processes in which an object touches a dirty page."""
        objects = self.image.objects
        ends = objects.addresses[row] + np.array([0, objects.sizes[row] - 1])
        first, last = self.pages.pages_at(ends).tolist()
        mask = 0
        for page in range(first, last + 1):
            mask |= self._masks_by_page.get(page, 0)
        return mask

    def add(self, process: ProcessReport, bit: int, capture: tuple[str, int]) -> None:
        image = self.image
        dirty = np.array(sorted(page.page for page in process.pages), np.int64)
        changes = [
            image.begin + owner.image_offset + change.differing_offsets[0]
            for owner in process.objects
            for change in owner.changes
        ]
        suspects = {
            page.page: [image.begin + suspect.image_offset for suspect in page.suspects]
            for page in process.pages
            if page.suspects
        }
        fork_writes = self._fork_writes[
            (rows_of(dirty, self.pages.pages_at(self._fork_writes)) >= 0)
            & (process.against == ZYGOTE)
        ]
        written = np.array(
            [
                page.writer.address - process.image_begin + image.begin
                for page in process.pages
                if page.writer and page.writer.address is not None
            ],
            np.int64,
        )
        is_in_object = image.objects.rows_holding(written) >= 0
        traced, native = written[is_in_object], written[~is_in_object]
        fixed = dirty
        if not self.is_rewritten_at_load(process):
            fixed = self._native_pages(process, dirty, traced, native)
        self.footprints.append(
            Footprint(
                process,
                bit,
                capture,
                dirty,
                fixed,
                np.array(changes, np.int64),
                fork_writes,
                suspects,
                traced,
            )
        )
        for page in dirty.tolist():
            self._masks_by_page[page] = self._masks_by_page.get(page, 0) | bit

    def remove(self, footprint: Footprint) -> None:
        self.footprints.remove(footprint)
        for page in footprint.dirty_pages.tolist():
            self._masks_by_page[page] &= ~footprint.bit

    def is_rewritten_at_load(self, process: ProcessReport) -> bool:
        """Whether the process's dirty pages are those that relocating or inflating copied."""
        image = self.image
        return process.against == IMAGE and (
            process.image_begin != image.begin or image.components[0].is_compressed
        )

    def _native_pages(
        self, process: ProcessReport, dirty: Ints, traced: Ints, traced_native: Ints
    ) -> Ints:
        """Methods and tables keep their addresses, since the objects before them keep their sum."""
        changed = {change.page for _, change in writes_in(process.methods)}
        changed.update(table.page for table in process.tables)
        changed.update(self.pages.pages_at(traced_native).tolist())
        with_objects = {change.page for _, change in writes_in(process.objects)}
        with_objects.update(self.pages.pages_at(traced).tolist())
        ends = np.array([part.section_range("Objects")[1] for part in self.image.components])
        page_ends = self.pages.addresses[dirty] + self.pages.page_size
        past_objects = dirty[page_ends > ends[self.pages.components[dirty]]].tolist()
        return np.array(sorted(changed | ({*past_objects} - with_objects)), np.int64)


def measured_images(reports: Sequence[Report]) -> list[MeasuredImage]:
    """The images of all reports."""
    images: dict[tuple[str, int], MeasuredImage] = {}
    processes = [(report, process) for report in reports for process in report.processes]
    if not processes:
        raise MeasurementError("no process was measured, so there is nothing to list")
    for number, (report, process) in enumerate(processes):
        key = (process.image, report.target.page_size)
        if key not in images:
            catalog = report.images[process.image].require_catalog()
            images[key] = MeasuredImage(Bins(catalog.paths), report.target.page_size)
        images[key].add(process, 1 << number, (report.captured_at, reports.index(report)))
    return list(images.values())
