"""Finds the least that threshold files need so that some runs pass them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pytest_imgdiag.art.fields import ELEMENTS
from pytest_imgdiag.budgets.accepted import AcceptedList, Entry
from pytest_imgdiag.budgets.authoring import tightening
from pytest_imgdiag.budgets.authoring.editing import EntryChange
from pytest_imgdiag.budgets.authoring.headroom import Headroom
from pytest_imgdiag.budgets.authoring.known_names import AddedName, lasting_names
from pytest_imgdiag.budgets.authoring.listed_runs import Judged, judged_by_list, new_writes_of
from pytest_imgdiag.budgets.authoring.listing import (
    MAX_NAMES,
    Counts,
    Sample,
    entries_for,
    needed_count,
    needed_pages,
    note_count,
)
from pytest_imgdiag.budgets.authoring.spelling import yaml_value
from pytest_imgdiag.budgets.judging.check import check
from pytest_imgdiag.budgets.judging.coverage import Coverage, tally
from pytest_imgdiag.budgets.judging.new_writes import UNEXPLAINED
from pytest_imgdiag.budgets.judging.scope import Scope, scopes
from pytest_imgdiag.budgets.limits import spell
from pytest_imgdiag.budgets.rules import FIELDS, UNLISTED, Rule, Subject, ThresholdFile, Thresholds
from pytest_imgdiag.budgets.spare import HASH_TABLES
from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.errors import MeasurementError, UsageError
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.metrics.names import IMAGE, OWN_CHANGES, UNEXPLAINED_PAGES, Number
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.patterns import is_pattern, matches
from pytest_imgdiag.text import printable


class AddedRule(NamedTuple):
    """A rule for a class or field that ``unlisted`` refused."""

    path: Path
    # From the top of the file down to the name.
    keys: tuple[str, ...]
    text: str

    def to_json(self) -> dict[str, object]:
        return {"file": str(self.path), "keys": self.keys, "rule": self.text}

    def __str__(self) -> str:
        return printable(f"{self.path}: + {': '.join(self.keys)}: {self.text}")


class Acceptance(NamedTuple):
    entries: list[EntryChange]
    rules: list[AddedRule]
    adjustments: list[tightening.Adjustment]
    names: Sequence[AddedName] = ()


def plan(thresholds: Thresholds, reports: Sequence[Report], reason: str) -> Acceptance:
    """Raises ``MeasurementError`` if any rule could not be judged: its writes went unseen."""
    reason = " ".join(reason.split())
    if not reason:
        raise UsageError("--reason is empty; say why these writes are wanted")
    thresholds, names = _with_newcomers_known(thresholds, reports)
    found = objections(thresholds, reports)
    if error := next((verdict for verdict in found if verdict.outcome is Outcome.ERROR), None):
        raise MeasurementError(f"nothing was accepted: {error.headline}")
    runs = [(report, scopes(report, thresholds)) for report in reports]
    entries = [
        EntryChange(file.path, None, entry)
        for file in thresholds.files
        for entry in _new_entries(file, judged_by_list(file, runs), reason)
    ]
    rules = [rule for file in thresholds.files for rule in _new_rules(file, runs, reason)]
    adjustments = tightening.plan(thresholds, reports, allow_raise=True) if found else []
    raised = [a for a in adjustments if a.is_shared or (a.new or 0) > (a.rule.limit.max or 0)]
    return Acceptance(entries, rules, raised, names)


def _with_newcomers_known(
    thresholds: Thresholds, reports: Sequence[Report]
) -> tuple[Thresholds, list[AddedName]]:
    runs = [scopes(report, thresholds) for report in reports]
    files, added = [], []
    for file in thresholds.files:
        groups = {run[rule].newcomers for run in runs for rule in file.rules if rule in run}
        names = lasting_names(process for group in groups for process in group)
        files.append(replace(file, known_processes=(*file.known_processes, *names)))
        added += [AddedName(file.path, name) for name in names]
    return Thresholds(files), added


def objections(thresholds: Thresholds, reports: Sequence[Report]) -> list[Verdict]:
    """The verdicts that stop these runs. Growth is left out, since it needs a baseline."""
    files = [
        replace(file, rules=[replace(r, limit=replace(r.limit, growth=None)) for r in file.rules])
        for file in thresholds.files
    ]
    runs: Sequence[Report | None] = reports
    return [v for report in runs or [None] for v in check(report, Thresholds(files)) if not v.ok]


def _new_entries(file: ThresholdFile, judged: list[Judged], reason: str) -> list[Entry]:
    if file.accepted is None:
        return []
    counts: Counts = {}
    found = new_writes_of(file.accepted, judged)
    samples = [Sample(each.report, each.process, new.by_name) for each, _, new in found]
    for _, process, by_name in samples:
        for written, writes in by_name.items():
            # Another build gives the same placeholder to something else.
            if not is_placeholder(written.name + written.field):
                note_count(counts, written, process.name, needed_count(written, writes))
    names = {each.process.name for each in judged}
    # Only a sweep stands for every process. A few are named, so that the others gain nothing.
    everyone = names if len(names) > MAX_NAMES else None
    spread = needed_pages(samples)
    entries = list(entries_for(counts, everyone, reason, pages=spread, may_widen=False))
    longer = AcceptedList((*file.accepted.entries, *entries))
    # The unexplained pages that remain, by whether the process's entries are from traces.
    pages: dict[bool, Counts] = {False: {}, True: {}}
    for each, _, new in new_writes_of(longer, judged):
        room, name = each.limits.get(UNEXPLAINED_PAGES), each.process.name
        if room is not None and new.more_unexplained > room:
            note_count(pages[new.lists_locks], UNEXPLAINED, name, len(new.unexplained))
    for is_traced, own in pages.items():
        entries += [replace(e, traced=is_traced) for e in entries_for(own, everyone, reason)]
    return sorted(entries, key=lambda entry: entry.order)


def _new_rules(
    file: ThresholdFile, runs: Sequence[tuple[Report, Mapping[Rule, Scope]]], reason: str
) -> Iterator[AddedRule]:
    limits: dict[tuple[str, ...], dict[str, Number]] = {}
    for report, scope_of in runs:
        for rule in file.rules:
            if rule.subject.section != UNLISTED:
                continue
            place = _keys_above(rule)
            for (section, name, metric, _), value in _refused(file, rule, report, scope_of[rule]):
                own = limits.setdefault((*place, section, name), {})
                own[metric] = max(value, own.get(metric, 0))
    for keys, own in sorted(limits.items()):
        values = "".join(f"{metric}: {spell(metric, value)}, " for metric, value in own.items())
        yield AddedRule(file.path, keys, f"{{{values}reason: {yaml_value(reason)}}}")


def _keys_above(rule: Rule) -> tuple[str, ...]:
    """The keys under which a rule's section stands."""
    if rule.subject.of_zygote:
        return ("zygote",)
    return ("processes", rule.process) if rule.process else ()


def _refused(
    file: ThresholdFile, rule: Rule, report: Report, scope: Scope
) -> Iterator[tuple[Subject, Number]]:
    """What is over an ``unlisted`` limit, and the limit that each needs in a rule of its own."""
    _, section, metric, of_zygote = rule.subject
    if rule.limit.max is None:
        return
    peers = [other for other in file.rules if other.subject.of_zygote == of_zygote]
    coverages = {key: Coverage(peers, image) for key, image in report.images.items()}
    refused = [
        (Subject(section, name, metric, of_zygote), process, writes)
        for process in scope.processes
        for name, writes in coverages[process.image].unlisted(process, section).items()
        if tally(process, writes, metric) > rule.limit.max
        and not (is_placeholder(name) or is_pattern(name))
    ]
    headroom = Headroom(report, (replace(rule, subject=subject) for subject, *_ in refused))
    for subject, process, writes in refused:
        allowance = headroom.allowance(subject, process)
        yield subject, allowance
        # The room is for the runtime's writes to this field, so the process's own stay exact.
        is_steady = not subject.name.endswith(ELEMENTS) and not (
            process.against == IMAGE and matches(HASH_TABLES, subject.name)
        )
        if section == FIELDS and is_steady and allowance > tally(process, writes, metric):
            yield subject._replace(metric=OWN_CHANGES), tally(process, writes, OWN_CHANGES)
