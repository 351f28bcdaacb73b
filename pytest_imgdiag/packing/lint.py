"""Finds the entries of a list that dex2oat would pass over."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pytest_imgdiag.columns import Ints
from pytest_imgdiag.dex.descriptors import java_name
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import StrPath, read_file
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.packing.base_image import choose_grammar, require_unlisted
from pytest_imgdiag.packing.bins import STRING, Bins, rebuilt_addresses
from pytest_imgdiag.packing.entries import (
    CLASS,
    OFFSET_PREFIX,
    DeadEndError,
    class_descriptor,
    descriptor_hash,
    follow,
    kind_and_class,
)
from pytest_imgdiag.packing.grammar import Grammar
from pytest_imgdiag.packing.syntax import (
    MalformedError,
    OffsetEntry,
    PathEntry,
    guess_grammar,
    parse_entry,
)
from pytest_imgdiag.text import counted

MAX_LIST_SIZE = 16 << 20

# The kinds of finding. These make dex2oat ignore an entry:
SYNTAX, UNRESOLVED, UNMOVABLE, VOID = "syntax", "unresolved", "unmovable", "void"
# these are for information:
DUPLICATE, DOUBTFUL = "duplicate", "doubtful"
# and this is no verdict at all.
UNCHECKED = "unchecked"

_BYTE_ORDER_MARK = "\ufeff"
_CRLF = "CRLF line ending: dex2oat keeps the CR, which spoils any entry without a sort key"


@dataclass(frozen=True)
class Finding:
    line: int
    entry: str
    kind: str
    message: str


@dataclass
class Lint:
    path: str
    grammar: Grammar
    entries: int
    # The file of the image that the entries were looked up in, if any.
    image: str | None
    problems: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    # The entries that need a file of the image that is missing.
    unchecked: list[Finding] = field(default_factory=list)


class _FoundError(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def lint_list(path: StrPath, bins: Bins | None = None, grammar: Grammar | None = None) -> Lint:
    """Check a list's form, and with an image also that each entry moves an object of it."""
    text = read_file(path, limit=MAX_LIST_SIZE).decode("utf-8", "surrogateescape")
    if "\0" in text:
        raise BadFileError(f"{path} is not a list: it is binary or UTF-16, and dex2oat reads UTF-8")
    lines = {
        number: line
        for number, line in enumerate(text.split("\n"), 1)
        if _bare(line).strip() and not _bare(line).lstrip().startswith("#")
    }
    if grammar is None:
        grammar = (
            choose_grammar([bins.image]) if bins else guess_grammar(map(_bare, lines.values()))
        )
    return _Linter(str(path), lines, grammar, bins).run()


def _bare(line: str) -> str:
    return line.removeprefix(_BYTE_ORDER_MARK).removesuffix("\r")


class _Linter:
    def __init__(
        self, path: str, lines: dict[int, str], grammar: Grammar, bins: Bins | None
    ) -> None:
        self._lines = lines
        self._grammar = grammar
        self._bins = bins
        image = bins.image.components[0].path if bins else None
        self._lint = Lint(path, grammar, len(lines), image)
        # By the object's row, or without an image by the entry.
        self._first_lines: dict[object, int] = {}
        self._named_rows: set[int] = set()
        self._crlf_lines: set[int] = set()

    def run(self) -> Lint:
        entries = {number: entry for number in self._lines if (entry := self._parse(number))}
        # Offsets come last, because dex2oat counts them after it has moved the named classes.
        for number in sorted(entries, key=lambda n: isinstance(entries[n], OffsetEntry)):
            try:
                self._check(number, entries[number])
            except _FoundError as found:
                self._add(number, found.kind, str(found))
        self._check_offsets_as_one()
        for findings in (self._lint.problems, self._lint.notes, self._lint.unchecked):
            findings.sort(key=lambda finding: finding.line)
        return self._lint

    def _add(self, number: int, kind: str, message: str) -> None:
        lint = self._lint
        others = {DUPLICATE: lint.notes, DOUBTFUL: lint.notes, UNCHECKED: lint.unchecked}
        others.get(kind, lint.problems).append(Finding(number, self._lines[number], kind, message))

    def _parse(self, number: int) -> PathEntry | OffsetEntry | None:
        line = self._lines[number]
        try:
            entry = parse_entry(_bare(line), self._grammar)
        except MalformedError as error:
            self._add(number, SYNTAX, str(error))
            return None
        if line.startswith(_BYTE_ORDER_MARK):
            self._add(number, SYNTAX, "dex2oat takes the byte order mark for part of the entry")
        elif line.endswith("\r"):
            self._add(number, SYNTAX, _CRLF)
            self._crlf_lines.add(number)
        else:
            return entry
        return None

    def _check(self, number: int, entry: PathEntry | OffsetEntry) -> None:
        if self._bins is None:
            identity: object = entry
            if isinstance(entry, PathEntry) and entry.steps[-1:] and _is_string(entry.steps[-1]):
                raise _FoundError(DOUBTFUL, STRING)
        else:
            row = identity = self._movable_row(self._bins, entry)
            if isinstance(entry, PathEntry):
                self._named_rows.add(row)
        first = self._first_lines.setdefault(identity, number)
        if first != number:
            raise _FoundError(DUPLICATE, f"line {first} names the same object")

    def _movable_row(self, bins: Bins, entry: PathEntry | OffsetEntry) -> int:
        if isinstance(entry, OffsetEntry):
            row = self._row_at_offset(bins, entry)
        else:
            row = _row_at_path(bins, entry, self._grammar)
        if obstacle := bins.obstacle(row, self._grammar):
            raise _FoundError(UNMOVABLE, obstacle)
        return row

    def _row_at_offset(self, bins: Bins, entry: OffsetEntry) -> int:
        image, address = bins.image, bins.image.begin + entry.offset
        row = self._rows_by_address.get(address)
        if row is None:
            _doubt_missing_components(bins)
            raise _FoundError(
                UNRESOLVED, "no object starts there; offsets count from the start of boot.art"
            )
        if not bins.is_primary[row]:
            raise _FoundError(UNRESOLVED, "offsets apply to the primary boot image only")
        kind, klass = kind_and_class(image, int(image.objects.addresses[row]))
        descriptor = class_descriptor(image, klass)
        if is_placeholder(descriptor):
            raise _FoundError(UNCHECKED, "the dex file of the object's class is missing")
        if (kind == CLASS, descriptor_hash(descriptor)) != (entry.is_class, entry.descriptor_hash):
            raise _FoundError(
                UNRESOLVED,
                f"the object there is {kind} {descriptor}, with hash {descriptor_hash(descriptor)}",
            )
        return row

    @cached_property
    def _rows_by_address(self) -> dict[int, int]:
        """The layout of dex2oat's first pass, in which only the named classes have moved."""
        assert self._bins
        require_unlisted(self._bins)
        named = dict.fromkeys(self._named_rows, 0)
        addresses: Ints = rebuilt_addresses(self._bins, named, np.random.default_rng(0))
        return {address: row for row, address in enumerate(addresses.tolist())}

    def _check_offsets_as_one(self) -> None:
        """One offset line that does not parse or match makes dex2oat drop them all."""
        if self._grammar is not Grammar.OFFSETS:
            return
        offsets = {number for number, line in self._lines.items() if line.startswith(OFFSET_PREFIX)}
        problems = {problem.line for problem in self._lint.problems if problem.kind != UNMOVABLE}
        faulty = offsets & (problems - self._crlf_lines)
        if faulty and offsets - faulty:
            others = counted(len(offsets - faulty), "other offset line")
            self._add(min(faulty), VOID, f"one such line makes dex2oat ignore the {others} too")


def _is_string(step: tuple[str, ...]) -> bool:
    return step[1] == "Ljava/lang/String;"


def _row_at_path(bins: Bins, entry: PathEntry, grammar: Grammar) -> int:
    image = bins.image
    address = image.classes.by_name.get(java_name(entry.root))
    if address is None:
        _doubt_missing_components(bins)
        if image.missing_dex_files:
            raise _FoundError(UNCHECKED, "not found, but dex files of the image are missing")
        raise _FoundError(UNRESOLVED, f"the image has no class {java_name(entry.root)}")
    row = image.objects.row_at(address)
    if grammar is Grammar.PATHS and not bins.is_primary[row]:
        return row
    for name, step_type in entry.steps:
        try:
            address = follow(image, address, name, step_type)
        except DeadEndError as error:
            if any(map(is_placeholder, error.names)) or not _has_known_fields(bins, address):
                why = f"{name} is in a class whose file is missing"
                raise _FoundError(UNCHECKED, why) from None
            raise _FoundError(UNRESOLVED, str(error)) from None
        if (row := image.objects.row_at(address)) < 0:
            raise _FoundError(UNCHECKED, f"{name} leads into a missing component")
    return row


def _has_known_fields(bins: Bins, address: int) -> bool:
    """Whether the components and dex files of an object's class and superclasses were found."""
    image = bins.image
    hierarchy = image.classes.hierarchy(kind_and_class(image, address)[1])
    if not image.memory.holds(np.array(hierarchy, np.int64)).all():
        return False
    fields = (field for klass in hierarchy for field in image.classes.declared_fields(klass))
    class_fields = image.classes.instance_fields(image.memory.word(address))
    return not any(is_placeholder(field.name) for field in (*fields, *class_fields))


def _doubt_missing_components(bins: Bins) -> None:
    if bins.image.missing_components:
        raise _FoundError(UNCHECKED, "not found, but a component of the image is missing")
