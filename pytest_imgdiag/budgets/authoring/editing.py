"""Changes a threshold file in place. What is not changed stays as its author typed it."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NamedTuple

from pytest_imgdiag.budgets.accepted import Entry
from pytest_imgdiag.budgets.authoring.spelling import entry_text, yaml_key, yaml_value
from pytest_imgdiag.budgets.reading.accepted_list import ACCEPTED, read_accepted
from pytest_imgdiag.budgets.reading.yaml_tree import MAX_FILE_BYTES, Node, parse_yaml
from pytest_imgdiag.budgets.rules import KNOWN_PROCESSES, Spelling
from pytest_imgdiag.errors import BadFileError, ThresholdError
from pytest_imgdiag.files import read_file
from pytest_imgdiag.text import printable

_COMMA = re.compile(" *, *")
_COMMENT = re.compile(r"#[^\r\n]*")


class EntryChange(NamedTuple):
    """An entry that a file's list gains, loses, or gets in a narrower form."""

    path: Path
    old: Entry | None
    new: Entry | None

    def to_json(self) -> dict[str, object]:
        old, new = (entry and entry_text(entry) for entry in (self.old, self.new))
        return {"file": str(self.path), "old": old, "new": new}

    def __str__(self) -> str:
        sides = (("-", self.old), ("+", self.new))
        lines = (f"{self.path}: {sign} {entry_text(entry)}" for sign, entry in sides if entry)
        return "\n".join(map(printable, lines))


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


class FileEditor:
    """A file's text while it is changed. It keeps its encoding and its line ends."""

    def __init__(self, path: Path) -> None:
        import yaml  # Local, since it is slow to import.

        self.path = path
        data = read_file(path, limit=MAX_FILE_BYTES)
        parse_yaml(data, path)
        self._encoding = str(yaml.reader.Reader(data).encoding)
        text = data.decode(self._encoding)
        self._byte_order_mark = text[:1] if text.startswith("\ufeff") else ""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._set(text.removeprefix("\ufeff"))

    def content(self) -> bytes:
        data = (self._byte_order_mark + self._text).encode(self._encoding)
        if len(data) > MAX_FILE_BYTES:
            raise BadFileError(f"{self.path} would pass the limit of {MAX_FILE_BYTES:,} bytes")
        return data

    def change_limits(self, edits: Mapping[Spelling, str]) -> None:
        """Call it before other changes, since a ``Spelling`` is a place in the file as loaded."""
        self._splice([self._limit(old, new) for old, new in edits.items()])

    def add_rule(self, keys: Sequence[str], text: str) -> None:
        """Put ``text`` under these nested keys, of which at least the last is new."""
        mapping, keys = self._compose(), list(keys)
        while len(keys) > 1 and (found := _find(mapping, keys[0])):
            mapping, keys = found[1], keys[1:]
        for key in reversed(keys[1:]):
            text = f"{{{yaml_key(key)}: {text}}}"
        self._splice([self._pair(mapping, keys[0], text)])
        self._checked_tree()

    def add_known_process(self, name: str) -> None:
        root, text = self._compose(), yaml_value(name)
        _, items = _find(root, KNOWN_PROCESSES) or (None, None)
        if items is None:
            splice = self._pair(root, KNOWN_PROCESSES, f"[{text}]", last=True)
        elif items.flow_style:
            splice = self._at_front(items, "[", [text])
        else:
            after = _insertion_lines(items)[bisect([item.value for item in items.value], name)]
            splice = self._lines_after(after, [f"{' ' * items.start_mark.column}- {text}"])
        self._splice([splice])
        self._checked_tree()

    def change_entries(self, changes: Sequence[EntryChange]) -> None:
        before = self._entries()
        if not _find(root := self._compose(), ACCEPTED):
            self._splice([self._pair(root, ACCEPTED, "[]", last=True)])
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
        self._splice([*splices, *self._additions(root, items, before, added)])
        if Counter(e.order for e in self._entries()) != Counter(e.order for e in after):
            raise self._refusal()

    def _limit(self, old: Spelling, new: str) -> _Splice:
        line = "".join(self._lines[old.line - 1 : old.line])
        before, found, after = line[: old.column].rpartition(old.text)
        if not found or after.strip(" \"'"):
            raise BadFileError(
                f"{self.path}:{old.line}: cannot find {old.text} to change it; if the file has not "
                "changed meanwhile, write that limit on one line"
            )
        start = self._starts[old.line - 1] + len(before)
        return _Splice(start, start + len(found), new)

    def _pair(self, mapping: Any, name: str, text: str, *, last: bool = False) -> _Splice:
        pair = f"{yaml_key(name)}: {text}"
        if mapping.flow_style:
            return self._at_front(mapping, "{", [pair])
        keys = [key for key, _ in mapping.value]
        line = " " * keys[0].start_mark.column + pair
        earlier = len(keys) if last else bisect([key.value for key in keys], name)
        after = (
            _last_line(mapping.value[earlier - 1][1]) if earlier else mapping.start_mark.line - 1
        )
        return self._lines_after(after, [line])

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
            return _Splice(top, end, above + self._text[top:start] + entry_text(new) + ending)
        if items.flow_style:
            comma = _COMMA.match(self._text, end)
            return _Splice(start, comma.end() if comma else end, "")
        return _Splice(top, self._starts[_last_line(item) + 1], "")

    def _comments_in(self, node: Any) -> Iterator[str]:
        """Between two values, a ``#`` can only start a comment."""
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
            yield self._at_front(items, "[", list(map(entry_text, added)))
        elif items.flow_style:
            start = len(self._text[: self._at(items.start_mark)].rstrip(" "))
            yield _Splice(start, self._at(items.end_mark), "")
            indent = " " * (root.value[0][0].start_mark.column + 2)
            lines = [f"{indent}- {entry_text(entry)}" for entry in added]
            yield self._lines_after(items.end_mark.line, lines)
        else:
            indent, orders = " " * items.start_mark.column, [entry.order for entry in before]
            ends = _insertion_lines(items)
            by_end: dict[int, list[str]] = {}
            for entry in added:
                line = f"{indent}- {entry_text(entry)}"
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
        for start, end, text in sorted(splices):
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
        """Refuses a text that a change has made unreadable."""
        try:
            return parse_yaml(self.content(), self.path).mapping("the file", "")
        except ThresholdError as error:
            raise self._refusal(f" ({error})") from error

    def _entries(self) -> list[Entry]:
        tree = self._checked_tree()
        return read_accepted(tree[ACCEPTED]) if ACCEPTED in tree else []

    def _refusal(self, cause: str = "") -> BadFileError:
        return BadFileError(
            f"{self.path} cannot be changed safely{cause}, so it was left as it is; if it has not "
            "changed meanwhile, write its entries one to a line and without aliases"
        )


def _find(mapping: Any, name: str) -> Any:
    """The nodes of a key and its value, or ``None``."""
    return next((pair for pair in mapping.value if pair[0].value.strip() == name), None)


def _scalars(node: Any) -> Iterator[Any]:
    if node.id == "scalar":
        yield node
        return
    for child in chain.from_iterable(node.value) if node.id == "mapping" else node.value:
        yield from _scalars(child)


def _end(node: Any) -> Any:
    """Where a value's text ends. A block's own end lies past the comments that follow it."""
    while isinstance(node.value, list) and not node.flow_style:
        node = node.value[-1][1] if node.id == "mapping" else node.value[-1]
    return node.end_mark


def _insertion_lines(items: Any) -> list[int]:
    """For each position in a block list, the line after which a new item goes."""
    return [items.start_mark.line - 1, *map(_last_line, items.value)]


def _last_line(node: Any) -> int:
    end = _end(node)
    return int(end.line if end.column else end.line - 1)
