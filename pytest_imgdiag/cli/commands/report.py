"""``imgdiag report``: the measurement."""

from pathlib import Path

import click

from pytest_imgdiag.cli.output import emit, format_option, output_option, warn_of_problems
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.workflows.attachment import take_reports
from pytest_imgdiag.workflows.targets import TargetOptions


@click.command("report")
@target_options
@click.option("--detail", is_flag=True, help="Also list what is false dirty or clean.")
@click.option("--zygotes", is_flag=True, help="Also measure the zygotes, against their image.")
@format_option("text", "json", "markdown", "csv", "metrics", "html", "upstream")
@output_option
def command(
    target: TargetOptions, detail: bool, zygotes: bool, output_format: str, output: Path | None
) -> None:
    """Say which classes and fields dirtied which boot image pages."""
    reports = take_reports(target)
    warn_of_problems(reports, output_format)
    emit(render(output_format, reports, detail=detail, zygotes=zygotes), output)
