"""JVMTI's FollowReferences, breadth first and in the order of ART's ti_heap.cc."""

from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum
from typing import NamedTuple

from pytest_imgdiag.heap.edges import Links
from pytest_imgdiag.heap.graph import JavaClass, Kind

_CLASS_REFERENCES = {
    "classLoader": Kind.CLASS_LOADER,
    "signers": Kind.SIGNERS,
    "protectionDomain": Kind.PROTECTION_DOMAIN,
}


class Visit(Enum):
    """What a visitor returns to steer the walk. ``None`` means ``FOLLOW``."""

    FOLLOW = "follow"
    # Do not go on through this reference. Another one may still lead to the same object.
    PRUNE = "prune"
    ABORT = "abort"


class Link(NamedTuple):
    """A reference between rows. A root has no holder."""

    kind: Kind
    holder: int | None
    target: int
    number: int | None = None
    name: str | None = None
    thread: int | None = None
    depth: int | None = None


def follow(links: Links, start: int | None, visitor: Callable[[Link], Visit | None]) -> None:
    """Show the visitor each reference of each object that is reached, once."""
    queue = deque([] if start is None else [start])
    is_queued = bytearray(len(links.graph))
    if start is not None:
        is_queued[start] = True

    def outgoing() -> Iterator[Link]:
        if start is None:
            yield from root_links(links)
        while queue:
            yield from links_of(links, queue.popleft())

    abort, prune = Visit.ABORT, Visit.PRUNE
    for link in outgoing():
        answer = visitor(link)
        if answer is abort:
            return
        if answer is not prune and not is_queued[link.target]:
            is_queued[link.target] = True
            queue.append(link.target)


def root_links(links: Links) -> Iterator[Link]:
    roots = links.roots
    columns = (roots.rows.tolist(), roots.kinds, roots.threads.tolist(), roots.depths.tolist())
    for row, kind, thread, depth in zip(*columns, strict=True):
        yield Link(kind, None, row, thread=_known(thread), depth=_known(depth))


def links_of(links: Links, row: int) -> Iterator[Link]:
    graph, edges = links.graph, links.edges
    if klass := graph.represented.get(row):
        yield from _class_links(links, row, klass)
    elif (own_class := graph.class_rows.get(graph.class_of(row))) is not None:
        yield Link(Kind.CLASS, row, own_class)
    own = edges.of(row)
    targets = dict(zip(edges.offsets[own].tolist(), edges.targets[own].tolist(), strict=True))
    if graph.lengths.item(row) >= 0:
        for offset, target in targets.items():
            yield Link(Kind.ARRAY_ELEMENT, row, target, offset // graph.reference_size)
    elif targets:
        kind = Kind.STATIC_FIELD if klass else Kind.FIELD
        for offset, member in links.members.of(row).items():
            if offset in targets and member.jvmti_index is not None:
                yield Link(kind, row, targets[offset], member.jvmti_index, member.field.name)


def _class_links(links: Links, row: int, klass: JavaClass) -> Iterator[Link]:
    members, class_rows = links.members, links.graph.class_rows
    if klass.superclass in class_rows:
        yield Link(Kind.SUPERCLASS, row, class_rows[klass.superclass])
    for interface in members.direct_interfaces(klass):
        yield Link(Kind.INTERFACE, row, class_rows[interface])
    for name, kind in _CLASS_REFERENCES.items():
        if (target := members.class_reference(klass, name)) >= 0:
            yield Link(kind, row, target)


def _known(value: int) -> int | None:
    return None if value < 0 else value
