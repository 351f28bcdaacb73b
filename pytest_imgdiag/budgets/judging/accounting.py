"""The last step of a gate: every selected process was judged, and what was left out is named."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from pytest_imgdiag.budgets.judging.evaluate import Judgement
from pytest_imgdiag.budgets.judging.scope import is_asked_for, labels
from pytest_imgdiag.budgets.process_lists import is_transient_name
from pytest_imgdiag.budgets.reading.conditions import facts_of, mismatch
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, PROCESSES, Presence, Rule, Thresholds
from pytest_imgdiag.budgets.verdict import Outcome
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.metrics.runtime import of_boot_image
from pytest_imgdiag.snapshot.model import GoneProcess, is_child_zygote_name
from pytest_imgdiag.text import counted, with_pid

_REMEDY = (
    "`zygote`, `all_processes`, `dex` and `image` rules and other processes' entries do not count. "
    "Add a rule for every process, such as `totals: {dirty_pages: 40}`, or select fewer processes"
)


@dataclass
class Account:
    """What the rules of a run did and did not judge."""

    # The processes that each rule judged on their own figures.
    judged: dict[Rule, Sequence[ProcessReport]]
    # Why some processes are unjudged though nothing allows it.
    error: str | None
    # What was absent or skipped, for the summary.
    notes: list[str]

    def unjudged_without(self, rules: Iterable[Rule]) -> list[ProcessReport]:
        """Return the processes that only these rules judge."""
        left_out = set(rules)
        kept = _union(each for rule, each in self.judged.items() if rule not in left_out)
        return [process for process in _union(self.judged.values()) if process not in kept]


def take_account(
    report: Report | None,
    thresholds: Thresholds,
    judgements: Sequence[Judgement],
    may_leave_unjudged: bool,
) -> Account:
    """With ``may_leave_unjudged``, something else may judge a process that no file is meant for."""
    outcomes = {judgement.outcome for judgement in judgements}
    may_be_idle = any(r.optional or r.presence is Presence.OPTIONAL for r in thresholds.rules)
    if outcomes == {Outcome.SKIPPED} and not may_be_idle:
        for judgement in judgements:
            remedy = "no rule at all was judged, so add one that always applies"
            judgement.errors.append(f"{judgement.skipped}; {remedy}")
        outcomes = {Outcome.ERROR}
    own = [judgement for judgement in judgements if _is_on_own_figures(judgement.rule)]
    account = Account({each.rule: each.judged for each in own}, None, list(_omissions(judgements)))
    if report is None:
        return account
    account.notes += _comings_and_goings(report, judgements)
    covered = _union(each.judged for each in own)
    unjudged = [process for process in report.processes if process not in covered]
    if not unjudged or Outcome.ERROR in outcomes:
        return account

    misses = [
        f"{file.path.name} does not apply ({reason})"
        for file in thresholds.files
        if any(map(_is_on_own_figures, file.rules))
        for image in dict.fromkeys(process.image for process in unjudged)
        if (reason := mismatch(file.when, facts_of(report, image)))
    ]
    addressed = _union(each.scope.processes for each in own)
    forgotten = [process for process in unjudged if process not in addressed]
    if misses:
        account.error = (
            f"no rule judged {labels(unjudged)}: {'; '.join(misses[:5])}. "
            "Correct its `when`, or write a file with `imgdiag budgets init`"
        )
    elif forgotten and not may_leave_unjudged:
        account.error = f"no rule judged {labels(forgotten)}: {_REMEDY}"
    else:
        excused = [process for process in unjudged if process in addressed]
        account.notes += unjudged_note(excused, "its rules are optional and match nothing")
        account.notes += unjudged_note(forgotten, "no rule is for it")
    return account


def unjudged_note(processes: Sequence[ProcessReport | GoneProcess], reason: str) -> list[str]:
    return [f"not judged, since {reason}: {_named(processes)}"] if processes else []


def _named(processes: Iterable[ProcessReport | GoneProcess]) -> str:
    return ", ".join(with_pid(process.name, process.pid) for process in processes)


def _comings_and_goings(report: Report, judgements: Sequence[Judgement]) -> Iterator[str]:
    """Name the processes that exited, the newcomers, and the known processes that are absent."""
    if any(judgement.rule.needs_process for judgement in judgements):
        ended = [process for process in report.gone if process.has_ended]
        yield from unjudged_note(ended, "it exited during the sweep")
    applied = (j for j in judgements if j.judge and j.judged and not j.rule.subject.of_zygote)
    names = [each.name for each in report.processes] + [each.name for each in report.gone]
    for file, own in grouped((j.judge.file, j.judged) for j in applied if j.judge).items():
        newcomers = (p for p in _union(own) if file.is_newcomer(p.name))
        if lasting := [process for process in newcomers if not is_transient_name(process.name)]:
            yield f"not in known_processes, so held to the highest limits: {_named(lasting)}"
        absent = [
            name
            for name in file.known_processes.unmatched(names)
            if is_asked_for(report, name) and not is_child_zygote_name(name)
            if name not in file.process_keys
        ]
        if absent:
            yield f"known processes that are absent: {', '.join(absent)}"


def _is_on_own_figures(rule: Rule) -> bool:
    is_on_processes = rule.needs_process and not rule.subject.of_zygote
    return is_on_processes and rule.subject.section not in (ALL_PROCESSES, PROCESSES)


def _union(groups: Iterable[Sequence[ProcessReport]]) -> dict[ProcessReport, None]:
    # Thousands of rules in a row judge the same processes.
    different = (group for group, _ in groupby(groups))
    return {of_boot_image(process): None for group in different for process in group}


def _omissions(judgements: Sequence[Judgement]) -> Iterator[str]:
    absent: dict[str, dict[str, None]] = {}
    others: Counter[tuple[str, str]] = Counter()
    for judgement in (each for each in judgements if each.outcome is Outcome.SKIPPED):
        rule, key = judgement.rule, judgement.scope.absent_key
        if judgement.is_stale:
            absent.setdefault("optional names that the image lacks", {})[rule.subject.name] = None
        elif key and rule.presence is Presence.OPTIONAL:
            absent.setdefault("optional processes that are absent", {})[key] = None
        elif key:
            absent.setdefault("processes that were not selected", {})[key] = None
        else:
            others[rule.file.name, judgement.skipped] += 1
    for (file, reason), count in others.items():
        yield f"skipped {counted(count, 'rule')} of {file}: {reason}"
    for what, names in absent.items():
        yield f"{what}: {', '.join(names)}"
