"""The changes that ``accept`` and ``tighten`` make to threshold files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pytest_imgdiag.budgets.accepted import Entry
from pytest_imgdiag.budgets.authoring.yaml_text import entry_text
from pytest_imgdiag.budgets.limits import spell
from pytest_imgdiag.budgets.rules import Rule
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.text import printable


class KeyEdit(NamedTuple):
    """Sets the value under some nested keys to a YAML text, or with ``None`` removes it."""

    path: Path
    keys: tuple[str, ...]
    text: str | None
    # The edit is meant for the aliases of the value too.
    is_shared: bool = False

    def to_json(self) -> dict[str, object]:
        return {"file": str(self.path), "keys": self.keys, "rule": self.text}

    def __str__(self) -> str:
        keys = ": ".join(self.keys)
        return printable(
            f"{self.path}: " + (f"+ {keys}: {self.text}" if self.text else f"- {keys}")
        )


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


class AddedName(NamedTuple):
    """A process that a file's ``known_processes`` gains."""

    path: Path
    name: str

    def to_json(self) -> dict[str, object]:
        return {"file": str(self.path), "name": self.name}

    def __str__(self) -> str:
        return printable(f"{self.path}: + known_processes: {self.name}")


class Adjustment(NamedTuple):
    """A limit that was changed or, if ``new`` is ``None``, why one was kept."""

    rule: Rule
    new: Number | None
    note: str = ""
    edits: tuple[KeyEdit, ...] = ()

    def to_json(self) -> dict[str, object]:
        place = {"rule_id": self.rule.id, "location": self.rule.location}
        return {**place, "old": self.rule.limit.max, "new": self.new, "note": self.note}

    def __str__(self) -> str:
        rule, old = self.rule, self.rule.spellings["max"].text
        if self.new is None:
            return printable(f"{rule.location}: {rule.id} stays {old}: {self.note}")
        change = f"{rule.location}: {rule.id} {old} -> {spell(rule.subject.metric, self.new)}"
        return printable(f"{change}: {self.note}" if self.note else change)


@dataclass
class Changes:
    """The changes that one command makes to threshold files."""

    entries: list[EntryChange] = field(default_factory=list)
    # Rules that are added or removed, and processes or rules that become optional.
    rules: list[KeyEdit] = field(default_factory=list)
    adjustments: list[Adjustment] = field(default_factory=list)
    names: list[AddedName] = field(default_factory=list)
    # What was left as it is, and why.
    notes: list[str] = field(default_factory=list)

    @property
    def key_edits(self) -> list[KeyEdit]:
        return [*self.rules, *(edit for each in self.adjustments for edit in each.edits)]

    def lines(self) -> Iterator[str]:
        return (str(change) for changes in vars(self).values() for change in changes)

    def to_json(self) -> dict[str, object]:
        parts = {key: own for key, own in vars(self).items() if key != "notes"}
        return {key: [each.to_json() for each in own] for key, own in parts.items()} | {
            "notes": self.notes
        }
