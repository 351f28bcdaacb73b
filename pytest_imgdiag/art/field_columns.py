"""The fields at many addresses of an image's objects, with one look-up for all that are alike."""

import numpy as np

from pytest_imgdiag.art.fields import EMBEDDED_TABLES, Field
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.objects import ARRAY_LENGTH, WIDE_ARRAY_DATA
from pytest_imgdiag.columns import Ints, Labels, a_row_of_each, numbered

_WIDEST_ELEMENT = 8


def fields_at(image: Image, owners: Ints, addresses: Ints) -> tuple[Labels[Field], Ints]:
    """Return the field that covers each address, and that field's offset in its object.

    The ``Field`` of an element may have the index and offset of another of its array.
    """
    offsets = addresses - owners
    # Every object has the same header, and most changes are to its lock word.
    layouts, skipped = np.zeros_like(owners), np.zeros_like(owners)
    rest = np.flatnonzero(offsets >= ARRAY_LENGTH)
    layouts[rest], skipped[rest] = _layouts(image, owners[rest], offsets[rest])
    offsets -= skipped
    places, codes = numbered(layouts << 30 | offsets)
    rows = a_row_of_each(codes, len(places))
    fields: list[Field] = []
    last, end = None, 0
    for layout, owner, offset in zip(
        layouts[rows].tolist(), owners[rows].tolist(), offsets[rows].tolist(), strict=True
    ):
        if layout != last or offset >= end:
            field = image.classes.field_at(owner, offset)
            # That name also stands for the gaps between static fields.
            last, end = layout, 0 if field.name == EMBEDDED_TABLES else field.offset + field.size
        fields.append(field)
    starts = np.array([field.offset for field in fields], np.int64)
    return Labels.of(fields).at(codes), starts[codes] + skipped


def _layouts(image: Image, owners: Ints, offsets: Ints) -> tuple[Ints, Ints]:
    """A number that objects with the same fields share, and the bytes of elements to pass over."""
    words, rules = image.memory.words, image.size_rules
    classes = words(owners)
    in_body = offsets >= WIDE_ARRAY_DATA
    is_string = classes == rules.java_lang_string
    is_element = in_body & (is_string | (words(classes + image.layout["componentType"]) != 0))
    skipped = np.where(is_element, (offsets - WIDE_ARRAY_DATA) & -_WIDEST_ELEMENT, 0)
    # Mostly the class decides. A Class object has its own statics, and a String its own width.
    is_own = (classes == rules.java_lang_class) & (offsets >= image.layout.fixed_size)
    return np.where(is_own | (is_string & in_body), owners + 1, classes), skipped
