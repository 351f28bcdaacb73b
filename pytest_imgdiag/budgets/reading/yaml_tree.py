"""YAML as a tree of text with line numbers.

Nothing is converted, so ``no`` stays a name and ``14.10`` differs from ``14.1``. The tree is built
from the parser's events, because both of PyYAML's composers recurse without a limit.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_imgdiag.errors import MergeConflictError, ThresholdError
from pytest_imgdiag.files import read_file
from pytest_imgdiag.patterns import closest
from pytest_imgdiag.text import did_you_mean, printable

MAX_FILE_BYTES = 8 << 20
MAX_DEPTH = 32
# Counted with every alias expanded.
MAX_NODES = 500_000

_QUOTE_HINT = 'Quote a name that starts with * or holds [ ] or {, as in "*.Cache" or "int[]"'
_SPACE_HINT = "use plain spaces, not tabs or no-break spaces"
_STANDARD_TAGS = "tag:yaml.org,2002:"
_HARMLESS_TAGS = {_STANDARD_TAGS + name for name in ("str", "int", "float", "bool", "map", "seq")}


@dataclass(slots=True)
class Node:
    """Text, a list or a mapping. A value in a mapping has the line of its key."""

    value: str | list[Node] | dict[str, Node]
    path: Path
    line: int
    # The line and column at which text ends.
    end: tuple[int, int] = (0, 0)
    size: int = 1
    # The keys that lead to it from the top. What an alias repeats has those of its anchor.
    keys: tuple[str, ...] = ()
    # Set on the top of a document.
    has_anchors: bool = False

    def error(self, message: str) -> ThresholdError:
        return _error(self.path, self.line, message)

    def text(self, what: str) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"{what} takes one value, not a list or a mapping")
        if not self.value.strip():
            raise self.error(f"{what} has no value; give it one or remove the line")
        return self.value.strip()

    def texts(self, what: str) -> list[str]:
        """One value or a list of them."""
        items = self.value if isinstance(self.value, list) and self.value else [self]
        return [item.text(what) for item in items]

    def mapping(self, what: str, example: str) -> dict[str, Node]:
        if not isinstance(self.value, dict):
            found = "is empty" if self.value == "" else "must be a mapping"
            raise self.error(f"{what} {found}; write it as in '{example}'")
        return self.value

    def entries(self, what: str, example: str, keys: Collection[str]) -> dict[str, Node]:
        """A mapping that has no other keys than these."""
        entries = self.mapping(what, example)
        for key, node in entries.items():
            if key not in keys:
                raise node.error(f"unknown key {key!r} in {what}; {remedy(key, keys)}")
        return entries


def remedy(word: str, choices: Collection[str]) -> str:
    return did_you_mean(closest(word.lower()[:100], choices)) or f"use one of {', '.join(choices)}"


def read_yaml(path: Path) -> Node:
    try:
        return parse_yaml(read_file(path, limit=MAX_FILE_BYTES), path)
    except MergeConflictError as error:
        raise ThresholdError(str(error)) from error


def parse_yaml(data: bytes, path: Path) -> Node:
    import yaml  # Local, since it is slow to import and a marker's budget needs none.

    events = yaml.parse(data, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    try:
        return _with_keys(_Composer(path, events).document())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        problem = " ".join(filter(None, (error.problem, error.context)))
        message = f"this is not valid YAML: {problem}. {_QUOTE_HINT}; {_SPACE_HINT}"
        raise _error(path, mark.line + 1 if mark else 1, message) from error
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise _error(path, line, f"this is not text ({error.reason}); save it as UTF-8") from error
    except UnicodeDecodeError as error:
        raise _error(path, 1, f"a tag is not text ({error.reason}); remove it") from error


def _with_keys(node: Node) -> Node:
    for key, child in node.value.items() if isinstance(node.value, dict) else ():
        if not child.keys:
            child.keys = (*node.keys, key)
            _with_keys(child)
    return node


def from_python(value: object, origin: Path, depth: int = 0) -> Node:
    """The tree that the same data would give as YAML. It has no line numbers."""
    if depth > MAX_DEPTH:
        raise _error(origin, 0, f"nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, Mapping):
        entries = {str(key): from_python(item, origin, depth + 1) for key, item in value.items()}
        return Node(entries, origin, 0)
    if isinstance(value, list | tuple):
        return Node([from_python(item, origin, depth + 1) for item in value], origin, 0)
    return Node("" if value is None else str(value), origin, 0)


def _error(path: Path, line: int, message: str) -> ThresholdError:
    return ThresholdError(printable(f"{path}:{line}: {message}" if line else f"{path}: {message}"))


class _Composer:
    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path = path
        self._events = ((type(event).__name__, event) for event in events)
        self._anchors: dict[str, Node] = {}
        self._node_count = 0

    def document(self) -> Node:
        root = Node("", self._path, 1)
        for kind, _ in self._events:
            if kind == "DocumentStartEvent":
                node = self._node(*next(self._events), depth=0)
                if node.value and root.value:
                    raise node.error("a second YAML document starts here; give it its own file")
                root = node if node.value else root
        root.has_anchors = bool(self._anchors)
        return root

    def _node(self, kind: str, event: Any, depth: int) -> Node:
        node = Node("", self._path, event.start_mark.line + 1)
        if kind == "AliasEvent":
            if event.anchor not in self._anchors:
                raise node.error(f"*{event.anchor} is an alias of no anchor. {_QUOTE_HINT}")
            anchor = self._anchors[event.anchor]
            node.value, node.end, node.size = anchor.value, anchor.end, anchor.size
            self._count(node)
            return node
        if depth > MAX_DEPTH:
            raise node.error(f"nested more than the limit of {MAX_DEPTH} levels deep")
        if event.tag is not None and event.tag not in _HARMLESS_TAGS:
            raise node.error(f"the tag {event.tag} has no meaning here; remove it")
        count_before = self._node_count
        self._count(node)
        if kind == "ScalarEvent":
            node.value, node.end = event.value, (event.end_mark.line + 1, event.end_mark.column)
        elif kind == "SequenceStartEvent":
            node.value = list(self._children("SequenceEndEvent", depth))
        else:
            node.value = _paired(self._children("MappingEndEvent", depth))
        node.size = self._node_count - count_before
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, end: str, depth: int) -> Iterator[Node]:
        for kind, event in self._events:
            if kind == end:
                return
            yield self._node(kind, event, depth + 1)

    def _count(self, node: Node) -> None:
        self._node_count += node.size
        if self._node_count > MAX_NODES:
            raise node.error(f"more than the limit of {MAX_NODES:,} values, counting aliases")


def _paired(children: Iterator[Node]) -> dict[str, Node]:
    """A mapping's entries. Its own keys replace those that ``<<`` merges in."""
    entries: dict[str, Node] = {}
    for key, node in zip(children, children, strict=False):
        if not isinstance(key.value, str):
            raise key.error(f"a key must be text. {_QUOTE_HINT}")
        name = key.value.strip()
        # Inside {...}, the comma of 1,000 or 1,5 MiB starts another key.
        if name[:1].isdigit() and node.value == "" and entries:
            raise key.error(f"a comma stands before {name}; write numbers as in 1000 or 1.5 MiB")
        if name in entries:
            raise key.error(f"{name!r} is also on line {entries[name].line}; keep one of the two")
        node.line = key.line
        entries[name] = node
    if (merge := entries.pop("<<", None)) is not None:
        for source in merge.value if isinstance(merge.value, list) else [merge]:
            for name, node in source.mapping("<<", "<<: *anchor").items():
                entries.setdefault(name, node)
    return entries
