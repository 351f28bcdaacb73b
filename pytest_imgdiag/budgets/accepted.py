"""The reviewed list of the writes that processes are known to make."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_imgdiag.metrics.names import UNEXPLAINED_PAGES, Cause
from pytest_imgdiag.patterns import PatternSet

# The kinds of entry. Each is the first key of its line. CLASS is for objects that have no path.
OBJECT, CLASS, METHOD = "object", "class", "method"
# Against the image these are only counted, since each start fills hash tables in another order.
HASH_TABLE_CHANGES = "hash_table_changes"
COUNTED_KINDS = (UNEXPLAINED_PAGES, HASH_TABLE_CHANGES)
KINDS = (*COUNTED_KINDS, OBJECT, CLASS, METHOD)
# What ART writes into an object's header or a Class object goes by its cause, not by its field.
ENTRY_CAUSES = (Cause.IDENTITY_HASH.value, Cause.LOCK.value, Cause.CLASS_INIT.value)


class Written(NamedTuple):
    """What an entry names. An object has either a field or a cause, and a method has neither."""

    kind: str
    name: str = ""
    field: str = ""
    cause: str = ""


class ProcessNames:
    """The processes that an entry is for: all but these, or only these."""

    def __init__(self, names: tuple[str, ...] = (), *, excluded: bool = True) -> None:
        self.names = names
        self.excluded = excluded
        self._patterns = PatternSet(names)

    def __contains__(self, name: str) -> bool:
        return bool(self._patterns.matching(name)) != self.excluded


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """One line of a list."""

    written: Written
    processes: ProcessNames
    # How many elements, objects or pages. Of several entries for one thing, the highest holds.
    count: int = 1
    reason: str | None = None
    # With unexplained pages: a trace named the locks, so one that is not listed is new.
    traced: bool = False
    path: Path = Path()
    line: int = 0
    # With an array's elements: over how many pages they may be spread. 0 sets no limit.
    pages: int = 0

    def allows(self, count: int, pages: int = 0) -> bool:
        return count <= self.count and (not self.pages or pages <= self.pages)

    @property
    def order(self) -> tuple[int, Written, bool, tuple[str, ...], int, int]:
        processes = self.processes
        kind = KINDS.index(self.written.kind)
        return kind, self.written, not processes.excluded, processes.names, self.count, self.pages


@dataclass(frozen=True, eq=False)
class AcceptedList:
    """A file's entries, after those of the files that it extends."""

    entries: tuple[Entry, ...]
