"""``@pytest.mark.imgdiag_budget(...)``: limits on what one test may dirty."""

from dataclasses import replace

import pytest

from pytest_imgdiag.budgets.reading.load import thresholds_from_mapping
from pytest_imgdiag.budgets.rules import Thresholds
from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.metrics.names import BEFORE
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.plugin.fixtures import BROKEN_LIMITS, MARKER, REMARKS, errors_as_failures
from pytest_imgdiag.plugin.reruns import MeasuredBlock
from pytest_imgdiag.workflows.attachment import Attachment
from pytest_imgdiag.workflows.checking import MAX_CULPRITS, check


class Budget:
    """The budget of one run of a test, from the end of its set-up to the end of its call."""

    def __init__(self, item: pytest.Item, target: Attachment) -> None:
        self._item = item
        hooks = target.options.hooks
        with errors_as_failures():
            self._thresholds = _thresholds_of(item, hooks.extra_metrics)
            self._block = MeasuredBlock(item, MARKER, target)
            # Nothing differs yet, but a rule that cannot be judged already shows.
            unchanged = hooks.add_metrics(measure(self._block.start, before=self._block.start))
            verdicts = check(unchanged, self._thresholds)
        self._fail_on([verdict for verdict in verdicts if verdict.outcome is Outcome.ERROR])

    def enforce(self) -> None:
        cap = None if self._item.config.getoption("verbose") > 1 else MAX_CULPRITS
        with errors_as_failures():
            report = self._block.finish()
            verdicts = check(_since_start(report), self._thresholds, max_culprits=cap)
        self._fail_on([verdict for verdict in verdicts if not verdict.ok])
        messages = "\n".join(line for v in verdicts for line in (v.message, *v.warnings, *v.notes))
        self._item.add_report_section("call", "imgdiag", messages)
        # pytest shows that section only after a failure.
        nodeid = self._item.nodeid
        self._item.stash.setdefault(REMARKS, []).extend(
            [
                *(
                    f"warning: {nodeid}: {v.headline}"
                    for v in verdicts
                    if v.outcome is Outcome.WARNED
                ),
                *(f"warning: {warning}" for verdict in verdicts for warning in verdict.warnings),
                *(f"warning: {warning}" for warning in report.warnings),
                *(f"note: {nodeid}: {note}" for v in verdicts for note in v.notes),
            ]
        )

    def _fail_on(self, verdicts: list[Verdict]) -> None:
        self._item.stash[BROKEN_LIMITS] = verdicts
        if verdicts:
            pytest.fail("\n\n".join(verdict.message for verdict in verdicts), pytrace=False)


def _since_start(report: Report) -> Report:
    """Count a launched process's zygote as its state before the test, which a marker asks for."""
    processes = [p if p.against == BEFORE else replace(p, against=BEFORE) for p in report.processes]
    return replace(report, processes=processes)


def _thresholds_of(item: pytest.Item, extra_metrics: tuple[()] | None) -> Thresholds:
    """The test's own markers, else its class's, else its module's."""
    found = list(item.iter_markers_with_node(MARKER))
    marks = [mark for node, mark in found if node is found[0][0]]
    if any(mark.args or not mark.kwargs for mark in marks):
        raise UsageError(f"{MARKER} takes limits by name, as in {MARKER}(dirty_pages=4)")
    origin = f"{MARKER} of {item.name}"
    each = [thresholds_from_mapping(m.kwargs, origin, extra_metrics=extra_metrics) for m in marks]
    return Thresholds([file for thresholds in each for file in thresholds.files])
