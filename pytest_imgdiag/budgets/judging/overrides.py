"""Finds the limits that are lost because a rule replaces another whole, and not key by key."""

from collections.abc import Iterable, Iterator
from os.path import realpath

from pytest_imgdiag.budgets.limits import Limit, spell
from pytest_imgdiag.budgets.rules import Rule
from pytest_imgdiag.patterns import PatternSet, is_pattern


class Overrides:
    """Finds the limits that one file's rules drop by replacing other rules."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules = {(rule.subject, rule.process): rule for rule in rules}
        self._patterns = PatternSet(key for _, key in self._rules if key and is_pattern(key))
        self._own_entries = {
            (rule.subject.section, rule.entry.name): rule.entry
            for rule in self._rules.values()
            if rule.entry and rule.path == rule.file
        }

    def replaced_by(self, rule: Rule) -> list[Rule]:
        """The nearest first: those of the files extended, of patterns, then the base rule."""
        inherited = list(_inherited(rule))
        if rule.process is None:
            return inherited
        patterns = [] if is_pattern(rule.process) else self._patterns.matching(rule.process)
        beaten = (self._rules.get((rule.subject, key)) for key in (*patterns, None))
        return [*inherited, *filter(None, beaten)]

    def losses(self, rule: Rule) -> list[str]:
        """A warning for each ``max`` or ``growth`` that a rule drops, and for a stale path."""
        warnings, metric = list(self._left_behind(rule)), rule.subject.metric
        if not (replaced := self.replaced_by(rule)):
            return warnings
        kept = _spelled(rule.limit, metric)
        for other in replaced:
            lost = {k: v for k, v in _spelled(other.limit, metric).items() if k not in kept}
            if not lost.keys() & {"max", "growth"}:
                continue
            lost.pop("warn", None)
            effect = "" if kept.keys() & {"max", "growth"} else ", so it cannot fail"
            kept = {**lost, **kept}
            advice = f"write {metric}: {{{_listed(kept)}}}"
            if "max" in lost and (rule.limit.warn or 0) > (other.limit.max or 0):
                advice = f"add a max of {kept['warn']} or more"
                advice += f", and growth: {lost['growth']}" if "growth" in lost else ""
            warnings.append(
                f"it replaces the whole rule at {other.location} and drops its "
                f"`{_listed(lost)}`{effect}; {advice}"
            )
        return warnings

    def _left_behind(self, rule: Rule) -> Iterator[str]:
        """An inherited rule keeps its base's ``file``, also where the heir's entry has another."""
        own = rule.entry and self._own_entries.get((rule.subject.section, rule.entry.name))
        if rule.entry and own and realpath(own.path) != realpath(rule.entry.path):
            yield (
                f"it measures {rule.entry.path}, but in {rule.file.name} {own.name} is {own.path}; "
                "repeat the rule there, or give the two entries different names"
            )


def _inherited(rule: Rule) -> Iterator[Rule]:
    while rule.inherited:
        rule = rule.inherited
        yield rule


def _spelled(limit: Limit, metric: str) -> dict[str, str]:
    amounts = {"max": limit.max, "warn": limit.warn, "growth": limit.growth}
    amounts["noise"] = limit.noise or None
    spelled = {key: spell(metric, value) for key, value in amounts.items() if value is not None}
    return {**spelled, "growth": f"{limit.growth:g}%"} if limit.is_percent else spelled


def _listed(entries: dict[str, str]) -> str:
    return ", ".join(f"{key}: {value}" for key, value in entries.items())
