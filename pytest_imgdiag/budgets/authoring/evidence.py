"""What several runs say of each rule and each accepted list."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from pytest_imgdiag.budgets.authoring.needs import LimitChooser
from pytest_imgdiag.budgets.judging.allowances import NewWrites
from pytest_imgdiag.budgets.judging.evaluate import Judge, Judgement, evaluate
from pytest_imgdiag.budgets.judging.rule_values import RuleValues
from pytest_imgdiag.budgets.rules import (
    ALL_PROCESSES,
    NEW,
    Rule,
    ThresholdFile,
    Thresholds,
)
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report


class ListedProcess(NamedTuple):
    """One process of one run, against the accepted list of one file."""

    report: Report
    process: ProcessReport
    values: RuleValues

    @property
    def writes(self) -> NewWrites:
        return self.values.new_writes(self.process)


def without_growth(thresholds: Thresholds) -> Thresholds:
    """Return the rules less their growth, which needs a baseline and is accepted by a new one."""

    def plain(rule: Rule) -> Rule:
        grows = rule.limit.growth is not None
        return replace(rule, limit=replace(rule.limit, growth=None)) if grows else rule

    return Thresholds(
        [replace(file, rules=list(map(plain, file.rules))) for file in thresholds.files]
    )


class Evidence:
    """The judgements of some runs. With no run, only the rules that need no process have any."""

    def __init__(self, thresholds: Thresholds, reports: Sequence[Report]) -> None:
        self.thresholds, self.reports = without_growth(thresholds), reports
        runs: Sequence[Report | None] = reports
        by_run = [evaluate(report, self.thresholds) for report in runs or [None]]
        # One judgement for each run.
        self.of: dict[Rule, tuple[Judgement, ...]] = dict(
            zip(self.thresholds.rules, zip(*by_run, strict=True), strict=True)
        )
        self._chooser = cache(_chooser)

    def limit(self, judgement: Judgement, process: ProcessReport) -> Number:
        """Return the limit that one process needs for the judged rule."""
        assert judgement.judge
        return self._chooser(judgement.judge, process.image).limit(judgement.rule.subject, process)

    def limit_for_all(self, rule: Rule) -> Number:
        """Return the limit that a rule needs for all that it judged."""
        if not rule.needs_process:
            return max(reading.value for each in self.of[rule] for reading, _ in each.readings)
        join: Callable[[list[Number]], Number] = max
        if rule.subject.section == ALL_PROCESSES:
            join = sum
        return max(join([self.limit(j, p) for p in j.judged]) for j in self.of[rule] if j.judged)

    def listed(self, file: ThresholdFile) -> list[ListedProcess]:
        """Return the processes that the rules under ``new`` of a file have judged."""
        found = {
            process: ListedProcess(each.judge.report, process, each.judge.values[process.image])
            for each in self.judgements(file)
            if each.judge and each.rule.subject.section == NEW
            for process in each.judged
        }
        return list(found.values())

    def judgements(self, file: ThresholdFile) -> Iterator[Judgement]:
        return (judgement for rule in file.rules for judgement in self.of[rule])

    def stale_allowances(self, file: ThresholdFile) -> list[Rule]:
        """Return the file's own rules that let a name past ``unlisted``, if that name is gone."""
        return [
            rule
            for rule in filter(file.only_allows, file.rules)
            if any(each.is_stale for each in self.of[rule])
            if not any(each.judged for each in self.of[rule])
        ]


def _chooser(judge: Judge, image: str) -> LimitChooser:
    values = judge.values[image]
    return LimitChooser(values, judge.report.images[image], has_list=values.has_list)
