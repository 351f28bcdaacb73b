"""Where objects hold references to other objects."""

from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.classes import MAX_HIERARCHY_DEPTH
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.objects import ARRAY_DATA, REFERENCE_SIZE
from pytest_imgdiag.art.records import ACC_ABSTRACT, ACC_INTERFACE
from pytest_imgdiag.columns import NO_INTS, Flags, Ints, distinct, expand, round_up


class Runs(NamedTuple):
    """Runs of adjacent slots: the row of the object, the first slot's address and their number."""

    rows: Ints
    starts: Ints
    counts: Ints


class References(NamedTuple):
    """Every reference slot but the class word, null or not, in address order."""

    rows: Ints
    slots: Ints
    # By object: part of its class hierarchy is in a missing component, so slots may be lacking.
    is_incomplete: Flags


def reference_slots(image: Image) -> References:
    """The reference fields, static fields and array elements of all objects."""
    instance_runs, is_incomplete = _instance_fields(image)
    parts = (*instance_runs, _static_fields(image), _array_elements(image))
    rows, starts, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
    _check_inside(image, Runs(rows, starts, counts), REFERENCE_SIZE)
    order = np.argsort(starts, kind="stable")
    slots = expand(starts[order], counts[order], REFERENCE_SIZE)
    return References(np.repeat(rows[order], counts[order]), slots, is_incomplete)


def embedded_tables(image: Image) -> Runs:
    """The ImTable pointer and the vtable that follow the fixed part of an instantiable class."""
    words, layout, classes = image.memory.words, image.layout, image.class_addresses
    is_array = words(classes + layout["componentType"]) != 0
    is_concrete = words(classes + layout["accessFlags"]) & (ACC_INTERFACE | ACC_ABSTRACT) == 0
    is_primitive = words(classes + layout["primitiveType"]) & 0xFFFF != 0
    has_tables = is_array | (is_concrete & ~is_primitive)
    tables = round_up(layout.fixed_size + 4, image.pointer_size)
    runs = Runs(
        image.objects.rows_at(classes),
        classes + np.where(has_tables, tables, layout.fixed_size),
        np.where(has_tables, 1 + words(classes + layout.fixed_size), 0),
    )
    _check_inside(image, runs, image.pointer_size)
    return runs


def _check_inside(image: Image, runs: Runs, slot_size: int) -> None:
    addresses = image.objects.addresses[runs.rows]
    outside = runs.starts + runs.counts * slot_size > addresses + image.objects.sizes[runs.rows]
    # An array that is shorter than its own header has a count below 0.
    outside |= runs.counts < 0
    if outside.any():
        address = int(addresses[outside][0])
        raise image.component_at(address).damage(f"the object at {address:#x} overruns its size")


def _instance_fields(image: Image) -> tuple[list[Runs], Flags]:
    memory, layout, objects = image.memory, image.layout, image.objects
    reference_class = image.class_root("java.lang.ref.Reference")
    is_incomplete = objects.class_is_missing.copy()
    runs = [Runs(NO_INTS, NO_INTS, NO_INTS)]
    # Climb all hierarchies at once, by class rather than by object.
    owners = distinct(objects.classes)
    class_rows = np.searchsorted(owners, objects.classes)
    for _ in range(MAX_HIERARCHY_DEPTH):
        parents = memory.words(owners + layout["superClass"])
        if not parents.any():
            break
        is_cut = (parents != 0) & ~memory.holds(parents)
        # The collector treats Reference.referent apart, so the count leaves it out.
        counts = memory.words(owners + layout["numReferenceInstanceFields"])
        counts = np.where((parents == 0) | is_cut, 0, counts + (owners == reference_class))
        offsets = (memory.words(parents + layout["objectSize"]) + 3) & ~3
        if counts.any():
            rows = np.flatnonzero(counts[class_rows])
            starts = objects.addresses[rows] + offsets[class_rows[rows]]
            runs.append(Runs(rows, starts, counts[class_rows[rows]]))
        if is_cut.any():
            is_incomplete |= is_cut[class_rows]
        owners = parents
    return runs, is_incomplete


def _static_fields(image: Image) -> Runs:
    tables = embedded_tables(image)
    counts = image.memory.words(image.class_addresses + image.layout["numReferenceStaticFields"])
    return Runs(tables.rows, tables.starts + tables.counts * image.pointer_size, counts)


def _array_elements(image: Image) -> Runs:
    words, objects = image.memory.words, image.objects
    elements = words(objects.classes + image.layout["componentType"])
    rows = np.flatnonzero(elements)
    rows = rows[words(elements[rows] + image.layout["primitiveType"]) & 0xFFFF == 0]
    counts = (objects.sizes[rows] - ARRAY_DATA) // REFERENCE_SIZE
    return Runs(rows, objects.addresses[rows] + ARRAY_DATA, counts)
