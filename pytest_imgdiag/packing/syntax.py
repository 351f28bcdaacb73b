"""Reads the lines of a list as dex2oat does, which trims nothing and reports next to nothing."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pytest_imgdiag.dex.descriptors import descriptor, java_name
from pytest_imgdiag.packing.entries import CLASS, INSTANCE, OFFSET_PREFIX
from pytest_imgdiag.packing.grammar import Grammar

# Neither white space, a control character, nor what separates the parts of an entry.
_WORD = r"[^\s\x00-\x1f.;:/\[\]<>#,*\"'\\]+"
_NAME = re.compile(rf"{_WORD}(\.{_WORD})*(\[\])*")
_DESCRIPTOR = re.compile(rf"\[*(L{_WORD}(/{_WORD})*;|[ZBCSIJFD])|V")
_FIELD = re.compile(_WORD)
# std::from_chars reads the leading digits and passes over the rest.
_NUMBER = re.compile(r"0*([0-9]{1,10})(?![0-9])")
_PATH_START = re.compile(r" *\[*(L[^;]*;|[ZBCSIJFD])(\.| +[0-9])")
_OFFSET_START = re.compile(rf"\s*{OFFSET_PREFIX} *[0-9]")


class MalformedError(Exception):
    """A line that is no entry of its grammar. The message says what is wrong."""


class PathEntry(NamedTuple):
    """A class, as a descriptor, and the ``(name, type)`` steps from it. Only paths have steps."""

    root: str
    steps: tuple[tuple[str, ...], ...] = ()


class OffsetEntry(NamedTuple):
    offset: int
    is_class: bool
    descriptor_hash: int


def guess_grammar(lines: Iterable[str]) -> Grammar:
    """The grammar that most lines look like. Descriptors are entries of the later two as well."""
    votes = Counter(map(_shape, lines))
    richer = max(Grammar.PATHS, Grammar.OFFSETS, key=votes.__getitem__)
    if votes[Grammar.NAMES] > votes[Grammar.DESCRIPTORS] + votes[richer]:
        return Grammar.NAMES
    return richer if votes[richer] else Grammar.DESCRIPTORS


def parse_entry(line: str, grammar: Grammar) -> PathEntry | OffsetEntry:
    if grammar is Grammar.OFFSETS and line.startswith(OFFSET_PREFIX):
        return _parse_offset(line)
    if line.lstrip().startswith(OFFSET_PREFIX):
        raise MalformedError(
            "it is indented"
            if grammar is Grammar.OFFSETS
            else f"the {grammar.value} grammar has no {OFFSET_PREFIX} lines"
        )
    return _parse_path(line) if grammar is Grammar.PATHS else _parse_class(line, grammar)


def _shape(line: str) -> Grammar | None:
    if _OFFSET_START.match(line):
        return Grammar.OFFSETS
    if _PATH_START.match(line):
        return Grammar.PATHS
    if _DESCRIPTOR.fullmatch(line.strip()):
        return Grammar.DESCRIPTORS
    return Grammar.NAMES if _NAME.fullmatch(line.strip()) else None


def _parse_class(line: str, grammar: Grammar) -> PathEntry:
    shape = _shape(line)
    if shape is Grammar.PATHS:
        raise MalformedError("paths and sort keys are read from Android 14 QPR2 (--grammar paths)")
    if shape is not None and line != line.strip():
        raise MalformedError("dex2oat does not trim the white space around it")
    if grammar is not Grammar.NAMES:
        return PathEntry(_descriptor(line))
    if shape is Grammar.DESCRIPTORS:
        raise MalformedError(f"this release wants a dotted name: {java_name(line)}")
    if shape is None:
        raise MalformedError("it is not a class name such as java.lang.Thread")
    return PathEntry(descriptor(line))


def _parse_path(line: str) -> PathEntry:
    path, *others = _split(line, " ")
    if others and path.startswith(("/", "primitive")):
        raise MalformedError("the dex location before the path has to go")
    if _shape(path) is Grammar.NAMES:
        _descriptor(path)
    if others:
        _number(others[0], "sort key")
    root, *rest = _split(path, ".") or [path]
    steps = tuple(tuple(_split(step, ":")) for step in rest)
    for step in steps:
        if len(step) != 2 or not _FIELD.fullmatch(step[0]) or not _DESCRIPTOR.fullmatch(step[1]):
            raise MalformedError(f"the step {':'.join(step)} is not NAME:TYPE or INDEX:TYPE")
    return PathEntry(_descriptor(root), steps)


def _parse_offset(line: str) -> OffsetEntry:
    words = line.split(" ")
    if len(words) != 5:
        raise MalformedError(
            f"it must be {OFFSET_PREFIX} OFFSET {CLASS}|{INSTANCE} HASH KEY, with single spaces"
            + ("; the sort key is required" if len(words) == 4 else "")
        )
    _number(words[4], "sort key")
    return OffsetEntry(_number(words[1], "offset"), words[2] == CLASS, _number(words[3], "hash"))


def _descriptor(text: str) -> str:
    if _DESCRIPTOR.fullmatch(text):
        return text
    if _NAME.fullmatch(text):
        raise MalformedError(f"this release wants a descriptor: {descriptor(text)}")
    raise MalformedError("it does not name a class by a descriptor such as Ljava/lang/Thread;")


def _number(text: str, what: str) -> int:
    digits = _NUMBER.match(text)
    if digits is None or int(digits[1]) >= 2**32:
        raise MalformedError(f"the {what} {text!r} is not a decimal number below 2^32")
    return int(digits[1])


def _split(text: str, separator: str) -> list[str]:
    """ART's Split, which drops empty parts."""
    return [part for part in text.split(separator) if part]
