"""Paths to the objects of any graph, and the objects at paths."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from pytest_imgdiag.art.path_grammar import PathStep, parse_steps, start_lengths
from pytest_imgdiag.columns import Ints
from pytest_imgdiag.graph_search import ROOT, UNREACHED
from pytest_imgdiag.heap.edges import Edges, Links
from pytest_imgdiag.heap.members import is_slot

_ADDRESS = re.compile(r"0[xX][0-9a-fA-F]{1,16}")


class Route(NamedTuple):
    """The ``rows`` from a Class object or a root to an object, and the ``steps`` between."""

    rows: list[int]
    steps: list[PathStep]
    is_weak: bool


class GraphPaths:
    """Spells and follows paths. One that has no class to begin with begins with an address."""

    def __init__(self, links: Links) -> None:
        self._links, self._graph = links, links.graph
        self._trees: dict[tuple[bool, bool], Ints] = {}

    def route(self, row: int) -> Route | None:
        """The shortest from a class, else from a root, and only then through weak references."""
        for is_weak, from_roots in ((False, False), (False, True), (True, False), (True, True)):
            edges = self._links.edges if is_weak else self._links.edges.strong
            if (is_weak, from_roots) not in self._trees:
                starts = self._links.roots.rows if from_roots else self._links.class_objects
                self._trees[is_weak, from_roots] = edges.search(starts)
            arrivals = self._trees[is_weak, from_roots]
            if arrivals[row] != UNREACHED:
                return Route(*self._trace(edges, arrivals, row), is_weak)
        return None

    def spell(self, route: Route) -> str:
        start = route.rows[0]
        klass = self._graph.represented.get(start)
        # Two loaders can each define a class of one name, and the name then means only one.
        is_named = klass is not None and self.class_objects[klass.name] == start
        name = klass.name if klass and is_named else f"{self._graph.address(start):#x}"
        return name + "".join(map(str, route.steps))

    def step(self, holder: int, offset: int) -> PathStep:
        if self._graph.lengths.item(holder) >= 0:
            return PathStep(index_in_array=offset // self._graph.reference_size)
        return self._links.members.of(holder)[offset].step

    def resolve(self, path: str) -> int | None:
        """The row of the object at a path, shortest or not."""
        return next((row for row, rest in self._attempts(path) if rest is None), None)

    def dead_end(self, path: str) -> tuple[int, str] | None:
        """Return the last object on a path that leads nowhere, and the step that fails."""
        ends = [(row, rest) for row, rest in self._attempts(path) if rest is not None]
        return ends[-1] if ends else None

    @cached_property
    def class_objects(self) -> dict[str, int]:
        """The row of each Class object, by the name of its class.

        A dump can hold an unloaded class beside its successor. The name then means the one that
        is a root, else one that a root keeps alive, else the first.
        """
        represented = self._graph.represented
        rows = list(represented)
        has_namesakes = len({klass.name for klass in represented.values()}) < len(rows)
        if has_namesakes and (roots := self._graph.recorded_roots()) is not None:
            arrivals = self._links.edges.strong.search(roots.rows)
            rows.sort(key=lambda row: (arrivals.item(row) != ROOT, arrivals.item(row) == UNREACHED))
        return {represented[row].name: row for row in reversed(rows)}

    def _trace(self, edges: Edges, arrivals: Ints, row: int) -> tuple[list[int], list[PathStep]]:
        rows, steps = [row], []
        while (edge := arrivals.item(row)) != ROOT:
            row = edges.holders.item(edge)
            rows.append(row)
            steps.append(self.step(row, edges.offsets.item(edge)))
        return rows[::-1], steps[::-1]

    def _attempts(self, path: str) -> Iterator[tuple[int, str | None]]:
        """How far the path leads from each class or address with which it could begin."""
        for end in start_lengths(path):
            start = path[:end]
            row = self.class_objects.get(start, -1)
            if _ADDRESS.fullmatch(start):
                row = self._graph.row_at(int(start, 16))
            if row >= 0:
                yield self._follow(row, parse_steps(path, end))

    def _follow(self, row: int, steps: Iterable[PathStep | None]) -> tuple[int, str | None]:
        for step in steps:
            offset = self._offset(row, step) if step else None
            if offset is None or (target := self._graph.reference_at(row, offset)) < 0:
                return row, str(step or "spelled like that")
            row = target
        return row, None

    def _offset(self, row: int, step: PathStep) -> int | None:
        graph, index = self._graph, step.index_in_array
        if index is not None:
            is_element = graph.class_of(row).holds_references and index < graph.lengths[row]
            return index * graph.reference_size if is_element else None
        members = self._links.members.of(row).items()
        return next(
            (at for at, member in members if member.step == step and is_slot(member.field)), None
        )
