"""The outcome of one rule, as plain data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.rules import Subject
from pytest_imgdiag.errors import EXIT_NOT_MEASURED, EXIT_OVER_BUDGET
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.stored import StoredReader
from pytest_imgdiag.text import printable, with_pid

# A limit is whatever number its file gives, such as 1e99.
_read = StoredReader(range(-(2**1023), 2**1023), any_float=True)


class Outcome(str, Enum):
    """The result of a rule, from mildest to gravest. Each equals its name in lower case."""

    SKIPPED = "skipped"
    PASSED = "passed"
    WARNED = "warned"
    FAILED = "failed"
    ERROR = "error"

    def __str__(self) -> str:
        return self.value


def gravity(outcome: Outcome) -> int:
    """Return 0 for the mildest outcome, and more for each graver one."""
    return _GRAVITY[outcome]


_GRAVITY = {outcome: position for position, outcome in enumerate(Outcome)}


class Reading(NamedTuple):
    """One process's value. A sum, and a rule that needs no process, have no pid."""

    pid: int | None
    name: str
    value: Number
    outcome: Outcome
    baseline: Number | None = None
    # The highest value that would not have failed.
    limit: Number | None = None
    # Under ``unlisted``: the class or field that the value is of.
    of: str | None = None

    @property
    def label(self) -> str:
        return self.name if self.pid is None else with_pid(self.name, self.pid)


class Culprit(NamedTuple):
    """Something that a verdict blames in one process, and where it lies."""

    pid: int
    name: str
    pages: list[int]
    # Of its objects and methods, and what changed in them. A page with no change has neither.
    addresses: list[int]
    fields: list[str]
    # It stands for all that the accepted list allows, which follows what is new.
    is_accepted: bool = False
    # It stands for this many, which are past the cap.
    left_out: int = 0
    process: str = ""
    # With the name, this tells one culprit from another in any rule and process.
    cause: str = ""
    # ``a.B.count was written: 0 -> 7``, and what else there is to know, such as ``unlisted``.
    sentence: str = ""
    remarks: str = ""
    # Its stack or its candidates and, without a cap, each changed word, a line each.
    code: str = ""
    # The teams that own its holders, with commas between them.
    owner: str = ""
    # How many of ``pages`` it is blamed for. Without a trace that may be only some.
    page_count: int = 0
    # It is new, or breaks a rule of its own.
    is_likely: bool = False


@dataclass
class Verdict:
    """One rule, judged on all its processes."""

    rule_id: str
    # The threshold file that was loaded, and ``path:line`` of the rule's text.
    file: str
    location: str
    # The target's name, or empty without one.
    target: str
    subject: Subject
    limit: Limit
    outcome: Outcome
    # One line that starts with the rule's id, and then any number of lines. Both are printable.
    headline: str
    details: str = ""
    reason: str | None = None
    # Worst first. A process in which nothing that a rule names is dirty has 0 and is left out.
    readings: list[Reading] = field(default_factory=list)
    # How many processes were judged, with those left out.
    process_count: int = 0
    # Doubts that change no outcome, such as a baseline taken at a very different age.
    warnings: list[str] = field(default_factory=list)
    # What the run left unjudged: absent, optional or for another image. One verdict has them all.
    notes: list[str] = field(default_factory=list)
    # Of the worst processes, each in the order of the details. One entry stands for all past a cap.
    culprits: list[Culprit] = field(default_factory=list)
    # The key under ``processes`` at which the rule stands, if it does.
    process_key: str | None = None
    # The teams that answer for a rule which did not pass, the one with most pages first.
    owners: list[str] = field(default_factory=list)
    # What ``details`` say beside the culprits, the reason, the location and the remedy. It is None
    # if they have no shorter form.
    brief: str | None = None
    # The command that would accept the failure, with which ``details`` end.
    remedy: str | None = None
    # The release that the readings' baselines are of.
    baseline: str | None = None
    # Of a rule that passed: the reading with the least room, which may be one that is left out.
    nearest: Reading | None = None
    # Whether the rule counted the zygote's heap and LinearAlloc besides the boot image.
    of_all_spaces: bool = False

    @property
    def ok(self) -> bool:
        """Whether the gate stays open: the rule neither failed nor was an error."""
        return self.outcome not in (Outcome.FAILED, Outcome.ERROR)

    @property
    def value(self) -> Number | None:
        """The worst process's value, or ``None`` if none was judged."""
        if self.readings:
            return self.readings[0].value
        return 0 if self.process_count else None

    @property
    def finding(self) -> str:
        """The headline without the rule's id."""
        return self.headline.removeprefix(printable(f"{self.rule_id}: "))

    @property
    def message(self) -> str:
        """The headline and the details."""
        return f"{self.headline}\n{self.details}" if self.details else self.headline

    def to_json(self) -> dict[str, Any]:
        """Dictionaries, lists and scalars, which ``from_json`` takes back."""
        return {
            **vars(self),
            "subject": self.subject._asdict(),
            "limit": asdict(self.limit),
            "outcome": self.outcome.value,
            "value": self.value,
            "readings": list(map(_reading_json, self.readings)),
            "nearest": self.nearest and _reading_json(self.nearest),
            "culprits": [culprit._asdict() for culprit in self.culprits],
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Verdict:
        return _read.record(
            cls,
            dict(data),
            outcome=Outcome(data["outcome"]),
            readings=list(map(_reading_of, data["readings"])),
            nearest=_reading_of(data["nearest"]) if data.get("nearest") else None,
        )


def _reading_json(reading: Reading) -> dict[str, Any]:
    return {**reading._asdict(), "outcome": reading.outcome.value}


def _reading_of(data: dict[str, Any]) -> Reading:
    return _read.record(Reading, data, outcome=Outcome(data["outcome"]))


def exit_status(verdicts: Iterable[Verdict]) -> int:
    """0 within budget, 1 over it, and 3, which wins, if something could not be measured."""
    outcomes = {verdict.outcome for verdict in verdicts}
    if Outcome.ERROR in outcomes:
        return EXIT_NOT_MEASURED
    return EXIT_OVER_BUDGET if Outcome.FAILED in outcomes else 0
