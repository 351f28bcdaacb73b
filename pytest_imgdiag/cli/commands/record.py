"""``imgdiag record``: store a release's measurement."""

import json
from pathlib import Path

import click

from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.cli.output import emit, format_option, output_option, warn
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.history.folder import check_release_name, files_beside
from pytest_imgdiag.reports.wording import describe_problems
from pytest_imgdiag.text import printable
from pytest_imgdiag.workflows.attachment import take_reports
from pytest_imgdiag.workflows.recording import record
from pytest_imgdiag.workflows.targets import TargetOptions


@click.command("record")
@target_options
@click.option("--release", required=True, help="The release's name, which is any text.")
@click.option("--history", required=True, type=Path, metavar="DIR", help="The history's folder.")
@click.option("--replace", is_flag=True, help="Drop the release's earlier runs on this device.")
@click.option(
    "--thresholds",
    "paths",
    multiple=True,
    metavar="PATH",
    help="Also store the figures of this file's dex rules. Repeatable.",
)
@format_option("text", "json")
@output_option
def command(
    target: TargetOptions,
    release: str,
    history: Path,
    replace: bool,
    paths: tuple[str, ...],
    output_format: str,
    output: Path | None,
) -> None:
    """Add a run of a release to a history."""
    check_release_name(release)
    thresholds = load_thresholds(*paths, extra_metrics=None) if paths else None
    reports = take_reports(target) if target.is_given or not paths else []
    warn(dict.fromkeys(problem for report in reports for problem in describe_problems(report)))
    files = record(reports, release, history, replace=replace, thresholds=thresholds)
    if replace:
        kept = {other for path in files for other in files_beside(path)} - set(files)
        warn(
            f"{path} stays, since record did not write it there; move it out of the history"
            for path in sorted(kept)
        )
    if output_format == "json":
        document = {"schema": 1, "release": release, "files": [str(path) for path in files]}
        emit(json.dumps(document, indent=2), output)
    else:
        emit("\n".join(printable(f"recorded {path}") for path in files), output)
