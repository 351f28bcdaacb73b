"""The fields of a class whose dex is missing, typed from their offsets alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_imgdiag.art.fields import ANY_REFERENCE, UNNAMED, Field
from pytest_imgdiag.art.objects import LOCK_WORD, REFERENCE_SIZE, STRING_COUNT, STRING_HASH
from pytest_imgdiag.columns import round_up

if TYPE_CHECKING:
    from pytest_imgdiag.art.image import Image

_TYPES_BY_SIZE = {8: "J", 4: "I", 2: "S", 1: "B"}
# Fields that ART's own code depends on, so that they have their names even without core-oj.
_MIRRORED_FIELDS = {
    "java.lang.Object": {0: "shadow$_klass_", LOCK_WORD: "shadow$_monitor_"},
    "java.lang.String": {STRING_COUNT: "count", STRING_HASH: "hash"},
}


def unnamed_fields(image: Image, klass: int, records: list[tuple[bool, int, int]]) -> list[Field]:
    """``records`` holds each field's staticness, offset and dex index, sorted."""
    owner, layout, word = image.classes.name(klass), image.layout, image.memory.word
    known = _MIRRORED_FIELDS.get(owner, {})
    if klass == image.size_rules.java_lang_class:
        known = {offset: name for name, offset in layout.offsets.items()}
    fields = []
    for is_static, size_name, count_name in (
        (False, "objectSize", "numReferenceInstanceFields"),
        (True, "classSize", "numReferenceStaticFields"),
    ):
        own = [(offset, index) for static, offset, index in records if static == is_static]
        references = word(klass + layout[count_name])
        references += not is_static and owner == "java.lang.ref.Reference"
        # References come first, though a small field may fill the gap before them.
        first = round_up(own[0][0], REFERENCE_SIZE) if own else 0
        ends = [*(offset for offset, _ in own[1:]), word(klass + layout[size_name])]
        for (offset, index), end in zip(own, ends, strict=False):
            is_reference = 0 <= offset - first < references * REFERENCE_SIZE
            name = None if is_static else known.get(offset)
            field_type = ANY_REFERENCE if is_reference else _widest_type(offset, end)
            fields.append(
                Field(owner, name or f"{UNNAMED}field{index}", field_type, offset, is_static)
            )
    return fields


def _widest_type(offset: int, end: int) -> str:
    # Fields are aligned to their size. Class and String record no instance size.
    room = end - offset if end > offset else 4
    return next(kind for size, kind in _TYPES_BY_SIZE.items() if size <= room and not offset % size)
