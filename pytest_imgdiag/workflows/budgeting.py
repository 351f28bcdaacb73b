"""Writing, changing and checking threshold files for a target."""

import time
from collections.abc import Sequence
from pathlib import Path

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.budgets.authoring import accepting, pruning, tightening
from pytest_imgdiag.budgets.authoring.accepting import Acceptance
from pytest_imgdiag.budgets.authoring.editing import EntryChange, FileEditor
from pytest_imgdiag.budgets.authoring.tightening import Adjustment
from pytest_imgdiag.budgets.rules import Thresholds
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.files import write_file
from pytest_imgdiag.grouping import grouped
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
) -> list[Adjustment | EntryChange | str]:
    """Lower the limits and shorten the lists to what these runs need. No rule is ever dropped."""
    adjustments = tightening.plan(thresholds, reports, allow_raise)
    pruned = pruning.plan(thresholds, reports)
    entries = [each for each in pruned if isinstance(each, EntryChange)]
    _rewrite(Acceptance(entries, [], adjustments))
    return [*adjustments, *pruned]


def accept(thresholds: Thresholds, reports: Sequence[Report], reason: str) -> Acceptance:
    """Add to the files what is new in these runs, and raise the limits that they exceed."""
    acceptance = accepting.plan(thresholds, reports, reason)
    _rewrite(acceptance)
    return acceptance


def _rewrite(changes: Acceptance) -> None:
    """No file is replaced until the new text of each is ready."""
    editors: dict[Path, FileEditor] = {}

    def editor(path: Path) -> FileEditor:
        if path.resolve() not in editors:
            editors[path.resolve()] = FileEditor(path)
        return editors[path.resolve()]

    for path, edits in tightening.limit_edits(changes.adjustments).items():
        editor(path).change_limits(edits)
    for path, name in changes.names:
        editor(path).add_known_process(name)
    for rule in changes.rules:
        editor(rule.path).add_rule(rule.keys, rule.text)
    for path, entries in grouped((change.path, change) for change in changes.entries).items():
        editor(path).change_entries(entries)
    for path, content in [(path, each.content()) for path, each in editors.items()]:
        write_file(path, content)


def images_of(target: TargetOptions) -> list[ImageInfo]:
    """Those of the processes, else that of ``--image``, else none."""
    if target.is_given:
        return [image for report in take_reports(target) for image in report.images.values()]
    if target.image is None:
        return []
    # The page size plays no part in looking up names.
    return [ImageIndex(PageTable(open_image(target.image, target.sysroot), 4096)).info]
