"""Finds a zygote's heap and LinearAlloc, and tells which of their pages a child really has."""

from collections.abc import Callable, Sequence

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.objects import ARRAY_LENGTH
from pytest_imgdiag.capture.heap.native import NativeMemory
from pytest_imgdiag.capture.pointers import AddressRanges
from pytest_imgdiag.capture.spaces.heap_bounds import find_large_objects, read_zygote_space
from pytest_imgdiag.capture.spaces.linear_alloc_bounds import (
    find_dex_cache_arrays,
    find_record_arrays,
    whole_pages,
)
from pytest_imgdiag.capture.targets.base import Target
from pytest_imgdiag.columns import Ints
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.model import CapturedProcess, MappedImage, Mapping
from pytest_imgdiag.snapshot.spaces import Extent, SpaceBounds, SpaceTable
from pytest_imgdiag.snapshot.zygote_image import ZygoteImage


def find_spaces(
    target: Target,
    zygote: CapturedProcess,
    mappings: Sequence[Mapping],
    find_names: Callable[[Image], None],
) -> SpaceTable:
    """Return the table of the spaces of a zygote whose images have been read."""
    space, content = read_zygote_space(target, zygote, mappings)
    image = ZygoteImage(zygote, _table(zygote, SpaceBounds(space, [], [], [])), content)
    large_objects = find_large_objects(target, zygote, mappings, image.memory)
    native = NativeMemory(target, zygote.pid, mappings, image.pointer_size)
    writable = AddressRanges(each for each in mappings if each.permissions == "rw-p")
    records = _within(writable, find_record_arrays(image, native))
    caches = _within(writable, find_dex_cache_arrays(image, native))
    linear_alloc = whole_pages([*records, *caches], target.info.page_size)
    table = _table(zygote, SpaceBounds(space, large_objects, linear_alloc, caches))
    lacking = image.missing_dex_files
    find_names(image)
    table.dex_names = {name: image.dex_names[name] for name in lacking if name in image.dex_names}
    return table


def forget_absent_pages(mapped: MappedImage) -> None:
    """Take as absent the pages that cost a child nothing, or that it did not inherit."""
    table = mapped.table
    assert isinstance(table, SpaceTable)
    assert mapped.base
    is_absent = np.zeros(len(table), np.bool_)
    if not mapped.has_emulated_pages:
        # ART has written the whole of the zygote space, so there a page of zeros is a real one.
        begin, end = table.bounds.zygote_space
        may_be_untouched = (table.addresses < begin) | (table.addresses >= end)
        is_absent = ~pagemap.is_copied(mapped.pagemap)
        is_absent[_zero_pages(mapped, mapped.pages[may_be_untouched[mapped.pages]])] = True
    starts = np.array([span.begin for span in table.bounds.large_objects], np.int64)
    # Where the zygote has made a large object since the fork, the child has something else.
    slots = np.append(starts, starts + ARRAY_LENGTH)
    pages = table.pages_at(slots)
    is_other = is_absent[pages] | (mapped.words(slots) != mapped.base.words(slots))
    is_replaced = np.zeros(len(table.counts), np.bool_)
    is_replaced[table.components[pages[is_other]]] = True
    is_absent |= is_replaced[table.components]
    mapped.pagemap[is_absent], mapped.sharing[is_absent] = 0, 0
    if is_absent[mapped.pages].any():
        mapped.keep_pages(~is_absent[mapped.pages])


def _zero_pages(mapped: MappedImage, pages: Ints) -> Ints:
    """The kernel answers a read of an untouched page with one page of zeros that all share."""
    entries = mapped.pagemap[pages]
    shared: Ints = pages[pagemap.is_present(entries) & ~pagemap.is_private(entries)]
    return shared[~mapped.read_pages(shared).any(axis=1)] if len(shared) else shared


def _within(ranges: AddressRanges, spans: list[Extent]) -> list[Extent]:
    begins, ends = np.array(spans, np.int64).reshape(-1, 2).T
    is_inside = ranges.holds(begins) & ranges.holds(ends - 1)
    return [span for span, is_kept in zip(spans, is_inside, strict=True) if is_kept]


def _table(zygote: CapturedProcess, bounds: SpaceBounds) -> SpaceTable:
    try:
        return SpaceTable(zygote.boot_image.table, bounds)
    except ValueError as error:
        raise BadFileError(str(error)) from error
