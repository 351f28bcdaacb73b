"""Writing, tightening and checking threshold files for a target."""

import time
from collections.abc import Sequence

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.budgets.authoring import tightening
from pytest_imgdiag.budgets.rules import Thresholds
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.workflows.attachment import Attachment, take_reports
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
) -> list[tightening.Adjustment]:
    """Lower the limits in the files to what these runs need. No rule is ever dropped."""
    adjustments = tightening.plan(thresholds, reports, allow_raise)
    tightening.apply(adjustments)
    return adjustments


def images_of(target: TargetOptions) -> list[ImageInfo]:
    """Those of the processes, else that of ``--image``, else none."""
    if target.is_given:
        return [image for report in take_reports(target) for image in report.images.values()]
    if target.image is None:
        return []
    # The page size plays no part in looking up names.
    return [ImageIndex(PageTable(open_image(target.image, target.sysroot), 4096)).info]
