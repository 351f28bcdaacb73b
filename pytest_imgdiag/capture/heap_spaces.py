"""Tells the spaces of ART's heap among a process's mappings."""

import re
from collections.abc import Iterator, Sequence

from pytest_imgdiag.art.columns import round_up
from pytest_imgdiag.capture.heap_model import (
    ADDRESS_LIMIT,
    LARGE_OBJECT,
    MAIN,
    NON_MOVING,
    ZYGOTE,
    Area,
)
from pytest_imgdiag.capture.snapshot import MappedImage, Mapping

# [anon:dalvik-main space (region space)], and up to Android 9 /dev/ashmem/dalvik-main space.
_NAMED = re.compile(r"(?:\[anon(?:_shmem)?:|/dev/ashmem/|/memfd:)dalvik-(.*?)\]?")
_SPACES = {
    **dict.fromkeys(("main space", "main space 1", "main space (region space)"), MAIN),
    **dict.fromkeys(("Bump pointer space", "Bump pointer space 1", "Bump pointer space 2"), MAIN),
    "zygote space": ZYGOTE,
    "non moving space": NON_MOVING,
    **dict.fromkeys(
        ("large object space allocation", "free list large object space"), LARGE_OBJECT
    ),
}
# Heap::kDefaultNonMovingSpaceCapacity. The zygote space is cut from its start.
_NON_MOVING_CAPACITY = 64 << 20


def find_spaces(mappings: Sequence[Mapping], images: Sequence[MappedImage]) -> list[Area]:
    """By address. The boot image is ``images[0]``.

    Where the kernel does not name mappings, the non-moving space is what follows the boot image and
    the main space is the largest of the rest. Any other may hold large objects, or something else.
    """
    low = [m for m in mappings if m.end <= ADDRESS_LIMIT and m.permissions.startswith("rw-")]
    names = [(mapping, _NAMED.fullmatch(mapping.name)) for mapping in low]
    if any(name for _, name in names):
        return [
            Area(space, space, mapping.start, mapping.end)
            for mapping, name in names
            if name and (space := _SPACES.get(name[1]))
        ]
    boot, *apps = images
    after_boot = range(_end_of_oat_files(boot), _end_of_oat_files(boot) + _NON_MOVING_CAPACITY)
    taken = [range(boot.begins[0], after_boot.start)]
    taken += [
        range(app.begins[0], app.begins[0] + len(app.table) * app.table.page_size) for app in apps
    ]
    pieces = [
        piece
        for mapping in low
        if not mapping.name
        for piece in _outside(range(mapping.start, mapping.end), taken)
    ]
    main = max((piece for piece in pieces if piece.start not in after_boot), key=len, default=None)
    return [
        Area(space, space, piece.start, piece.stop)
        for piece in pieces
        for space in [
            MAIN if piece == main else NON_MOVING if piece.start in after_boot else LARGE_OBJECT
        ]
    ]


def _end_of_oat_files(boot: MappedImage) -> int:
    ends = (
        max(component.header.fields["oat_file_end"], component.end) - component.begin + begin
        for component, begin in zip(boot.image.components, boot.begins, strict=True)
    )
    return round_up(max(ends), boot.table.page_size)


def _outside(whole: range, taken: list[range]) -> Iterator[range]:
    """The parts of a mapping that are no image. Unnamed neighbours merge into one mapping."""
    start = whole.start
    for hole in sorted(taken, key=lambda hole: hole.start):
        if start < min(hole.start, whole.stop):
            yield range(start, min(hole.start, whole.stop))
        start = max(start, hole.stop)
    if start < whole.stop:
        yield range(start, whole.stop)
