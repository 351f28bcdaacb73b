"""A release's runs as the reference of growth rules."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.runs import RecordedProcess, Run, abi_of, device_of
from pytest_imgdiag.metrics.names import Metrics, Number
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.process_names import stable_name
from pytest_imgdiag.snapshot.model import is_child_zygote_name

# Ages are very different if they differ both by this factor and by this many seconds.
_AGE_FACTOR, _AGE_SECONDS = 3, 10
# The processes of one name in each run.
Samples = list[list[RecordedProcess]]


@dataclass(eq=False)
class Counterparts:
    by_run: Samples
    device: str
    age_seconds: Number
    # False where all processes stand in for one that the runs lack.
    are_namesakes: bool = True


def typical(by_run: Samples, value_of: Callable[[RecordedProcess], Number | None]) -> Number | None:
    """The median of each run's worst value, or None if no process has a value."""
    runs = [[value for p in run if (value := value_of(p)) is not None] for run in by_run]
    return middle(max(run) for run in runs if run) if any(runs) else None


def typical_metrics(
    by_run: Samples, metrics: Mapping[RecordedProcess, Metrics], names: Iterable[str]
) -> Metrics:
    """The ``typical`` value of each name."""
    worst = [metrics[run[0]] if len(run) == 1 else _highest(run, metrics) for run in by_run]
    result: Metrics = {}
    for name in names:
        values = [value for run in worst if (value := run.get(name)) is not None]
        result[name] = middle(values) if values else None
    return result


def _highest(run: list[RecordedProcess], metrics: Mapping[RecordedProcess, Metrics]) -> Metrics:
    values = grouped((n, v) for p in run for n, v in metrics[p].items() if v is not None)
    return {name: max(own) for name, own in values.items()}


def typical_age(by_run: Samples) -> Number:
    return middle(process.age_seconds for run in by_run for process in run)


def middle(values: Iterable[Number]) -> Number:
    """The median, as a whole number where it is one."""
    value = median(values)
    return int(value) if value == int(value) else value


class Baseline:
    """The recorded runs of one release, with which growth rules compare a report.

    Each method raises ``MeasurementError`` if the runs hold nothing comparable.
    """

    def __init__(self, release: str, runs: Sequence[Run]) -> None:
        self.release = release
        self.runs = list(runs)

    def comparable_runs(self, report: Report, process: ProcessReport) -> list[Run]:
        """Return the runs that passed with the process's ABI and page size.

        They are those of its device or, if the release has only one device, of that.
        """
        runs = [run for run in self.runs if run.processes]
        if not runs:
            raise self._lacks("has no process")
        runs = self._sharing(runs, "ABI", lambda run: run.abi, abi_of(report, process))
        runs = self._sharing(runs, "page size", lambda run: run.page_size, report.target.page_size)
        if len({run.device for run in runs}) > 1:
            runs = self._sharing(runs, "device", lambda run: run.device, device_of(report))
        return self._passed(runs)

    def counterparts(
        self, runs: list[Run], process: ProcessReport, zygote: bool, *, may_be_lacking: bool
    ) -> Counterparts:
        """Return the processes or zygotes of this name that had the same reference.

        If the runs lack the process and ``may_be_lacking`` is set, return all their processes.
        """
        if zygote:
            named = zygotes_like(runs, process.name)
            if not any(named):
                raise self._lacks("has no zygote")
        else:
            named = [run.processes_by_name.get(stable_name(process.name), []) for run in runs]
        if not any(named):
            if not may_be_lacking:
                raise self._no_process(runs, process.name)
            self.require_reference(runs, process.against)
            everyone = [run.processes for run in runs]
            return Counterparts(
                everyone, runs[0].device, typical_age(everyone), are_namesakes=False
            )
        alike = [[p for p in processes if p.against == process.against] for processes in named]
        if not any(alike):
            raise self._other_reference(next(filter(None, named))[0], process.against)
        return Counterparts(alike, runs[0].device, typical_age(alike))

    def require_reference(self, runs: list[Run], against: str) -> None:
        """Refuse runs in which any process was measured against something else."""
        for process in (process for run in runs for process in run.processes):
            if process.against != against:
                raise self._other_reference(process, against)

    def total(
        self,
        runs: list[Run],
        value_of: Callable[[RecordedProcess], Number],
        only: Mapping[str, int] | None = None,
    ) -> Number:
        """The median of the runs' sums, over all processes or ``only`` so many of each name.

        A process of ``only`` that a run lacks takes the place of the cheapest one left over.
        """
        whole = [run for run in runs if not run.gone]
        if not whole:
            raise self._lacks("lost processes in every run, so it has no sum")
        counts: Counter[str] = Counter()
        for name, count in (only or {}).items():
            counts[stable_name(name)] += count

        def counted_values(run: Run) -> Iterator[Number]:
            left_over, places = [], counts.total()
            for name, processes in run.processes_by_name.items():
                worst_first = sorted(map(value_of, processes), reverse=True)
                count = len(processes) if only is None else min(counts[name], len(processes))
                yield from worst_first[:count]
                left_over += worst_first[count:]
                places -= count
            yield from sorted(left_over)[:places]

        return middle(sum(counted_values(run)) for run in whole)

    def figure(self, rule_id: str) -> Number:
        """The median of what a rule that needs no process measured."""
        runs = [run for run in self.runs if rule_id in run.figures]
        if not runs:
            raise self._lacks(f"has no figure for {rule_id}, which `record --thresholds` stores")
        return middle(run.figures[rule_id] for run in self._passed(runs))

    def doubts(self, report: Report, process: ProcessReport, others: Counterparts) -> list[str]:
        """What makes a comparison with this process less trustworthy."""
        doubts, then = [], others.age_seconds
        if others.device != device_of(report):
            doubts.append(f"the baseline {self.release} is from another device, {others.device}")
        if others.are_namesakes and is_very_different_age(then, process.age_seconds):
            doubts.append(
                f"the age of {process.name} is {process.age_seconds:.0f} s, but was {then:.0f} s "
                f"in the baseline {self.release}; pages get dirty with age, so use --min-age"
            )
        return doubts

    def _passed(self, runs: list[Run]) -> list[Run]:
        """Leave out the runs that failed, against which the same regression would pass."""
        if passed := [run for run in runs if not run.failed]:
            return passed
        raise MeasurementError(
            f"the baseline {self.release} has only runs that failed, as on {runs[-1].failed[0]}; "
            "name an earlier release, or record a run that passes. To accept the figures of a run "
            'that failed, empty the list "failed" in its file'
        )

    def _sharing(
        self, runs: list[Run], what: str, value_of: Callable[[Run], object], wanted: object
    ) -> list[Run]:
        sharing = [run for run in runs if value_of(run) == wanted]
        if not sharing:
            others = " and ".join(sorted({str(value_of(run)) for run in runs}))
            raise self._lacks(f"was recorded with the {what} {others}, not {wanted}")
        return sharing

    def _no_process(self, runs: list[Run], name: str) -> MeasurementError:
        names = sorted({each for run in runs for each in run.processes_by_name})
        problem = f"has no process named {name} (it has {', '.join(names[:10])})"
        return self._lacks(problem, ", or mark the process `optional`")

    def _other_reference(self, recorded: RecordedProcess, against: str) -> MeasurementError:
        return self._lacks(f"was measured against the {recorded.against}, not the {against}")

    def _lacks(self, problem: str, other_remedy: str = "") -> MeasurementError:
        remedy = f"record a comparable run{other_remedy}"
        return MeasurementError(f"the baseline {self.release} {problem}; {remedy}")


def zygotes_like(runs: list[Run], name: str) -> Samples:
    """Return the zygotes of each run with which a zygote of this name is compared.

    A child zygote has its parent's writes and its own, so it stands in for no other zygote.
    """
    namesakes = [[each for each in run.zygotes if each.name == name] for run in runs]
    if any(namesakes):
        return namesakes
    return [[each for each in run.zygotes if not is_child_zygote_name(each.name)] for run in runs]


def is_very_different_age(one: float, other: float) -> bool:
    younger, older = sorted((one, other))
    return older > younger * _AGE_FACTOR and older - younger > _AGE_SECONDS
