"""What every format is given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pytest_imgdiag.budgets.verdict import Verdict
    from pytest_imgdiag.history.folder import History
    from pytest_imgdiag.metrics.process_report import ProcessReport
    from pytest_imgdiag.metrics.report import Report


class RenderRequest(NamedTuple):
    # One for each target. There is none if nothing could be measured, or no rule needs a process.
    reports: Sequence[Report]
    verdicts: Sequence[Verdict]
    # Lift the caps, and add what is false dirty or clean.
    detail: bool
    # Also show each zygote against its image.
    zygotes: bool
    # For the trend charts of the HTML report.
    history: History | None
    # Upstream's flag of that name.
    dump_dirty_objects: bool

    def zygotes_of(self, report: Report) -> list[ProcessReport]:
        return report.zygotes if self.zygotes else []
