"""Measuring a block of a test."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from typing import Any

import pytest

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.device_wide import holder_costs, summed_totals
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.plugin.reruns import MeasuredBlock
from pytest_imgdiag.reports.rankings import summary
from pytest_imgdiag.reports.wording import describe_problems
from pytest_imgdiag.text import capped, printable
from pytest_imgdiag.workflows.attachment import Attachment, TracedBlock

_HOLDERS_SHOWN = 3


class Delta:
    """What a block dirtied. It also has the attributes of its report and its only process."""

    def __init__(self) -> None:
        self._report: Report | None = None

    @property
    def report(self) -> Report:
        if self._report is None:
            raise UsageError("a delta has no figures until its with block has ended")
        return self._report

    def __repr__(self) -> str:
        """Say how much is dirty and in which holders, since a failed assertion shows this."""
        if self._report is None:
            return "<Delta of a block that has not ended>"
        pages, *_ = summary(summed_totals(self._report))
        costs = holder_costs(self._report.processes)
        holders = [holder.name for holder, cost in costs.items() if not cost.runtime_owned]
        whose = f"; in {', '.join(capped(holders, _HOLDERS_SHOWN))}" if holders else ""
        return printable(f"<Delta: {pages}{whose}>")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.report if hasattr(self.report, name) else self.report.process(), name)


class Meter:
    """The value of the ``imgdiag`` fixture."""

    def __init__(self, target: Attachment, item: pytest.Item, remarks: list[str]) -> None:
        self._target, self._item, self._remarks = target, item, remarks
        self._blocks = count()
        # A target that cannot be measured shows now, as an error of the test's set-up.
        if not target.has_captured or target.options.snapshots:
            target.capture_before()

    @contextmanager
    def measure(self) -> Iterator[Delta]:
        """Compare each process at the end of the block with itself at the start.

        A process that starts in the block is compared with its zygote.
        """
        __tracebackhide__ = True
        delta = Delta()
        block = MeasuredBlock(self._item, next(self._blocks), self._target)
        yield delta
        report = delta._report = block.finish()
        self._remarks += [f"warning: {problem}" for problem in describe_problems(report)]

    def trace(self) -> AbstractContextManager[TracedBlock]:
        """Capture the selected processes that the block forks, with each dirty page's writer."""
        return self._target.trace()
