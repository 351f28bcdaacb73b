"""``imgdiag report``: the measurement."""

from pathlib import Path

import click

from pytest_imgdiag.cli.output import emit, format_option, output_option, warn, warn_of_problems
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.workflows.attachment import open_reports
from pytest_imgdiag.workflows.targets import TargetOptions


@click.command("report")
@target_options
@click.option(
    "--detail", is_flag=True, help="List every process, write and page, and what is clean."
)
@click.option("--zygotes", is_flag=True, help="Also measure the zygotes, against their image.")
@format_option("text", "json", "markdown", "csv", "metrics", "html", "upstream")
@output_option
def command(
    target: TargetOptions, detail: bool, zygotes: bool, output_format: str, output: Path | None
) -> None:
    """Show how many pages are dirty, which fields dirtied them, and what to do next."""
    # The targets stay open, since what is shown decides which of their jars are searched.
    with open_reports(target) as reports:
        warn_of_problems(reports, output_format)
        counts = [len(report.warnings) for report in reports]
        text = render(output_format, reports, detail=detail, zygotes=zygotes)
    # The search of jars may have added some.
    for report, count in zip(reports, counts, strict=True):
        warn(report.warnings[count:])
    emit(text, output)
