"""Writing, changing and checking threshold files for a target."""

import time
from collections.abc import Sequence

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.budgets.authoring import accepting, tightening
from pytest_imgdiag.budgets.authoring.changes import Changes
from pytest_imgdiag.budgets.authoring.editing import edited_files
from pytest_imgdiag.budgets.authoring.evidence import without_growth
from pytest_imgdiag.budgets.rules import Thresholds
from pytest_imgdiag.budgets.verdict import Verdict
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.files import write_files
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.workflows.attachment import Attachment, take_reports
from pytest_imgdiag.workflows.checking import check
from pytest_imgdiag.workflows.targets import TargetOptions

SECONDS_BETWEEN_RUNS = 2


def take_runs(target: TargetOptions, count: int) -> list[Report]:
    """Measure each source ``count`` times, a moment apart."""
    if count > 1 and target.snapshots:
        raise UsageError("a snapshot is one run; repeat --snapshot instead of giving --runs")
    reports = []
    for source in target.by_source().values():
        with Attachment(source) as attachment:
            for run in range(count):
                time.sleep(SECONDS_BETWEEN_RUNS if run else 0)
                reports.append(attachment.report())
    return reports


def tighten(
    thresholds: Thresholds, reports: Sequence[Report], *, allow_raise: bool = False
) -> Changes:
    """Lower the limits and shorten the lists to what these runs need."""
    changes = tightening.plan(thresholds, reports, allow_raise)
    write_files(edited_files(changes))
    return changes


def accept(thresholds: Thresholds, reports: Sequence[Report], reason: str) -> Changes:
    """Add to the files what is new in these runs, and raise the limits that they exceed."""
    changes = accepting.plan(thresholds, reports, reason)
    write_files(edited_files(changes))
    return changes


def objections(thresholds: Thresholds, reports: Sequence[Report]) -> list[Verdict]:
    """Return the verdicts that stop these runs. Growth is left out, since it needs a baseline."""
    runs: Sequence[Report | None] = reports
    plain = without_growth(thresholds)
    return [each for report in runs or [None] for each in check(report, plain) if not each.ok]


def images_of(target: TargetOptions) -> list[ImageInfo]:
    """Those of the processes, else that of ``--image``, else none."""
    if target.is_given:
        return [
            image for report in take_reports(target) for image in report.runtime.images.values()
        ]
    if target.image is None:
        return []
    # The page size plays no part in looking up names.
    return [ImageIndex(PageTable(open_image(target.image, target.sysroot), 4096)).info]
