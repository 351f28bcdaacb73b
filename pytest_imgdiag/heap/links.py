"""A graph's edges and roots, and what the roots keep alive."""

from functools import cached_property

import numpy as np

from pytest_imgdiag.columns import Flags, Ints
from pytest_imgdiag.heap.edges import Edges, find_edges
from pytest_imgdiag.heap.graph import Graph, Roots
from pytest_imgdiag.heap.kinds import Kind
from pytest_imgdiag.heap.members import Members
from pytest_imgdiag.heap.shortest_paths import UNREACHED


class Links:
    """Everything here is computed on first use, so that a histogram pays for none of it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.members = Members(graph)

    @cached_property
    def edges(self) -> Edges:
        return find_edges(self.graph, self.members)

    @cached_property
    def class_objects(self) -> Ints:
        return np.array(list(self.graph.represented), np.int64)

    @cached_property
    def roots(self) -> Roots:
        """A dump's own. Otherwise the classes, and the image objects that none of them reaches."""
        if (recorded := self.graph.recorded_roots()) is not None:
            return recorded
        others = self._image_roots(self.edges.search(self.class_objects) == UNREACHED)
        rows = np.concatenate((self.class_objects, others))
        kinds = [Kind.SYSTEM_CLASS] * len(self.class_objects) + [Kind.OTHER] * len(others)
        return Roots(rows, kinds, np.full(len(rows), -1), np.full(len(rows), -1))

    @cached_property
    def anchors(self) -> Ints:
        """The classes and the roots. A class counts as alive for as long as it is loaded."""
        return np.concatenate((self.class_objects, self.roots.rows))

    @cached_property
    def is_reachable(self) -> Flags:
        found: Flags = self.edges.search(self.anchors) != UNREACHED
        return found

    def _image_roots(self, is_unreached: Flags) -> Ints:
        """Those that nothing points to, and then whatever is left, which hangs from a cycle."""
        is_left = is_unreached & self.graph.in_image()
        edges = self.edges
        is_held = np.bincount(edges.targets[is_left[edges.holders]], minlength=len(is_left)) > 0
        loose = np.flatnonzero(is_left & ~is_held)
        return np.append(loose, np.flatnonzero(is_left & (edges.search(loose) == UNREACHED)))
