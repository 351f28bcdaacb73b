"""Every reference between two objects of a graph, its roots, and what the roots keep alive."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.columns import Flags, Ints, expand
from pytest_imgdiag.graph_search import UNREACHED, first_edges
from pytest_imgdiag.heap.graph import Graph, Kind, Roots
from pytest_imgdiag.heap.members import Members, is_slot

_REFERENT = ("java.lang.ref.Reference", "referent")


@dataclass(frozen=True)
class Edges:
    """References by holder, then by offset, without those from an object to its class."""

    object_count: int
    holders: Ints
    offsets: Ints
    targets: Ints
    is_weak: Flags

    @cached_property
    def starts(self) -> Ints:
        """Return the index of each object's first edge, followed by the number of edges."""
        return np.append(0, np.bincount(self.holders, minlength=self.object_count).cumsum())

    @cached_property
    def strong(self) -> Edges:
        return self.where(~self.is_weak)

    def of(self, row: int) -> slice:
        return slice(self.starts.item(row), self.starts.item(row + 1))

    def where(self, keep: Flags) -> Edges:
        columns = (self.holders[keep], self.offsets[keep], self.targets[keep], self.is_weak[keep])
        return Edges(self.object_count, *columns)

    def search(self, roots: Ints) -> Ints:
        """Return the edge that first reaches each row from the roots. A root may be repeated."""
        firsts = np.sort(np.unique(roots, return_index=True)[1])
        return first_edges(self.starts, self.targets, roots[firsts])


def find_edges(graph: Graph, members: Members) -> Edges:
    field_holders, field_offsets, is_weak = _field_slots(graph, members)
    arrays, element_offsets = _element_slots(graph)
    holders, offsets = np.append(field_holders, arrays), np.append(field_offsets, element_offsets)
    is_weak = np.append(is_weak, np.zeros(len(arrays), bool))
    addresses = graph.read_references(graph.bodies[holders] + offsets)
    used = np.flatnonzero(addresses)
    used = used[np.argsort(holders[used], kind="stable")]
    targets = graph.rows_at(addresses[used])
    found = used[targets >= 0]
    return Edges(len(graph), holders[found], offsets[found], targets[targets >= 0], is_weak[found])


def _field_slots(graph: Graph, members: Members) -> tuple[Ints, Ints, Flags]:
    # The instances of a class share one shape, and each Class object has its own.
    instances = np.bincount(graph.types, minlength=len(graph.classes)).tolist()
    shapes = [
        _slots(member.field for member in members.of_instance(klass).values())
        if count and not klass.element_type
        else []
        for klass, count in zip(graph.classes, instances, strict=True)
    ]
    shape_of = graph.types.astype(np.int64)
    shape_of[list(graph.represented)] = len(shapes) + np.arange(len(graph.represented))
    shapes += [_slots(members.class_object_fields(klass)) for klass in graph.represented.values()]

    counts = np.array(list(map(len, shapes)), np.int64)
    fields = [field for shape in shapes for field in shape]
    offsets = np.array([field.offset for field in fields], np.int64)
    is_weak = np.array([(f.declaring_class, f.name) == _REFERENT for f in fields], bool)
    slots = expand((counts.cumsum() - counts)[shape_of], counts[shape_of], 1)
    return np.repeat(np.arange(len(graph)), counts[shape_of]), offsets[slots], is_weak[slots]


def _slots(fields: Iterable[Field]) -> list[Field]:
    return sorted(filter(is_slot, fields), key=attrgetter("offset"))


def _element_slots(graph: Graph) -> tuple[Ints, Ints]:
    holds_references = np.array([klass.holds_references for klass in graph.classes], bool)
    rows = np.flatnonzero(holds_references[graph.types] & (graph.lengths > 0))
    lengths = graph.stored_lengths(rows)
    offsets = expand(np.zeros(len(rows), np.int64), lengths, graph.reference_size)
    return np.repeat(rows, lengths), offsets


class Links:
    """A graph's edges and roots, computed on first use: a histogram needs neither."""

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
        """Choose roots for the image objects that no class reaches.

        Objects that nothing points to come first. What is still unreached then hangs from a cycle.
        """
        is_left = is_unreached & self.graph.in_image()
        edges = self.edges
        is_held = np.bincount(edges.targets[is_left[edges.holders]], minlength=len(is_left)) > 0
        loose = np.flatnonzero(is_left & ~is_held)
        return np.append(loose, np.flatnonzero(is_left & (edges.search(loose) == UNREACHED)))
