"""Tells the spaces of ART's heap among a process's mappings."""

import re
from collections.abc import Iterator, Sequence

from pytest_imgdiag.capture.heap_model import (
    ADDRESS_LIMIT,
    LARGE_OBJECT,
    MAIN,
    NON_MOVING,
    ZYGOTE,
    Area,
)
from pytest_imgdiag.capture.snapshot import MappedImage, Mapping
from pytest_imgdiag.columns import round_up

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
    """By address. The boot image is ``images[0]``."""
    low = [mapping for mapping in mappings if mapping.end <= ADDRESS_LIMIT]
    if not any(_NAMED.fullmatch(mapping.name) for mapping in low):
        return _unnamed_spaces([mapping for mapping in low if not mapping.name], images)
    return [
        Area(space, space, mapping.start, mapping.end)
        for mapping in filter(_is_data, low)
        if (name := _NAMED.fullmatch(mapping.name)) and (space := _SPACES.get(name[1]))
    ]


def _unnamed_spaces(anonymous: list[Mapping], images: Sequence[MappedImage]) -> list[Area]:
    """The non-moving space follows the boot image, and the main space is the largest of the rest.

    Any other mapping may hold large objects, or something else.
    """
    boot, *apps = images
    boot_end = _end_of_oat_files(boot)
    non_moving = range(boot_end, boot_end + _NON_MOVING_CAPACITY)
    taken = [range(boot.begins[0], boot_end)]
    for app in apps:
        taken.append(range(app.begins[0], app.begins[0] + len(app.table) * app.table.page_size))
    rest = (piece for run in _runs(anonymous) for piece in _outside(run, [*taken, non_moving]))
    main = max(rest, key=len, default=range(0))
    areas = []
    for mapping in filter(_is_data, anonymous):
        for piece in _outside(range(mapping.start, mapping.end), taken):
            start = piece.start
            space = NON_MOVING if start in non_moving else MAIN if start in main else LARGE_OBJECT
            areas.append(Area(space, space, start, piece.stop))
    return areas


def _is_data(mapping: Mapping) -> bool:
    return mapping.permissions.startswith("rw-")


def _runs(mappings: list[Mapping]) -> list[range]:
    """Adjacent mappings, joined. The collector splits its space by protecting free regions."""
    runs: list[range] = []
    for mapping in mappings:
        start = runs.pop().start if runs and runs[-1].stop == mapping.start else mapping.start
        runs.append(range(start, mapping.end))
    return runs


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
