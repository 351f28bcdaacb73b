"""Says which writes are behind the failures of one file's rules."""

from collections.abc import Callable, Iterable

from pytest_imgdiag.budgets.culprits import (
    Standing,
    describe_false_dirty,
    describe_tables,
    describe_writes,
    listed,
)
from pytest_imgdiag.budgets.judge import Judge, Judgement, ceiling
from pytest_imgdiag.budgets.limits import show
from pytest_imgdiag.budgets.meter import tally
from pytest_imgdiag.budgets.rules import CAUSES, CLASSES, NAMING_SECTIONS, UNLISTED, Rule
from pytest_imgdiag.budgets.verdict import Outcome, Reading
from pytest_imgdiag.metrics.names import METHOD_METRICS, OBJECT_METRICS, OWN_CHANGES, TOTAL_METRICS
from pytest_imgdiag.metrics.report import ProcessReport, Write, writes_in


class Explainer:
    def __init__(self, judge: Judge, judgements: Iterable[Judgement], cap: int | None) -> None:
        self._judge = judge
        self._cap = cap
        self._has_names = False
        self._failures: dict[ProcessReport, list[tuple[Rule, Reading]]] = {}
        for judgement in judgements:
            self._has_names |= judgement.rule.subject.section in NAMING_SECTIONS
            for reading, process in judgement.readings:
                if process is not None and reading.outcome is Outcome.FAILED:
                    self._failures.setdefault(process, []).append((judgement.rule, reading))
        self._standings: dict[ProcessReport, Callable[[Write], Standing]] = {}

    def offenders(self, rule: Rule, reading: Reading, process: ProcessReport) -> dict[str, int]:
        """The classes or fields that are over an ``unlisted`` limit, worst first."""
        failed = reading.outcome is Outcome.FAILED
        allowed = (ceiling(rule.limit, reading.baseline) if failed else rule.limit.warn) or 0
        groups = self._judge.meters[process.image].unlisted(process, rule.subject.name)
        values = {name: tally(process, w, rule.subject.metric) for name, w in groups.items()}
        over = sorted((-value, name) for name, value in values.items() if value > allowed)
        return {name: -value for value, name in over}

    def lines(self, rule: Rule, reading: Reading, process: ProcessReport) -> list[str]:
        section, name, metric, _ = rule.subject
        if metric.startswith("false_dirty"):
            return describe_false_dirty(process, self._cap)
        if metric == "clean_objects" or not (name or metric in TOTAL_METRICS):
            return []
        writes = self._writes(rule, reading, process)
        lines = describe_writes(process, writes, self._standing_in(process), self._cap)
        if section == CAUSES:
            lines += describe_tables(process, name)
        elif section == UNLISTED and name == CLASSES:
            offenders = self.offenders(rule, reading, process).items()
            named = [f"{offender} ({show(metric, value)})" for offender, value in offenders]
            lines.insert(0, "classes: " + listed(named, self._cap))
        elif not name and metric not in OBJECT_METRICS + METHOD_METRICS:
            lines += describe_tables(process)
            lines += describe_false_dirty(process, self._cap and self._cap // 3)
        return lines

    def _writes(self, rule: Rule, reading: Reading, process: ProcessReport) -> list[Write]:
        section, name, metric, _ = rule.subject
        meter = self._judge.meters[process.image]
        if section == UNLISTED:
            groups = meter.unlisted(process, name)
            return [w for key in self.offenders(rule, reading, process) for w in groups[key]]
        if section == CAUSES:
            return process.writes_by_cause.get(name, [])
        if name:
            writes = meter.covered(process, section).get(name, [])
            return [w for w in writes if metric != OWN_CHANGES or not w[1].runtime_owned]
        objects = [] if metric in METHOD_METRICS else process.objects
        methods = [] if metric in OBJECT_METRICS else process.methods
        return writes_in([*objects, *methods])

    def _standing_in(self, process: ProcessReport) -> Callable[[Write], Standing]:
        if process not in self._standings:
            self._standings[process] = self._rank(process)
        return self._standings[process]

    def _rank(self, process: ProcessReport) -> Callable[[Write], Standing]:
        meter = self._judge.meters[process.image]
        # By the identity of their changes, which are not hashable.
        standings: dict[int, Standing] = {}

        def mark(writes: Iterable[Write], standing: Standing) -> None:
            standings.update((id(change), standing) for _, change in writes)

        if self._has_names:
            mark(writes_in(process.objects), Standing.UNLISTED)
        for section in NAMING_SECTIONS:
            for name, writes in meter.covered(process, section).items():
                mark(writes if meter.lists(section, name, process) else (), Standing.ORDINARY)
        if counterparts := self._judge.counterparts(process):
            known = {f for run in counterparts.by_run for p in run for f in p.writes_by_field}
            for field, writes in process.writes_by_field.items():
                mark(() if field in known else writes, Standing.NEW)
        failures = [
            (r, reading) for r, reading in self._failures.get(process, ()) if r.subject.name
        ]
        for rule, reading in failures:
            if rule.subject.section != UNLISTED:
                mark(self._writes(rule, reading, process), Standing.OVER_LIMIT)
        for rule, reading in failures:
            if rule.subject.section == UNLISTED:
                mark(self._writes(rule, reading, process), Standing.REFUSED)
        return lambda write: (
            Standing.RUNTIME_OWNED
            if write[1].runtime_owned
            else standings.get(id(write[1]), Standing.ORDINARY)
        )
