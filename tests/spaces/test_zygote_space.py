"""Walks a real zygote space, whose holes hold stale words."""

import numpy as np

from pytest_imgdiag.art.objects import padded
from pytest_imgdiag.heap.art_graph import walk_heap
from pytest_imgdiag.snapshot.heap import ProcessMemory, captured_heap
from tests.capture.helpers import capture, pids


def test_a_stale_word_in_a_hole_neither_hides_an_object_nor_makes_one(planted):
    (zygote,) = capture(pids(planted.zygote.pid), heap=True).processes
    begin, end = zygote.zygote_spaces.table.bounds.zygote_space
    heap = captured_heap(zygote)
    heap.content = heap.content.copy()

    def walked():
        addresses, sizes = walk_heap(ProcessMemory(zygote, heap.pages, heap.content), heap)
        inside = (begin <= addresses) & (addresses < end)
        return addresses[inside], sizes[inside]

    def write(address, word):
        heap.content.view("<u4")[heap.pages.searchsorted(address & -4096), address % 4096 // 4] = (
            word
        )

    addresses, sizes = walked()
    (image,) = (each.catalog.image for each in planted.report.zygote_images.values())
    indexed = image.objects.addresses
    assert np.array_equal(addresses, indexed[(begin <= indexed) & (indexed < end)])

    ends = addresses + padded(sizes)
    hole = int(ends[ends < np.append(addresses[1:], end)][0])
    # An instance of this class would cover what follows the hole, and a field points to it.
    write(hole, image.classes.by_name["java.lang.Thread"])
    write(hole + 4, 0)
    write(int(heap.pages[-1]) + 4092, hole)
    assert np.array_equal(walked()[0], addresses)
