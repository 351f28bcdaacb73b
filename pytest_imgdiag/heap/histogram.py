"""Counts and sizes by class and by string value, and the used and free blocks of each space."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.contents import element_name
from pytest_imgdiag.art.fields import UNNAMED
from pytest_imgdiag.art.objects import padded
from pytest_imgdiag.columns import Flags, Ints, run_starts
from pytest_imgdiag.dex.descriptors import JAVA_LANG_STRING
from pytest_imgdiag.heap.graph import Graph
from pytest_imgdiag.snapshot.heap import Area

SORT_KEYS = ("total", "count", "size", "name")
# Objects are summed this many at a time, which bounds the memory for temporary columns.
_BLOCK = 1 << 18


class ClassCount(NamedTuple):
    objects: int = 0
    bytes: int = 0

    @property
    def size(self) -> float:
        """Return the average size of one object."""
        return self.bytes / self.objects if self.objects else 0


class Blocks(NamedTuple):
    """The runs of adjacent objects in an area. All between them is free."""

    area: Area
    begins: Ints
    ends: Ints


def class_histogram(
    graph: Graph, is_counted: Flags, by_length: bool = False
) -> dict[str, ClassCount]:
    """Classes of one name count together. ``by_length`` tells ``int[3]`` from ``int[4]``."""
    counts, sizes = Counter[int](), Counter[int]()
    for first in range(0, len(graph), _BLOCK):
        rows = first + np.flatnonzero(is_counted[first : first + _BLOCK])
        keys, groups = np.arange(len(graph.classes)), graph.types[rows].astype(np.int64)
        if by_length:
            # A key has the class in its low 32 bits, and above them the length plus 1.
            with_lengths = groups | (graph.lengths[rows].astype(np.int64) + 1) << 32
            keys, groups = np.unique(with_lengths, return_inverse=True)
        block_counts, block_sizes = np.bincount(groups), np.bincount(groups, graph.sizes[rows])
        for group in np.flatnonzero(block_counts).tolist():
            counts[keys.item(group)] += block_counts.item(group)
            sizes[keys.item(group)] += int(block_sizes[group])
    tallies: dict[str, ClassCount] = {}
    for key, count in counts.items():
        name, length = graph.classes[key & 0xFFFF_FFFF].name, (key >> 32) - 1
        if length >= 0:
            name = name.replace("[]", f"[{length}]", 1)
        _add(tallies, name, count, sizes[key])
    return tallies


def string_histogram(graph: Graph, is_counted: Flags) -> dict[str, ClassCount]:
    """The Strings, by value."""
    tallies: dict[str, ClassCount] = {}
    for row in np.flatnonzero(is_counted & graph.is_instance(JAVA_LANG_STRING)).tolist():
        if (value := graph.string(row)) is not None:
            _add(tallies, value, 1, graph.sizes.item(row))
    return tallies


def difference(
    after: Mapping[str, ClassCount], before: Mapping[str, ClassCount]
) -> dict[str, ClassCount]:
    """What has changed, and by how much."""
    changes = dict(after)
    for name, tally in before.items():
        _add(changes, name, -tally.objects, -tally.bytes)
    return {name: change for name, change in changes.items() if any(change)}


def comparable(
    tallies: Mapping[str, ClassCount], graph: Graph, other: Graph
) -> dict[str, ClassCount]:
    """The classes of ``graph`` whose names mean the same in ``other``.

    A placeholder holds an index into one build's dex, or an address in one process. And a class
    that ``other`` does not name may be one of its placeholders.
    """
    own_gaps, other_gaps = _unnamed_jars(graph), _unnamed_jars(other)
    known = {element_name(klass.name) for klass in other.classes}

    def is_comparable(name: str) -> bool:
        if UNNAMED not in name:
            return other_gaps <= own_gaps or name in known
        jar = name.rpartition(".")[0]
        return graph.images == other.images and jar != UNNAMED and jar in other_gaps

    return {name: tally for name, tally in tallies.items() if is_comparable(element_name(name))}


def _unnamed_jars(graph: Graph) -> set[str]:
    """Return the packages of the placeholders.

    The package of a placeholder tells its jar, or is ``UNNAMED`` alone if that is unknown.
    """
    return {klass.name.rpartition(".")[0] for klass in graph.classes if UNNAMED in klass.name}


def ranked(tallies: Mapping[str, ClassCount], sort: str) -> dict[str, ClassCount]:
    """The largest first, whether a gain or a loss, or else by name."""

    def weight(name: str) -> float:
        tally = tallies[name]
        return abs({"total": tally.bytes, "count": tally.objects, "size": tally.size}.get(sort, 0))

    return {name: tallies[name] for name in sorted(tallies, key=lambda n: (-weight(n), n))}


def used_blocks(graph: Graph, is_counted: Flags) -> list[Blocks]:
    rows = graph.address_order[is_counted[graph.address_order]]
    addresses = graph.addresses[rows]
    ends = addresses + padded(graph.sizes[rows])
    found = []
    for area in graph.areas:
        own = slice(*addresses.searchsorted([area.begin, area.end]))
        begins, reach = addresses[own], np.minimum(np.maximum.accumulate(ends[own]), area.end)
        gaps_before = np.append(0, begins[1:] > reach[:-1]).cumsum()[: len(begins)]
        firsts = run_starts(gaps_before)
        lasts = np.append(firsts[1:], len(begins))[: len(firsts)] - 1
        found.append(Blocks(area, begins[firsts], reach[lasts]))
    return found


def _add(tallies: dict[str, ClassCount], name: str, count: int, size: int) -> None:
    before = tallies.get(name, ClassCount())
    tallies[name] = ClassCount(before.objects + count, before.bytes + size)
