"""Finds the images in a process's memory. Names are only hints: the header's magic decides."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.header import MAGIC, MAX_HEADER_SIZE, ImageHeader, read_header
from pytest_imgdiag.art.loading.file_source import plain_name
from pytest_imgdiag.capture.targets.base import ReadBlocks, Target
from pytest_imgdiag.capture.targets.procfs import ProcessError, content_of, proc_path
from pytest_imgdiag.columns import round_up
from pytest_imgdiag.errors import BadFileError, MeasurementError
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.model import Mapping

# References are 32 bits wide, so every image lies below this.
LOW_MEMORY = 1 << 32
# In one mapping. It bounds the time spent on the heap of a process that is not ART.
MAX_SCANNED_PAGES = 1 << 15
SDM_SUFFIX = ".sdm"

# The JIT zygote maps this over the ArtMethods. It is no image file.
_SHARED_METHODS = "boot-image-methods.art"
_IMAGE_NAME = re.compile(r"(?:\[anon:dalvik-|/dev/ashmem/dalvik-|/memfd:)?(.*\.art)\]?")
_VERSIONED_MAGIC = re.compile(MAGIC + rb"\d{3}\0")


class LiveHeader(NamedTuple):
    """A header as the loader left it, and the mapping that holds it."""

    address: int
    header: ImageHeader
    mapping: Mapping

    @property
    def end(self) -> int:
        return self.address + self.header.image_size


def image_name(mapping: Mapping) -> str | None:
    """The image file, or ART's location for it, that a mapping is named after."""
    named = _IMAGE_NAME.fullmatch(mapping.name)
    return named[1] if named and not named[1].endswith(_SHARED_METHODS) else None


def find_headers(
    target: Target, pid: int, mappings: Sequence[Mapping]
) -> tuple[list[LiveHeader], list[BadFileError]]:
    """Every image header in the process, in address order, and the faults of app images'."""
    search = _HeaderSearch(target, pid)
    regions = [mapping for mapping in mappings if may_hold_image(mapping)]
    search.probe((region.start, region) for region in regions)
    # Anonymous neighbours merge, so one mapping can hold several components and holes.
    merged = [region for region in regions if region.start in search.found]
    search.walk()
    search.scan(merged)
    files = {(mapping.inode, mapping.name) for mapping in mappings if is_image_file(mapping)}
    if len(search.found) < max(len(files), 1):
        search.scan(region for region in regions if not region.name)
    search.check_pagemap_units()
    return sorted(search.found.values(), key=lambda found: found.address), search.faults


def is_image_file(mapping: Mapping) -> bool:
    """Whether it maps a part of an ``.art`` file: the content, or the live bitmap."""
    return bool(mapping.inode and image_name(mapping)) and not mapping.name.startswith(
        "/dev/ashmem"
    )


def is_in_sdm(mapping: Mapping) -> bool:
    """Tell whether a mapping is of a zip that holds an app's compiled files (from Android 16)."""
    return mapping.name.endswith(SDM_SUFFIX) or f"{SDM_SUFFIX}!/" in mapping.name


def may_hold_image(mapping: Mapping) -> bool:
    is_private_data = mapping.permissions.startswith("rw") and mapping.permissions.endswith("p")
    if not is_private_data or mapping.end > LOW_MEMORY:
        return False
    if mapping.inode and mapping.offset:
        return is_in_sdm(mapping)
    is_unnamed = not mapping.name or (mapping.deleted and not mapping.name.startswith("/dev/"))
    return is_unnamed or image_name(mapping) is not None


class _HeaderSearch:
    def __init__(self, target: Target, pid: int) -> None:
        self._target = target
        self._pid = pid
        self._page_size = target.info.page_size
        self._has_emulated_pages = target.info.emulates_page_size
        self._tried: set[int] = set()
        self.found: dict[int, LiveHeader] = {}
        self.faults: list[BadFileError] = []

    def probe(self, places: Iterable[tuple[int, Mapping]]) -> None:
        """Look at these addresses. An absent anonymous page is not read: that would create it."""
        untried = {address: region for address, region in places if address not in self._tried}
        # An emulated page looks absent while it is in swap.
        resident = (
            set(untried)
            if self._has_emulated_pages
            else self._resident([(address // self._page_size, 1) for address in untried])
        )
        self._read_headers(
            {at: region for at, region in untried.items() if region.inode or at in resident}
        )
        self._tried.update(untried)

    def walk(self) -> None:
        """Go from each header to the page after its image."""
        while places := [
            (following, found.mapping)
            for found in self.found.values()
            if (following := round_up(found.end, self._page_size)) < found.mapping.end
            and following not in self._tried
        ]:
            self.probe(places)

    def scan(self, regions: Iterable[Mapping]) -> None:
        """Look at each resident page that no known image covers."""
        for region in regions:
            resident = self._resident(self._uncovered(region))
            addresses = sorted(resident - self._tried)[:MAX_SCANNED_PAGES]
            self._read_headers(dict.fromkeys(addresses, region))

    def check_pagemap_units(self) -> None:
        """Refuse an emulator whose page maps are in other units than its pages.

        Headers were just read, so each emulated page of one is present and has no frame.
        """
        if not (self._has_emulated_pages and self.found):
            return
        runs = [(address // self._page_size, 1) for address in self.found]
        entries = np.frombuffer(self._read("pagemap", pagemap.ENTRY_SIZE, runs), np.uint64)
        if pagemap.has(entries, pagemap.LOCATION).any() or not pagemap.is_present(entries).any():
            raise MeasurementError(
                f"this x86 kernel emulates {self._page_size >> 10} KiB pages but keeps its page "
                "maps in 4 KiB units; use a newer emulator image, or one with 4 KiB pages"
            )

    def _uncovered(self, region: Mapping) -> list[tuple[int, int]]:
        inside = sorted(
            (at, found.end) for at, found in self.found.items() if found.mapping == region
        )
        starts = [region.start, *(round_up(end, self._page_size) for _, end in inside)]
        ends = [*(address for address, _ in inside), region.end]
        return [
            (start // self._page_size, (end - start) // self._page_size)
            for start, end in zip(starts, ends, strict=True)
            if start < end
        ]

    def _resident(self, runs: list[tuple[int, int]]) -> set[int]:
        if not runs:
            return set()
        entries = np.frombuffer(self._read("pagemap", pagemap.ENTRY_SIZE, runs), np.uint64)
        pages = np.concatenate([np.arange(first, first + count) for first, count in runs])
        return set((pages[pagemap.is_populated(entries)] * self._page_size).tolist())

    def _read_headers(self, places: dict[int, Mapping]) -> None:
        if not places:
            return
        self._tried.update(places)
        runs = [(address // MAX_HEADER_SIZE, 1) for address in places]
        data = self._read("mem", MAX_HEADER_SIZE, runs)
        for row, (address, region) in enumerate(places.items()):
            if _VERSIONED_MAGIC.match(data, row * MAX_HEADER_SIZE):
                self._add(
                    address, data[row * MAX_HEADER_SIZE : (row + 1) * MAX_HEADER_SIZE], region
                )

    def _add(self, address: int, raw: bytes, region: Mapping) -> None:
        name = image_name(region)
        try:
            header = read_header(raw, name or f"the image at {address:#x}")
        except BadFileError as error:
            if name is None or plain_name(name).startswith("boot"):
                raise ProcessError(self._pid, f"cannot be measured: {error}") from error
            self.faults.append(error)
        else:
            self.found[address] = LiveHeader(address, header, region)

    def _read(self, name: str, block_size: int, runs: list[tuple[int, int]]) -> bytes:
        (result,) = self._target.read([ReadBlocks(proc_path(self._pid, name), block_size, runs)])
        return content_of(self._pid, result)
