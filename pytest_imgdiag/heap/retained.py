"""What objects retain: all that would be freed with them, which is all that they dominate."""

from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import Flags, Ints
from pytest_imgdiag.graph_search import UNREACHED
from pytest_imgdiag.heap.edges import Edges, Links


class Retained(NamedTuple):
    objects: int
    bytes: int


def retained_by(links: Links, rows: Ints, is_counted: Flags) -> list[Retained]:
    """Return the counted objects that each row retains, including itself.

    Weak references retain nothing. An object that no known root reaches is taken to be a root.
    """
    sizes = links.graph.sizes
    return _retained(links.edges.strong, links.anchors, rows, is_counted, sizes)


def retained_by_references(
    links: Links, holders: Ints, targets: Ints, groups: Ints, is_counted: Flags
) -> list[Retained]:
    """Return the counted objects that would be freed without each group of references.

    A reference leads from a row of ``holders`` to one of ``targets``. Groups are numbered from 0.
    """
    edges, count = links.edges.strong, len(links.graph)
    is_given = np.isin(edges.holders * count + edges.targets, holders * count + targets)
    is_strong = np.isin(
        holders * count + targets, (edges.holders * count + edges.targets)[is_given]
    )
    others = edges.where(~is_given)
    # Each group becomes a root of its own, which holds its references in place of their holders.
    roots = count + np.arange(groups.max() + 1)
    order = np.flatnonzero(is_strong)[np.argsort(groups[is_strong], kind="stable")]
    rerouted = Edges(
        count + len(roots),
        np.append(others.holders, count + groups[order]),
        np.append(others.offsets, np.zeros_like(order)),
        np.append(others.targets, targets[order]),
        np.append(others.is_weak, np.zeros(len(order), bool)),
    )
    added = (0, len(roots))
    is_counted, sizes = np.pad(is_counted, added), np.pad(links.graph.sizes, added)
    return _retained(rerouted, np.append(links.anchors, roots), roots, is_counted, sizes)


def _retained(
    edges: Edges, anchors: Ints, rows: Ints, is_counted: Flags, object_sizes: Ints
) -> list[Retained]:
    is_anchor = np.zeros(edges.object_count, bool)
    is_anchor[anchors] = True
    is_alive = edges.search(anchors) != UNREACHED
    is_anchor[rows[~is_alive[rows]]] = True

    # Only what hangs from the rows can be theirs, so the rest of the graph becomes one node, 0.
    edges = edges.where(~is_anchor[edges.targets])
    inside = np.flatnonzero(edges.search(rows) != UNREACHED)
    nodes = np.zeros(edges.object_count, np.int64)
    nodes[inside] = 1 + np.arange(len(inside))
    holders, targets = nodes[edges.holders], nodes[edges.targets]
    is_kept = (targets > 0) & ((holders > 0) | is_alive[edges.holders])
    entries = nodes[inside[is_anchor[inside]]]
    order, dominators = immediate_dominators(
        len(inside) + 1,
        np.concatenate((np.zeros_like(entries), holders[is_kept])),
        np.concatenate((entries, targets[is_kept])),
    )
    counts = [0, *is_counted[inside].astype(np.int64).tolist()]
    sizes = [0, *(object_sizes[inside] * is_counted[inside]).tolist()]
    for node in order[:0:-1]:
        counts[dominators[node]] += counts[node]
        sizes[dominators[node]] += sizes[node]
    return [Retained(counts[node], sizes[node]) for node in nodes[rows].tolist()]


def immediate_dominators(count: int, holders: Ints, targets: Ints) -> tuple[list[int], list[int]]:
    """The nodes that node 0 reaches, in depth-first order, and each node's immediate dominator.

    This is the Semi-NCA algorithm, without recursion.
    """
    order, numbers, parents = _depth_first(*_adjacent(count, holders, targets))
    starts, predecessors = _adjacent(count, targets, holders)
    # From here on nodes go by their depth-first numbers.
    semis, lowest, ancestors = list(range(len(order))), list(range(len(order))), parents.copy()
    for number in range(len(order) - 1, 0, -1):
        node = order[number]
        for predecessor in predecessors[starts[node] : starts[node + 1]]:
            other = numbers[predecessor]
            if other > number:
                other = _lowest_semi(other, number, ancestors, lowest)
            if 0 <= other < semis[number]:
                semis[number] = other
        lowest[number] = semis[number]
    dominators = [0] * count
    for number in range(1, len(order)):
        while parents[number] > semis[number]:
            parents[number] = parents[parents[number]]
        dominators[order[number]] = order[parents[number]]
    return order, dominators


def _adjacent(count: int, holders: Ints, targets: Ints) -> tuple[list[int], list[int]]:
    starts = np.append(0, np.bincount(holders, minlength=count).cumsum())
    return starts.tolist(), targets[np.argsort(holders, kind="stable")].tolist()


def _depth_first(starts: list[int], targets: list[int]) -> tuple[list[int], list[int], list[int]]:
    """The nodes in order, each node's number or -1, and by number that of its parent."""
    order: list[int] = []
    numbers, parents, stack = [-1] * (len(starts) - 1), [], [(0, 0)]
    while stack:
        node, parent = stack.pop()
        if numbers[node] < 0:
            numbers[node] = number = len(order)
            order.append(node)
            parents.append(parent)
            stack += [(target, number) for target in targets[starts[node] : starts[node + 1]]]
    return order, numbers, parents


def _lowest_semi(node: int, limit: int, ancestors: list[int], lowest: list[int]) -> int:
    """The lowest semidominator among a node and its ancestors after ``limit``. Compresses."""
    chain = [node]
    while ancestors[chain[-1]] > limit:
        chain.append(ancestors[chain[-1]])
    above = chain.pop()
    for below in reversed(chain):
        lowest[below] = min(lowest[below], lowest[above])
        ancestors[below], above = ancestors[above], below
    return lowest[node]
