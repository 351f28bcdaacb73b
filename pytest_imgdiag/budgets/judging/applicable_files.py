"""Decides which threshold files apply to an image, by ``when`` and ``extend``."""

from collections.abc import Sequence

from pytest_imgdiag.budgets.reading.conditions import Facts, build_condition, facts_of, mismatch
from pytest_imgdiag.budgets.rules import ThresholdFile, Thresholds
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics.report import Report


def applicable_files(
    report: Report, image: str, files: Sequence[ThresholdFile]
) -> tuple[dict[ThresholdFile, str], str | None]:
    """Return why each file that does not apply does not, and the error if that leaves a gap.

    The error has ``{}`` where the processes of the image belong.
    """
    facts = facts_of(report, image)
    try:
        skipped = _skipped(files, facts)
    except MeasurementError as error:
        return dict.fromkeys(files, str(error)), f"for {{}}, {error}"
    if files and len(skipped) == len(files):
        why = "; ".join(f"{file.path.name}: {skipped[file]}" for file in files[:5])
        return skipped, (
            f"no threshold file applies to {{}} ({why}); write one with `imgdiag budgets init`"
        )
    # An update must not switch a file off in silence, only because a looser one still applies.
    named = {key for file in files if file not in skipped for key in file.when}
    for file in skipped:
        key = build_condition(file.when, facts, file.accepted is not None)
        if key and key not in named:
            return skipped, (
                f"for {{}}, {file.path.name} is of another build ({skipped[file]}), and no file is "
                f"for this one; add the new {key} to its `when`, or to that of a file that applies"
            )
    return skipped, None


def idle_files(report: Report | None, thresholds: Thresholds) -> dict[ThresholdFile, str]:
    """Return why each file applies to nothing, which decides its rules that need no process."""
    if report is None or not report.processes:
        return _skipped([file for file in thresholds.files if not file.when], {})
    try:
        each = [_skipped(thresholds.files, facts_of(report, image)) for image in report.images]
    except MeasurementError:
        return {}
    return {file: why for file, why in each[0].items() if all(file in other for other in each)}


def _skipped(files: Sequence[ThresholdFile], facts: Facts) -> dict[ThresholdFile, str]:
    """Return why each file that does not apply does not. A file replaces those that it extends."""
    reasons = {file: reason for file in files if (reason := mismatch(file.when, facts))}
    replaced = {base: file for file in files if file not in reasons for base in file.bases}
    for file in files if replaced else ():
        if heir := replaced.get(file.path.resolve()):
            reasons[file] = f"{heir.path.name} extends this file and applies instead"
    return reasons
