"""Finds the figures in a baseline that growth rules compare with."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from pytest_imgdiag.budgets.judging.rule_values import RuleValues, Value
from pytest_imgdiag.budgets.lookup import Lookup
from pytest_imgdiag.budgets.rules import UNLISTED, Rule, Subject, ThresholdFile
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Baseline, Counterparts, typical
from pytest_imgdiag.history.runs import RecordedProcess, abi_of, device_of
from pytest_imgdiag.metrics.catalog import is_of_one_build, is_placeholder
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.metrics.process_report import ProcessReport, may_be_killed
from pytest_imgdiag.metrics.report import Report

_UNMATCHED = "unnamed classes cannot be matched with the baseline; record it with --sysroot"


def required(baseline: Baseline | None) -> Baseline:
    if baseline is None:
        raise MeasurementError(
            "a growth rule needs a baseline; give --baseline RELEASE and --history DIR "
            "(with pytest, --imgdiag-baseline and --imgdiag-history)"
        )
    return baseline


class BaselineValues:
    """A baseline's figures for one file's rules. Each method may raise ``MeasurementError``."""

    def __init__(
        self,
        baseline: Baseline | None,
        report: Report,
        files: Sequence[ThresholdFile],
        of_zygote: bool,
        values: Mapping[str, RuleValues],
        lookups: Mapping[str, Lookup],
    ) -> None:
        """``values`` and ``lookups`` are by image.

        Any of the ``files`` may describe a process, since growth rules often have their own file.
        """
        self._baseline, self._report, self._files = baseline, report, files
        self._of_zygote, self._values, self._lookups = of_zygote, values, lookups
        self.counterparts = cache(self._find_counterparts)
        self.figures = cache(self._find_figures)
        self.is_excused = cache(self._find_is_excused)

    def doubts(self, process: ProcessReport, is_optional: bool) -> list[str]:
        """Return warnings about a process's baseline. Another device's needs an optional rule."""
        baseline, others = required(self._baseline), self.counterparts(process)
        self._require_device(others.device, is_optional)
        doubts = baseline.doubts(self._report, process, others)
        if not others.are_namesakes:
            result = (
                "only `max` applies to it"
                if self.is_excused(process)
                else "the gate compares it with the baseline's highest figure"
            )
            doubts += [f"the baseline {baseline.release} lacks {process.name}, so {result}"]
        return doubts

    def _find_is_excused(self, process: ProcessReport) -> bool:
        """Tell whether growth is not judged for a process, because the baseline lacks it.

        A file must mark that process ``optional`` by name, and limit it with a ``max`` instead.
        """
        name = process.name
        if self.counterparts(process).are_namesakes:
            return False
        return any(file.is_optional(name) and file.has_max_for(name) for file in self._files)

    def total(self, rule: Rule, processes: Sequence[ProcessReport]) -> Number:
        """Return the baseline's sum. A process that is absent now leaves the others no room."""
        baseline, sums = required(self._baseline), []
        for own in grouped((abi_of(self._report, each), each) for each in processes).values():
            runs = baseline.comparable_runs(self._report, own[-1])
            baseline.require_reference(runs, own[-1].against)
            only = None if rule.optional else Counter(process.name for process in own)
            self._require_device(runs[0].device, rule.optional)
            figures_of = self._reader(rule.subject, own[-1])
            totals = {each: figures_of(each)[""] for run in runs for each in run.processes}
            sums.append(baseline.total(runs, totals.__getitem__, only))
        return sum(sums)

    def _require_device(self, device: str, is_optional: bool) -> None:
        if device != device_of(self._report) and not is_optional:
            raise MeasurementError(
                f"the baseline {required(self._baseline).release} is from another device, "
                f"{device}; record one on this device, or add `optional: true` to the rule"
            )

    def _find_counterparts(self, process: ProcessReport) -> Counterparts:
        baseline = required(self._baseline)
        runs = baseline.comparable_runs(self._report, process)
        may_be_lacking = may_be_killed(process) or any(
            file.is_newcomer(process.name) or file.is_optional(process.name) for file in self._files
        )
        return baseline.counterparts(runs, process, self._of_zygote, may_be_lacking=may_be_lacking)

    def _find_figures(self, subject: Subject, process: ProcessReport) -> Callable[[str], Value]:
        """Return what gives the baseline's figure for each name that a rule has a value of."""
        by_run, figures_of = self.counterparts(process).by_run, self._reader(subject, process)
        figures = {each: figures_of(each) for run in by_run for each in run}

        def typical_of(name: str) -> Number:
            return typical(by_run, lambda each: figures[each].get(name, 0)) or 0

        then = {name: typical_of(name) for name in set[str]().union(*figures.values())}
        if subject.section != UNLISTED:
            return lambda name: Value.exactly(then[name])
        is_same_image, lookup = self._is_same_image(process), self._lookups[process.image]
        # The highest figure of a placeholder, and of a name, that today's image does not match.
        unmatched: dict[bool, Number] = {True: 0, False: 0}
        for name, value in then.items():
            if (is_placeholder(name) and not is_same_image) or not lookup.has(subject.name, name):
                unmatched[is_placeholder(name)] = max(value, unmatched[is_placeholder(name)])

        def figure(name: str) -> Value:
            least = then.get(name, 0) if is_same_image or not is_placeholder(name) else 0
            most = least or max(unmatched[True], unmatched[False] if is_placeholder(name) else 0)
            return Value(least, most, _UNMATCHED if most > least else "")

        return figure

    def _is_same_image(self, process: ProcessReport) -> bool:
        runs = required(self._baseline).comparable_runs(self._report, process)
        return all(run.image == process.image for run in runs)

    def _reader(
        self, subject: Subject, now: ProcessReport
    ) -> Callable[[RecordedProcess], dict[str, Number]]:
        if is_of_one_build(subject.name) and not self._is_same_image(now):
            raise MeasurementError(
                f"{subject.name} is a placeholder, and the baseline may be of another build; "
                "record it with --sysroot, and write the real name"
            )

        def figures_of(then: RecordedProcess) -> dict[str, Number]:
            try:
                values = self._values[now.image].by_name(subject, then)
            except MeasurementError as error:
                raise MeasurementError(f"in the baseline, {error}") from error
            is_each = subject.section == UNLISTED
            return {name: value.high if is_each else value.low for name, value in values.items()}

        return figures_of
