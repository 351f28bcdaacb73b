"""What threshold files say, once they are read."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple, Protocol

from pytest_imgdiag.budgets.accepted import Entry
from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.owners import Owners
from pytest_imgdiag.budgets.process_lists import ProcessPatterns
from pytest_imgdiag.metrics import names
from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.patterns import is_pattern

TOTALS, CLASSES, FIELDS, CAUSES, OBJECTS = "totals", "classes", "fields", "causes", "objects"
UNLISTED, ALL_PROCESSES, NEW = "unlisted", "all_processes", "new"
PROCESSES, KNOWN_PROCESSES, PROCESS_GROUPS = "processes", "known_processes", "process_groups"
# The sections whose names are looked up in the image.
NAMING_SECTIONS = (CLASSES, FIELDS, OBJECTS)


class FigureReader(Protocol):
    """Measures a rule that needs no process. It raises ``ImgdiagError`` if it cannot."""

    def value(self) -> Number: ...

    def culprits(self) -> list[str]:
        """Lines that explain the value, worst first."""

    def holders(self) -> Counter[Holder]:
        """The part of the value that each class or component has, by which owners are found."""


class Subject(NamedTuple):
    """What a rule limits. A rule replaces an inherited or a base rule of the same subject."""

    section: str
    # A name or pattern; "classes" or "fields" under ``unlisted``; else empty.
    name: str
    metric: str
    of_zygote: bool = False


# The rule that a key under ``processes`` stands for if it has no other: the process must run.
REQUIRED = Subject(PROCESSES, "", "required")


class Presence(Enum):
    """What it means if a key under ``processes`` matches no process."""

    # Its rules are skipped.
    OPTIONAL = "optional"
    # It is an error, except where the user has picked other processes from a known set.
    EXPECTED = "expected"
    # It is always an error.
    REQUIRED = "required"


class FileEntry(NamedTuple):
    """An entry under ``dex`` or ``image``, and the file that it measures."""

    name: str
    path: Path


class Spelling(NamedTuple):
    """A number as a file writes it. Through an alias, several rules can have the same ``place``."""

    text: str
    # The file, and the line and column at which the number ends.
    place: tuple[Path, int, int]
    keys: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Rule:
    """One limit on one metric."""

    subject: Subject
    limit: Limit
    # Where the rule is written, which for an inherited one is the file that is extended.
    path: Path
    line: int
    # The file that was loaded. With ``id`` it identifies the rule.
    file: Path
    reason: str | None = None
    optional: bool = False
    # The key under ``processes``, and whether it may match nothing.
    process: str | None = None
    presence: Presence = Presence.EXPECTED
    # The rule is one of a set of page limits, one for each process, with no general rule beside it.
    is_own_limit: bool = False
    figure_reader: FigureReader | None = field(default=None, repr=False)
    entry: FileEntry | None = field(default=None, repr=False)
    # The keys that lead to the rule in ``path``, as they are typed there.
    keys: tuple[str, ...] = field(default=(), repr=False)
    # Of each amount, for rewriting it in place and for telling which rules share it.
    spellings: dict[str, Spelling] = field(default_factory=dict, repr=False)
    # The keys of a replaced rule that this one sets to ``none``, and so does not take over.
    lifts: frozenset[str] = frozenset()
    # Whether it takes the place of an inherited or a general rule.
    is_override: bool = False
    owners: Owners | None = field(default=None, repr=False)

    @cached_property
    def id(self) -> str:
        """``METRIC[SECTION:NAME]``, with ``@KEY`` in the bracket for an override."""
        section, name, metric, of_zygote = self.subject
        place = ":".join(filter(None, ("zygote" if of_zygote else "", section, name)))
        return f"{metric}[{place}{'' if self.process is None else '@' + self.process}]"

    @property
    def location(self) -> str:
        return f"{self.path}:{self.line}" if self.line else str(self.path)

    @property
    def needs_process(self) -> bool:
        return self.figure_reader is None

    def has_written(self, key: str) -> bool:
        """Tell whether the rule itself gives an amount, and does not take it from another."""
        spelling = self.spellings.get(key)
        if spelling is None or spelling.place[0] != self.path:
            return False
        return spelling.keys[: len(self.keys)] == self.keys


@dataclass(eq=False)
class ThresholdFile:
    """One file, with all that it inherits."""

    path: Path
    against: str
    # Each key's patterns, of which one must match.
    when: dict[str, list[str]]
    rules: list[Rule]
    # The resolved paths of the files that it extends, directly or not.
    bases: frozenset[Path] = frozenset()
    # Its own entries, after those of the files that it extends.
    accepted: tuple[Entry, ...] | None = field(default=None, repr=False)
    known_processes: ProcessPatterns = field(default_factory=ProcessPatterns)
    # How many seconds old a process must be to be judged.
    min_age: float = 0
    # Whether it or a base repeats a value through a YAML alias.
    has_aliases: bool = False
    # Whether ``spaces`` has the zygote's heap and LinearAlloc besides the boot image.
    has_zygote_spaces: bool = False

    def reads_zygote_spaces(self, rule: Rule) -> bool:
        """Tell whether a rule of this file counts more than the boot image.

        A total has one meaning in every file, and so have the counts of clean objects.
        """
        section, _, metric, of_zygote = rule.subject
        if of_zygote or metric in names.RUNTIME_METRICS:
            return not of_zygote
        is_on_writes = section in (*NAMING_SECTIONS, CAUSES, UNLISTED, NEW) and rule.needs_process
        return self.has_zygote_spaces and is_on_writes and not counts_clean_objects(rule.subject)

    @cached_property
    def process_keys(self) -> ProcessPatterns:
        """The keys under ``processes``, without those for zygotes."""
        own = (rule for rule in self.rules if not rule.subject.of_zygote)
        return ProcessPatterns(rule.process for rule in own if rule.process is not None)

    def only_allows(self, rule: Rule) -> bool:
        """Tell whether a rule of the file's own is only there to let a name past ``unlisted``."""
        section, _, _, of_zygote = rule.subject
        is_own = rule.path == self.path and not rule.is_override
        return is_own and bool(rule.limit.max) and (section, of_zygote) in self._unlisted

    @cached_property
    def _unlisted(self) -> set[tuple[str, bool]]:
        subjects = (rule.subject for rule in self.rules)
        return {(each.name, each.of_zygote) for each in subjects if each.section == UNLISTED}

    def is_newcomer(self, name: str) -> bool:
        """Tell whether the file lists its processes, and a process of this name is not one."""
        known = self.known_processes
        # A pattern under ``processes`` does not show that the list was made with this process.
        return bool(known) and name not in known and name not in self._exact_process_keys

    def is_optional(self, name: str) -> bool:
        """Tell whether the file says that a process of this name need not be running."""
        return name in self._optional_process_keys

    def has_max_for(self, name: str) -> bool:
        """Tell whether the file has a key of this exact name, and a ``max`` for that process."""
        keys = (None, *self.process_keys.matching(name))
        own = (rule for rule in self.rules if rule.needs_process and not rule.subject.of_zygote)
        limited = (rule.process in keys and rule.limit.max is not None for rule in own)
        return name in self._exact_process_keys and any(limited)

    @cached_property
    def _optional_process_keys(self) -> ProcessPatterns:
        own = (rule for rule in self.rules if not rule.subject.of_zygote)
        optional = (rule.process for rule in own if rule.presence is Presence.OPTIONAL)
        return ProcessPatterns(filter(None, optional))

    @cached_property
    def _exact_process_keys(self) -> ProcessPatterns:
        return ProcessPatterns(filterfalse(is_pattern, self.process_keys.patterns))


@dataclass(eq=False)
class Thresholds:
    """The rules of one or more threshold files."""

    files: list[ThresholdFile]

    @cached_property
    def rules(self) -> list[Rule]:
        """In the order of the files and of their lines, which is that of the verdicts."""
        return [rule for file in self.files for rule in file.rules]

    @property
    def needs_process(self) -> bool:
        return any(rule.needs_process for rule in self.rules)

    @property
    def needs_zygote_spaces(self) -> bool:
        return any(
            file.reads_zygote_spaces(rule) or rule.subject.metric in names.RUNTIME_METRICS
            for file in self.files
            for rule in file.rules
        )

    @property
    def min_age(self) -> float:
        return max((file.min_age for file in self.files), default=0)


_FIELD_METRICS = (*names.FIELD_METRICS, names.OWN_CHANGES)
# What the changes in a set of objects add up to. The other metrics of classes count clean objects.
WRITE_METRICS = (*_FIELD_METRICS, "dirty_object_bytes")
METRICS_BY_SECTION: dict[str, tuple[str, ...]] = {
    TOTALS: tuple(m for m in names.PROCESS_METRICS if m not in names.INFORMATIONAL_METRICS),
    CLASSES: (*names.CLASS_METRICS, names.OWN_CHANGES),
    FIELDS: _FIELD_METRICS,
    CAUSES: names.CAUSE_METRICS,
    OBJECTS: WRITE_METRICS,
}
PROCESS_SECTIONS = (*METRICS_BY_SECTION, UNLISTED)
NEW_METRICS = ("dirty_objects", "dirty_methods", "sole_pages", names.UNEXPLAINED_PAGES)


def counts_clean_objects(subject: Subject) -> bool:
    """Whether a rule on classes counts objects that did not change."""
    return subject.section == CLASSES and subject.metric not in WRITE_METRICS


def is_page_total(subject: Subject) -> bool:
    """Tell whether a rule limits how many pages a process dirties in all."""
    return subject.section == TOTALS and names.metric_type(subject.metric).of == "page"


def is_kept_in_history(subject: Subject) -> bool:
    """A history has no clean objects, no single elements of an array and no accepted list."""
    if subject.section in (NEW, PROCESSES):
        return False
    return subject.metric != names.OWN_CHANGES and not counts_clean_objects(subject)
