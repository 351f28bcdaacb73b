"""``imgdiag record``: store a release's measurement."""

from pathlib import Path

import click

from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.cli import options
from pytest_imgdiag.cli.output import Printer, text_or_json, warn, warn_of_runs
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.history.folder import check_release_name, files_beside
from pytest_imgdiag.text import printable
from pytest_imgdiag.workflows.attachment import take_reports
from pytest_imgdiag.workflows.recording import NO_BASELINE, broken_limits, record
from pytest_imgdiag.workflows.targets import TargetOptions


@click.command("record")
@target_options
@click.option("--release", required=True, help="The release's name, which is any text.")
@options.history(required=True, help="The history's folder.")
@click.option("--replace", is_flag=True, help="Drop the release's earlier runs on this device.")
@options.thresholds(
    help="Judge the run by this file, and store the values of its dex and image rules. Repeatable."
)
@text_or_json
def command(
    target: TargetOptions,
    release: str,
    history: Path,
    replace: bool,
    paths: tuple[str, ...],
    printer: Printer,
) -> None:
    """Add a run of a release to a history."""
    check_release_name(release)
    thresholds = load_thresholds(*paths, extra_metrics=None) if paths else None
    reports = take_reports(target) if target.is_given or not paths else []
    warn_of_runs(reports)
    failures = broken_limits(reports, thresholds) if thresholds else []
    files = record(
        reports, release, history, replace=replace, thresholds=thresholds, failures=failures
    )
    if failures:
        warn([f"{failures[0].headline}; {NO_BASELINE}"])
    if replace:
        kept = {other for path in files for other in files_beside(path)} - set(files)
        warn(
            f"{path} stays, since record did not write it there; move it out of the history"
            for path in sorted(kept)
        )
    printer.show(
        list(map(str, files)),
        lambda names: "\n".join(printable(f"recorded {name}") for name in names),
        lambda names: {"schema": 1, "release": release, "files": names},
    )
