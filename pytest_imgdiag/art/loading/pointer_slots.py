"""Every word of an image that ART's loader relocates, found by structure and never by value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.class_layout import CLASS_ROOT_NAMES
from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.objects import ARRAY_DATA, ARRAY_LENGTH, WIDE_ARRAY_DATA
from pytest_imgdiag.art.records import ACC_ABSTRACT, ACC_NATIVE, ACCESS_FLAGS, DATA
from pytest_imgdiag.art.references import embedded_tables, reference_slots
from pytest_imgdiag.columns import NO_INTS, Ints, distinct, expand, rows_of

# Executable.artMethod and FieldVarHandle.artField.
_NATIVE_HANDLE = 24
_HASH_SET_HEAD = 40
_HASH_SET_BUCKETS = 8


class PointerSlots(NamedTuple):
    """The addresses of the u32 words to relocate. A pointer in a file fits its low word."""

    exact: Ints
    # Words whose meaning is defined in a missing component. Any of them may be a pointer.
    undetermined: Ints


def pointer_slots(image: Image) -> PointerSlots:
    references = reference_slots(image)
    pointer_arrays = _pointer_arrays(image)
    exact = [
        image.objects.addresses,
        references.slots,
        *_class_pointers(image),
        _elements(image, pointer_arrays),
        _native_handles(image),
        image.fields,
        *_method_pointers(image, image.methods),
        *_dex_cache_arrays(image),
    ]
    undetermined = [NO_INTS]
    for component in image.components:
        if component.file is not None:
            exact += _native_tables(image, component)
        if not image.format.dex_cache_arrays:
            # Only app images that the runtime wrote have these, in a shape that changes often.
            undetermined.append(np.arange(*component.section_range("DexCacheArrays"), 4))
    if (image.boot or image).missing_components:
        rows = np.flatnonzero(references.is_incomplete)
        objects = image.objects
        undetermined.append(expand(objects.addresses[rows] + 8, objects.sizes[rows] // 4 - 2, 4))
        # Any array of that type may be the vtable of a class that is missing.
        is_alike = objects.classes == objects.classes[pointer_arrays].max(initial=0)
        is_alike[pointer_arrays] = False
        undetermined.append(_elements(image, np.flatnonzero(is_alike)))
    slots = PointerSlots(np.concatenate(exact), np.concatenate(undetermined))
    if ((slots.exact < image.begin) | (slots.exact >= image.components[-1].end)).any():
        raise image.components[0].damage("a table of pointers lies outside the image")
    return slots


def _class_pointers(image: Image) -> Iterator[Ints]:
    layout = image.layout
    for offset in (*layout.field_arrays, layout["methods"], layout.offsets.get("dexCacheStrings")):
        if offset is not None:
            yield image.class_addresses + offset
    tables = embedded_tables(image)
    yield expand(tables.starts, tables.counts, image.pointer_size)


def _pointer_arrays(image: Image) -> Ints:
    """Rows of the ``int[]`` or ``long[]`` that are vtables or interface method tables."""
    words, objects, classes = image.memory.words, image.objects, image.class_addresses
    if_tables = objects.rows_at(distinct(words(classes + image.layout["ifTable"])))
    if_tables = if_tables[if_tables >= 0]
    if (objects.classes[if_tables] != image.class_root("java.lang.Object[]")).any():
        raise image.components[0].damage("a class's interface table is not an array")
    # An IfTable alternates an interface and its methods.
    pair_counts = (objects.sizes[if_tables] - ARRAY_DATA) // 8
    method_arrays = words(expand(objects.addresses[if_tables] + ARRAY_DATA + 4, pair_counts, 8))
    vtables = words(classes + image.layout["vtable"])
    rows = objects.rows_at(distinct(np.concatenate((vtables, method_arrays))))
    return rows[rows >= 0]


def _elements(image: Image, array_rows: Ints) -> Ints:
    data = WIDE_ARRAY_DATA if image.pointer_size == 8 else ARRAY_DATA
    addresses, sizes = image.objects.addresses[array_rows], image.objects.sizes[array_rows]
    lengths = image.memory.words(addresses + ARRAY_LENGTH)
    lengths = np.clip((sizes - data) // image.pointer_size, 0, lengths)
    return expand(addresses + data, lengths, image.pointer_size)


def _native_handles(image: Image) -> Ints:
    objects = image.objects
    executables = ("java.lang.reflect.Constructor", "java.lang.reflect.Method")
    slots = [
        objects.addresses[objects.classes == image.class_root(name)] + _NATIVE_HANDLE
        for name in executables
    ]
    # The field VarHandles are class roots too, but their indexes move between releases.
    fields = np.concatenate((image.boot.fields, image.fields)) if image.boot else image.fields
    later_roots = distinct(image.class_roots[len(CLASS_ROOT_NAMES) :])
    sizes = image.memory.words(later_roots + image.layout["objectSize"])
    for klass in later_roots[sizes == _NATIVE_HANDLE + 8]:
        handles = objects.addresses[objects.classes == klass] + _NATIVE_HANDLE
        art_fields = image.memory.words(handles)
        if (rows_of(fields, art_fields[image.memory.holds(art_fields)]) >= 0).all():
            slots.append(handles[image.memory.words(handles + 4) == 0])
    return np.concatenate(slots)


def _method_pointers(image: Image, methods: Ints) -> Iterator[Ints]:
    layout = image.method_layout
    yield methods
    for name in image.format.method_pointers:
        if name == DATA and image.format.data_is_code_item:
            flags = image.memory.words(methods + layout[ACCESS_FLAGS])
            is_runtime_method = image.memory.words(methods) == 0
            has_no_code = is_runtime_method | (flags & (ACC_NATIVE | ACC_ABSTRACT) != 0)
            yield methods[has_no_code] + layout[DATA]
        else:
            yield methods + layout[name]


def _dex_cache_arrays(image: Image) -> Iterator[Ints]:
    word = image.memory.word
    for cache in image.dex_caches:
        # Not the section alone: Android 10 puts an app's pre-resolved strings just before it.
        begin, end = cache.component.begin, cache.component.end
        for array in image.format.dex_cache_arrays:
            yield np.array([cache.address + array.pointer_offset])
            stride = (image.pointer_size if array.is_native else 4) << array.is_pairs
            start = word(cache.address + array.pointer_offset)
            if begin <= start < end:
                stop = start + stride * word(cache.address + array.count_offset)
                yield np.arange(start, min(stop, end), stride)


def _native_tables(image: Image, component: Component) -> Iterator[Ints]:
    yield component.begin + np.array(component.header.address_offsets())
    runtime_methods = np.arange(
        *component.section_range("RuntimeMethods"), image.method_layout.size
    )
    yield from _method_pointers(image, runtime_methods)
    for section in ("ImTables", "IMTConflictTables", "JniStubMethods"):
        yield np.arange(*component.section_range(section), image.pointer_size)
    for section in ("InternedStrings", "ClassTable"):
        head, end = component.section_range(section)
        while head + _HASH_SET_HEAD <= end:
            buckets = head + _HASH_SET_HEAD
            head = buckets + 4 * image.memory.word(head + _HASH_SET_BUCKETS)
            if head > end:
                raise component.damage(f"its {section} section is too short for its buckets")
            yield np.arange(buckets, head, 4)
