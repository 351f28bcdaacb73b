"""Bytes outside methods that ART's loader rewrites, besides relocating them."""

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.objects import LOCK_WORD, REFERENCE_SIZE
from pytest_imgdiag.columns import Flags, Ints, distinct, rows_holding
from pytest_imgdiag.metrics.measuring.pages import PageDiff

_OBJECT_HEADER = LOCK_WORD + 4


def rewritten_at_load(diff: PageDiff, differing: Ints) -> Flags:
    """Which of the addresses that differ from the image file are the loader's doing."""
    image = diff.index.image
    ranges = [*_fixed_ranges(image), *_redirected_strings(diff, differing)]
    starts, ends = np.array(sorted(set(ranges)), np.int64).T
    return rows_holding(starts, ends - starts, differing) >= 0


def _fixed_ranges(image: Image) -> list[tuple[int, int]]:
    ranges = []
    for component in image.components:
        ranges.append((component.begin, component.begin + len(component.header.raw)))
        if component.header.fields["boot_image_size"]:
            # Strings that an earlier image has interned are dropped, and metadata is released.
            sections = ("InternedStrings", "StringReferenceOffsets", "Metadata")
            ranges += [component.section_range(section) for section in sections]
    # A DexCache is bound to its dex file, and from Android 12 given its arrays.
    ranges += [_body(image, cache.address) for cache in image.dex_caches]
    if image.boot is not None:
        loaders = (image.class_addresses + image.layout["classLoader"]).tolist()
        ranges += [(slot, slot + REFERENCE_SIZE) for slot in loaders]
        ranges.append(_body(image, image.components[0].header.fields["image_roots"]))
    return [(start, end) for start, end in ranges if start < end]


def _body(image: Image, address: int) -> tuple[int, int]:
    return address + _OBJECT_HEADER, address + int(
        image.objects.sizes[image.objects.row_at(address)]
    )


def _redirected_strings(diff: PageDiff, differing: Ints) -> list[tuple[int, int]]:
    """References that now lead to an equal String, the one that was interned first."""
    image = diff.index.image
    string_class = image.class_root("java.lang.String")
    slots = distinct(differing[image.objects.rows_holding(differing) >= 0] & ~3)
    slots = slots[image.memory.words(image.memory.words(slots)) == string_class]
    now = diff.after.view(np.uint32)[diff.positions(slots) // 4]
    listed = _string_reference_slots(image)
    redirected = []
    for slot, reference in zip(slots.tolist(), now.tolist(), strict=True):
        target = diff.relocation.to_file(reference)
        if target is None:
            is_equal = slot in listed and reference != 0
        else:
            is_equal = image.memory.word(target) == string_class and (
                image.classes.string(target) == image.classes.string(image.memory.word(slot))
            )
        if is_equal:
            redirected.append((slot, slot + REFERENCE_SIZE))
    return redirected


def _string_reference_slots(image: Image) -> set[int]:
    """An app image lists the slots that may be redirected, also to Strings in the heap."""
    component = image.components[0]
    entries = np.arange(*component.section_range("StringReferenceOffsets"), 8)
    slots = component.begin + image.memory.words(entries) + image.memory.words(entries + 4)
    return set(slots.tolist())
