"""The gate: a report and thresholds in, one verdict for each rule out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

from pytest_imgdiag.budgets.judging.accounting import Account, take_account, with_account
from pytest_imgdiag.budgets.judging.culprits import Explainer
from pytest_imgdiag.budgets.judging.judge import Judge, Judgement, judge_file_rule
from pytest_imgdiag.budgets.judging.lookup import Lookup
from pytest_imgdiag.budgets.judging.overrides import Overrides
from pytest_imgdiag.budgets.judging.owning import with_owners
from pytest_imgdiag.budgets.judging.scope import Scope, idle_files, scopes
from pytest_imgdiag.budgets.judging.wording import Wording
from pytest_imgdiag.budgets.reading.conditions import IMAGE_ID
from pytest_imgdiag.budgets.rules import Rule, ThresholdFile, Thresholds
from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.errors import require_argument
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Baseline
from pytest_imgdiag.metrics.catalog import is_of_one_build
from pytest_imgdiag.metrics.report import Report

MAX_CULPRITS = 10


def check(
    report: Report | None,
    thresholds: Thresholds,
    baseline: Baseline | None = None,
    *,
    max_culprits: int | None = MAX_CULPRITS,
) -> list[Verdict]:
    """Judge every rule, in the order of ``thresholds.rules``.

    What could not be measured is a verdict with the outcome ``error``, never an exception or a
    pass. Rules that need no process need no report. ``max_culprits=None`` lists every culprit.
    """
    require_argument("report", report, Report | None, "a Report, or None")
    require_argument("thresholds", thresholds, Thresholds, "what load_thresholds returns")
    require_argument("baseline", baseline, Baseline | None, "what History.baseline returns")
    # A caller may well check one report against several sets of rules.
    return check_and_account(report, thresholds, baseline, max_culprits, may_leave_unjudged=True)[0]


def check_and_account(
    report: Report | None,
    thresholds: Thresholds,
    baseline: Baseline | None,
    max_culprits: int | None = MAX_CULPRITS,
    *,
    may_leave_unjudged: bool = False,
) -> tuple[list[Verdict], Account]:
    """Judge every rule, and then make it an error if that left a process unjudged."""
    target = "" if report is None else report.target.name
    scope_of = scopes(report, thresholds)
    lookups = {key: Lookup(image) for key, image in report.images.items()} if report else {}
    wording = Wording(target, "" if baseline is None else baseline.release, max_culprits)
    judgements = chain(
        ((judgement, None) for judgement in _judge_file_rules(report, thresholds, baseline)),
        _judge_processes(report, thresholds, scope_of, lookups, baseline, max_culprits),
    )
    by_rule = {
        each.rule: with_owners(wording.verdict(each, explainer), each, explainer, report)
        for each, explainer in judgements
    }
    verdicts = [by_rule[rule] for rule in thresholds.rules]
    may_be_idle = any(rule.optional or rule.process_optional for rule in thresholds.rules)
    if not may_be_idle and all(verdict.outcome is Outcome.SKIPPED for verdict in verdicts):
        verdicts = [_nothing_judged(verdict) for verdict in verdicts]
    account = take_account(report, thresholds, verdicts, scope_of, lookups, may_leave_unjudged)
    return with_account(verdicts, account) if verdicts else [], account


def _judge_file_rules(
    report: Report | None, thresholds: Thresholds, baseline: Baseline | None
) -> Iterator[Judgement]:
    idle = idle_files(report, thresholds)
    for file in thresholds.files:
        overrides = Overrides(rule for rule in file.rules if rule.entry)
        for rule in file.rules:
            if rule.figure_reader is not None and file in idle:
                yield Judgement(rule, skipped=idle[file])
            elif rule.figure_reader is not None:
                yield judge_file_rule(rule, rule.figure_reader, overrides, baseline)


def _judge_processes(
    report: Report | None,
    thresholds: Thresholds,
    scope_of: Mapping[Rule, Scope],
    lookups: dict[str, Lookup],
    baseline: Baseline | None,
    cap: int | None,
) -> Iterator[tuple[Judgement, Explainer | None]]:
    if report is None:
        yield from ((Judgement(rule, errors=s.errors), None) for rule, s in scope_of.items())
        return
    for file in thresholds.files:
        groups = grouped((rule.subject.of_zygote, rule) for rule in file.rules if rule in scope_of)
        for of_zygote, rules in groups.items():
            judge = Judge(report, rules, of_zygote, baseline, lookups)
            judgements = [judge.judge(rule, scope_of[rule]) for rule in rules]
            for judgement in judgements:
                judgement.warnings += _placeholder_warnings(file, judgement)
            explainer = Explainer(judge, judgements, report.images, cap)
            yield from ((judgement, explainer) for judgement in judgements)


def _placeholder_warnings(file: ThresholdFile, judgement: Judgement) -> list[str]:
    """Only ``when`` can tell which build a file's placeholders were written for."""
    rule = judgement.rule
    if file.when.keys() & {IMAGE_ID, "fingerprint"} or not judgement.process_count:
        return []
    entries = rule.accepted.entries if rule.accepted else ()
    places = [(rule.location, rule.subject.name)]
    places += [(f"{e.path}:{e.line}", f"{e.written.name}.{e.written.field}") for e in entries]
    return [
        f"{location}: {name} is a placeholder, which stands for something else in another build; "
        f"give --sysroot and write its real name, or add {IMAGE_ID} under `when`"
        for location, name in places
        if is_of_one_build(name)
    ][:1]


def _nothing_judged(verdict: Verdict) -> Verdict:
    headline = f"{verdict.headline}; no rule at all was judged, so add one that always applies"
    return replace(verdict, outcome=Outcome.ERROR, headline=headline)
