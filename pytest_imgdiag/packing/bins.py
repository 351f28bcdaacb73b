"""The bins into which dex2oat sorted an image's objects, and where a list will move them."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from itertools import takewhile

import numpy as np

from pytest_imgdiag.art.classes import MAX_HIERARCHY_DEPTH
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.objects import padded
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.art.records import ACC_FINAL, ACC_STATIC, FIELD_FLAGS
from pytest_imgdiag.columns import Flags, Ints, distinct, rows_of
from pytest_imgdiag.packing.grammar import Grammar, grammar_of

# 31c3daa15da, Android 11: ImageWriter::LayoutHelper places the classes in dex order, then the
# DexCaches, then what they refer to. Before it the order was that of hash tables.
_LAYOUT_HELPER_VERSION = 80

STRING = "dex2oat never moves a String"
INTERNAL = "dex2oat never moves the runtime's own arrays"
ONLY_CLASSES = "this grammar names only Class objects"
EXTENSION = "in a boot image extension, where dex2oat moves nothing"
EXTENSION_INSTANCE = "in a boot image extension, where dex2oat moves only Class objects"


class Bin(IntEnum):
    """ImageWriter's bins in address order. The known-dirty bin, which a list fills, comes first."""

    # These two are one bin, kMiscDirty, which is filled in this order.
    DEX_CACHE = 0
    MISC_DIRTY = 1
    CLASS_VERIFIED = 2
    REGULAR = 3
    CLASS_INITIALIZED = 4
    CLASS_INITIALIZED_FINAL_STATICS = 5
    STRING = 6
    INTERNAL_CLEAN = 7


class Bins:
    """The bin of each object of an image, as columns."""

    def __init__(self, paths: ImagePaths) -> None:
        self.paths = paths
        self.image = image = paths.image
        self.has_layout_helper = int(image.version) >= _LAYOUT_HELPER_VERSION
        self.is_class: Flags = image.objects.classes == image.size_rules.java_lang_class
        begins = [component.begin for component in image.components]
        # The index of each object's component, and each component's first row.
        self.components: Ints = np.searchsorted(begins, image.objects.addresses, "right") - 1
        self.first_rows: Ints = image.objects.addresses.searchsorted(begins)
        self._primary = list(
            takewhile(lambda part: not part.header.fields["boot_image_begin"], image.components)
        )
        self.is_primary: Flags = self.components < len(self._primary)

    @cached_property
    def natural(self) -> Ints:
        """The bin that each object belongs in unless it is listed."""
        image, classes = self.image, self.image.objects.classes
        bins = np.full(len(classes), Bin.REGULAR, np.int64)
        bins[classes == image.class_root("java.lang.Object")] = Bin.MISC_DIRTY
        bins[classes == image.class_root("java.lang.DexCache")] = (
            Bin.DEX_CACHE if self.has_layout_helper else Bin.MISC_DIRTY
        )
        bins[classes == image.size_rules.java_lang_string] = Bin.STRING
        bins[self.is_class] = self._class_bins()
        for part in self._by_component(bins):
            # Vtables and image roots look regular, but follow every class and String.
            if len(later := np.flatnonzero(part > Bin.REGULAR)):
                part[later[-1] + 1 :] = Bin.INTERNAL_CLEAN
        return bins

    @cached_property
    def is_listed(self) -> Flags:
        """The objects that a list put in the known-dirty bin when the image was built.

        No header records that bin. But without it the natural bins only rise through a component,
        and it is followed by a DexCache or a lock, so it ends where they last fall.
        """
        listed = np.zeros(len(self.natural), np.bool_)
        if grammar_of(self.image) is not None:
            parts = zip(self._by_component(self.natural), self.first_rows.tolist(), strict=True)
            for part, first in parts:
                falls = np.flatnonzero(np.diff(part) < 0)
                listed[first : first + falls.max(initial=-1) + 1] = True
        return listed

    @property
    def has_listed_offsets(self) -> bool:
        """Whether a list has shifted the offsets that Android 14's entries would be matched to."""
        return bool((self.is_listed & self.is_primary).any())

    @cached_property
    def primary_paths(self) -> ImagePaths:
        """The paths that dex2oat can follow: it knows no extension's classes when it needs them."""
        if len(self._primary) in (0, len(self.image.components)):
            return self.paths
        primary = Image(self._primary, abi=self.image.abi)
        primary.dex_names = self.image.dex_names
        return ImagePaths(primary)

    def obstacle(self, row: int, grammar: Grammar) -> str | None:
        """Why no entry of this grammar can move an object, or ``None`` if one can."""
        if self.natural[row] == Bin.STRING:
            return STRING
        if self.natural[row] == Bin.INTERNAL_CLEAN:
            return INTERNAL
        if grammar is Grammar.PATHS:
            return None if self.is_primary[row] else EXTENSION
        if self.is_class[row]:
            return None
        if grammar is Grammar.OFFSETS:
            return None if self.is_primary[row] else EXTENSION_INSTANCE
        return ONLY_CLASSES

    def _by_component(self, column: Ints) -> list[Ints]:
        return np.split(column, self.first_rows[1:])

    def _class_bins(self) -> Ints:
        image, words, classes = self.image, self.image.memory.words, self.image.class_addresses
        statuses = words(classes + image.layout["status"]) >> image.format.status_shift
        is_initialized = statuses - image.format.first_status == len(image.format.statuses) - 1
        flags = words(image.fields + FIELD_FLAGS) & (ACC_STATIC | ACC_FINAL)
        with_mutable_statics = distinct(words(image.fields[flags == ACC_STATIC]))
        return np.select(
            [~is_initialized, rows_of(with_mutable_statics, classes) >= 0],
            [Bin.CLASS_VERIFIED, Bin.CLASS_INITIALIZED],
            Bin.CLASS_INITIALIZED_FINAL_STATICS,
        )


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
