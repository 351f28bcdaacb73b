"""Decides which processes each rule judges: by ``when``, ``extend`` and ``processes``."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pytest_imgdiag.budgets.reading.conditions import IMAGE_ID, Facts, mismatch
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, Rule, Subject, ThresholdFile, Thresholds
from pytest_imgdiag.errors import ImgdiagError, MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.patterns import PatternSet, closest, is_pattern, matches
from pytest_imgdiag.snapshot.model import GoneProcess, is_child_zygote_name
from pytest_imgdiag.text import and_more, counted, did_you_mean, with_pid

_TRANSIENT_NAME = re.compile(r"(usap|zygote)(32|64)?|<pre-initialized>")


@dataclass(eq=False)
class Scope:
    """The processes that a rule judges. Rules with the same processes share one object."""

    processes: list[ProcessReport] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    # Why it is no error that there is no process.
    skipped: str = ""
    # The optional key under ``processes`` that matches none.
    absent_key: str | None = None
    # Why the file's ``when`` excludes each image that it does.
    mismatches: dict[str, str] = field(default_factory=dict)
    # Those that the file's ``known_processes`` lacks. Over a limit, they only warn.
    newcomers: frozenset[ProcessReport] = frozenset()


def scopes(report: Report | None, thresholds: Thresholds) -> dict[Rule, Scope]:
    """The scope of every rule that needs a process."""
    rules = [rule for rule in thresholds.rules if rule.needs_process]
    if report is None or not report.processes:
        return dict.fromkeys(rules, Scope(errors=["no process was measured"]))
    files = [file for file in thresholds.files if any(rule.needs_process for rule in file.rules)]
    result = {}
    for file, scope in _file_scopes(report, files).items():
        own = [rule for rule in file.rules if rule.needs_process]
        result.update(dict.fromkeys(own, scope))
        if scope.processes:
            narrowed = _narrowed(report, file, own, scope)
            newcomers = _newcomers(file, scope.processes)
            for rule, each in narrowed.items():
                each.mismatches = scope.mismatches
                if rule.process is None and not rule.subject.of_zygote:
                    each.newcomers = newcomers
            result.update(narrowed)
    return result


def idle_files(report: Report | None, thresholds: Thresholds) -> dict[ThresholdFile, str]:
    """Why each file is known to apply to nothing, which decides its rules that need no process."""
    if report is None or not report.processes:
        return _exclusions([file for file in thresholds.files if not file.when], {})
    try:
        each = [_exclusions(thresholds.files, _facts(report, i)) for i in report.images.values()]
    except MeasurementError:
        return {}
    return {file: why for file, why in each[0].items() if all(file in other for other in each)}


def labels(processes: Sequence[ProcessReport]) -> str:
    """``app (pid 7), app (pid 9), ui (pid 12) and 40 more``."""
    named = ", ".join(with_pid(process.name, process.pid) for process in processes[:3])
    return " ".join([named, *and_more(len(processes) - 3)])


def image_facts(image: ImageInfo) -> dict[str, object]:
    return {
        "image_version": image.image_version,
        "abi": image.abi,
        "pointer_size": image.pointer_size,
    }


def _facts(report: Report, image: ImageInfo) -> Facts:
    target = report.target
    return {
        **image_facts(image),
        IMAGE_ID: next((key for key, each in report.images.items() if each is image), None),
        "page_size": target.page_size,
        "fingerprint": target.fingerprint,
    }


def _file_scopes(report: Report, files: list[ThresholdFile]) -> dict[ThresholdFile, Scope]:
    unread = [process for process in report.gone if not process.has_ended]
    errors = _absences(unread, "running but not measured")
    result = {file: Scope(errors=errors) for file in files}
    for image_id, image in report.images.items():
        processes = [process for process in report.processes if process.image == image_id]
        if not processes:
            continue
        try:
            reasons = _exclusions(files, _facts(report, image))
        except MeasurementError as error:
            errors.append(f"{error}, for {labels(processes)}")
            continue
        for file, scope in result.items():
            if file in reasons:
                scope.skipped = reasons[file]
                if reason := mismatch(file.when, _facts(report, image)):
                    scope.mismatches[image_id] = reason
            else:
                scope.processes += processes
        if files and len(reasons) == len(files):
            why = "; ".join(f"{file.path.name}: {reasons[file]}" for file in files[:5])
            errors.append(
                f"no threshold file applies to {labels(processes)} ({why}); "
                "write one with `imgdiag budgets init`"
            )
    return result


def _exclusions(files: list[ThresholdFile], facts: Facts) -> dict[ThresholdFile, str]:
    """Why each file that does not apply does not. A file replaces those that it extends."""
    reasons = {file: reason for file in files if (reason := mismatch(file.when, facts))}
    replaced = {base: file for file in files if file not in reasons for base in file.bases}
    for file in files if replaced else ():
        if heir := replaced.get(file.path.resolve()):
            reasons[file] = f"{heir.path.name} extends this file and applies instead"
    return reasons


def _narrowed(
    report: Report, file: ThresholdFile, rules: list[Rule], everyone: Scope
) -> dict[Rule, Scope]:
    """The scopes of a file that applies."""
    others = [process for process in everyone.processes if process.against != file.against]
    errors = list(everyone.errors)
    if others:
        errors.append(
            f"the rules are for `against: {file.against}`, but {labels(others)} "
            f"was measured against the {others[0].against}; change one of the two"
        )
    if file.known_processes and all(_is_no_app_yet(file, p) for p in everyone.processes):
        errors.append(
            f"none of known_processes was measured, only {labels(everyone.processes)}, which no "
            "app runs in yet; wait until the device has started, or check that it has not crashed"
        )
    measured = Scope([p for p in everyone.processes if p.against == file.against], errors)
    result = dict.fromkeys(rules, measured)
    if zygote_rules := [rule for rule in rules if rule.subject.of_zygote]:
        result.update(dict.fromkeys(zygote_rules, _zygotes(report, file, everyone)))
    if report.gone:
        incomplete = Scope(measured.processes, [*errors, *_lost(report, "*")])
        sums = [rule for rule in rules if rule.subject.section == ALL_PROCESSES]
        result.update((rule, incomplete) for rule in sums if not rule.optional)
    result.update(_ProcessRules(report, rules, measured).scopes())
    return result


def _is_no_app_yet(file: ThresholdFile, process: ProcessReport) -> bool:
    if process.selected_by_name or not is_transient_name(process.name):
        return False
    return not any(matches(known, process.name) for known in file.known_processes)


def _newcomers(file: ThresholdFile, processes: list[ProcessReport]) -> frozenset[ProcessReport]:
    """With no known process there is none, since the file could then fail nothing."""
    known = PatternSet(file.known_processes)
    unknown = [process for process in processes if not known.matching(process.name)]
    if len(unknown) == len(processes):
        return frozenset()
    return frozenset(process for process in unknown if not process.selected_by_name)


def _zygotes(report: Report, file: ThresholdFile, children: Scope) -> Scope:
    errors = list(children.errors)
    try:
        zygotes = {zygote.pid: zygote for zygote in report.zygotes}
    except ImgdiagError as error:
        return Scope(errors=[*errors, f"the zygote could not be measured: {error}"])
    if orphans := [child for child in children.processes if child.zygote_pid not in zygotes]:
        errors.append(f"no zygote was measured for {labels(orphans)}")
    pids = {child.zygote_pid for child in children.processes}
    judged = [zygote for pid, zygote in zygotes.items() if pid in pids]
    # A child zygote comes and goes with its app.
    unknown = _newcomers(file, [*children.processes, *judged]).intersection(judged)
    return Scope(judged, errors, newcomers=frozenset(filter(is_child_zygote, unknown)))


def is_child_zygote(zygote: ProcessReport) -> bool:
    return is_child_zygote_name(zygote.name)


def is_transient_name(name: str) -> bool:
    """A process of such a name may become any app between the look at its name and the read."""
    return bool(_TRANSIENT_NAME.fullmatch(name))


def _lost(report: Report, pattern: str) -> list[str]:
    ended = [process for process in report.gone if process.has_ended]
    return _absences([process for process in ended if matches(pattern, process.name)], "gone")


def _absences(gone: list[GoneProcess], state: str) -> list[str]:
    named = "; ".join(f"{with_pid(p.name, p.pid)}: {p.reason}" for p in gone[:3])
    return [f"{counted(len(gone), 'process', 'processes')} {state}: {named}"] if gone else []


class _ProcessRules:
    """The rules under ``processes``, and the base rules that they replace."""

    def __init__(self, report: Report, rules: list[Rule], everyone: Scope) -> None:
        self._report = report
        self._everyone = everyone
        self._base = {rule.subject: rule for rule in rules if rule.process is None}
        self._by_key = grouped((rule.process, rule) for rule in rules if rule.process is not None)
        keys = PatternSet(self._by_key)
        # Processes that match the same keys are treated alike.
        self._groups = grouped((tuple(keys.matching(p.name)), p) for p in everyone.processes)
        self._matched = {key for group in self._groups for key in group}

    def scopes(self) -> dict[Rule, Scope]:
        won: dict[Rule, list[tuple[str, ...]]] = {}
        replaced: dict[Subject, list[tuple[str, ...]]] = {}
        conflicts: dict[Rule, list[str]] = {}
        for group, processes in self._groups.items():
            for subject, rivals in self._rivals(group).items():
                replaced.setdefault(subject, []).append(group)
                if len(rivals) == 1:
                    won.setdefault(rivals[0], []).append(group)
                    continue
                for rule in rivals:
                    conflicts.setdefault(rule, []).append(_conflict(rivals, processes))

        shared: dict[object, Scope] = {}
        result = {}
        for key, rules in self._by_key.items():
            errors = self._everyone.errors + self._key_errors(key, rules[0].process_optional)
            for rule in rules:
                groups, own = won.get(rule, []), errors + conflicts.get(rule, [])
                identity = (key, *groups, *own)
                if identity not in shared:
                    absent = None if key in self._matched else key
                    members = self._members(groups)
                    shared[identity] = Scope(members, own, self._why_none(key), absent)
                result[rule] = shared[identity]
        for subject in replaced.keys() & self._base.keys():
            taken = frozenset(replaced[subject])
            if taken not in shared:
                left = self._members(group for group in self._groups if group not in taken)
                shared[taken] = Scope(left, self._everyone.errors, "every process overrides it")
            result[self._base[subject]] = shared[taken]
        return result

    def _rivals(self, group: tuple[str, ...]) -> dict[Subject, list[Rule]]:
        """The rules that set each subject. An exact name beats the patterns."""
        patterned = (rule for key in filter(is_pattern, group) for rule in self._by_key[key])
        rivals = grouped((rule.subject, rule) for rule in patterned)
        for key in (key for key in group if not is_pattern(key)):
            rivals.update((rule.subject, [rule]) for rule in self._by_key[key])
        return rivals

    def _members(self, groups: Iterable[tuple[str, ...]]) -> list[ProcessReport]:
        return [process for group in groups for process in self._groups[group]]

    def _why_none(self, key: str) -> str:
        if key in self._matched:
            return "an exact name overrides it"
        return f"no process matches {key}, which is optional"

    def _key_errors(self, key: str, optional: bool) -> list[str]:
        # A process that may be absent may also exit a moment later.
        lost = [] if optional else _lost(self._report, key)
        if lost or key in self._matched or optional or self._everyone.errors:
            return lost
        names = list(dict.fromkeys(process.name for process in self._everyone.processes))
        advice = did_you_mean(closest(key, names)) or f"there is {', '.join(names[:5])}."
        return [
            f"no process matches {key}; {advice} If it should be running, it has crashed or not "
            "started; otherwise correct the name, or add `optional: true`"
        ]


def _conflict(rivals: list[Rule], processes: list[ProcessReport]) -> str:
    keys = " and ".join(f"{rule.process} (line {rule.line})" for rule in rivals)
    return f"the patterns {keys} both set this rule for {labels(processes)}; use an exact name"
