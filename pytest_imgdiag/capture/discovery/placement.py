"""Where a process has its images, and what lies behind each of their pages."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.capture.discovery.file_search import FoundFile, ProcessFiles, is_boot_file
from pytest_imgdiag.capture.discovery.header_search import (
    SDM_SUFFIX,
    LiveHeader,
    find_headers,
    image_name,
    is_in_sdm,
    may_hold_image,
)
from pytest_imgdiag.capture.discovery.image_store import ImageStore
from pytest_imgdiag.capture.discovery.mapped_headers import headers_of_mapped_files
from pytest_imgdiag.capture.targets.base import Target
from pytest_imgdiag.capture.targets.procfs import NotArtError, ProcessError
from pytest_imgdiag.columns import Ints, expand
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.snapshot.model import Mapping

# What a page holds until it is written. Any other backing is the inode of some other file.
ANONYMOUS, IMAGE_FILE = 0, -1


@dataclass(frozen=True, eq=False)
class Placement:
    """An image at the addresses of one process, or of all that inherited it unchanged."""

    table: PageTable
    begins: tuple[int, ...]
    # By component: the inode whose pages are the table's own, or 0.
    inodes: tuple[int, ...]
    # The mappings that hold its pages.
    mappings: tuple[Mapping, ...] = ()

    @cached_property
    def runs(self) -> list[tuple[int, int]]:
        """Each component's first virtual page and its number of pages."""
        firsts = [begin // self.table.page_size for begin in self.begins]
        return list(zip(firsts, self.table.counts.tolist(), strict=True))

    @property
    def extent(self) -> range:
        """The addresses from the first component's first page to the end of the last one's."""
        first, count = self.runs[-1]
        return range(self.begins[0], (first + count) * self.table.page_size)

    @cached_property
    def virtual_pages(self) -> Ints:
        return expand(np.array([first for first, _ in self.runs], np.int64), self.table.counts, 1)

    @cached_property
    def backing(self) -> Ints:
        backing = np.full(len(self.table), ANONYMOUS, np.int64)
        origins = set(zip(self.inodes, self.begins, strict=True))
        for mapping in self.mappings:
            if mapping.inode:
                bounds = np.array([mapping.start, mapping.end]) // self.table.page_size
                is_own = (mapping.inode, mapping.start - mapping.offset) in origins
                backing[slice(*self.virtual_pages.searchsorted(bounds))] = (
                    IMAGE_FILE if is_own else mapping.inode % 2**63
                )
        return backing

    def within(self, mappings: Sequence[Mapping]) -> "Placement":
        """Return the same placement for another process, which has these mappings."""
        size = self.table.page_size
        extent = self.extent
        holding = tuple(
            mapping
            for mapping in mappings
            if mapping.start < extent.stop
            and extent.start < mapping.end
            and any(
                mapping.start < (first + count) * size and first * size < mapping.end
                for first, count in self.runs
            )
        )
        return self if holding == self.mappings else replace(self, mappings=holding)

    def is_same_as(self, other: "Placement") -> bool:
        return self.table is other.table and self.begins == other.begins


@dataclass(eq=False)
class ProcessLayout:
    """The placements of all the images of a process."""

    boot: Placement
    apps: list[Placement]
    # All of the process's, unless it inherited the layout: then those that prove it.
    mappings: list[Mapping]
    is_inherited: bool = False
    warnings: list[str] = field(default_factory=list)
    takes_app_images: bool = True

    @property
    def placements(self) -> list[Placement]:
        return [self.boot, *self.apps]

    @cached_property
    def proof(self) -> tuple[str, ...]:
        """The strings that pick out of a child's maps the lines that ``inherited_by`` needs."""
        others = [m for each in self.placements for m in each.mappings if ".art" not in m.name]
        return (".art", SDM_SUFFIX, "memfd:", *(f"{mapping.start:08x}-" for mapping in others))

    def inherited_by(self, lines: list[Mapping]) -> "ProcessLayout | None":
        """A child's layout, if it has the same image mappings and no image of its own."""
        if not self._anchors <= {_origin(line) for line in lines}:
            return None
        if self._image_files_in(lines) != self._image_files:
            return None
        boot, *apps = (placement.within(lines) for placement in self.placements)
        return ProcessLayout(boot, apps, lines, is_inherited=True, warnings=self.warnings)

    @cached_property
    def _anchors(self) -> set[tuple[object, ...]]:
        return {
            _origin(mapping)
            for placement in self.placements
            for mapping in placement.mappings
            if any(mapping.start <= begin < mapping.end for begin in placement.begins)
        }

    @cached_property
    def _image_files(self) -> set[tuple[int, str]]:
        return self._image_files_in(self.mappings)

    def _image_files_in(self, mappings: Sequence[Mapping]) -> set[tuple[int, str]]:
        files = (
            (each.inode, each.name)
            for each in mappings
            if (".art" in each.name and image_name(each))
            or (SDM_SUFFIX in each.name and is_in_sdm(each) and may_hold_image(each))
        )
        return {file for file in files if self.takes_app_images or is_boot_file(file[1])}


def find_layout(
    target: Target, store: ImageStore, pid: int, mappings: list[Mapping]
) -> ProcessLayout:
    """Find a process's images from its whole maps."""
    find = headers_of_mapped_files if target.copies_what_is_read() else find_headers
    headers, faults = find(target, pid, mappings)
    boot_headers = [live for live in headers if not live.header.is_app_image]
    if not boot_headers and _runs_java(mappings):
        raise ProcessError(
            pid,
            "runs ART with no boot image, so it shares none of those pages; "
            "the log of its start (logcat) says why the image could not be loaded",
        )
    if not boot_headers:
        raise NotArtError(pid, "has no ART boot image mapped: it is not an ART process")
    files = ProcessFiles(target, pid, mappings)
    try:
        boot = _place(boot_headers, *store.boot_image(boot_headers, files)).within(mappings)
    except BadFileError as error:
        raise ProcessError(pid, f"cannot be measured: {error}") from error
    apps = []
    for live in headers:
        if live.header.is_app_image and store.takes_app_images:
            try:
                apps.append(_place([live], *store.app_image(live, boot.table, files)))
            except BadFileError as error:
                faults.append(error)
    return ProcessLayout(
        boot,
        [app.within(mappings) for app in apps],
        mappings,
        warnings=[
            f"an app image was left out: {fault}" for fault in faults if store.takes_app_images
        ],
        takes_app_images=store.takes_app_images,
    )


def _runs_java(mappings: Sequence[Mapping]) -> bool:
    """Return whether these are the mappings of an ART runtime that has started.

    Tools such as dex2oat have ART's library too, but never load that of the core classes.
    """
    names = {mapping.name.rpartition("/")[2] for mapping in mappings}
    return "libjavacore.so" in names and not names.isdisjoint({"libart.so", "libartd.so"})


def _place(headers: Sequence[LiveHeader], table: PageTable, found: list[FoundFile]) -> Placement:
    inodes = (0 if file.component.is_compressed else file.inode for file in found)
    return Placement(table, tuple(live.address for live in headers), tuple(inodes))


def _origin(mapping: Mapping) -> tuple[object, ...]:
    """Leaves out the end, which moves when the mapping is split."""
    return mapping.start, mapping.offset, mapping.inode, mapping.name
