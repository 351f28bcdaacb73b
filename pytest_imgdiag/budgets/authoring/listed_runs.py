"""The processes of some runs that a file judges against its accepted list."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_imgdiag.budgets.accepted import AcceptedList
from pytest_imgdiag.budgets.judging.coverage import require_objects
from pytest_imgdiag.budgets.judging.new_writes import NewWrites, ResolvedList
from pytest_imgdiag.budgets.judging.scope import Scope
from pytest_imgdiag.budgets.rules import NEW, Rule, ThresholdFile
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report


class Judged(NamedTuple):
    report: Report
    process: ProcessReport
    # By metric: the ``max`` of each of its rules under ``new``.
    limits: dict[str, Number | None]


def judged_by_list(
    file: ThresholdFile, runs: Sequence[tuple[Report, Mapping[Rule, Scope]]]
) -> list[Judged]:
    rules = [rule for rule in file.rules if rule.subject.section == NEW]
    pairs = (
        ((report, process), (rule.subject.metric, rule.limit.max))
        for report, scope_of in runs
        for rule in rules
        for process in scope_of[rule].processes
    )
    return [Judged(*key, dict(limits)) for key, limits in grouped(pairs).items()]


def new_writes_of(
    accepted: AcceptedList, judged: Sequence[Judged]
) -> Iterator[tuple[Judged, ResolvedList, NewWrites]]:
    for (report, key), own in grouped(((j.report, j.process.image), j) for j in judged).items():
        resolved = ResolvedList(accepted, report.images[key], report.target.page_size)
        for each in own:
            require_objects(each.process)
            yield each, resolved, resolved.new_writes(each.process)
