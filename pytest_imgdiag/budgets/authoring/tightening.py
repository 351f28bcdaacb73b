"""Finds the limits that some runs need, so that a file can be ratcheted down."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_imgdiag.budgets.authoring.headroom import Headroom
from pytest_imgdiag.budgets.judging.check import check
from pytest_imgdiag.budgets.judging.scope import scopes
from pytest_imgdiag.budgets.limits import Limit, spell
from pytest_imgdiag.budgets.rules import (
    ALL_PROCESSES,
    NEW,
    TOTALS,
    UNLISTED,
    Rule,
    Spelling,
    Thresholds,
)
from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.names import COPY_METRICS, ZYGOTE, Number
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.text import printable

_MISSES_REWRITES = (
    "it misses pages rewritten with their own values, so also limit private_dirty_pages"
)


@dataclass(frozen=True)
class Adjustment:
    """A limit that was changed or, if ``new`` is ``None``, why one was kept."""

    rule: Rule
    new: Number | None
    note: str = ""
    # It is exceeded, but its number stands for other rules too.
    is_shared: bool = False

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
class _Evidence:
    """What all the runs say of one rule."""

    value: Number | None = None
    allowance: Number = 0
    error: str = ""


def plan(thresholds: Thresholds, reports: Sequence[Report], allow_raise: bool) -> list[Adjustment]:
    """A limit moves only if every rule that shares its number was measured in full."""
    evidence = _gather(thresholds, reports)
    if all(found.value is None or found.error for found in evidence.values()):
        errors = (found.error for found in evidence.values() if found.error)
        raise MeasurementError(f"no limit was changed: {next(errors, 'no rule applies')}")
    # Through aliases and ``extend``, several rules can share one number in a file.
    sharers = grouped(
        ((rule.path.resolve(), spelling), rule)
        for rule in thresholds.rules
        for spelling in rule.spellings.values()
    )
    adjustments = []
    for (_, spelling), rules in sharers.items():
        if all(rule.spellings.get("max") == spelling for rule in rules):
            adjustments += _adjust(rules, [evidence[rule] for rule in rules], allow_raise)
    for rule in _rules_that_miss_rewrites(thresholds, evidence):
        own = next((each for each in adjustments if each.rule is rule), Adjustment(rule, None))
        adjustments = [each for each in adjustments if each is not own]
        adjustments.append(replace(own, note="; ".join(filter(None, (own.note, _MISSES_REWRITES)))))
    return adjustments


def limit_edits(adjustments: Sequence[Adjustment]) -> dict[Path, dict[Spelling, str]]:
    """By file: the new text of each number that changes."""
    edits: dict[Path, dict[Spelling, str]] = {}
    for adjustment in adjustments:
        rule, new = adjustment.rule, adjustment.new
        if new is not None:
            own = edits.setdefault(rule.path, {})
            own[rule.spellings["max"]] = spell(rule.subject.metric, new)
            if rule.limit.warn is not None and rule.limit.warn > new:
                own[rule.spellings["warn"]] = spell(rule.subject.metric, new)
    return edits


def _rules_that_miss_rewrites(
    thresholds: Thresholds, evidence: dict[Rule, _Evidence]
) -> Iterator[Rule]:
    """The ``differing_pages`` of each file in which no rule counts the pages that were copied."""
    for file in thresholds.files:
        totals = [r for r in file.rules if r.subject.section == TOTALS and not r.subject.of_zygote]
        if file.against != ZYGOTE or any(rule.subject.metric in COPY_METRICS for rule in totals):
            continue
        for rule in totals:
            is_judged = rule.limit.max is not None and evidence[rule].value is not None
            if rule.subject.metric == "differing_pages" and is_judged:
                yield rule
                break


def _adjust(rules: list[Rule], evidence: list[_Evidence], allow_raise: bool) -> list[Adjustment]:
    # A base that was not itself given may serve devices that were not measured.
    rule = next((rule for rule in rules if rule.file == rule.path), None)
    if rule is None or rule.limit.max is None:
        return []
    if error := next((found.error for found in evidence if found.error), None):
        return [Adjustment(rule, None, error)]
    values = [found.value for found in evidence if found.value is not None]
    if len(values) < len(evidence):
        return []
    allowance = max(found.allowance for found in evidence)
    if any(other.subject.section == NEW for other in rules):
        # Its room is for what varies, which these runs may not show.
        note = "`imgdiag budgets accept` adds what is new to the list"
        return [Adjustment(rule, None, note)] if max(values) > rule.limit.max else []
    if max(values) <= rule.limit.max:
        return [Adjustment(rule, allowance)] if allowance < rule.limit.max else []
    over = f"{spell(rule.subject.metric, max(values))} was measured"
    if any(other.subject.section == UNLISTED for other in rules):
        return [Adjustment(rule, None, f"{over}; `imgdiag budgets accept` gives it a rule")]
    # An alias gives one number to several rules, and each would get the room that any needs.
    needy = {
        other.id: other
        for other, found in zip(rules, evidence, strict=True)
        if (found.value or 0) > rule.limit.max and found.allowance == allowance
    }
    if bystander := next((other for other in rules if other.id not in needy), None):
        note = f"{over}, but {bystander.id} shares that number; give each a number of its own"
        return [Adjustment(next(iter(needy.values()), rule), None, note, is_shared=True)]
    if allow_raise:
        return [Adjustment(rule, allowance)]
    return [Adjustment(rule, None, f"{over}; `imgdiag budgets tighten --allow-raise` accepts that")]


def _gather(thresholds: Thresholds, reports: Sequence[Report]) -> dict[Rule, _Evidence]:
    # Only the values matter here, and a growth rule would ask for a baseline.
    unlimited = Thresholds(
        [
            replace(file, rules=[replace(rule, limit=Limit()) for rule in file.rules])
            for file in thresholds.files
        ]
    )
    evidence = {rule: _Evidence() for rule in thresholds.rules}
    runs: Sequence[Report | None] = reports
    for report in runs or [None]:
        verdicts = check(report, unlimited)
        allowances = _allowances(report, unlimited, verdicts)
        for rule, verdict, allowance in zip(evidence, verdicts, allowances, strict=True):
            found = evidence[rule]
            is_for_all = rule.needs_process and not (rule.process or rule.subject.of_zygote)
            if verdict.outcome is Outcome.ERROR:
                found.error = verdict.finding
            elif verdict.value is not None and is_for_all and report and report.gone:
                found.error = f"{report.gone[0].name} was gone, and may need more"
            elif verdict.value is not None:
                found.value = max(verdict.value, found.value or 0)
                found.allowance = max(allowance, found.allowance)
    return evidence


def _allowances(
    report: Report | None, thresholds: Thresholds, verdicts: list[Verdict]
) -> Iterator[Number]:
    scope_of = scopes(report, thresholds)
    verdict_of = dict(zip(thresholds.rules, verdicts, strict=True))
    for file in thresholds.files:
        headrooms = {
            kind: Headroom(report, (rule for rule in file.rules if rule.subject.of_zygote == kind))
            for kind in (False, True)
            if report is not None
        }
        for rule in file.rules:
            verdict = verdict_of[rule]
            if rule.figure_reader is not None or verdict.outcome is not Outcome.PASSED:
                yield verdict.value or 0
                continue
            headroom = headrooms[rule.subject.of_zygote]
            each = [headroom.allowance(rule.subject, p) for p in scope_of[rule].processes]
            yield sum(each) if rule.subject.section == ALL_PROCESSES else max(each)
