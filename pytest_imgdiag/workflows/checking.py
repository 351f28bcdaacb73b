"""The gate: a report and thresholds go in, and one verdict for each rule comes out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from pytest_imgdiag.budgets.judging.accounting import Account, take_account
from pytest_imgdiag.budgets.judging.blame import Blamer
from pytest_imgdiag.budgets.judging.evaluate import Judge, Judgement, evaluate
from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.linting.ineffective_rules import IneffectiveRules, always_zero
from pytest_imgdiag.budgets.rules import PROCESSES, Rule, Subject, Thresholds
from pytest_imgdiag.budgets.verdict import Outcome, Verdict, gravity
from pytest_imgdiag.errors import require_argument
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Baseline
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.reports.failures.verdict_text import Wording
from pytest_imgdiag.text import printable

MAX_CULPRITS = 10
# What the further verdict is about that a run gets if it left a process unjudged.
_EVERY_PROCESS_JUDGED = Subject(PROCESSES, "", "judged")


class Checked(NamedTuple):
    verdicts: list[Verdict]
    judgements: list[Judgement]
    account: Account


def check(
    report: Report | None,
    thresholds: Thresholds,
    baseline: Baseline | None = None,
    *,
    max_culprits: int | None = MAX_CULPRITS,
) -> list[Verdict]:
    """Judge every rule, in the order of ``thresholds.rules``.

    What could not be measured is a verdict with the outcome ``error``, never an exception or a
    pass. If a file should have judged a process and did not, one more verdict says so at the end.
    Rules that need no process need no report. ``max_culprits=None`` lists every culprit.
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
) -> Checked:
    """Judge every rule, add an error if that left a process unjudged, and word the verdicts."""
    judgements = evaluate(report, thresholds, baseline)
    account = take_account(report, thresholds, judgements, may_leave_unjudged)
    by_judge = grouped((each.judge, each) for each in judgements if each.judge)
    blamers = {judge: Blamer(judge, own) for judge, own in by_judge.items()}
    for judge, own in by_judge.items():
        _warn_of_ineffective_rules(judge, own)
    further = []
    if account.error and thresholds.files:
        path = thresholds.files[0].path
        rule = Rule(_EVERY_PROCESS_JUDGED, Limit(), path, 0, path)
        further = [Judgement(rule, errors=[account.error])]
    target = "" if report is None else report.target.name
    wording = Wording(target, "" if baseline is None else baseline.release, max_culprits)
    verdicts = [
        wording.verdict(each, blamers[each.judge] if each.judge else None)
        for each in (*judgements, *further)
    ]
    if verdicts:
        mildest = min(range(len(judgements)), key=lambda row: gravity(verdicts[row].outcome))
        verdicts[mildest] = replace(verdicts[mildest], notes=list(map(printable, account.notes)))
    return Checked(verdicts, judgements, account)


def _warn_of_ineffective_rules(judge: Judge, judgements: Sequence[Judgement]) -> None:
    @cache
    def finder(image: str) -> IneffectiveRules:
        return IneffectiveRules(judge.rules, judge.report.images[image], judge.lookups[image])

    for judgement in (each for each in judgements if each.judged):
        rule = judgement.rule
        reasons = always_zero(rule, judgement.judged[0].against)
        if judgement.outcome is Outcome.PASSED:
            images = [
                image
                for image in judge.report.images
                if any(process.image == image for process in judgement.judged)
            ]
            in_each = [finder(image).reasons(rule) for image in images]
            reasons += in_each[0] if all(in_each) else []
        judgement.warnings += [f"{rule.location}: {rule.id}: {reason}" for reason in reasons]
