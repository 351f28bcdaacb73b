"""Changes a threshold file in place. What is not changed stays as its author typed it."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pytest_imgdiag.budgets.accepted import Entry
from pytest_imgdiag.budgets.authoring.changes import AddedName, Changes, EntryChange, KeyEdit
from pytest_imgdiag.budgets.authoring.yaml_text import (
    GroupNames,
    Tree,
    entry_text,
    flow_text,
    list_text,
    yaml_key,
    yaml_value,
)
from pytest_imgdiag.budgets.reading.accepted_list import ACCEPTED, read_accepted, read_groups
from pytest_imgdiag.budgets.reading.yaml_tree import MAX_FILE_BYTES, Node, parse_yaml
from pytest_imgdiag.budgets.rules import KNOWN_PROCESSES, PROCESS_GROUPS, PROCESSES
from pytest_imgdiag.errors import BadFileError, ThresholdError
from pytest_imgdiag.files import read_file
from pytest_imgdiag.grouping import grouped

T = TypeVar("T", KeyEdit, AddedName, EntryChange)

_NOTES = ("reason", "optional")
_COMMA = re.compile(" *, *")
_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S+\s+)*")
_COMMENT = re.compile(r"#[^\r\n]*")


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


def edited_files(changes: Changes) -> dict[Path, bytes]:
    """Return the new content of each file that changes. Nothing is written."""
    editors: dict[Path, FileEditor] = {}

    def by_editor(edits: Iterable[T]) -> Iterator[tuple[FileEditor, list[T]]]:
        by_path = grouped((edit.path, edit) for edit in edits)
        for path, own in grouped((path.resolve(), path) for path in by_path).items():
            if path not in editors:
                editors[path] = FileEditor(own[0])
            yield editors[path], [edit for each in own for edit in by_path[each]]

    for editor, key_edits in by_editor(changes.key_edits):
        editor.change_keys(key_edits)
    for editor, names in by_editor(changes.names):
        editor.add_known_processes([each.name for each in names])
    for editor, entries in by_editor(changes.entries):
        editor.change_entries(entries)
    return {path: editor.content() for path, editor in editors.items()}


class FileEditor:
    """A file's text while it is changed. It keeps its encoding and its line ends."""

    def __init__(self, path: Path) -> None:
        import yaml  # Local, since it is slow to import.

        self.path = path
        data = read_file(path, limit=MAX_FILE_BYTES)
        self._tree = parse_yaml(data, path).mapping("the file", "")
        self._encoding = str(yaml.reader.Reader(data).encoding)
        text = data.decode(self._encoding)
        self._byte_order_mark = text[:1] if text.startswith("\ufeff") else ""
        self._groups = GroupNames()
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._set(text.removeprefix("\ufeff"))

    def content(self) -> bytes:
        data = (self._byte_order_mark + self._text).encode(self._encoding)
        if len(data) > MAX_FILE_BYTES:
            raise BadFileError(f"{self.path} would pass the limit of {MAX_FILE_BYTES:,} bytes")
        return data

    def change_keys(self, edits: Sequence[KeyEdit]) -> None:
        """Set and remove values. It refuses if that would also change another, as an alias can."""
        root, before = self._compose(), dict(_leaves(self._tree))
        removed = {edit.keys for edit in edits if edit.text is None}
        wanted: dict[str, Any] = {}
        for edit in edits:
            inner = wanted
            for key in edit.keys[:-1]:
                inner = inner.setdefault(key, {})
            inner[edit.keys[-1]] = edit.text
        self._splice(set(self._edits_in(root, wanted, ())))
        edited = {edit.keys for edit in edits}
        shared = {before[edit.keys].end for edit in edits if edit.is_shared and edit.keys in before}
        after = dict(_leaves(self._checked_tree()))
        for keys in before.keys() | after.keys():
            old, new = before.get(keys), after.get(keys)
            is_meant = any(keys[:depth] in edited for depth in range(len(keys) + 1))
            is_meant |= old is not None and old.end in shared
            is_meant |= (
                new is None and keys[-1] in _NOTES and any(r[:-1] == keys[:-1] for r in removed)
            )
            if not is_meant and (old and old.value) != (new and new.value):
                raise self._refusal(f" (that would also change {': '.join(keys)})")

    def add_known_processes(self, names: Sequence[str]) -> None:
        root, texts = self._compose(), list(map(yaml_value, names))
        _, items = _find(root, KNOWN_PROCESSES) or (None, None)
        if items is None:
            splices = [self._pairs(root, {KNOWN_PROCESSES: list_text(names)})]
        elif items.flow_style:
            end = self._at(items.value[-1].end_mark)
            is_wrapped = items.start_mark.line != items.end_mark.line
            gap = f"{self._newline}{' ' * items.value[0].start_mark.column}" if is_wrapped else " "
            splices = [_Splice(end, end, "".join(f",{gap}{text}" for text in texts))]
        else:
            ends, known = _insertion_lines(items), [item.value for item in items.value]
            indent = " " * items.start_mark.column
            lines = zip(names, texts, strict=True)
            by_end = grouped(
                (ends[bisect(known, name)], f"{indent}- {text}") for name, text in lines
            )
            splices = [self._lines_after(end, own) for end, own in by_end.items()]
        self._splice(splices)
        self._checked_tree()

    def change_entries(self, changes: Sequence[EntryChange]) -> None:
        before = self._entries()
        self._groups = GroupNames(read_groups(self._tree.get(PROCESS_GROUPS)))
        if not _find(root := self._compose(), ACCEPTED):
            self._splice([self._pairs(root, {ACCEPTED: "[]"})])
            root = self._compose()
        key, items = _find(root, ACCEPTED)
        # A base that is reached twice is read twice, so entries are known by what they say.
        replaced = {change.old.order: change.new for change in changes if change.old}
        added = sorted((c.new for c in changes if c.new and not c.old), key=lambda e: e.order)
        if len(items.value) != len(before) or replaced.keys() - {e.order for e in before}:
            raise self._refusal()
        after = [*filter(None, (replaced.get(entry.order, entry) for entry in before)), *added]
        splices = [
            self._replacement(items, item, replaced[entry.order])
            for item, entry in zip(items.value, before, strict=True)
            if entry.order in replaced
        ]
        if not after and not items.flow_style:
            colon = self._text.index(":", self._at(key.end_mark)) + 1
            splices.append(_Splice(colon, colon, " []"))
        splices += self._additions(root, items, before, added)
        if groups := {
            name: list_text(own, 4).replace("\n", self._newline)
            for name, own in self._groups.added.items()
        }:
            splices += self._edits_in(root, {PROCESS_GROUPS: groups}, ())
        self._splice(splices)
        self._checked_tree()
        if Counter(e.order for e in self._entries()) != Counter(e.order for e in after):
            raise self._refusal()

    def _edits_in(
        self, mapping: Any, wanted: Mapping[str, Any], above: tuple[str, ...]
    ) -> Iterator[_Splice]:
        pairs = {key.value.strip(): (key, value) for key, value in mapping.value}
        is_last_removed = False
        for name in wanted.keys() & pairs.keys():
            (key, value), own = pairs[name], wanted[name]
            if _is_emptied(value, own) and (own is None or not above or above[-1] != PROCESSES):
                is_last_removed |= key is mapping.value[-1][0]
                yield self._removal(mapping, key, value)
            elif isinstance(own, dict) and value.id == "mapping":
                yield from self._edits_in(value, own, (*above, name))
            elif isinstance(own, str) and value.id == "scalar":
                start = self._at(value.start_mark)
                start += len(
                    _ANCHOR_AND_TAG.findall(self._text, start, self._at(value.end_mark))[0]
                )
                if value.style in ("'", '"') and not own.startswith(("{", '"')):
                    own = f"{value.style}{own}{value.style}"
                yield _Splice(
                    start,
                    self._at(value.end_mark),
                    own + ("" if value.end_mark.column else self._newline),
                )
            else:
                raise self._refusal(f" ({name} is not what it was)")
        if new := _without_removals({k: own for k, own in wanted.items() if k not in pairs}):
            splice = self._pairs(mapping, new, is_top=not above)
            # The comma before a pair that is removed stays.
            yield splice._replace(text=splice.text.removeprefix(", " * is_last_removed))

    def _removal(self, mapping: Any, key: Any, value: Any) -> _Splice:
        if not mapping.flow_style:
            return _Splice(
                self._starts[key.start_mark.line],
                self._starts[_last_line_of_pair(key, value) + 1],
                "",
            )
        end = self._at(_end(value))
        comma = _COMMA.match(self._text, end)
        return _Splice(self._at(key.start_mark), comma.end() if comma else end, "")

    def _pairs(self, mapping: Any, new: Mapping[str, Tree], *, is_top: bool = True) -> _Splice:
        """Add keys to the end of a mapping. At the top of a file they go before the long list."""
        if mapping.flow_style:
            at = self._text.rindex("}", 0, self._at(mapping.end_mark))
            kept = self._text[:at].rstrip(" ")
            comma = "" if kept.endswith(("{", ",")) else ", "
            return _Splice(len(kept), len(kept), comma + flow_text(new)[1:-1])
        indent, lines = " " * mapping.value[0][0].start_mark.column, []
        for name, own in new.items():
            if is_top and not isinstance(own, str):
                lines.append(f"{indent}{yaml_key(name)}:")
                lines += [f"{indent}  {yaml_key(k)}: {flow_text(v)}" for k, v in own.items()]
            else:
                lines.append(f"{indent}{yaml_key(name)}: {flow_text(own)}")
        last = max(
            (p for p in mapping.value if p[0].value != ACCEPTED),
            default=mapping.value[-1],
            key=lambda pair: pair[0].start_mark.line,
        )
        return self._lines_after(_last_line_of_pair(*last), lines)

    def _replacement(self, items: Any, item: Any, new: Entry | None) -> _Splice:
        start, end = self._at(item.start_mark), self._at(_end(item))
        top = start
        if not items.flow_style:
            top = self._starts[bisect(self._starts, self._text.rindex("-", 0, start)) - 1]
        if new:
            # The new entry is one line, so the comments inside the old one go above it.
            indent = " " * items.start_mark.column
            above = "".join(f"{indent}{text}{self._newline}" for text in self._comments_in(item))
            above += indent if above and items.flow_style else ""
            ending = "" if _end(item).column else self._newline
            return _Splice(
                top, end, above + self._text[top:start] + entry_text(new, self._groups) + ending
            )
        if items.flow_style:
            comma = _COMMA.match(self._text, end)
            return _Splice(start, comma.end() if comma else end, "")
        return _Splice(top, self._starts[_last_line(item) + 1], "")

    def _comments_in(self, node: Any) -> Iterator[str]:
        """Yield the comments within a node. Between two values, ``#`` can only start one."""
        done, end = self._at(node.start_mark), self._at(_end(node))
        for scalar in _scalars(node):
            # An alias has the place of its anchor.
            if done <= (start := self._at(scalar.start_mark)):
                yield from _COMMENT.findall(self._text, done, start)
                done = self._at(scalar.end_mark)
        yield from _COMMENT.findall(self._text, done, end)

    def _additions(
        self, root: Any, items: Any, before: list[Entry], added: list[Entry]
    ) -> Iterator[_Splice]:
        if not added:
            return
        if items.flow_style and (before or root.flow_style):
            yield self._at_front(items, "[", [entry_text(each, self._groups) for each in added])
        elif items.flow_style:
            start = len(self._text[: self._at(items.start_mark)].rstrip(" "))
            yield _Splice(start, self._at(items.end_mark), "")
            indent = " " * (root.value[0][0].start_mark.column + 2)
            lines = [f"{indent}- {entry_text(entry, self._groups)}" for entry in added]
            yield self._lines_after(items.end_mark.line, lines)
        else:
            indent, orders = " " * items.start_mark.column, [entry.order for entry in before]
            ends = _insertion_lines(items)
            by_end: dict[int, list[str]] = {}
            for entry in added:
                line = f"{indent}- {entry_text(entry, self._groups)}"
                by_end.setdefault(ends[bisect(orders, entry.order)], []).append(line)
            yield from (self._lines_after(end, lines) for end, lines in by_end.items())

    def _at_front(self, collection: Any, bracket: str, texts: list[str]) -> _Splice:
        at = self._text.index(bracket, self._at(collection.start_mark)) + 1
        return _Splice(at, at, ", ".join(texts) + (", " if collection.value else ""))

    def _lines_after(self, line: int, lines: list[str]) -> _Splice:
        at, text = self._starts[line + 1], self._newline.join(lines)
        lacks_line_end = at == len(self._text) and not self._text.endswith(("\n", "\r"))
        return _Splice(at, at, self._newline + text if lacks_line_end else text + self._newline)

    def _splice(self, splices: Iterable[_Splice]) -> None:
        parts, done = [], 0
        # Of two insertions at one place, the more deeply indented one belongs to what ends there.
        for start, end, text in sorted(
            splices, key=lambda s: (*s[:2], len(s.text.lstrip()) - len(s.text))
        ):
            parts += [self._text[done:start], text]
            done = end
        self._set("".join(parts) + self._text[done:])

    def _set(self, text: str) -> None:
        self._text = text
        self._lines = text.splitlines(keepends=True)
        self._starts = [0, *accumulate(map(len, self._lines))]

    def _at(self, mark: Any) -> int:
        return int(self._starts[mark.line] + mark.column)

    def _compose(self) -> Any:
        """PyYAML's own tree, which knows where each value starts and ends."""
        import yaml  # Local, since it is slow to import.

        documents = yaml.compose_all(self._text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        return next(document for document in documents if document.value)

    def _checked_tree(self) -> dict[str, Node]:
        """Read the text again, and refuse it if a change has made it unreadable."""
        try:
            self._tree = parse_yaml(self.content(), self.path).mapping("the file", "")
        except ThresholdError as error:
            raise self._refusal(f" ({error})") from error
        return self._tree

    def _entries(self) -> list[Entry]:
        groups = read_groups(self._tree.get(PROCESS_GROUPS))
        return read_accepted(self._tree[ACCEPTED], groups) if ACCEPTED in self._tree else []

    def _refusal(self, cause: str = "") -> BadFileError:
        return BadFileError(
            f"{self.path} cannot be changed safely{cause}, so it was left as it is; if it has not "
            "changed meanwhile, write that part without aliases, and its entries one to a line"
        )


def _find(mapping: Any, name: str) -> Any:
    """The nodes of a key and its value, or ``None``."""
    return next((pair for pair in mapping.value if pair[0].value.strip() == name), None)


def _leaves(
    tree: Mapping[str, Node], keys: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Node]]:
    """Yield each single value that is in no list, with the keys that lead to it."""
    for key, node in tree.items():
        if isinstance(node.value, dict):
            yield from _leaves(node.value, (*keys, key))
        elif isinstance(node.value, str):
            yield (*keys, key), node


def _without_removals(wanted: Any) -> Any:
    if not isinstance(wanted, dict):
        return wanted
    return {key: kept for key, own in wanted.items() if (kept := _without_removals(own))}


def _is_emptied(node: Any, wanted: Any) -> bool:
    """Tell whether some removals leave nothing of a value but notes on what was there."""
    if not isinstance(wanted, dict):
        return wanted is None
    if node.id != "mapping" or _without_removals(wanted):
        return False
    pairs = ((key.value.strip(), value) for key, value in node.value)
    return all(
        _is_emptied(own, wanted[key]) if key in wanted else key in _NOTES for key, own in pairs
    )


def _scalars(node: Any) -> Iterator[Any]:
    if node.id == "scalar":
        yield node
        return
    for child in chain.from_iterable(node.value) if node.id == "mapping" else node.value:
        yield from _scalars(child)


def _end(node: Any) -> Any:
    """Return where a value's text ends. YAML's own end of a block lies past its comments."""
    while isinstance(node.value, list) and not node.flow_style:
        node = node.value[-1][1] if node.id == "mapping" else node.value[-1]
    return node.end_mark


def _insertion_lines(items: Any) -> list[int]:
    """Return, for each position in a block list, the line after which a new item goes."""
    return [items.start_mark.line - 1, *map(_last_line, items.value)]


def _last_line_of_pair(key: Any, value: Any) -> int:
    """Return the last line of a key and its value.

    An alias has the place of its anchor, so its own line is that of its key.
    """
    if (
        value.id == "mapping"
        and not value.flow_style
        and value.start_mark.line >= key.start_mark.line
    ):
        return _last_line_of_pair(*value.value[-1])
    return max(_last_line(value), int(key.start_mark.line))


def _last_line(node: Any) -> int:
    end = _end(node)
    return int(end.line if end.column else end.line - 1)
