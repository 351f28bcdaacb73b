"""Tells the spaces of ART's heap among a process's mappings, and reads them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from pytest_imgdiag.capture.heap.classes import name_heap_classes
from pytest_imgdiag.capture.heap.native import NativeMemory
from pytest_imgdiag.capture.targets.base import ReadBlocks, ReadFailure, ReadFile, ReadLines, Target
from pytest_imgdiag.capture.targets.procfs import ProcessError, content_of, maps_of, proc_path
from pytest_imgdiag.columns import NO_INTS, Bytes, Flags, Ints, block_runs, round_up, rows_holding
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.heap import (
    LARGE_OBJECT,
    MAIN,
    NON_MOVING,
    ZYGOTE,
    Area,
    CapturedHeap,
    ProcessMemory,
)
from pytest_imgdiag.snapshot.model import HEAP_EXTRA, CapturedProcess, MappedImage, Mapping
from pytest_imgdiag.snapshot.spaces import ADDRESS_LIMIT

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
NON_MOVING_CAPACITY = 64 << 20


def add_heap(target: Target, process: CapturedProcess) -> None:
    """Store the heap in a process whose images have been read."""
    pid = process.pid
    mappings = maps_of(pid, *target.read([ReadFile(proc_path(pid, "maps"))]))
    areas = find_spaces(mappings, [process.boot_image, *process.app_images])
    if not any(area.space == MAIN for area in areas):
        process.warnings.append(f"process {pid} has no mapping that looks like ART's main space")
        return
    pages, content = _read_pages(target, process, areas)
    memory = ProcessMemory(process, pages, content)
    is_heap = _is_heap(memory, areas, pages)
    pages, content = pages[is_heap], content[is_heap]
    native = NativeMemory(target, pid, mappings, memory.boot.pointer_size)
    classes, warnings = name_heap_classes(memory, pages, content, native)
    used = [area for area in areas if len(_pages_in(area, pages))]
    process.extras[HEAP_EXTRA] = CapturedHeap(used, pages, content, classes).to_bytes()
    process.warnings += warnings


def _read_pages(
    target: Target, process: CapturedProcess, areas: Sequence[Area]
) -> tuple[Ints, Bytes]:
    """Read the pages that are resident or swapped. Reading an absent one would make it present."""
    pid, page_size = process.pid, target.info.page_size
    runs = [(area.begin // page_size, (area.end - area.begin) // page_size) for area in areas]
    (states,) = target.read([ReadBlocks(proc_path(pid, "pagemap"), pagemap.ENTRY_SIZE, runs)])
    entries = np.frombuffer(content_of(pid, states), "<u8")
    if target.info.emulates_page_size:
        _require_no_swap(target, pid)
    numbers = np.concatenate([first + np.arange(count) for first, count in runs])
    held = numbers[pagemap.is_populated(entries)] * page_size

    wanted = [(area, pages) for area in areas if len(pages := _pages_in(area, held))]
    path = proc_path(pid, "mem")
    results = target.read(
        [ReadBlocks(path, page_size, block_runs(p // page_size)) for _, p in wanted]
    )
    # A large object that is freed meanwhile takes its mapping along.
    found = [
        (pages, content_of(pid, result))
        for (area, pages), result in zip(wanted, results, strict=True)
        if not (area.space == LARGE_OBJECT and isinstance(result, ReadFailure))
    ]
    content = np.frombuffer(b"".join(data for _, data in found), np.uint8)
    return np.concatenate([NO_INTS, *(pages for pages, _ in found)]), content.reshape(-1, page_size)


def _require_no_swap(target: Target, pid: int) -> None:
    (line,) = target.read([ReadLines(proc_path(pid, "status"), ("VmSwap:",))])
    if re.search(rb"[1-9]", content_of(pid, line)):
        raise ProcessError(
            pid,
            "has pages in swap, which this x86 kernel's emulated page maps hide; "
            "turn swap off to capture its heap",
        )


def _pages_in(area: Area, pages: Ints) -> Ints:
    return pages[slice(*pages.searchsorted([area.begin, area.end]))]


def large_object_classes(memory: ProcessMemory) -> list[int]:
    """Return the classes that a large object can have: String and the arrays of primitives."""
    classes, layout = memory.image_classes(), memory.boot.layout
    elements = memory.words(classes + layout["componentType"])
    is_primitive = memory.words(elements + layout["primitiveType"]) & 0xFFFF != 0
    return [*classes[is_primitive].tolist(), memory.size_rules.java_lang_string]


def _is_heap(memory: ProcessMemory, areas: Sequence[Area], pages: Ints) -> Flags:
    """Tell which pages are heap. In the large object space, an object must cover the page."""
    rules, large_classes = memory.size_rules, large_object_classes(memory)
    is_heap = np.ones(len(pages), bool)
    for area in areas:
        if area.space == LARGE_OBJECT:
            own = _pages_in(area, pages)
            starts = own[np.isin(memory.words(own), large_classes)]
            sizes = rules.sizes(starts, memory.words(starts))
            fits = starts + sizes <= area.end
            is_heap[pages.searchsorted(own)] = rows_holding(starts[fits], sizes[fits], own) >= 0
    return is_heap


def find_spaces(mappings: Sequence[Mapping], images: Sequence[MappedImage]) -> list[Area]:
    """Return the spaces of the heap in address order. The boot image is ``images[0]``."""
    low = [mapping for mapping in mappings if mapping.end <= ADDRESS_LIMIT]
    if not any(_NAMED.fullmatch(mapping.name) for mapping in low):
        return _unnamed_spaces([mapping for mapping in low if not mapping.name], images)
    return [
        Area(space, space, mapping.start, mapping.end)
        for mapping in filter(_is_data, low)
        if (space := space_name(mapping))
    ]


def space_name(mapping: Mapping) -> str | None:
    """Return the space of the heap that ART has named a mapping after, if any."""
    name = _NAMED.fullmatch(mapping.name)
    return _SPACES.get(name[1]) if name else None


def _unnamed_spaces(anonymous: list[Mapping], images: Sequence[MappedImage]) -> list[Area]:
    """Find the heap's spaces among mappings that have no names.

    The non-moving space follows the boot image, and the main space is the largest of the rest.

    Any other mapping may hold large objects, or something else.
    """
    boot, *apps = images
    boot_end = end_of_oat_files(boot)
    non_moving = range(boot_end, boot_end + NON_MOVING_CAPACITY)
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


def end_of_oat_files(boot: MappedImage) -> int:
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
