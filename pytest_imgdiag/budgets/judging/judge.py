"""Compares what was measured with the limits of one file."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pytest_imgdiag.budgets.judging.coverage import Coverage, CoveredValue, require_objects
from pytest_imgdiag.budgets.judging.futility import Futility, always_zero
from pytest_imgdiag.budgets.judging.lookup import Lookup
from pytest_imgdiag.budgets.judging.overrides import Overrides
from pytest_imgdiag.budgets.judging.scope import Scope, labels
from pytest_imgdiag.budgets.judging.traced_writes import is_traced_in_full
from pytest_imgdiag.budgets.judging.unlisted_growth import UnlistedBaseline
from pytest_imgdiag.budgets.limits import ceiling, show
from pytest_imgdiag.budgets.rules import (
    ALL_PROCESSES,
    NAMING_SECTIONS,
    UNLISTED,
    FigureReader,
    Rule,
    Subject,
    counts_clean_objects,
)
from pytest_imgdiag.budgets.verdict import Outcome, Reading
from pytest_imgdiag.errors import ImgdiagError, MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Baseline, Counterparts, typical
from pytest_imgdiag.history.runs import RecordedProcess, abi_of
from pytest_imgdiag.metrics.catalog import is_of_one_build
from pytest_imgdiag.metrics.names import UNEXPLAINED_PAGES, Number
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.text import capped, counted

_MAX_WARNINGS = 5


@dataclass(eq=False)
class Judgement:
    """A verdict before it is put into words."""

    rule: Rule
    readings: list[tuple[Reading, ProcessReport | None]] = field(default_factory=list)
    process_count: int = 0
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: str = ""
    # What each process adds to a sum.
    shares: list[Reading] = field(default_factory=list)
    summed: list[ProcessReport] = field(default_factory=list)


@dataclass(eq=False)
class _ProcessGroup:
    """Processes of one image with the same obstacles, so that a rule meets those once."""

    image: str
    object_error: str | None
    baseline_error: str | None
    processes: list[ProcessReport] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # By section: the processes in which each name covers something dirty.
    dirty: dict[str, dict[str, list[ProcessReport]]] = field(default_factory=dict)


class _BaselineMatch(NamedTuple):
    """The same process in the baseline, or why there is none."""

    counterparts: Counterparts | None
    error: str | None


def judge_file_rule(
    rule: Rule, figure_reader: FigureReader, overrides: Overrides, baseline: Baseline | None
) -> Judgement:
    try:
        measured = CoveredValue(figure_reader.value())
        then = None if rule.limit.growth is None else _required(baseline).figure(rule.id)
    except ImgdiagError as error:
        return Judgement(rule, errors=[str(error)])
    reading = _reading(rule, None, rule.subject.name, measured, then)
    return Judgement(rule, [(reading, None)], warnings=_located(rule, overrides.losses(rule)))


class Judge:
    """Judges the rules of one file, either those for the processes or those for their zygotes."""

    def __init__(
        self,
        report: Report,
        rules: list[Rule],
        of_zygote: bool,
        baseline: Baseline | None,
        lookups: dict[str, Lookup],
    ) -> None:
        self._report = report
        self._rules = rules
        self._of_zygote = of_zygote
        self._baseline = baseline
        self._lookups = lookups
        self._overrides = Overrides(rules)
        self._groups: dict[Scope, list[_ProcessGroup]] = {}
        self._baseline_matches: dict[tuple[str, str], _BaselineMatch] = {}
        self._baseline_values: dict[tuple[Subject, Counterparts], Number | None] = {}
        self._unlisted_baselines: dict[tuple[Subject, Counterparts], UnlistedBaseline] = {}

    @cached_property
    def coverages(self) -> dict[str, Coverage]:
        """By image."""
        page_size, images = self._report.target.page_size, self._report.images
        return {key: Coverage(self._rules, image, page_size) for key, image in images.items()}

    @cached_property
    def _futilities(self) -> dict[str, Futility]:
        """By image."""
        return {
            key: Futility(self._rules, image, self._lookups[key])
            for key, image in self._report.images.items()
        }

    def judge(self, rule: Rule, scope: Scope) -> Judgement:
        judgement = Judgement(rule, errors=list(scope.errors), skipped=scope.skipped)
        judgement.warnings += _located(rule, self._overrides.losses(rule))
        if scope.processes:
            judgement.warnings += _located(rule, always_zero(rule, scope.processes[0].against))
        if rule.subject.section == ALL_PROCESSES:
            self._judge_sum(judgement, scope.processes)
            return judgement
        for group in self._groups_of(scope):
            try:
                self._judge_group(judgement, group)
            except MeasurementError as error:
                judgement.errors.append(f"{error} [{labels(group.processes)}]")
        judgement.readings = [
            (_at_most_warned(reading) if process in scope.newcomers else reading, process)
            for reading, process in judgement.readings
        ]
        if not judgement.errors and all(r.outcome is Outcome.PASSED for r, _ in judgement.readings):
            judgement.warnings += _located(rule, self._futile(rule, scope))
        return judgement

    def _futile(self, rule: Rule, scope: Scope) -> list[str]:
        """Why a rule guards nothing, if that holds for the image of each of its processes."""
        images = dict.fromkeys(group.image for group in self._groups_of(scope))
        each = [self._futilities[image].reasons(rule) for image in images]
        return each[0] if each and all(each) else []

    def _judge_group(self, judgement: Judgement, group: _ProcessGroup) -> None:
        rule, processes = judgement.rule, group.processes
        subject, coverage = rule.subject, self.coverages[group.image]
        if subject.name and group.object_error:
            raise MeasurementError(group.object_error)
        if subject.section in NAMING_SECTIONS:
            dirty = self._dirty(group, subject.section).get(subject.name, [])
            if not dirty and not self._lookups[group.image].applies(rule):
                judgement.skipped = (
                    f"nothing in the image matches {subject.name}, which is optional"
                )
                return
            # The others have 0, which no limit is below.
            if not counts_clean_objects(subject) and not coverage.may_hide_matches(subject):
                processes = dirty
        grows = rule.limit.growth is not None
        if grows and group.baseline_error:
            judgement.errors.append(group.baseline_error)
        if grows:
            judgement.warnings += group.warnings
        failures: dict[str, list[ProcessReport]] = {}
        for process in processes:
            try:
                measured = coverage.measure(subject, process)
                then = self._baseline_value(subject, process) if grows else None
                reading = _reading(rule, process.pid, process.name, measured, then)
                if subject.section == UNLISTED and then is not None:
                    reading = self._most_grown(rule, reading, process)
                judgement.readings.append((reading, process))
                if subject.metric == UNEXPLAINED_PAGES and reading.outcome is Outcome.PASSED:
                    judgement.warnings += _located(rule, _only_counted(coverage, process))
            except MeasurementError as error:
                failures.setdefault(str(error), []).append(process)
        judgement.errors += [f"{error} [{labels(failed)}]" for error, failed in failures.items()]
        judgement.process_count += len(group.processes) - sum(map(len, failures.values()))

    def unlisted_ceiling(self, rule: Rule, process: ProcessReport, name: str) -> Number:
        """Above this, one unlisted class or field is sure to break a growth rule."""
        then = self._unlisted_baseline(rule.subject, process)
        return then.ceiling(rule.limit, name, then.most(name))

    def _unlisted_baseline(self, subject: Subject, process: ProcessReport) -> UnlistedBaseline:
        counterparts = self.counterparts(process)
        assert counterparts
        if (key := (subject, counterparts)) not in self._unlisted_baselines:
            image, by_run = process.image, counterparts.by_run
            values_of = self.coverages[image].unlisted_values
            values = {each: values_of(subject, each) for run in by_run for each in run}

            def typical_of(name: str) -> Number:
                return typical(by_run, lambda each: values[each].get(name, 0)) or 0

            self._unlisted_baselines[key] = UnlistedBaseline(
                subject,
                {name: typical_of(name) for name in set[str]().union(*values.values())},
                process.against,
                self._is_of_baselines_image(process),
                self._lookups[image] if self._report.images[image].catalog else None,
            )
        return self._unlisted_baselines[key]

    def _most_grown(self, rule: Rule, highest: Reading, process: ProcessReport) -> Reading:
        """Each unlisted name grows from its own figure, so the highest may not be the worst."""
        then, limit = self._unlisted_baseline(rule.subject, process), rule.limit
        values = self.coverages[process.image].unlisted_values(rule.subject, process)
        excess = {n: value - then.ceiling(limit, n, then.most(n)) for n, value in values.items()}
        worst = max(excess, key=excess.__getitem__, default=None)
        if worst is not None and excess[worst] > 0:
            value, baseline = values[worst], then.most(worst)
            return highest._replace(value=value, outcome=Outcome.FAILED, baseline=baseline)
        doubtful = [
            n for n, value in values.items() if value > then.ceiling(limit, n, then.least(n))
        ]
        if doubtful:
            raise MeasurementError(
                f"{' '.join(capped(sorted(doubtful), 1))} may have grown, but placeholders keep it "
                "from being matched with the baseline; record and check with --sysroot"
            )
        if highest.outcome is Outcome.FAILED:
            # It is a hash table, within its room.
            return _reading(rule, process.pid, process.name, CoveredValue(highest.value), None)
        return highest

    def _judge_sum(self, judgement: Judgement, processes: list[ProcessReport]) -> None:
        if judgement.errors or not processes:
            return
        rule = judgement.rule
        try:
            parts = [self.coverages[p.image].measure(rule.subject, p) for p in processes]
            value, margin = sum(part.value for part in parts), sum(part.margin for part in parts)
            measured = CoveredValue(value, margin, "swap hides the state of some pages")
            then = None if rule.limit.growth is None else self._baseline_sum(rule, processes)
            judgement.readings.append((_reading(rule, None, "all processes", measured, then), None))
            judgement.warnings += self._doubts(() if then is None else processes)
            if then is not None and judgement.readings[-1][0].outcome is not Outcome.FAILED:
                judgement.warnings += _located(rule, self._room_of_absent(rule, processes, value))
            judgement.process_count = len(processes)
            judgement.summed = processes
            judgement.shares = [
                Reading(process.pid, process.name, part.value, Outcome.PASSED)
                for process, part in zip(processes, parts, strict=True)
            ]
        except MeasurementError as error:
            judgement.errors.append(str(error))

    def _room_of_absent(
        self, rule: Rule, processes: list[ProcessReport], value: Number
    ) -> list[str]:
        """A warning if a sum passes only because some of the baseline's processes are absent."""
        baseline = _required(self._baseline)
        limit = ceiling(rule.limit, self._baseline_sum(rule, processes, only_present=True))
        if limit is None or value <= limit:
            return []
        names = {process.name for process in processes}
        more: Counter[str] = Counter()
        for own in self._by_abi(processes):
            present = Counter(process.name for process in own)
            for run in baseline.comparable_runs(self._report, own[-1]):
                more |= Counter(process.name for process in run.processes) - present
        absent = [f"{more[n]:,} more {n}" if n in names else n for n in sorted(more)]
        return [
            f"the baseline {baseline.release} also had {', '.join(capped(absent, _MAX_WARNINGS))}; "
            f"without that, the limit would be {show(rule.subject.metric, limit)} and this run "
            "would fail, so measure the same processes"
        ]

    def _baseline_sum(
        self, rule: Rule, processes: list[ProcessReport], only_present: bool = False
    ) -> Number:
        baseline, sums = _required(self._baseline), []
        for own in self._by_abi(processes):
            runs = baseline.comparable_runs(self._report, own[-1])
            baseline.require_reference(runs, own[-1].against)
            only = Counter(process.name for process in own) if only_present else None
            sums.append(baseline.total(runs, self._recorded(rule.subject, own[-1]), only))
        return sum(sums)

    def _by_abi(self, processes: list[ProcessReport]) -> Iterable[list[ProcessReport]]:
        return grouped((abi_of(self._report, process), process) for process in processes).values()

    def _groups_of(self, scope: Scope) -> list[_ProcessGroup]:
        if scope not in self._groups:
            groups: dict[object, _ProcessGroup] = {}
            for process in scope.processes:
                key = (process.image, _object_error(process), self._baseline_match(process).error)
                if key not in groups:
                    groups[key] = _ProcessGroup(*key)
                groups[key].processes.append(process)
            for group in groups.values():
                group.warnings = self._doubts(() if group.baseline_error else group.processes)
            self._groups[scope] = list(groups.values())
        return self._groups[scope]

    def _dirty(self, group: _ProcessGroup, section: str) -> dict[str, list[ProcessReport]]:
        if section not in group.dirty:
            dirty = group.dirty[section] = {}
            for process in group.processes:
                for name in self.coverages[group.image].dirty_names(process, section):
                    dirty.setdefault(name, []).append(process)
        return group.dirty[section]

    def counterparts(self, process: ProcessReport) -> Counterparts | None:
        """The same process in the baseline, if there is one."""
        return self._baseline_match(process).counterparts

    def _baseline_match(self, process: ProcessReport) -> _BaselineMatch:
        key = (process.image, process.name)
        if key not in self._baseline_matches:
            try:
                baseline = _required(self._baseline)
                runs = baseline.comparable_runs(self._report, process)
                counterparts = baseline.counterparts(runs, process, self._of_zygote)
                self._baseline_matches[key] = _BaselineMatch(counterparts, None)
            except MeasurementError as error:
                self._baseline_matches[key] = _BaselineMatch(None, str(error))
        return self._baseline_matches[key]

    def _doubts(self, processes: Iterable[ProcessReport]) -> list[str]:
        doubts = (
            doubt
            for process in processes
            if self._baseline and (counterparts := self.counterparts(process))
            for doubt in self._baseline.doubts(self._report, process, counterparts)
        )
        return list(dict.fromkeys(doubts))[:_MAX_WARNINGS]

    def _baseline_value(self, subject: Subject, process: ProcessReport) -> Number | None:
        counterparts = self.counterparts(process)
        if counterparts is None:
            return None
        if (subject, counterparts) not in self._baseline_values:
            value_of = self._recorded(subject, process)
            self._baseline_values[subject, counterparts] = typical(counterparts.by_run, value_of)
        return self._baseline_values[subject, counterparts]

    def _is_of_baselines_image(self, process: ProcessReport) -> bool:
        runs = _required(self._baseline).comparable_runs(self._report, process)
        return all(run.image == process.image for run in runs)

    def _recorded(
        self, subject: Subject, now: ProcessReport
    ) -> Callable[[RecordedProcess], Number]:
        if is_of_one_build(subject.name) and not self._is_of_baselines_image(now):
            raise MeasurementError(
                f"{subject.name} is a placeholder, and the baseline may be of another build; "
                "record it with --sysroot, and write the real name"
            )

        def value_of(then: RecordedProcess) -> Number:
            try:
                return self.coverages[now.image].measure(subject, then).value
            except MeasurementError as error:
                raise MeasurementError(f"in the baseline, {error}") from error

        return value_of


def _reading(
    rule: Rule, pid: int | None, name: str, measured: CoveredValue, baseline: Number | None
) -> Reading:
    value, warn = measured.value, rule.limit.warn
    highest = rule.limit.max if baseline is None else ceiling(rule.limit, baseline)
    if highest is not None and value > highest:
        return Reading(pid, name, value, Outcome.FAILED, baseline)
    if highest is not None and value + measured.margin > highest:
        metric = rule.subject.metric
        raise MeasurementError(
            f"{show(metric, value)} is within the limit of {show(metric, highest)}, but could be "
            f"{show(metric, value + measured.margin)}: {measured.doubt}"
        )
    outcome = Outcome.WARNED if warn is not None and value > warn else Outcome.PASSED
    return Reading(pid, name, value, outcome, baseline)


def _only_counted(coverage: Coverage, process: ProcessReport) -> list[str]:
    """A warning if a lock that a trace would fail by name may be passing in the rule's room."""
    new = coverage.new_writes(process)
    if not (new and new.lists_locks and new.more_unexplained) or is_traced_in_full(process):
        return []
    return [
        f"{labels([process])} has {counted(new.more_unexplained, 'such page')} more than accepted; "
        "the list is from traces, and only a whole `imgdiag trace` tells if a lock is new"
    ]


def _at_most_warned(reading: Reading) -> Reading:
    is_failed = reading.outcome is Outcome.FAILED
    return reading._replace(outcome=Outcome.WARNED) if is_failed else reading


def _located(rule: Rule, warnings: list[str]) -> list[str]:
    """Summaries list warnings apart from their verdicts."""
    return [f"{rule.location}: {rule.id}: {warning}" for warning in warnings]


def _required(baseline: Baseline | None) -> Baseline:
    if baseline is None:
        raise MeasurementError(
            "a growth rule needs a baseline; give --baseline RELEASE and --history DIR "
            "(with pytest, --imgdiag-baseline and --imgdiag-history)"
        )
    return baseline


def _object_error(process: ProcessReport) -> str | None:
    try:
        require_objects(process)
    except MeasurementError as error:
        return str(error)
    return None
