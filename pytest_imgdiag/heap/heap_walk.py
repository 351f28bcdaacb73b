"""Finds the objects in a captured heap.

The allocators' own tables are native and differ by collector and release. So an object is told by
its first word, which is the address of a class, and by fitting in among its neighbours.
"""

import numpy as np

from pytest_imgdiag.art.header import OBJECT_ALIGNMENT
from pytest_imgdiag.capture.heap_memory import ProcessMemory
from pytest_imgdiag.capture.heap_model import LARGE_OBJECT, CapturedHeap
from pytest_imgdiag.columns import Flags, Ints, rows_holding, rows_of

_WORDS_PER_BLOCK = 1 << 20


def walk_heap(memory: ProcessMemory, heap: CapturedHeap) -> tuple[Ints, Ints]:
    """The address and size of each object, garbage that is not yet collected included."""
    addresses, sizes = _candidates(memory, heap)
    # Amid the remains of dead objects a field can pass for an object that overlaps a live one.
    is_held = _is_pointed_to(memory, addresses)
    held_before = np.append(0, is_held.cumsum())
    ends = np.searchsorted(addresses, addresses + sizes)
    is_plausible = is_held | (held_before[ends] == held_before[1:])
    addresses, sizes = addresses[is_plausible], sizes[is_plausible]
    is_object = _outermost(addresses, sizes)
    return addresses[is_object], sizes[is_object]


def _candidates(memory: ProcessMemory, heap: CapturedHeap) -> tuple[Ints, Ints]:
    known = np.sort(np.append(memory.image_classes(), np.array(list(heap.classes), np.int64)))
    firsts = heap.content.view("<u4")[:, :: OBJECT_ALIGNMENT // 4]
    rows, columns = np.nonzero((firsts >= known[0]) & (firsts % OBJECT_ALIGNMENT == 0))
    classes = firsts[rows, columns].astype(np.int64)
    has_class = rows_of(known, classes) >= 0
    addresses = heap.pages[rows[has_class]] + columns[has_class] * OBJECT_ALIGNMENT
    classes = classes[has_class]
    sizes = memory.size_rules.sizes(addresses, classes)

    begins, ends = np.array([(a.begin, a.end) for a in heap.areas], np.int64).reshape(-1, 2).T
    areas = rows_holding(begins, ends - begins, addresses)
    is_large = np.array([area.space == LARGE_OBJECT for area in heap.areas] + [False])[areas]
    fits = (
        (sizes >= OBJECT_ALIGNMENT)
        & (addresses + sizes <= np.append(ends, 0)[areas])
        & ((classes != memory.size_rules.java_lang_class) | (rows_of(known, addresses) >= 0))
        & (~is_large | (addresses % memory.page_size == 0))
    )
    return addresses[fits], sizes[fits]


def _is_pointed_to(memory: ProcessMemory, addresses: Ints) -> Flags:
    """Whether any word of the images or the heap holds each address."""
    is_target = np.zeros(len(memory.all_words), bool)
    for first in range(0, len(memory.all_words), _WORDS_PER_BLOCK):
        words = memory.all_words[first : first + _WORDS_PER_BLOCK]
        pointers = words[(words != 0) & (words % OBJECT_ALIGNMENT == 0)].astype(np.int64)
        is_target[memory.word_indexes(pointers)] = True
    return is_target[memory.word_indexes(addresses)]


def _outermost(addresses: Ints, sizes: Ints) -> Flags:
    """From the first on, each that begins after the end of the one before."""
    following = np.searchsorted(addresses, addresses + sizes)
    is_object, reached = np.ones(len(addresses), bool), 0
    for row in np.flatnonzero(following > np.arange(1, len(addresses) + 1)).tolist():
        if row >= reached:
            reached = following.item(row)
            is_object[row + 1 : reached] = False
    return is_object
