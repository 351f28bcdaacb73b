"""Finds a zygote's LinearAlloc by what points into it, since its mappings may have no names."""

import struct

import numpy as np

from pytest_imgdiag.art.records import FIELD_SIZE, MAX_FIELDS
from pytest_imgdiag.capture.heap.native import NativeMemory
from pytest_imgdiag.columns import block_runs, distinct, expand
from pytest_imgdiag.dex.dex_file import DEX_MAGICS
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.snapshot.spaces import Extent
from pytest_imgdiag.snapshot.zygote_image import ZygoteImage

# The magic, and the numbers of strings, types, prototypes, fields and methods.
_DEX_HEADER = struct.Struct("<8s48xI4xI4xI4xI4xI")
# For each of those: the DexCache's field, and whether an entry is a pointer or a reference.
_CACHES = (
    ("strings", False),
    ("resolvedTypes", False),
    ("resolvedMethodTypes", False),
    ("resolvedFields", True),
    ("resolvedMethods", True),
)
# DexCache::kDexCacheStringCacheSize and its like.
_HASHED_ENTRIES = 1024


def find_record_arrays(image: ZygoteImage, native: NativeMemory) -> list[Extent]:
    """Return the arrays of ArtFields and ArtMethods of the classes that the zygote has loaded."""
    shapes = dict.fromkeys(image.layout.field_arrays, (4, FIELD_SIZE))
    shapes[image.layout["methods"]] = (image.pointer_size, image.method_layout.size)
    arrays = [
        (array, *shape)
        for offset, shape in shapes.items()
        for array in image.pointers(image.heap_classes + offset).tolist()
        if array
    ]
    counts = native.numbers(array for array, _, _ in arrays)
    return [
        Extent(array, array + prefix_size + count * size)
        for (array, prefix_size, size), count in zip(arrays, counts, strict=True)
        if 0 < count <= MAX_FIELDS
    ]


def find_dex_cache_arrays(image: ZygoteImage, native: NativeMemory) -> list[Extent]:
    """Return the arrays that the zygote's DexCaches have outside its images."""
    arrays = _counted_arrays(image) if image.format.dex_cache_arrays else _arrays(image, native)
    slots, sizes = np.array(arrays, np.int64).reshape(-1, 2).T
    begins = image.pointers(slots)
    is_outside = (begins != 0) & (sizes > 0) & ~image.memory.holds(begins)
    return sorted(map(Extent, begins[is_outside].tolist(), (begins + sizes)[is_outside].tolist()))


def whole_pages(spans: list[Extent], page_size: int) -> list[Extent]:
    """Return the runs of pages that any of the spans touch."""
    begins, ends = np.array(spans, np.int64).reshape(-1, 2).T
    firsts = begins // page_size
    pages = distinct(expand(firsts, (ends - 1) // page_size + 1 - firsts))
    return [Extent(at * page_size, (at + count) * page_size) for at, count in block_runs(pages)]


def _counted_arrays(image: ZygoteImage) -> list[tuple[int, int]]:
    """Return each array's slot and bytes. Up to Android 11 a DexCache holds their lengths."""
    return [
        (
            cache.address + array.pointer_offset,
            image.memory.word(cache.address + array.count_offset)
            * (image.pointer_size if array.is_native else 4)
            * (1 + array.is_pairs),
        )
        for cache in image.dex_caches
        for array in image.format.dex_cache_arrays
    ]


def _arrays(image: ZygoteImage, native: NativeMemory) -> list[tuple[int, int]]:
    """Return each array's slot and bytes, which from Android 12 follow from the dex's header."""
    fields = image.classes.declared_fields(image.class_root("java.lang.DexCache"))
    offsets = {field.name: field.offset for field in fields if not field.is_static}
    if not {"dexFile", *dict(_CACHES)} <= offsets.keys():
        raise BadFileError("the fields of java.lang.DexCache are unknown")
    caches = np.array([cache.address for cache in image.dex_caches], np.int64)
    # The first member of a DexFile, after its vtable, is where the dex begins.
    dex_files = image.pointers(caches + offsets["dexFile"]) + image.pointer_size
    begins = native.numbers(dex_files.tolist(), image.pointer_size)
    headers = native.read((begin, _DEX_HEADER.size) for begin in begins)
    arrays = []
    for cache, (magic, *counts) in zip(caches, map(_DEX_HEADER.unpack, headers), strict=True):
        if not magic.startswith(DEX_MAGICS):
            continue
        for (name, is_native), count in zip(_CACHES, counts, strict=True):
            size = image.pointer_size if is_native else 4
            # A hashed entry has the index beside it. Android 14 may use a full array instead.
            arrays.append((cache + offsets[name], 2 * size * min(count, _HASHED_ENTRIES)))
            if f"{name}Array" in offsets:
                arrays.append((cache + offsets[f"{name}Array"], size * count))
    return arrays
