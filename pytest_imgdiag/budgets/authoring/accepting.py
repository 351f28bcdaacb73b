"""Finds the least that threshold files need so that some runs pass them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_imgdiag.budgets.accepted import LOCK_PAGES, Entry, Written
from pytest_imgdiag.budgets.authoring.changes import AddedName, Changes, EntryChange, KeyEdit
from pytest_imgdiag.budgets.authoring.evidence import Evidence, ListedProcess
from pytest_imgdiag.budgets.authoring.needs import (
    LimitChooser,
    Need,
    Needs,
    add_needs,
    entries_for,
    needs_of,
    with_sometimes,
)
from pytest_imgdiag.budgets.authoring.raising import Keys, Raiser, process_keys, rule_keys
from pytest_imgdiag.budgets.authoring.yaml_text import flow_text, yaml_value
from pytest_imgdiag.budgets.judging.allowances import Allowance
from pytest_imgdiag.budgets.judging.evaluate import Judgement
from pytest_imgdiag.budgets.judging.rule_values import RuleValues
from pytest_imgdiag.budgets.judging.scope import scopes
from pytest_imgdiag.budgets.limits import spell
from pytest_imgdiag.budgets.lookup import missing_names
from pytest_imgdiag.budgets.process_lists import ProcessPatterns, is_transient_name, spelled_name
from pytest_imgdiag.budgets.rules import (
    FIELDS,
    NEW,
    UNLISTED,
    Presence,
    Rule,
    Subject,
    ThresholdFile,
    Thresholds,
)
from pytest_imgdiag.budgets.verdict import Outcome
from pytest_imgdiag.errors import MeasurementError, UsageError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.catalog import is_of_one_build
from pytest_imgdiag.metrics.names import OWN_CHANGES, UNEXPLAINED_PAGES, Number
from pytest_imgdiag.metrics.process_report import ProcessReport, may_be_killed
from pytest_imgdiag.metrics.report import Report


def plan(thresholds: Thresholds, reports: Sequence[Report], reason: str) -> Changes:
    """Return the changes. It raises ``MeasurementError`` if some writes went unseen."""
    reason = " ".join(reason.split())
    if not reason:
        raise UsageError("--reason is empty; say why these writes are wanted")
    newcomers = _newcomers(thresholds, reports)
    files = [
        replace(file, known_processes=ProcessPatterns((*file.known_processes.patterns, *names)))
        for file, names in newcomers.items()
    ]
    evidence, changes = Evidence(Thresholds(files), reports), Changes()
    for judgement in (each for own in evidence.of.values() for each in own):
        if problem := next(iter(obstacles(judgement)), None):
            raise MeasurementError(f"nothing was accepted: {judgement.rule.id}: {problem}")
    for file, names in zip(evidence.thresholds.files, newcomers.values(), strict=True):
        raiser = Raiser(evidence, file, reason)
        adjustments = list(raiser.adjustments())
        changes.names += [AddedName(file.path, name) for name in names]
        changes.entries += [
            EntryChange(file.path, None, e) for e in _entries(evidence, file, reason)
        ]
        changes.adjustments += adjustments
        raised = {edit.keys for each in adjustments for edit in each.edits}
        changes.rules += (e for e in _own_limits(evidence, file, names) if e.keys not in raised)
        changes.rules += _rules_for_unlisted(evidence, file, raiser, reason)
        changes.rules += _repairs(evidence, file, raiser, reason)
    return changes


def obstacles(judgement: Judgement) -> list[str]:
    """Return the errors that keep anything from being accepted. It mends the other errors."""
    return judgement.scope.errors + ([] if judgement.is_stale else judgement.errors)


def _newcomers(thresholds: Thresholds, reports: Sequence[Report]) -> dict[ThresholdFile, list[str]]:
    runs = [scopes(report, thresholds) for report in reports]
    found = {}
    for file in thresholds.files:
        own = (rule for rule in file.rules if not rule.subject.of_zygote)
        judged = {run[rule] for rule in own for run in runs if rule in run}
        names = {process.name for scope in judged for process in scope.processes}
        lasting = (name for name in names if file.is_newcomer(name) and not is_transient_name(name))
        found[file] = sorted(set(map(spelled_name, lasting)))
    return found


def _own_limits(evidence: Evidence, file: ThresholdFile, names: Sequence[str]) -> Iterator[KeyEdit]:
    """Give each newcomer page limits of its own, in a file in which the others have theirs."""
    judged = grouped(
        ((name, judgement.rule.subject), (judgement, process))
        for judgement in evidence.judgements(file)
        if judgement.rule.is_own_limit
        for process in judgement.judged
        if (name := spelled_name(process.name)) in names
    )
    # Where a required process has gone, a newcomer that Android keeps alive takes its place.
    is_renaming = bool(_absent(evidence, file))
    for (name, subject), own in sorted(judged.items()):
        if not is_renaming or any(may_be_killed(process) for _, process in own):
            yield KeyEdit(file.path, (*process_keys(False, name), "optional"), "true")
        limit = max(evidence.limit(*each) for each in own)
        yield KeyEdit(file.path, rule_keys(subject, name), spell(subject.metric, limit))


def _entries(evidence: Evidence, file: ThresholdFile, reason: str) -> list[Entry]:
    needs: Needs = {}
    listed, seen = evidence.listed(file), Counter[tuple[Written, str]]()
    for each in listed:
        table = each.values.tables.of(each.process).table
        own = needs_of(each.values.entry_names(table), each.writes.new, each.writes.known)
        _require_names((w.name + w.field for w in own), file, each.report, each.process)
        add_needs(needs, spelled_name(each.process.name), own)
        seen.update((written, spelled_name(each.process.name)) for written in own)
    counts = Counter(spelled_name(each.process.name) for each in listed)
    entries = list(entries_for(with_sometimes(needs, seen, counts), reason=reason))
    entries += _lock_entries(evidence, file, listed, entries, reason)
    return sorted(entries, key=lambda entry: entry.order)


def _lock_entries(
    evidence: Evidence,
    file: ThresholdFile,
    listed: list[ListedProcess],
    new: list[Entry],
    reason: str,
) -> Iterator[Entry]:
    """Yield entries for the pages that are still too many once the new entries explain theirs."""
    rooms = {
        process: judgement.rule.limit.max or 0
        for judgement in evidence.judgements(file)
        if judgement.rule.subject[:3] == (NEW, "", UNEXPLAINED_PAGES)
        for reading, process in judgement.readings
        if reading.outcome is Outcome.FAILED
    }
    over = (each for each in listed if each.process in rooms)
    # By whether the process's entries are from traces.
    needs: dict[bool, Needs] = {False: {}, True: {}}
    for table, own in grouped(
        (each.values.tables.of(each.process).table, each) for each in over
    ).items():
        names, catalog = (
            own[0].values.entry_names(table),
            own[0].report.images[own[0].process.image].require_catalog(),
        )
        allowance = Allowance([*(file.accepted or ()), *new], names, catalog)
        for _, process, values in own:
            left = allowance.subtract(values.tables.of(process).number)
            if left.more_pages > rooms[process]:
                need = {Written(LOCK_PAGES): Need(len(left.unexplained_pages))}
                add_needs(needs[left.lists_locks], spelled_name(process.name), need)
    for is_traced, own_needs in needs.items():
        yield from (replace(e, traced=is_traced) for e in entries_for(own_needs, reason=reason))


def _rules_for_unlisted(
    evidence: Evidence, file: ThresholdFile, raiser: Raiser, reason: str
) -> Iterator[KeyEdit]:
    """Give each class or field that ``unlisted`` refuses a rule, in the processes that wrote it."""
    limits: dict[tuple[bool, str, str, str], dict[str, Number]] = {}
    for judgement in evidence.judgements(file):
        for process, subject, limit in _refused(judgement, file):
            key = raiser.key_of(spelled_name(process.name), subject.of_zygote)
            own = limits.setdefault((subject.of_zygote, key, subject.section, subject.name), {})
            own[subject.metric] = max(limit, own.get(subject.metric, 0))
    for (of_zygote, key, section, name), own in sorted(limits.items()):
        values = {metric: spell(metric, limit) for metric, limit in own.items()}
        # A rule that only allows something does no harm once its name is gone.
        text = flow_text(values | {"optional": "true", "reason": yaml_value(reason)})
        yield from raiser.keep_presence(key, of_zygote)
        yield KeyEdit(file.path, (*process_keys(of_zygote, key), section, name), text)


def _refused(
    judgement: Judgement, file: ThresholdFile
) -> Iterator[tuple[ProcessReport, Subject, Number]]:
    rule, judge = judgement.rule, judgement.judge
    _, section, metric, of_zygote = rule.subject
    if rule.subject.section != UNLISTED or judge is None:
        return
    for process in (
        p for reading, p in judgement.readings if p and reading.outcome is Outcome.FAILED
    ):
        _require_names(judgement.offenders[process], file, judge.report, process)
        subjects = [
            Subject(section, name, metric, of_zygote) for name in judgement.offenders[process]
        ]
        image = judge.report.images[process.image]
        values = RuleValues((replace(rule, subject=s) for s in subjects), judge.tables, image)
        chooser = LimitChooser(values, image, has_list=False)
        for subject in subjects:
            limit = chooser.limit(subject, process)
            yield process, subject, limit
            # Where the room is for the runtime's writes, the process's own stay exact.
            own = subject._replace(metric=OWN_CHANGES)
            exact = values.measure(own, process).low
            if (
                section == FIELDS
                and limit > values.measure(subject, process).low
                and chooser.limit(own, process) == exact
            ):
                yield process, own, exact


def _require_names(
    names: Iterable[str], file: ThresholdFile, report: Report, process: ProcessReport
) -> None:
    """Another build gives the same placeholder to something else."""
    if not file.when.keys() & {"image_id", "fingerprint"} and any(map(is_of_one_build, names)):
        raise MeasurementError(
            f"nothing was accepted: {missing_names(report.images[process.image].missing)}"
        )


def _repairs(
    evidence: Evidence, file: ThresholdFile, raiser: Raiser, reason: str
) -> Iterator[KeyEdit]:
    """Mend the rules whose class, field or process is gone: remove them, or make them optional."""
    removed = evidence.stale_allowances(file)
    yield from (KeyEdit(rule.path, rule.keys, None) for rule in removed)
    for judgement in evidence.judgements(file):
        rule = judgement.rule
        # A guard whose name is only misspelt must not be switched off.
        is_gone = judgement.is_stale and judgement.errors and not judgement.may_be_misspelt
        if is_gone and rule not in removed:
            yield from raiser.edits(rule, rule.process, optional="true")
    for keys, rule in _absent(evidence, file).items():
        if rule.presence is Presence.REQUIRED and rule.path == file.path:
            yield KeyEdit(file.path, (*keys, "required"), None)
        yield KeyEdit(file.path, (*keys, "optional"), "true")
        yield KeyEdit(file.path, (*keys, "reason"), yaml_value(reason))


def _absent(evidence: Evidence, file: ThresholdFile) -> dict[Keys, Rule]:
    """Return the keys of each process that a sweep should have found, and one of its rules."""
    return {
        process_keys(each.rule.subject.of_zygote, each.scope.absent_key): each.rule
        for each in evidence.judgements(file)
        if each.scope.is_missing and each.judge and each.judge.report.asked_for is None
    }
