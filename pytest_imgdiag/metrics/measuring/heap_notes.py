"""With a captured heap, says what each reference that leads out of the images points to."""

from collections.abc import Collection

import numpy as np

from pytest_imgdiag.heap.art_graph import process_graph
from pytest_imgdiag.heap.edges import Links
from pytest_imgdiag.heap.retained import retained_by
from pytest_imgdiag.snapshot.model import CapturedProcess
from pytest_imgdiag.text import byte_size, counted


def describe_heap_objects(process: CapturedProcess, addresses: Collection[int]) -> dict[int, str]:
    """For each address in the captured heap: the object's class, its size and what it retains.

    An object's content is left out: it may be a secret, and these notes go into logs.
    Image objects are never freed, so they do not count as retained.
    """
    graph = process_graph(process)
    in_heap = ~graph.in_image()
    rows = graph.rows_at(np.array(list(addresses), np.int64))
    rows = rows[(rows >= 0) & in_heap[rows]]
    if not len(rows):
        return {}
    return {
        graph.address(row): f"{graph.label(row)}, {byte_size(graph.sizes.item(row))}, "
        f"retains {byte_size(kept.bytes)} in {counted(kept.objects, 'object')}"
        for row, kept in zip(rows.tolist(), retained_by(Links(graph), rows, in_heap), strict=True)
    }
