"""Breadth-first search over a graph that is held in columns."""

import numpy as np

from pytest_imgdiag.columns import Ints, expand

UNREACHED, ROOT = -2, -1
# Below this many edges a level is cheaper in Python, which keeps a long linked list quick.
_SMALL_LEVEL = 48


def first_edges(edge_starts: Ints, edge_targets: Ints, roots: Ints) -> Ints:
    """Return each node's last edge on a shortest path to it, or ``ROOT`` or ``UNREACHED``.

    Node n's edges are ``edge_starts[n]`` up to ``edge_starts[n + 1]``. Of equally short paths, the
    one from the earliest root and then through the earliest edges wins.
    """
    arrivals = np.full(len(edge_starts) - 1, UNREACHED, np.int64)
    arrivals[roots] = ROOT
    level = roots
    while len(level):
        counts = edge_starts[level + 1] - edge_starts[level]
        if counts.sum() < _SMALL_LEVEL:
            level = _walk_small_levels(edge_starts, edge_targets, arrivals, level.tolist())
            continue
        edges = expand(edge_starts[level], counts, 1)
        edges = edges[arrivals[edge_targets[edges]] == UNREACHED]
        # Of repeated assignments the last stays, so assign backwards.
        arrivals[edge_targets[edges[::-1]]] = edges[::-1]
        level = edge_targets[edges[arrivals[edge_targets[edges]] == edges]]
    return arrivals


def _walk_small_levels(
    edge_starts: Ints, edge_targets: Ints, arrivals: Ints, level: list[int]
) -> Ints:
    starts, targets, arrived = edge_starts.data, edge_targets.data, arrivals.data
    while level and sum(starts[node + 1] - starts[node] for node in level) < _SMALL_LEVEL:
        following = []
        for node in level:
            for edge in range(starts[node], starts[node + 1]):
                if arrived[targets[edge]] == UNREACHED:
                    arrived[targets[edge]] = edge
                    following.append(targets[edge])
        level = following
    return np.array(level, np.int64)
