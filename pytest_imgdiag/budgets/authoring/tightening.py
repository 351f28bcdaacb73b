"""Lowers limits to what some runs need. It lowers nothing that an unmeasured process may need."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_imgdiag.budgets.authoring.changes import Adjustment, Changes, KeyEdit
from pytest_imgdiag.budgets.authoring.evidence import Evidence
from pytest_imgdiag.budgets.authoring.pruning import prune
from pytest_imgdiag.budgets.authoring.raising import Raiser
from pytest_imgdiag.budgets.authoring.unmeasured import Unmeasured, with_bystanders
from pytest_imgdiag.budgets.limits import spell
from pytest_imgdiag.budgets.noise_margins import ENOUGH_RUNS
from pytest_imgdiag.budgets.rules import NEW, TOTALS, UNLISTED, Rule, ThresholdFile, Thresholds
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.names import COPY_METRICS, ZYGOTE, Number
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.text import printable


def plan(thresholds: Thresholds, reports: Sequence[Report], allow_raise: bool = False) -> Changes:
    """Return the changes. It raises ``MeasurementError`` if no rule could be judged."""
    reports = [with_bystanders(report, thresholds) for report in reports]
    evidence = Evidence(thresholds, reports)
    files = evidence.thresholds.files
    stale = [rule for file in files for rule in evidence.stale_allowances(file)]
    if not stale and all(_value(evidence, r) is None or _error(evidence, r) for r in evidence.of):
        errors = filter(None, (_error(evidence, rule) for rule in evidence.of))
        raise MeasurementError(f"no limit was changed: {next(errors, 'no rule applies')}")
    unmeasured = {file.path: Unmeasured(file, reports) for file in files}
    changes = prune(evidence, unmeasured)
    changes.rules += [KeyEdit(rule.path, rule.keys, None) for rule in stale]
    if allow_raise:
        changes.adjustments += [
            a for file in files for a in Raiser(evidence, file, None).adjustments()
        ]
    settled = {*stale, *(adjustment.rule for adjustment in changes.adjustments)}
    # Through aliases, overrides and ``extend``, several rules can share one number in a file.
    sharers = grouped(
        ((spelling.place[0].resolve(), *spelling.place[1:]), (rule, key))
        for rule in evidence.of
        for key, spelling in rule.spellings.items()
    )
    for pairs in sharers.values():
        if all(key == "max" and rule not in settled for rule, key in pairs):
            changes.adjustments += _lowered(evidence, [rule for rule, _ in pairs], unmeasured)
    changes.notes += [note for file in files for note in _missed_rewrites(evidence, file)]
    return changes


def _value(evidence: Evidence, rule: Rule) -> Number | None:
    """Return the highest value that a rule had, or ``None`` if it judged nothing."""
    runs = [each for each in evidence.of[rule] if each.judged or each.readings]
    return max((max((r.value for r, _ in each.readings), default=0) for each in runs), default=None)


def _error(evidence: Evidence, rule: Rule) -> str | None:
    return next((problem for each in evidence.of[rule] for problem in each.problems), None)


def _lowered(
    evidence: Evidence, rules: list[Rule], unmeasured: dict[Path, Unmeasured]
) -> list[Adjustment]:
    """Lower one number, if every rule that has it was measured in full."""
    # A base that was not itself given may serve devices that were not measured.
    rule = next(
        (each for each in rules if each.file == each.path and each.has_written("max")), None
    )
    if rule is None or (old := rule.limit.max) is None:
        return []
    if error := next(filter(None, (_error(evidence, each) for each in rules)), None):
        return [Adjustment(rule, None, error)]
    values = [value for each in rules if (value := _value(evidence, each)) is not None]
    if len(values) < len(rules):
        return []
    if max(values) > old:
        measured = spell(rule.subject.metric, max(values))
        return [Adjustment(rule, None, f"{measured} was measured; `budgets accept` allows that")]
    if any(each.subject.section == NEW for each in rules):
        # Its room is for what varies, which these runs may not show.
        return []
    try:
        is_unlisted = rule.subject.section == UNLISTED
        new = max(values if is_unlisted else map(evidence.limit_for_all, rules))
    except MeasurementError as raised:
        return [Adjustment(rule, None, str(raised))]
    runs = min(sum(bool(j.judged or j.readings) for j in evidence.of[each]) for each in rules)
    # A few runs may all have been clean by chance, so their gain must exceed the margin.
    if old - new <= (new - max(values)) * (runs < ENOUGH_RUNS):
        return []
    if reason := next(filter(None, (unmeasured[r.file].why_rule_stays(r) for r in rules)), None):
        return [Adjustment(rule, None, reason)]
    keys = ["max", *(["warn"] if (rule.limit.warn or 0) > new else [])]
    text = spell(rule.subject.metric, new)
    edits = (KeyEdit(rule.path, rule.spellings[key].keys, text, key == "max") for key in keys)
    return [Adjustment(rule, new, edits=tuple(edits))]


def _missed_rewrites(evidence: Evidence, file: ThresholdFile) -> Iterator[str]:
    """Yield a note if a file limits ``differing_pages``, and no rule counts the copied pages."""
    totals = [r for r in file.rules if r.subject.section == TOTALS and not r.subject.of_zygote]
    if file.against == ZYGOTE and not any(rule.subject.metric in COPY_METRICS for rule in totals):
        for rule in totals:
            if rule.subject.metric == "differing_pages" and _value(evidence, rule) is not None:
                yield printable(
                    f"{rule.location}: {rule.id} misses pages that were rewritten with their own "
                    "values, so also limit private_dirty_pages"
                )
                return
