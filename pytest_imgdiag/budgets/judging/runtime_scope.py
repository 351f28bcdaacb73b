"""Turns the scope of a rule that reads the zygote's heap and LinearAlloc to those spaces."""

from collections.abc import Iterable
from dataclasses import replace

from pytest_imgdiag.budgets.judging.scope import Scope, labels
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Baseline
from pytest_imgdiag.history.runs import RecordedProcess, Run
from pytest_imgdiag.metrics.names import IMAGE, RUNTIME_DIRTY_PAGES
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.stored_metrics import NOT_STORED
from pytest_imgdiag.snapshot.spaces import ZYGOTE_HEAP


def runtime_scope(scope: Scope, needs_writes: bool) -> Scope:
    """Return the scope with each process's ``runtime``. One that has none is an error.

    A rule on a total needs no writes, and tells for itself if that total is missing.
    """
    lacking = [each for each in scope.processes if needs_writes and not each.runtime]
    errors = [
        f"`spaces` has {ZYGOTE_HEAP}, whose writes are not known: {reason} [{labels(processes)}]"
        for reason, processes in grouped((_reason(each), each) for each in lacking).items()
    ]
    kept = [each.runtime or each for each in scope.processes if each.runtime or not needs_writes]
    return replace(scope, processes=kept, errors=scope.errors + errors)


def _reason(process: ProcessReport) -> str:
    if process.against == IMAGE:
        return "no image file has them, so measure against the zygote"
    space = process.spaces.get(ZYGOTE_HEAP)
    return (space and space.unavailable) or "the report lacks them"


def runtime_baseline(baseline: Baseline) -> Baseline:
    return Baseline(baseline.release, runtime_runs(baseline.runs))


def runtime_runs(runs: Iterable[Run]) -> list[Run]:
    """Return the runs with each process's ``runtime``. One that has none has no figure."""
    return [replace(run, processes=list(map(_runtime_of, run.processes))) for run in runs]


def _runtime_of(process: RecordedProcess) -> RecordedProcess:
    if process.against == IMAGE or process.runtime:
        return process.runtime or process
    reason = process.unavailable.get(RUNTIME_DIRTY_PAGES, NOT_STORED)
    unavailable = dict.fromkeys(process.totals, f"it lacks the zygote's heap, since {reason}")
    return replace(process, totals=dict.fromkeys(process.totals), unavailable=unavailable)
