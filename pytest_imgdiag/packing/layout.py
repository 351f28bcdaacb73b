"""Where dex2oat will put each object, given the listed objects and their sort keys."""

from collections.abc import Mapping

import numpy as np

from pytest_imgdiag.art.classes import MAX_HIERARCHY_DEPTH
from pytest_imgdiag.art.header import OBJECT_ALIGNMENT
from pytest_imgdiag.columns import Ints
from pytest_imgdiag.packing.bins import Bin, Bins


def padded(sizes: Ints) -> Ints:
    """The room that objects of these sizes take."""
    return -(-sizes // OBJECT_ALIGNMENT) * OBJECT_ALIGNMENT


def rebuilt_addresses(bins: Bins, keys: Mapping[int, int], chance: np.random.Generator) -> Ints:
    """The new address of every object. ``keys`` has the sort key of each listed row.

    Listed objects go to the front of their component, and the others close up in their order.
    Chance decides what depends on the order of dex2oat's walk: how objects of one key lie, unless
    they are classes, and where in its bin an object lands that is no longer listed.
    """
    objects = bins.image.objects
    places = np.arange(len(objects), dtype=np.float64)

    released = np.flatnonzero(bins.is_listed)
    slots = bins.components * (len(Bin) + 1) + np.where(bins.is_listed, 0, bins.natural + 1)
    homes = slots[released] + bins.natural[released] + 1
    places[released] = (
        chance.integers(slots.searchsorted(homes), slots.searchsorted(homes, "right") + 1) - 0.75
    )

    listed = np.array(list(keys), np.int64)
    ties = (chance.random(len(listed)), *_class_order(bins, listed))
    listed = listed[np.lexsort((*ties, np.array(list(keys.values()), np.int64)))]
    places[listed] = bins.first_rows[bins.components[listed]] - np.linspace(0.5, 0.1, len(listed))

    order = np.argsort(places, kind="stable")
    sizes = padded(objects.sizes)[order]
    offsets = np.cumsum(sizes) - sizes
    # Objects never leave their component, so each component keeps its range of rows.
    firsts = bins.first_rows[bins.components]
    addresses = np.empty_like(offsets)
    addresses[order] = objects.addresses[firsts] + offsets - offsets[firsts]
    return addresses


def _class_order(bins: Bins, rows: Ints) -> tuple[Ints, ...]:
    """Sort keys, weakest first, that put classes first and in the order of LayoutHelper."""
    if not bins.has_layout_helper:
        return ()
    image, words, is_class = bins.image, bins.image.memory.words, bins.is_class[rows]
    elements = np.where(is_class, image.objects.addresses[rows], 0)
    dimensions = np.zeros_like(elements)
    for _ in range(MAX_HIERARCHY_DEPTH):
        inner = words(elements + image.layout["componentType"])
        if not inner.any():
            break
        elements, dimensions = np.where(inner, inner, elements), dimensions + (inner != 0)
    dex_caches = words(elements + image.layout["dexCache"])
    dex_files = np.zeros_like(elements)
    for number, cache in enumerate(image.dex_caches, 1):
        dex_files[dex_caches == cache.address] = number
    class_defs = np.where(
        dex_files,
        words(elements + image.layout["dexClassDefIndex"]),
        words(elements + image.layout["primitiveType"]) & 0xFFFF,
    )
    return dimensions, class_defs, dex_files, (~is_class).astype(np.int64)
