"""Raises the limits that some runs exceed, each for the process that needs it and for no other."""

from collections import Counter
from collections.abc import Iterator

from pytest_imgdiag.budgets.authoring.changes import Adjustment, KeyEdit
from pytest_imgdiag.budgets.authoring.evidence import Evidence
from pytest_imgdiag.budgets.authoring.needs import highest
from pytest_imgdiag.budgets.authoring.yaml_text import flow_text, yaml_value
from pytest_imgdiag.budgets.limits import spell
from pytest_imgdiag.budgets.process_lists import spelled_name, spelled_pattern
from pytest_imgdiag.budgets.rules import (
    ALL_PROCESSES,
    NEW,
    PROCESSES,
    UNLISTED,
    Presence,
    Rule,
    Subject,
    ThresholdFile,
)
from pytest_imgdiag.budgets.verdict import Outcome
from pytest_imgdiag.metrics.names import Number

Keys = tuple[str, ...]


def process_keys(of_zygote: bool, process: str | None) -> Keys:
    """Return the keys under which the sections of a process stand, or with ``None`` of all."""
    return (*(("zygote",) if of_zygote else ()), *(() if process is None else (PROCESSES, process)))


def rule_keys(subject: Subject, process: str | None) -> Keys:
    section, name, metric, of_zygote = subject
    return (*process_keys(of_zygote, process), *filter(None, (section, name, metric)))


class Raiser:
    """Makes the edits that put higher limits into one file, which may extend others."""

    def __init__(self, evidence: Evidence, file: ThresholdFile, reason: str | None) -> None:
        self._evidence, self._file, self._reason = evidence, file, reason
        keyed = [rule for rule in file.rules if rule.process is not None]
        self._by_key = {(r.subject.of_zygote, spelled_pattern(r.process or "")): r for r in keyed}
        self._own_keys = {(r.subject.of_zygote, r.process) for r in keyed if r.path == file.path}
        self._sharers = Counter(
            spelling.place
            for rule in {(r.path, r.id): r for r in evidence.thresholds.rules}.values()
            for key, spelling in rule.spellings.items()
            if rule.has_written(key)
        )

    def adjustments(self) -> Iterator[Adjustment]:
        """Yield what raises each exceeded limit, but for those that entries and rules answer."""
        for rule in self._file.rules:
            failed = [
                (judgement, process)
                for judgement in self._evidence.of[rule]
                if not judgement.errors
                for reading, process in judgement.readings
                if reading.outcome is Outcome.FAILED
            ]
            if not failed or rule.subject.section in (NEW, UNLISTED):
                continue
            if not rule.needs_process or rule.subject.section == ALL_PROCESSES:
                yield self._raised(rule, self._evidence.limit_for_all(rule), None)
                continue
            needs = ((spelled_name(p.name), self._evidence.limit(j, p)) for j, p in failed if p)
            for name, limit in sorted(highest(needs).items()):
                yield self._raised(rule, limit, self.key_of(name, rule.subject.of_zygote))

    def key_of(self, name: str, of_zygote: bool = False) -> str:
        """Return the key under ``processes`` that stands, or would stand, for one process."""
        rule = self._by_key.get((of_zygote, name))
        return rule.process if rule and rule.process else name

    def keep_presence(self, key: str | None, of_zygote: bool) -> Iterator[KeyEdit]:
        """A key that a file gains must leave its process as required or optional as it was."""
        if key is None or (of_zygote, key) in self._own_keys:
            return
        inherited = self._by_key.get((of_zygote, spelled_pattern(key)))
        presence = inherited.presence if inherited else Presence.OPTIONAL
        if presence is not Presence.EXPECTED:
            yield KeyEdit(self._file.path, (*process_keys(of_zygote, key), presence.value), "true")

    def edits(self, rule: Rule, process: str | None, **values: str) -> tuple[KeyEdit, ...]:
        """Set keys of a rule for a process: where the rule is written if that is the file's own."""
        reason = "; ".join(dict.fromkeys(filter(None, (rule.reason, self._reason))))
        values |= {"reason": yaml_value(reason)} if self._reason else {}
        path, most = self._file.path, rule.spellings.get("max")
        if not self._is_written_for(rule, process):
            values = ({"max": most.text} if most else {}) | values
            values |= {"optional": "true"} if rule.optional else {}
            edit = KeyEdit(path, rule_keys(rule.subject, process), _limit_text(values))
            return (*self.keep_presence(process, rule.subject.of_zygote), edit)
        if most and most.keys == rule.keys:
            return (KeyEdit(rule.path, rule.keys, _limit_text({"max": most.text} | values)),)
        return tuple(KeyEdit(rule.path, (*rule.keys, key), text) for key, text in values.items())

    def _is_written_for(self, rule: Rule, process: str | None) -> bool:
        # A rule on a dex file or an image cannot be repeated without the entry that it stands in.
        return rule.process == process and (rule.path == self._file.path or rule.entry is not None)

    def _raised(self, rule: Rule, limit: Number, process: str | None) -> Adjustment:
        place = rule.spellings["max"].place
        if self._is_written_for(rule, process) and self._sharers[place] > 1:
            return Adjustment(rule, None, "an alias shares that number; give each rule its own")
        edits = self.edits(rule, process, max=spell(rule.subject.metric, limit))
        return Adjustment(rule, limit, f"for {process} alone" * (process != rule.process), edits)


def _limit_text(values: dict[str, str]) -> str:
    return values["max"] if values.keys() == {"max"} else flow_text(values)
