"""The last step of a gate: every selected process was judged, and what was left out is named."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pytest_imgdiag.budgets.judging.lookup import Lookup
from pytest_imgdiag.budgets.judging.scope import Scope, labels
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, NAMING_SECTIONS, Rule, Thresholds
from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.errors import ImgdiagError, MeasurementError
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.patterns import PatternSet
from pytest_imgdiag.snapshot.model import GoneProcess, is_child_zygote_name
from pytest_imgdiag.text import counted, printable, with_pid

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
        """The processes that only these rules judge."""
        left_out = set(rules)
        kept = _union(each for rule, each in self.judged.items() if rule not in left_out)
        return [process for process in _union(self.judged.values()) if process not in kept]


def take_account(
    report: Report | None,
    thresholds: Thresholds,
    verdicts: Sequence[Verdict],
    scope_of: Mapping[Rule, Scope],
    lookups: Mapping[str, Lookup],
    may_leave_unjudged: bool,
) -> Account:
    """With ``may_leave_unjudged``, something else may judge a process that no file is meant for."""
    own = {rule: each for rule, each in scope_of.items() if _is_on_own_figures(rule)}
    judged = {rule: _judged_by(rule, each.processes, lookups) for rule, each in own.items()}
    covered, addressed = _union(judged.values()), _union(each.processes for each in own.values())
    unjudged = [p for p in (report.processes if report else ()) if p not in covered]
    account = Account(judged, None, list(_omissions(thresholds, verdicts, scope_of)))
    account.notes += _comings_and_goings(report, scope_of.values()) if report and scope_of else []
    account.notes += _absent_known(report, thresholds, scope_of) if report else []
    if not unjudged or any(verdict.outcome is Outcome.ERROR for verdict in verdicts):
        return account

    images = {process.image for process in unjudged}
    misses = {
        f"{rule.file.name} does not apply ({reason})": None
        for rule, scope in own.items()
        for image, reason in scope.mismatches.items()
        if image in images
    }
    forgotten = [process for process in unjudged if process not in addressed]
    if misses:
        account.error = (
            f"no rule judged {labels(unjudged)}: {'; '.join(list(misses)[:5])}. "
            "Correct its `when`, or write a file with `imgdiag budgets init`"
        )
    elif forgotten and not may_leave_unjudged:
        account.error = f"no rule judged {labels(forgotten)}: {_REMEDY}"
    else:
        excused = [process for process in unjudged if process in addressed]
        account.notes += unjudged_note(excused, "its rules are optional and match nothing")
        account.notes += unjudged_note(forgotten, "no rule is for it")
    return account


def _comings_and_goings(report: Report, scopes: Iterable[Scope]) -> Iterator[str]:
    newcomers = {each for group in {scope.newcomers for scope in scopes} for each in group}
    left_out: dict[str, Sequence[ProcessReport | GoneProcess]] = {
        "not judged, since it exited during the sweep": [p for p in report.gone if p.has_ended],
        "cannot fail, since it is not in known_processes": sorted(newcomers, key=lambda p: p.pid),
    }
    for what, processes in left_out.items():
        if processes:
            yield f"{what}: {', '.join(with_pid(each.name, each.pid) for each in processes)}"


def _absent_known(
    report: Report, thresholds: Thresholds, scope_of: Mapping[Rule, Scope]
) -> list[str]:
    """Those that a file which applies expects, unless the run asked for its processes by name."""
    if all(process.selected_by_name for process in report.processes):
        return []
    files = {rule.file for rule, scope in scope_of.items() if scope.processes}
    known = [
        name for file in thresholds.files if file.path in files for name in file.known_processes
    ]
    patterns = PatternSet(known)
    names = [process.name for process in report.processes] + [each.name for each in report.gone]
    seen = {pattern for name in names for pattern in patterns.matching(name)}
    absent = dict.fromkeys(name for name in known if name not in seen)
    if any(map(is_child_zygote_name, absent)):
        # Measuring the zygotes takes time, and may fail, which their own rules then report.
        with suppress(ImgdiagError):
            seen = {pattern for each in report.zygotes for pattern in patterns.matching(each.name)}
            absent = dict.fromkeys(name for name in absent if name not in seen)
    return [f"known processes that are absent: {', '.join(absent)}"] if absent else []


def unjudged_note(processes: Sequence[ProcessReport], reason: str) -> list[str]:
    names = ", ".join(with_pid(process.name, process.pid) for process in processes)
    return [f"not judged, since {reason}: {names}"] if processes else []


def with_account(verdicts: Sequence[Verdict], account: Account) -> list[Verdict]:
    """The mildest verdict takes the account, so it reaches every format and hides no failure."""
    verdicts = list(verdicts)
    order = list(Outcome)
    mildest = min(range(len(verdicts)), key=lambda index: order.index(verdicts[index].outcome))
    bearer = verdicts[mildest] = replace(
        verdicts[mildest], notes=list(map(printable, account.notes))
    )
    if account.error:
        bearer.details, bearer.outcome = bearer.message, Outcome.ERROR
        bearer.headline = printable(f"{bearer.rule_id}: {account.error}")
    return verdicts


def _is_on_own_figures(rule: Rule) -> bool:
    return not rule.subject.of_zygote and rule.subject.section != ALL_PROCESSES


def _judged_by(
    rule: Rule, processes: Sequence[ProcessReport], lookups: Mapping[str, Lookup]
) -> Sequence[ProcessReport]:
    if not (rule.optional and rule.subject.section in NAMING_SECTIONS):
        return processes
    try:
        images = {key for key in {p.image for p in processes} if lookups[key].applies(rule)}
    except MeasurementError:
        # The rule's verdict is an error already.
        return ()
    return [process for process in processes if process.image in images]


def _union(groups: Iterable[Sequence[ProcessReport]]) -> dict[ProcessReport, None]:
    # Thousands of rules share a few lists.
    distinct = {id(group): group for group in groups}.values()
    return {process: None for group in distinct for process in group}


def _omissions(
    thresholds: Thresholds, verdicts: Sequence[Verdict], scope_of: Mapping[Rule, Scope]
) -> Iterator[str]:
    skipped = {
        rule: verdict
        for rule, verdict in zip(thresholds.rules, verdicts, strict=True)
        if verdict.outcome is Outcome.SKIPPED
    }
    absent_processes: dict[str, None] = {}
    absent_names: dict[str, None] = {}
    for file in thresholds.files:
        others: Counter[str] = Counter()
        for rule in filter(skipped.__contains__, file.rules):
            scope = scope_of.get(rule)
            if scope and scope.absent_key:
                absent_processes[scope.absent_key] = None
            elif scope and scope.processes:
                absent_names[rule.subject.name] = None
            else:
                others[skipped[rule].finding] += 1
        for reason, count in others.items():
            yield f"skipped {counted(count, 'rule')} of {file.path.name}: {reason}"
    if absent_processes:
        yield f"optional processes that are absent: {', '.join(absent_processes)}"
    if absent_names:
        yield f"optional names that the image lacks: {', '.join(absent_names)}"
