"""Merges the rules that replace others: those of an extending file, and those for one process."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_imgdiag.budgets.process_lists import ProcessPatterns
from pytest_imgdiag.budgets.rules import REQUIRED, Rule, is_page_total
from pytest_imgdiag.errors import ThresholdError
from pytest_imgdiag.patterns import is_pattern
from pytest_imgdiag.text import printable


def as_own_limits(rules: Sequence[Rule], inherited: Sequence[Rule]) -> list[Rule]:
    """Mark the page limits under ``processes`` that have no other page limit to override.

    Such limits, as ``budgets init`` writes them, hold beside whatever an extending file adds.
    """

    def limits_pages(rule: Rule) -> bool:
        return is_page_total(rule.subject) and not rule.subject.of_zygote

    has_own = any(rule.is_own_limit for rule in inherited)
    added_patterns = [r for r in rules if has_own and is_pattern(r.process or "")]
    general = [r for r in rules if r.process is None]
    others = [r for r in (*inherited, *general, *added_patterns) if not r.is_own_limit]
    overridable = ProcessPatterns(rule.process or "*" for rule in others if limits_pages(rule))
    return [
        replace(rule, is_own_limit=True)
        if limits_pages(rule)
        and rule.process is not None
        and rule.process not in overridable
        and rule not in added_patterns
        else rule
        for rule in rules
    ]


def merged_rules(rules: Sequence[Rule]) -> list[Rule]:
    """Return the rules that hold, given those of each base and then the file's own.

    A rule keeps the ``max`` and ``growth`` of one that it replaces, unless it sets them itself.
    """
    by_id: dict[str, Rule] = {}
    for rule in rules:
        earlier = by_id.get(rule.id)
        by_id[rule.id] = _replacing(rule, earlier) if earlier else rule
    by_key = {(rule.subject, rule.process): rule for rule in by_id.values()}
    patterns = ProcessPatterns(key for _, key in by_key if key and is_pattern(key))
    for rule in by_key.values():
        if rule.process is not None and not _is_presence(rule):
            beaten = [] if is_pattern(rule.process) else patterns.matching(rule.process)
            for key in (*beaten, None):
                other = by_key.get((rule.subject, key))
                if other and other.is_own_limit == rule.is_own_limit:
                    by_id[rule.id] = _replacing(by_id[rule.id], other)
    _refuse_other_files(list(by_id.values()), rules)
    return list(_with_presence(list(by_id.values())))


def _replacing(rule: Rule, other: Rule) -> Rule:
    limit, spellings = rule.limit, dict(rule.spellings)
    if limit.max is None and "max" not in rule.lifts and other.limit.max is not None:
        limit = replace(limit, max=other.limit.max)
        spellings["max"] = other.spellings["max"]
    if limit.growth is None and "growth" not in rule.lifts:
        limit = replace(other.limit, max=limit.max, warn=limit.warn)
    return replace(rule, limit=limit, spellings=spellings, is_override=True)


def _refuse_other_files(merged: Sequence[Rule], written: Sequence[Rule]) -> None:
    """Refuse an entry that names another file than the entry which it inherits from.

    Otherwise the inherited rules would go on measuring the base's file.
    """
    latest = {(rule.subject.section, rule.entry.name): rule for rule in written if rule.entry}
    for rule in merged:
        last = latest[rule.subject.section, rule.entry.name] if rule.entry else rule
        if rule.entry and last.entry and last.entry.path.resolve() != rule.entry.path.resolve():
            raise ThresholdError(
                printable(
                    f"{last.location}: {rule.entry.name} is {last.entry.path} here, but the "
                    f"inherited rule {rule.id} at {rule.location} measures {rule.entry.path}; "
                    "repeat that rule here, or give the two entries different names"
                )
            )


def _with_presence(rules: Sequence[Rule]) -> Iterator[Rule]:
    """Give each process's rules the presence that the last file to name the process says."""
    said = {(r.subject.of_zygote, r.process): r.presence for r in rules if _is_presence(r)}
    limited = {(r.subject.of_zygote, r.process) for r in rules if not _is_presence(r)}
    for rule in rules:
        key = (rule.subject.of_zygote, rule.process)
        if not (_is_presence(rule) and key in limited):
            yield replace(rule, presence=said[key]) if key in said else rule


def _is_presence(rule: Rule) -> bool:
    return rule.subject.section == REQUIRED.section
