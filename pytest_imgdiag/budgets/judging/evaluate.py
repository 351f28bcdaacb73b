"""Compares what was measured with the limits of threshold files. The result is data, not text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import filterfalse

from pytest_imgdiag.budgets.accepted import HASH_TABLE_PARTS
from pytest_imgdiag.budgets.judging.applicable_files import idle_files
from pytest_imgdiag.budgets.judging.growth import BaselineValues, required
from pytest_imgdiag.budgets.judging.rule_values import RuleValues, Value, require_objects
from pytest_imgdiag.budgets.judging.runtime_scope import runtime_baseline, runtime_scope
from pytest_imgdiag.budgets.judging.scope import Scope, labels, scopes
from pytest_imgdiag.budgets.limits import Limit, ceiling, is_size, rounded_down, show
from pytest_imgdiag.budgets.lookup import Lookup, UnknownNameError
from pytest_imgdiag.budgets.noise_margins import SPARE_BYTES, SPARE_COUNT, with_margin
from pytest_imgdiag.budgets.rules import (
    ALL_PROCESSES,
    NAMING_SECTIONS,
    PROCESSES,
    UNLISTED,
    Rule,
    ThresholdFile,
    Thresholds,
    counts_clean_objects,
)
from pytest_imgdiag.budgets.verdict import Outcome, Reading, gravity
from pytest_imgdiag.errors import ImgdiagError, MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Baseline
from pytest_imgdiag.metrics.names import IMAGE, RUNTIME_METRICS, Number
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.metrics.writes import WriteTables
from pytest_imgdiag.patterns import matches

_MAX_WARNINGS = 5


@dataclass(eq=False)
class Judgement:
    """One rule, judged on all its processes."""

    rule: Rule
    scope: Scope = field(default_factory=Scope)
    # What measured it. A rule that needs no process has none.
    judge: "Judge | None" = None
    # Worst first. A sum, and a rule that needs no process, have one reading without a process.
    readings: list[tuple[Reading, ProcessReport | None]] = field(default_factory=list)
    # With those in which nothing that the rule names is dirty, and which so have no reading.
    judged: list[ProcessReport] = field(default_factory=list)
    # For ``unlisted``: the classes or fields that are over the limit in each process, worst first.
    offenders: dict[ProcessReport, dict[str, Number]] = field(default_factory=dict)
    # What each of the judged processes adds to a sum.
    shares: list[Number] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: str = ""
    # The image has nothing of the rule's name.
    is_stale: bool = False
    # It has something of a similar name, which the rule may be meant for.
    may_be_misspelt: bool = False

    @property
    def problems(self) -> list[str]:
        """Every reason why the rule is an error."""
        return list(dict.fromkeys([*self.scope.errors, *self.scope.absences, *self.errors]))

    @property
    def outcome(self) -> Outcome:
        if self.problems:
            return Outcome.ERROR
        if self.readings:
            return self.readings[0][0].outcome
        return Outcome.PASSED if self.judged else Outcome.SKIPPED

    @property
    def excesses(self) -> list[tuple[Reading, ProcessReport | None]]:
        return [pair for pair in self.readings if pair[0].outcome is not Outcome.PASSED]


def evaluate(
    report: Report | None, thresholds: Thresholds, baseline: Baseline | None = None
) -> list[Judgement]:
    """Judge every rule, in the order of ``thresholds.rules``."""
    scope_of, idle = scopes(report, thresholds), idle_files(report, thresholds)
    in_runtime = cache(runtime_scope)
    in_force = [file for file in thresholds.files if file not in idle]

    @cache
    def view(of_runtime: bool) -> tuple[Report, Baseline | None, WriteTables, dict[str, Lookup]]:
        assert report
        own = report.runtime if of_runtime else report
        then = runtime_baseline(baseline) if baseline and of_runtime else baseline
        return own, then, WriteTables(own), {key: Lookup(each) for key, each in own.images.items()}

    @cache
    def judge(file: ThresholdFile, of_zygote: bool, of_runtime: bool) -> Judge:
        own, then, tables, lookups = view(of_runtime)
        return Judge(own, file, of_zygote, then, tables, lookups, in_force)

    judgements = []
    for file in thresholds.files:
        for rule in file.rules:
            if rule.needs_process and report:
                scope, of_runtime = scope_of[rule], file.reads_zygote_spaces(rule)
                if of_runtime:
                    scope = in_runtime(scope, rule.subject.metric not in RUNTIME_METRICS)
                own = judge(file, rule.subject.of_zygote, of_runtime)
                judgements.append(own.judge(rule, scope))
            elif rule.needs_process:
                judgements.append(Judgement(rule, scope_of[rule]))
            elif file in idle:
                judgements.append(Judgement(rule, skipped=idle[file]))
            else:
                judgements.append(_judge_without_process(rule, baseline))
    return judgements


def _judge_without_process(rule: Rule, baseline: Baseline | None) -> Judgement:
    assert rule.figure_reader
    try:
        value = Value.exactly(rule.figure_reader.value())
        then = None if rule.limit.growth is None else required(baseline).figure(rule.id)
    except ImgdiagError as error:
        return Judgement(rule, errors=[str(error)])
    most = ceiling_of(rule, then)
    reading = Reading(None, rule.subject.name, value.low, _compare(rule, value, most), then, most)
    return Judgement(rule, readings=[(reading, None)])


class Judge:
    """Judges the rules of one file, either those for the processes or those for their zygotes."""

    def __init__(
        self,
        report: Report,
        file: ThresholdFile,
        of_zygote: bool,
        baseline: Baseline | None,
        tables: WriteTables,
        lookups: Mapping[str, Lookup],
        files_in_force: Sequence[ThresholdFile],
    ) -> None:
        self.report, self.file, self.lookups, self.tables = report, file, lookups, tables
        self.rules = [r for r in file.rules if r.needs_process and r.subject.of_zygote == of_zygote]
        self._of_zygote, self._baseline = of_zygote, baseline
        self._files_in_force = files_in_force
        # Thousands of rules share a few scopes, so each rule looks only at what it finds dirty.
        self._groups = cache(self._group)
        self._dirty = cache(self._find_dirty)

    @cached_property
    def values(self) -> dict[str, RuleValues]:
        """What the rules count, by image."""
        file = None if self._of_zygote else self.file
        images = self.report.images.items()
        return {key: RuleValues(self.rules, self.tables, image, file) for key, image in images}

    @cached_property
    def baseline(self) -> BaselineValues:
        return BaselineValues(
            self._baseline,
            self.report,
            self._files_in_force,
            self._of_zygote,
            self.values,
            self.lookups,
        )

    def judge(self, rule: Rule, scope: Scope) -> Judgement:
        judgement = Judgement(rule, scope, self, skipped=scope.skipped)
        if rule.subject.section == PROCESSES:
            judgement.judged = scope.processes
        elif rule.subject.section == ALL_PROCESSES:
            self._judge_sum(judgement)
        else:
            grows = rule.limit.growth is not None
            for group in self._groups(
                scope, bool(rule.subject.name), grows, grows and rule.optional
            ):
                try:
                    self._judge_group(judgement, group)
                except MeasurementError as error:
                    judgement.errors.append(f"{error} [{labels(group.processes)}]")
                    if isinstance(error, UnknownNameError):
                        judgement.is_stale, judgement.may_be_misspelt = True, error.may_be_misspelt
        judgement.readings.sort(key=lambda p: (gravity(p[0].outcome), p[0].value), reverse=True)
        return judgement

    def _judge_group(self, judgement: Judgement, group: "_Group") -> None:
        rule, processes = judgement.rule, group.processes
        subject, image = rule.subject, processes[0].image
        if group.error:
            raise MeasurementError(group.error)
        if subject.section in NAMING_SECTIONS:
            dirty = self._dirty(group, subject.section).get(subject.name, [])
            if not dirty and not self.lookups[image].applies(rule):
                judgement.skipped = (
                    f"nothing in the image matches {subject.name}, which is optional"
                )
                judgement.is_stale = True
                return
            # Skip the clean processes, which always pass.
            if not (counts_clean_objects(subject) or self.values[image].may_hide_matches(subject)):
                processes = dirty
        judgement.errors += filter(None, [group.baseline_error])
        judgement.warnings += group.warnings
        grows = rule.limit.growth is not None and not group.baseline_error
        failures: dict[ProcessReport, str] = {}
        for process in processes:
            try:
                judgement.readings.append((self._reading(judgement, process, grows), process))
            except MeasurementError as error:
                failures[process] = str(error)
        by_error = grouped((error, process) for process, error in failures.items())
        judgement.errors += [f"{error} [{labels(failed)}]" for error, failed in by_error.items()]
        judgement.judged += filterfalse(failures.__contains__, group.processes)

    def _reading(self, judgement: Judgement, process: ProcessReport, grows: bool) -> Reading:
        """Compare each value of a rule with its limit, and return the worst."""
        rule = judgement.rule
        values = self.values[process.image].by_name(rule.subject, process) or {"": Value.exactly(0)}
        grows = grows and not self.baseline.is_excused(process)
        figure = self.baseline.figures(rule.subject, process) if grows else None
        readings, doubts = [], []
        for name, value in values.items():
            then = figure(name) if figure else None
            least, most = (
                ceiling_of(rule, each, process, name)
                for each in (then[:2] if then else (None, None))
            )
            try:
                outcome = _compare(rule, value, most, least, then.doubt if then else "")
            except MeasurementError as error:
                doubts.append(f"{name}: {error}" if name != rule.subject.name else str(error))
                continue
            of = name if name != rule.subject.name else None
            baseline = then.high if then else None
            readings.append(
                Reading(process.pid, process.name, value.low, outcome, baseline, most, of)
            )
        readings.sort(key=_worst_first)
        if doubts and not (readings and readings[0].outcome is Outcome.FAILED):
            raise MeasurementError(min(doubts))
        if rule.subject.section == UNLISTED and readings[0].outcome is not Outcome.PASSED:
            over = [each for each in readings if each.outcome is readings[0].outcome]
            judgement.offenders[process] = {each.of or "": each.value for each in over}
        return readings[0]

    def _judge_sum(self, judgement: Judgement) -> None:
        rule, processes = judgement.rule, judgement.scope.processes
        if judgement.scope.errors or not processes:
            return
        try:
            parts = [self.values[each.image].measure(rule.subject, each) for each in processes]
            low, high = sum(part.low for part in parts), sum(part.high for part in parts)
            then = None if rule.limit.growth is None else self.baseline.total(rule, processes)
            most = ceiling_of(rule, then)
            outcome = _compare(rule, Value(low, high, "swap hides the state of some pages"), most)
        except MeasurementError as error:
            judgement.errors.append(str(error))
            return
        judgement.readings = [(Reading(None, "all processes", low, outcome, then, most), None)]
        for group in self._groups(judgement.scope, False, then is not None, rule.optional):
            judgement.warnings += group.warnings
        judgement.judged, judgement.shares = processes, [part.low for part in parts]

    def _group(
        self, scope: Scope, needs_objects: bool, grows: bool, is_optional: bool
    ) -> list["_Group"]:
        groups: dict[object, _Group] = {}
        for process in scope.processes:
            error = baseline_error = ""
            doubts = []
            try:
                if needs_objects:
                    require_objects(process)
            except MeasurementError as raised:
                error = str(raised)
            try:
                doubts = self.baseline.doubts(process, is_optional) if grows else []
            except MeasurementError as raised:
                baseline_error = str(raised)
            key = (process.image, error, baseline_error)
            group = groups.setdefault(key, _Group(error, baseline_error))
            group.processes.append(process)
            group.warnings = list(dict.fromkeys(group.warnings + doubts))[:_MAX_WARNINGS]
        return list(groups.values())

    def _find_dirty(self, group: "_Group", section: str) -> dict[str, list[ProcessReport]]:
        """Return the processes in which each name of a section covers some write."""
        sums = self.values[group.processes[0].image].sums_by_name
        return grouped((name, p) for p in group.processes for name in sums(p, section, False))


@dataclass(eq=False)
class _Group:
    """Processes of one image with the same obstacles, so that a rule meets those only once."""

    error: str
    baseline_error: str
    processes: list[ProcessReport] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def ceiling_of(
    rule: Rule, then: Number | None, process: ProcessReport | None = None, name: str = ""
) -> Number | None:
    """Return the highest value that passes for a name which had this figure in the baseline."""
    highest, metric = ceiling(rule.limit, then), rule.subject.metric
    is_shuffled = process and process.against == IMAGE and rule.subject.section == UNLISTED
    if then is not None and is_shuffled and matches(HASH_TABLE_PARTS, name):
        # ART seeds identity hashes from the clock, so each start orders hash tables anew.
        noise = with_margin(then, SPARE_BYTES if is_size(metric) else SPARE_COUNT) - then
        highest = max(highest or 0, ceiling(Limit(rule.limit.max, noise=noise), then) or 0)
    return rounded_down(metric, highest)


def _compare(
    rule: Rule, value: Value, most: Number | None, least: Number | None = None, doubt: str = ""
) -> Outcome:
    """Return how a value stands to a limit that lies between ``least`` and ``most``.

    It raises ``MeasurementError`` if doubt about either could hide a failure.
    """
    if most is not None and value.low > most:
        return Outcome.FAILED
    metric, least = rule.subject.metric, most if least is None else least
    if least is not None and value.low > least:
        raise MeasurementError(f"it may have grown, but {doubt}")
    if least is not None and value.high > least:
        raise MeasurementError(
            f"{show(metric, value.low)} is within the limit of {show(metric, least)}, but could be "
            f"{show(metric, value.high)}: {value.doubt}"
        )
    warn = rule.limit.warn
    return Outcome.WARNED if warn is not None and value.low > warn else Outcome.PASSED


def _worst_first(reading: Reading) -> tuple[int, Number, Number, str]:
    """A failure is worse the further it is over its limit, and any other reading the higher."""
    allowed = (reading.limit or 0) if reading.outcome is Outcome.FAILED else 0
    return -gravity(reading.outcome), allowed - reading.value, -reading.value, reading.of or ""
