"""Reads the heap of a live process."""

from collections.abc import Sequence

import numpy as np

from pytest_imgdiag.capture import pagemap
from pytest_imgdiag.capture.heap_classes import name_heap_classes
from pytest_imgdiag.capture.heap_memory import ProcessMemory
from pytest_imgdiag.capture.heap_model import LARGE_OBJECT, MAIN, Area, CapturedHeap
from pytest_imgdiag.capture.heap_native import NativeMemory
from pytest_imgdiag.capture.heap_spaces import find_spaces
from pytest_imgdiag.capture.page_reader import runs_of
from pytest_imgdiag.capture.procfs import content_of, maps_of, proc_path
from pytest_imgdiag.capture.snapshot import HEAP_EXTRA, CapturedProcess
from pytest_imgdiag.capture.target import ReadBlocks, ReadFailure, ReadFile, Target
from pytest_imgdiag.columns import NO_INTS, Bytes, Flags, Ints, rows_holding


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
    """Only pages that hold something: reading an absent one would make it present."""
    pid, page_size = process.pid, target.info.page_size
    runs = [(area.begin // page_size, (area.end - area.begin) // page_size) for area in areas]
    (states,) = target.read([ReadBlocks(proc_path(pid, "pagemap"), pagemap.ENTRY_SIZE, runs)])
    entries = np.frombuffer(content_of(pid, states), "<u8")
    numbers = np.concatenate([first + np.arange(count) for first, count in runs])
    held = numbers[pagemap.has(entries, pagemap.PRESENT | pagemap.SWAPPED)] * page_size

    wanted = [(area, pages) for area in areas if len(pages := _pages_in(area, held))]
    path = proc_path(pid, "mem")
    results = target.read([ReadBlocks(path, page_size, runs_of(p // page_size)) for _, p in wanted])
    # A large object that is freed meanwhile takes its mapping along.
    found = [
        (pages, content_of(pid, result))
        for (area, pages), result in zip(wanted, results, strict=True)
        if not (area.space == LARGE_OBJECT and isinstance(result, ReadFailure))
    ]
    content = np.frombuffer(b"".join(data for _, data in found), np.uint8)
    return np.concatenate([NO_INTS, *(pages for pages, _ in found)]), content.reshape(-1, page_size)


def _pages_in(area: Area, pages: Ints) -> Ints:
    return pages[slice(*pages.searchsorted([area.begin, area.end]))]


def _is_heap(memory: ProcessMemory, areas: Sequence[Area], pages: Ints) -> Flags:
    """Of what may be the large object space, only the pages that large objects cover are kept.

    A large object is a String or an array of primitives, at the start of a page.
    """
    rules, layout = memory.size_rules, memory.boot.layout
    classes = memory.image_classes()
    elements = memory.words(classes + layout["componentType"])
    is_primitive = memory.words(elements + layout["primitiveType"]) & 0xFFFF != 0
    large_classes = [*classes[is_primitive].tolist(), rules.java_lang_string]
    is_heap = np.ones(len(pages), bool)
    for area in areas:
        if area.space == LARGE_OBJECT:
            own = _pages_in(area, pages)
            starts = own[np.isin(memory.words(own), large_classes)]
            sizes = rules.sizes(starts, memory.words(starts))
            fits = starts + sizes <= area.end
            is_heap[pages.searchsorted(own)] = rows_holding(starts[fits], sizes[fits], own) >= 0
    return is_heap
