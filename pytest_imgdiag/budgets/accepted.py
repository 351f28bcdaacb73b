"""The reviewed list of the writes that processes are known to make."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_imgdiag.budgets.process_lists import ProcessPatterns
from pytest_imgdiag.metrics.names import UNEXPLAINED_PAGES, Cause
from pytest_imgdiag.metrics.write_sites import Site
from pytest_imgdiag.patterns import matches
from pytest_imgdiag.text import printable

# The kinds of entry. Each is the first key of its line. CLASS is for objects that have no path.
OBJECT, HOLDER, CLASS, METHOD = "object", "holder", "class", "method"
LOCK_PAGES, STRING_HASHES, HASH_TABLE_CHANGES = "lock_pages", "string_hashes", "hash_table_changes"
# These accept a number of pages on which no write can be seen.
PAGE_KINDS = (UNEXPLAINED_PAGES, LOCK_PAGES)
COUNTED_KINDS = (*PAGE_KINDS, STRING_HASHES, HASH_TABLE_CHANGES)
KINDS = (*COUNTED_KINDS, HOLDER, OBJECT, CLASS, METHOD)
# What ART writes into an object's header or a Class object goes by its cause, not by its field.
ENTRY_CAUSES = (Cause.IDENTITY_HASH.value, Cause.LOCK.value, Cause.CLASS_INIT.value)
# The nodes of hash tables, and the arrays of those.
HASH_TABLE_PARTS = "java.util.*Hash*$*"

ANY_NUMBER = "<n>"
# Anonymous and local classes, lambdas and other synthetic classes, and the elements of arrays.
_ACCIDENTAL_NUMBER = re.compile(
    r"(?<=\$)[0-9a-f]{64}|(?<=[$\[])\d+"
    r"|(?P<kind>\$\$(?:\w*Synthetic[A-Za-z]*|Lambda))\d+"
    r"|(?P<lambda>-\$\$Lambda\$(?:\w+\$)*)[\w-]{27}(?![\w$-])"
)
_STEP_START = re.compile(r"[.\[]")


class Written(NamedTuple):
    """What an entry names. An object has either a field or a cause, and the others have neither."""

    kind: str
    name: str = ""
    field: str = ""
    cause: str = ""


def without_numbers(name: str) -> str:
    """Return a name with ``<n>`` for each number that an unrelated edit can change."""
    if "$" in name or "[" in name:
        name = _ACCIDENTAL_NUMBER.sub(lambda m: (m["kind"] or _stem(m)) + ANY_NUMBER, name)
    return printable(name)


def _stem(found: re.Match[str]) -> str:
    """Return what comes before the hash in a lambda's name, which may be in an anonymous class."""
    return without_numbers(found["lambda"] or "")


def entry_for(site: Site) -> Written:
    """Return what a new entry for a site names: the narrowest thing that every run has alike."""
    # Equal literals are one interned String, so which constant leads to it is an accident.
    if site.class_name == "java.lang.String" and site.cause == Cause.IDENTITY_HASH:
        return Written(STRING_HASHES)
    return _named_write(site)


def _named_write(site: Site) -> Written:
    if site.method is not None:
        # ART moves a class's entry points some time after it has initialised the class.
        if site.cause == Cause.CLASS_INIT:
            return Written(OBJECT, without_numbers(site.class_name), cause=site.cause)
        return Written(METHOD, without_numbers(site.method))
    # To lock or hash a collection is not to change what is in it.
    is_in_header = site.cause in (Cause.LOCK, Cause.IDENTITY_HASH)
    if site.collection and not (is_in_header and site.path == site.collection):
        return Written(HOLDER, without_numbers(site.collection))
    # Verification also sets the flags of a class that is never initialised.
    is_status = site.cause == Cause.CLASS_INIT and not site.is_static_variable
    if is_in_header or (is_status and site.field != "accessFlags"):
        return _object_of(site)._replace(cause=site.cause)
    return _object_of(site)._replace(field=without_numbers(site.field))


def entries_covering(site: Site) -> Iterator[Written]:
    """Yield everything that an entry can name to accept a write to a site."""
    yield _named_write(site._replace(collection=None))
    if site.method is not None:
        yield Written(HOLDER, without_numbers(site.class_name))
        return
    named = _object_of(site)
    yield named._replace(field=without_numbers(site.field))
    if matches(HASH_TABLE_PARTS, site.class_name):
        yield Written(HASH_TABLE_CHANGES)
    if site.path:
        whole = f"{named.name}.{without_numbers(site.field)}."
        yield from (Written(HOLDER, whole[: step.start()]) for step in _STEP_START.finditer(whole))


def _object_of(site: Site) -> Written:
    return Written(OBJECT if site.path else CLASS, without_numbers(site.path or site.class_name))


class EntryProcesses(ProcessPatterns):
    """The processes that an entry is for: all but these, or only these."""

    def __init__(self, patterns: tuple[str, ...] = (), *, excluded: bool = True) -> None:
        super().__init__(patterns)
        self.excluded = excluded

    def includes(self, name: str, *, is_newcomer: bool = False) -> bool:
        """Tell whether the entry is for a process. A newcomer gets the entries of all others."""
        return name not in self if self.excluded else is_newcomer or name in self


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """One line of a list. It accepts the writes that it covers while they are within its bounds."""

    written: Written
    processes: EntryProcesses
    # How many elements, objects or pages it accepts, and on how many pages. None sets no bound.
    count: int | None = 1
    pages: int | None = None
    reason: str | None = None
    # With a number of pages: traces named the locks, so one that is not listed is new.
    traced: bool = False
    # Only some runs make the write, so a run without it does not show that it has stopped.
    sometimes: bool = False
    path: Path = Path()
    line: int = 0

    @property
    def order(self) -> tuple[int, Written, bool, tuple[str, ...], int, int]:
        """A key by which entries are sorted. Entries that say the same have the same."""
        kind, processes = KINDS.index(self.written.kind), self.processes
        names = tuple(sorted(processes.patterns))
        return kind, self.written, not processes.excluded, names, self.count or 0, self.pages or 0
