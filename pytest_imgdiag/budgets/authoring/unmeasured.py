"""Finds the processes that a file is for, but that some runs did not measure."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from pytest_imgdiag.budgets.accepted import EntryProcesses
from pytest_imgdiag.budgets.authoring.evidence import without_growth
from pytest_imgdiag.budgets.judging.evaluate import evaluate
from pytest_imgdiag.budgets.process_lists import ProcessPatterns
from pytest_imgdiag.budgets.rules import ALL_PROCESSES, Rule, ThresholdFile, Thresholds
from pytest_imgdiag.budgets.verdict import Outcome
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.patterns import is_pattern
from pytest_imgdiag.snapshot.model import is_child_zygote_name
from pytest_imgdiag.text import capped


class Unmeasured:
    """The names and patterns of those processes, and which rules and entries they may need."""

    def __init__(self, file: ThresholdFile, reports: Sequence[Report]) -> None:
        self._has_sweep = any(report.asked_for is None for report in reports)
        self._by_run = [self._missed(file, [report]) for report in reports]
        self.names = self._missed(file, reports)
        overrides = (rule for rule in file.rules if rule.process is not None)
        keys = grouped((rule.subject, rule.process or "") for rule in overrides)
        self._overridden = {subject: ProcessPatterns(own) for subject, own in keys.items()}
        self.of_entry = cache(self._of_entry)

    def why_rule_stays(self, rule: Rule) -> str | None:
        """Say which unmeasured processes may need more than a rule's measured ones."""
        if not rule.needs_process:
            return None
        overridden = self._overridden.get(rule.subject, ProcessPatterns())
        if rule.subject.of_zygote:
            names = [] if self._has_sweep else self.names
        elif rule.subject.section == ALL_PROCESSES:
            names = min(self._by_run, key=len)
        else:
            key = ProcessPatterns([rule.process or "*"])
            is_default = rule.process is None or rule.is_own_limit
            names = [
                name
                for name in self.names
                if name == rule.process
                or (rule.process is not None and name in key and name not in overridden.patterns)
                or (is_default and name not in overridden and name not in overridden.patterns)
            ]
        return f"{', '.join(capped(names, 5))} may need it; measure them too" if names else None

    def _of_entry(self, processes: EntryProcesses) -> list[str]:
        """Return the unmeasured processes that an entry is for."""
        if processes.excluded:
            return [n for n in self.names if n not in processes and n not in processes.patterns]
        return [n for n in self.names if n in processes or n in processes.patterns]

    @staticmethod
    def _missed(file: ThresholdFile, reports: Sequence[Report]) -> list[str]:
        lists = {entry.processes for entry in file.accepted or ()}
        named = ProcessPatterns(
            name
            for each in (file.known_processes, file.process_keys, *lists)
            for name in each.patterns
            if not is_child_zygote_name(name)
        )
        measured = {process.name for report in reports for process in report.processes}
        missed = named.unmatched(measured)
        missed += [gone.name for report in reports for gone in report.gone]
        if all(report.asked_for is not None for report in reports):
            missed += filter(is_pattern, named.patterns)
        return sorted(set(missed))


def with_bystanders(report: Report, thresholds: Thresholds) -> Report:
    """Add the processes that a selection left out of a snapshot, if they pass the files today.

    A file without ``known_processes`` does not say whom it is for, so it may be for them too.
    """
    if report.measure_unselected is None or all(f.known_processes for f in thresholds.files):
        return report
    others = report.measure_unselected()
    judgements = evaluate(others, without_growth(thresholds))
    failing = {p for j in judgements for r, p in j.readings if r.outcome is Outcome.FAILED}
    passing = [process for process in others.processes if process not in failing]
    images = {process.image: others.images[process.image] for process in passing} | report.images
    return replace(report, images=images, processes=[*report.processes, *passing])
