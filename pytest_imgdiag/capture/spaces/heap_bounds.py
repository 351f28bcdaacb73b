"""Finds a zygote's heap: the zygote space, and the large objects that it refers to."""

from collections.abc import Sequence

import numpy as np

from pytest_imgdiag.art import lock_word
from pytest_imgdiag.art.objects import LOCK_WORD
from pytest_imgdiag.art.zygote_space import non_moving_begin
from pytest_imgdiag.capture.heap.reader import (
    NON_MOVING_CAPACITY,
    end_of_oat_files,
    large_object_classes,
    space_name,
)
from pytest_imgdiag.capture.pointers import AddressRanges
from pytest_imgdiag.capture.targets.base import ReadBlocks, Target
from pytest_imgdiag.capture.targets.procfs import ProcessError, content_of, proc_path
from pytest_imgdiag.columns import Bytes, Ints, block_runs, distinct, round_up
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.heap import LARGE_OBJECT, ZYGOTE, ProcessMemory
from pytest_imgdiag.snapshot.model import CapturedProcess, Mapping
from pytest_imgdiag.snapshot.spaces import ADDRESS_LIMIT, Extent

# Heap::kMinLargeObjectThreshold, on pages of 4 KiB.
_LEAST_LARGE_OBJECT = 12 << 10


def named_zygote_space(mappings: Sequence[Mapping]) -> Extent | None:
    """Return the zygote space, if the kernel shows the names that ART gives its mappings."""
    named = [mapping for mapping in mappings if space_name(mapping) == ZYGOTE]
    return Extent(named[0].start, named[-1].end) if named else None


def read_zygote_space(
    target: Target, zygote: CapturedProcess, mappings: Sequence[Mapping]
) -> tuple[Extent, Bytes]:
    """Return the bounds of the zygote space, and its pages."""
    page_size = target.info.page_size
    named = named_zygote_space(mappings)
    begin, end = named or _data_after(end_of_oat_files(zygote.boot_image), mappings)
    pages, content = _read_populated(target, zygote.pid, np.arange(begin, end, page_size))
    if not named:
        end = non_moving_begin(pages, content, zygote.boot_image.image.pointer_size) or begin
    if begin == end:
        raise ProcessError(zygote.pid, "has no zygote space, which ART makes at its first fork")
    whole = np.zeros(((end - begin) // page_size, page_size), np.uint8)
    whole[(pages[pages < end] - begin) // page_size] = content[pages < end]
    return Extent(begin, end), whole


def find_large_objects(
    target: Target, zygote: CapturedProcess, mappings: Sequence[Mapping], inherited: ProcessMemory
) -> list[Extent]:
    """Return the pages of each large object that the images or the zygote space refer to.

    No mapping tells them apart: on a 64-bit phone, one mapping holds an app's own as well.
    """
    size, words = target.info.page_size, inherited.all_words
    pages = distinct(words[words % size == 0]).astype(np.int64)
    possible = AddressRanges(filter(may_hold_large_objects, mappings))
    pages = pages[possible.holds(pages) & ~inherited.holds(pages)]
    pages, content = _read_populated(target, zygote.pid, pages)
    memory = ProcessMemory(zygote, pages, content)
    starts = pages[np.isin(memory.words(pages), large_object_classes(memory))]
    sizes = memory.size_rules.sizes(starts, memory.words(starts))
    is_large = (sizes >= _LEAST_LARGE_OBJECT) & possible.holds(starts + sizes - 1)
    # Where ART marks those of the first fork, an unmarked one is of later and in no older child.
    is_marked = is_large & lock_word.is_marked(memory.words(starts + LOCK_WORD))
    is_kept = is_marked if is_marked.any() else is_large
    found: list[Extent] = []
    for begin, length in zip(starts[is_kept].tolist(), sizes[is_kept].tolist(), strict=True):
        if not found or found[-1].end <= begin:
            found.append(Extent(begin, round_up(begin + length, size)))
    return found


def may_hold_large_objects(mapping: Mapping) -> bool:
    is_likely = not mapping.name or space_name(mapping) == LARGE_OBJECT
    return is_likely and mapping.permissions == "rw-p" and mapping.end <= ADDRESS_LIMIT


def _data_after(address: int, mappings: Sequence[Mapping]) -> Extent:
    """Return the first unnamed, writable memory from an address on, however it is split."""
    begin = end = 0
    for mapping in mappings:
        is_data = mapping.permissions == "rw-p" and not mapping.name
        if is_data and mapping.end > address and (not end or mapping.start == end):
            begin, end = begin or max(mapping.start, address), mapping.end
    return Extent(begin, max(min(end, address + NON_MOVING_CAPACITY), begin))


def _read_populated(target: Target, pid: int, pages: Ints) -> tuple[Ints, Bytes]:
    """Read those of the pages that hold something: reading an absent one would map it."""
    size = target.info.page_size

    def read(name: str, block_size: int) -> bytes:
        request = ReadBlocks(proc_path(pid, name), block_size, block_runs(pages // size))
        return content_of(pid, *target.read([request])) if len(pages) else b""

    # An emulated page map shows a page in swap as absent.
    if not target.info.emulates_page_size:
        entries = np.frombuffer(read("pagemap", pagemap.ENTRY_SIZE), np.uint64)
        pages = pages[pagemap.is_populated(entries)]
    return pages, np.frombuffer(read("mem", size), np.uint8).reshape(-1, size)
