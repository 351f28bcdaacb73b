"""With a captured heap, says what the references that lead out of the images keep alive."""

from collections.abc import Sequence

import numpy as np

from pytest_imgdiag.columns import Ints, Labels, distinct
from pytest_imgdiag.heap.art_graph import process_graph
from pytest_imgdiag.heap.edges import Links
from pytest_imgdiag.heap.retained import retained_by, retained_by_references
from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.snapshot.model import CapturedProcess
from pytest_imgdiag.text import byte_size, counted


class NewValues:
    """The heap objects that a process's changed references point to.

    An object's content is left out: it may be a secret, and these notes go into logs.
    Image objects are never freed, so they do not count as retained.
    """

    def __init__(self, process: CapturedProcess, owners: Ints, values: Ints) -> None:
        """Take the live addresses of each changed reference's object and of its new value."""
        graph = self._graph = process_graph(process)
        self._links, self._in_heap = Links(graph), ~graph.in_image()
        owner_rows, value_rows = graph.rows_at(owners), graph.rows_at(values)
        self._references = np.flatnonzero((value_rows >= 0) & self._in_heap[value_rows])
        self._owners, self._values = owner_rows[self._references], value_rows[self._references]

    def notes(self) -> dict[int, str]:
        """Return, by address, each value's class, its size and what it retains."""
        graph, rows = self._graph, distinct(self._values)
        retained = retained_by(self._links, rows, self._in_heap) if len(rows) else []
        return {
            graph.address(row): f"{graph.label(row)}, {byte_size(graph.sizes.item(row))}, "
            f"retains {byte_size(kept.bytes)} in {counted(kept.objects, 'object')}"
            for row, kept in zip(rows.tolist(), retained, strict=True)
        }

    def retained_bytes(self, holders: Sequence[Holder]) -> dict[Holder, int]:
        """Return the bytes that only each holder's writes keep alive, given each reference's."""
        if not len(self._references):
            return {}
        groups = Labels.of(holders[row] for row in self._references.tolist())
        retained = retained_by_references(
            self._links, self._owners, self._values, groups.codes, self._in_heap
        )
        return {holder: kept.bytes for holder, kept in zip(groups.values, retained, strict=True)}
