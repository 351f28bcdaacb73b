"""Decides which processes each rule judges, and which gaps in a run make the rule an error."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pytest_imgdiag.budgets.judging.applicable_files import applicable_files
from pytest_imgdiag.budgets.process_lists import GROUP_MARK, ProcessPatterns, is_transient_name
from pytest_imgdiag.budgets.rules import (
    ALL_PROCESSES,
    NEW,
    Presence,
    Rule,
    Subject,
    ThresholdFile,
    Thresholds,
)
from pytest_imgdiag.errors import ImgdiagError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.catalog import is_of_one_build
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.patterns import closest, is_pattern, matches
from pytest_imgdiag.snapshot.model import GoneProcess
from pytest_imgdiag.text import and_more, counted, did_you_mean, with_pid


@dataclass(eq=False)
class Scope:
    """The processes that a rule judges. Rules with the same processes share one object."""

    processes: list[ProcessReport] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    # Why it is no error that there is no process.
    skipped: str = ""
    # The key under ``processes`` that matches none.
    absent_key: str | None = None
    # Errors about processes that should have been there, which spoil no other process's figures.
    absences: list[str] = field(default_factory=list)
    # That key's process should be running, and was not even seen to exit.
    is_missing: bool = False


def scopes(report: Report | None, thresholds: Thresholds) -> dict[Rule, Scope]:
    """Return the scope of every rule that needs a process."""
    rules = [rule for rule in thresholds.rules if rule.needs_process]
    if report is None or not report.processes:
        return dict.fromkeys(rules, Scope(errors=["no process was measured"]))
    files = [file for file in thresholds.files if any(rule.needs_process for rule in file.rules)]
    errors = _gone([each for each in report.gone if not each.has_ended], "running but not measured")
    everyone = {file: Scope(errors=errors) for file in files}
    for image, processes in grouped((each.image, each) for each in report.processes).items():
        skipped, problem = applicable_files(report, image, files)
        errors += [problem.replace("{}", labels(processes), 1)] if problem else []
        for file in files:
            if file in skipped:
                everyone[file].skipped = skipped[file]
            else:
                everyone[file].processes += processes
    result: dict[Rule, Scope] = {}
    for file, scope in everyone.items():
        result.update((rule, scope) for rule in file.rules if rule.needs_process)
        result.update(_scopes_in(report, file, scope) if scope.processes else {})
    return result


def labels(processes: Sequence[ProcessReport]) -> str:
    """Return ``app (pid 7), app (pid 9), ui (pid 12) and 40 more``."""
    named = ", ".join(with_pid(process.name, process.pid) for process in processes[:3])
    return " ".join([named, *and_more(len(processes) - 3)])


def is_asked_for(report: Report, key: str) -> bool:
    """Tell whether a run looked for a process, as a sweep does for every one."""
    if report.asked_for is None:
        return not all(process.selected_by_name for process in report.processes)
    return any(matches(pattern, key) or matches(key, pattern) for pattern in report.asked_for)


def _scopes_in(report: Report, file: ThresholdFile, everyone: Scope) -> dict[Rule, Scope]:
    rules = grouped((rule.subject.of_zygote, rule) for rule in file.rules if rule.needs_process)
    errors = [*everyone.errors, *_doubts(report, file, everyone.processes)]
    measured = Scope([each for each in everyone.processes if each.against == file.against], errors)
    measured.absences = list(_no_known_process(report, file, everyone.processes))
    result = _ProcessRules(report, file, rules.get(False, []), measured).scopes()
    ended = _gone([each for each in report.gone if each.has_ended], "gone")
    misspelt = list(_misspelt_exclusions(file, everyone.processes))
    for rule, scope in result.items():
        if rule.subject.section == ALL_PROCESSES and ended and not rule.optional:
            result[rule] = replace(scope, absences=scope.absences + ended)
        elif rule.subject.section == NEW and misspelt:
            result[rule] = replace(scope, errors=scope.errors + misspelt)
    if True in rules:
        result |= _ProcessRules(report, file, rules[True], _zygotes(report, everyone)).scopes()
    return result


def _doubts(report: Report, file: ThresholdFile, processes: list[ProcessReport]) -> Iterator[str]:
    """Yield the reasons why a file that applies was not written for what was measured."""
    if others := [process for process in processes if process.against != file.against]:
        yield (
            f"the rules are for `against: {file.against}`, but {labels(others)} "
            f"was measured against the {others[0].against}; change one of the two"
        )
    young = [process for process in processes if process.age_seconds < file.min_age]
    if young and report.conditions.min_age_seconds < file.min_age:
        yield (
            f"{labels(young)} was {young[0].age_seconds:.1f} s old, but the file has "
            f"`min_age: {file.min_age:g}`; capture with --min-age {file.min_age:g}"
        )
    names = [(rule.location, rule.subject.name) for rule in file.rules]
    names += [(f"{e.path}:{e.line}", e.written.name + e.written.field) for e in file.accepted or ()]
    # Only ``when`` can tell which build a file's placeholders were written for.
    if not file.when.keys() & {"image_id", "fingerprint"}:
        yield from [
            f"{location}: {name} is a placeholder, which stands for something else in another "
            "build; give --sysroot and write its real name, or add image_id under `when`"
            for location, name in names
            if is_of_one_build(name)
        ][:1]


def _no_known_process(
    report: Report, file: ThresholdFile, processes: list[ProcessReport]
) -> Iterator[str]:
    is_expected = any(is_asked_for(report, name) for name in file.known_processes.patterns)
    if is_expected and all(file.is_newcomer(process.name) for process in processes):
        yield (
            f"none of known_processes was measured, only {labels(processes)}; wait until the "
            "device has started, or check that it has not crashed"
        )


def _misspelt_exclusions(file: ThresholdFile, measured: list[ProcessReport]) -> Iterator[str]:
    """A misspelt name under ``not_in`` accepts a write in the process that it should keep out."""
    known = file.known_processes.patterns
    lists = {e.processes: e for e in file.accepted or () if e.processes.excluded}
    for processes, entry in lists.items():
        for name in processes.unmatched([*known, *(process.name for process in measured)]):
            if name.startswith(GROUP_MARK):
                yield (
                    f"{entry.path}:{entry.line}: not_in has {name}, but this file has no such "
                    "group; a file does not inherit process_groups, so define the group in it"
                )
        for name in filter(file.is_newcomer, processes.unmatched(known)):
            in_full = (each for each in known if name in re.split("[./:]", each))
            close = closest(name, known, cutoff=0.75) or next(in_full, None)
            if close and close not in processes and not is_transient_name(name):
                yield (
                    f"{entry.path}:{entry.line}: not_in has {name}, which is not in "
                    f"known_processes; {did_you_mean(close)} Correct one of the two"
                )


def _zygotes(report: Report, children: Scope) -> Scope:
    errors = list(children.errors)
    try:
        zygotes = {zygote.pid: zygote for zygote in report.zygotes}
    except ImgdiagError as error:
        return Scope(errors=[*errors, f"the zygote could not be measured: {error}"])
    if orphans := [child for child in children.processes if child.zygote_pid not in zygotes]:
        errors.append(f"no zygote was measured for {labels(orphans)}")
    pids = {child.zygote_pid for child in children.processes}
    return Scope([zygote for pid, zygote in zygotes.items() if pid in pids], errors)


def _gone(gone: list[GoneProcess], state: str) -> list[str]:
    named = "; ".join(f"{with_pid(p.name, p.pid)}: {p.reason}" for p in gone[:3])
    return [f"{counted(len(gone), 'process', 'processes')} {state}: {named}"] if gone else []


class _ProcessRules:
    """Divides some processes between the rules under ``processes`` and the general rules."""

    def __init__(
        self, report: Report, file: ThresholdFile, rules: list[Rule], everyone: Scope
    ) -> None:
        self._report, self._file, self._rules, self._everyone = report, file, rules, everyone
        self._by_key = grouped((rule.process, rule) for rule in rules if rule.process is not None)
        self._keys = ProcessPatterns(self._by_key)
        # Processes that match the same keys are treated alike.
        self._groups = grouped((tuple(self._keys.matching(p.name)), p) for p in everyone.processes)
        self._matched = {key for group in self._groups for key in group}

    def scopes(self) -> dict[Rule, Scope]:
        won: dict[Rule, list[tuple[str, ...]]] = {}
        overridden: dict[Subject, set[tuple[str, ...]]] = {}
        conflicts: dict[Rule, list[str]] = {}
        own_limits = (rule for rule in self._rules if rule.is_own_limit)
        highest = {r.subject: r for r in sorted(own_limits, key=lambda r: r.limit.max or 0)}
        for group, processes in self._groups.items():
            # A process with no page limit of its own is held to the highest.
            rivals = self._rivals(group)
            limited = {
                s
                for (s, is_own), (r, *_) in rivals.items()
                if is_own or not is_pattern(r.process or "")
            }
            rivals |= {(s, True): [rule] for s, rule in highest.items() if s not in limited}
            for (subject, is_own_limit), rules in rivals.items():
                if not is_own_limit:
                    overridden.setdefault(subject, set()).add(group)
                if len(rules) == 1:
                    won.setdefault(rules[0], []).append(group)
                for rule in rules if len(rules) > 1 else ():
                    conflicts.setdefault(rule, []).append(_conflict(rules, processes))

        shared: dict[object, Scope] = {}
        result = {}
        for rule in self._rules:
            taken, errors = overridden.get(rule.subject, ()), conflicts.get(rule, [])
            groups: tuple[tuple[str, ...], ...] | None = tuple(won.get(rule, ()))
            if rule.process is None:
                groups = (
                    tuple(each for each in self._groups if each not in taken) if taken else None
                )
            identity = (rule.process, groups, *errors)
            if identity not in shared:
                shared[identity] = self._scope(rule, groups, errors)
            result[rule] = shared[identity]
        return result

    def _scope(
        self, rule: Rule, groups: Iterable[tuple[str, ...]] | None, errors: list[str]
    ) -> Scope:
        everyone, key = self._everyone, rule.process
        if groups is None:
            return everyone
        members = [process for group in groups for process in self._groups[group]]
        scope = replace(everyone, processes=members, errors=everyone.errors + errors)
        if key is None:
            return replace(scope, skipped="every process overrides it")
        own = self._absences(key, rule.presence)
        scope.absences = own or everyone.absences
        if key in self._matched:
            return replace(scope, skipped="an exact name overrides it")
        scope.is_missing = bool(own) and not self._lost(key)
        why = "is optional" if rule.presence is Presence.OPTIONAL else "was not selected"
        return replace(scope, skipped=f"no process matches {key}, which {why}", absent_key=key)

    def _rivals(self, group: tuple[str, ...]) -> dict[tuple[Subject, bool], list[Rule]]:
        """Return the rules that set each subject. An exact name beats the patterns."""
        patterned = (rule for key in filter(is_pattern, group) for rule in self._by_key[key])
        rivals = grouped(((rule.subject, rule.is_own_limit), rule) for rule in patterned)
        for key in (key for key in group if not is_pattern(key)):
            rivals.update(((rule.subject, rule.is_own_limit), [rule]) for rule in self._by_key[key])
        return rivals

    def _lost(self, key: str) -> list[GoneProcess]:
        return [p for p in self._report.gone if p.has_ended and key in self._keys.matching(p.name)]

    def _absences(self, key: str, presence: Presence) -> list[str]:
        is_one_of_many = presence is Presence.EXPECTED and bool(self._file.known_processes)
        if presence is Presence.OPTIONAL or (
            is_one_of_many and not is_asked_for(self._report, key)
        ):
            return []
        lost = self._lost(key)
        if lost or key in self._matched or self._everyone.errors:
            return _gone(lost, "gone")
        names = list(dict.fromkeys(process.name for process in self._everyone.processes))
        # A process that has a key of its own is no misspelling of this one.
        unkeyed = [name for name in names if name not in self._keys]
        advice = did_you_mean(closest(key, unkeyed)) or f"there is {', '.join(names[:5])}."
        return [
            f"no process matches {key}; {advice} If it should be running, it has crashed or not "
            "started; otherwise correct the name, or add `optional: true` as `budgets accept` does"
        ]


def _conflict(rivals: list[Rule], processes: list[ProcessReport]) -> str:
    keys = " and ".join(f"{rule.process} (line {rule.line})" for rule in rivals)
    return f"the patterns {keys} both set this rule for {labels(processes)}; use an exact name"
