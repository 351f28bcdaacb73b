"""The public face of an object graph."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import Flags
from pytest_imgdiag.errors import UsageError, require_argument
from pytest_imgdiag.heap.edges import Links
from pytest_imgdiag.heap.graph import Graph, Kind
from pytest_imgdiag.heap.graph_paths import GraphPaths
from pytest_imgdiag.heap.jvmti import Link, Visit, follow
from pytest_imgdiag.heap.members import is_slot
from pytest_imgdiag.patterns import closest, matches
from pytest_imgdiag.text import did_you_mean, printable


class HeapObject(NamedTuple):
    """An object of a ``Heap``, with its size in bytes."""

    address: int
    class_name: str
    size: int
    # -1 unless it is an array.
    length: int
    # For a Class object, the class that it stands for.
    represents: str | None
    # As they were when the object was handed out. 0 means untagged.
    tag: int
    class_tag: int


class Reference(NamedTuple):
    """A reference from an object or a root to the ``referee``, as a visitor receives it."""

    kind: Kind
    # ``None`` for a root.
    referrer: HeapObject | None
    referee: HeapObject
    # JVMTI's index of a field, or that of an element.
    number: int | None
    field: str | None
    # For a local: the serial number of its thread, and the depth of its frame.
    thread: int | None
    depth: int | None


# A path, an address, or an object of the same heap.
Place = str | int | HeapObject
Visitor = Callable[[Reference], Visit | None]


class Heap:
    """The objects of an image, a process or a dump. ``load_heap`` makes one."""

    def __init__(self, graph: Graph, find_dirty: Callable[[], Iterable[int]] | None = None) -> None:
        self._rows = HeapRows(graph, find_dirty)

    @property
    def warnings(self) -> list[str]:
        """What makes the graph less than complete."""
        return self._rows.graph.warnings

    def find(self, place: Place) -> HeapObject:
        """Return the object at a path or an address. If there is none, raise ``UsageError``."""
        return self._rows.object_in(self._rows.row_of(place))

    def path(self, place: Place) -> str | None:
        """Return the shortest path to an object, or ``None`` if no class or root reaches it."""
        return self._rows.path_to(self._rows.row_of(place))

    def set_tag(self, place: Place, tag: int) -> None:
        """Tag an object, or with 0 untag it. A visitor may do so, too."""
        self._rows.tags[self._rows.row_of(place)] = tag
        self._rows.object_in.cache_clear()

    def follow_references(
        self,
        visitor: Visitor,
        *,
        start: Place | None = None,
        class_name: str | None = None,
        tagged: bool | None = None,
        class_tagged: bool | None = None,
        dirty: bool | None = None,
        prune: str | Collection[str] = (),
        limit: int | None = None,
    ) -> int:
        """Show the visitor the references from ``start``, or from the roots, and count them.

        The filters apply to the referee. As in JVMTI, a reference that they hide is still followed.
        ``prune`` names classes whose instances are never entered. In class names, ``*`` is special.
        """
        rows = self._rows
        is_shown = np.ones(len(rows.graph), bool)
        if class_name is not None:
            is_shown &= rows.matching([class_name])
        if dirty is not None:
            is_shown &= rows.is_dirty if dirty else rows.graph.in_image() & ~rows.is_dirty
        is_pruned, shown = rows.matching([prune] if isinstance(prune, str) else prune).data, 0
        by_tags = (tagged, class_tagged) != (None, None)

        def visit(link: Link) -> Visit | None:
            nonlocal shown
            if shown == limit:
                return Visit.ABORT
            row, answer = link.target, None
            if is_shown[row] and (not by_tags or rows.has_tags(row, tagged, class_tagged)):
                shown += 1
                answer = visitor(rows.reference_of(link))
            return Visit.PRUNE if is_pruned[row] and answer is not Visit.ABORT else answer

        follow(rows.links, None if start is None else rows.row_of(start), visit)
        return shown


def as_rows(heap: Heap) -> "HeapRows":
    """The private side of a heap, for the commands."""
    return heap._rows


class HeapRows:
    """A heap's objects as rows of its graph, which is how ``Heap`` and the commands work."""

    def __init__(self, graph: Graph, find_dirty: Callable[[], Iterable[int]] | None) -> None:
        self.graph = graph
        self.links = Links(graph)
        self.paths = GraphPaths(self.links)
        self.tags: dict[int, int] = {}
        self._find_dirty = find_dirty
        # A walk meets the same holder and the same few classes again and again.
        self.object_in = lru_cache(maxsize=1024)(self._object_in)

    def path_to(self, row: int) -> str | None:
        route = self.paths.route(row)
        return self.paths.spell(route) if route else None

    def row_of(self, place: Place) -> int:
        if isinstance(place, str):
            row = self.paths.resolve(place.strip())
            if row is None:
                raise UsageError(self._nothing_at(place.strip()))
            return row
        address = place.address if isinstance(place, HeapObject) else place
        require_argument("place", address, int | np.integer, "a path, an address or a HeapObject")
        if (row := self.graph.row_at(address)) < 0:
            raise UsageError(f"{self.graph.name} has no object at {address:#x}")
        return row

    def _object_in(self, row: int) -> HeapObject:
        graph = self.graph
        represented = graph.represented.get(row)
        return HeapObject(
            graph.address(row),
            graph.class_of(row).name,
            graph.sizes.item(row),
            graph.lengths.item(row),
            represented.name if represented else None,
            self.tags.get(row, 0),
            self._class_tag(row),
        )

    def reference_of(self, link: Link) -> Reference:
        referrer = None if link.holder is None else self.object_in(link.holder)
        referee = self.object_in(link.target)
        return Reference(
            link.kind, referrer, referee, link.number, link.name, link.thread, link.depth
        )

    def matching(self, patterns: Iterable[str]) -> Flags:
        """The instances of the named classes. ``java.lang.Class<X>`` names X's Class object."""
        graph = self.graph
        found = np.zeros(len(graph), bool)
        for pattern in patterns:
            types = np.array([matches(pattern, klass.name) for klass in graph.classes], bool)
            represented = graph.represented if "<" in pattern else ()
            rows = [row for row in represented if matches(pattern, graph.label(row))]
            if not types.any() and not rows:
                names = [klass.name for klass in graph.classes]
                raise UsageError(
                    f"{graph.name} has no class {printable(pattern)}{_suggestion(pattern, names)}"
                )
            found |= types[graph.types]
            found[rows] = True
        return found

    @cached_property
    def is_dirty(self) -> Flags:
        if self._find_dirty is None:
            raise UsageError(f"only a process has dirty objects, and {self.graph.name} is a file")
        return np.isin(self.graph.addresses, list(self._find_dirty()))

    def _class_tag(self, row: int) -> int:
        if not self.tags:
            return 0
        return self.tags.get(self.graph.class_rows.get(self.graph.class_of(row), -1), 0)

    def has_tags(self, row: int, tagged: bool | None, class_tagged: bool | None) -> bool:
        return tagged in (None, bool(self.tags.get(row))) and (
            class_tagged is None or class_tagged == bool(self._class_tag(row))
        )

    def _nothing_at(self, path: str) -> str:
        problem = f"{self.graph.name} has no object at {printable(path[:200])}"
        if dead_end := self.paths.dead_end(path):
            row, step = dead_end
            where = printable(f"{self.graph.label(row)} at {self.graph.address(row):#x}")
            members = self.links.members.of(row).values()
            steps = [str(member.step) for member in members if is_slot(member.field)]
            if step in steps:
                return f"{problem}: {step} of {where} is null, or leads out of what was captured"
            return (
                f"{problem}: {where} has no reference {printable(step)}{_suggestion(step, steps)}"
            )
        return problem + _suggestion(path, self.paths.class_objects)


def _suggestion(word: str, choices: Iterable[str]) -> str:
    close = closest(word[:200], choices)
    return f"; {did_you_mean(close)}" if close else ""
