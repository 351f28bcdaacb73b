"""``imgdiag dex``: the sections of dex files, and the pages that their classes need."""

import json
from pathlib import Path

import click

from pytest_imgdiag.cli.guard import guarded
from pytest_imgdiag.cli.output import emit, format_option, output_option, warn
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.dex.layout.analysis import (
    DEFAULT_PAGE_SIZE,
    Analysis,
    analyze_layout,
    analyze_sections,
)
from pytest_imgdiag.text import printable
from pytest_imgdiag.tools.dex.documents import analysis_document
from pytest_imgdiag.tools.dex.layout_file import check_layout_output, write_layout
from pytest_imgdiag.tools.dex.resident import render_resident, resident_document, take_residency
from pytest_imgdiag.tools.dex.text import render_analysis
from pytest_imgdiag.workflows.targets import TargetOptions

_page_size_option = click.option(
    "--page-size",
    type=int,
    default=DEFAULT_PAGE_SIZE,
    show_default=True,
    metavar="BYTES",
    help="The device's page size.",
)


@click.group("dex")
def command() -> None:
    """Show how dex files lie on pages."""


@command.command()
@click.argument("file")
@_page_size_option
@format_option("text", "json")
@output_option
def sections(file: str, page_size: int, output_format: str, output: Path | None) -> None:
    """List the sections of a dex, jar, APK or vdex FILE."""
    emit(_render(analyze_sections(file, page_size), output_format), output)


@command.command()
@click.argument("file")
@click.option(
    "--profile",
    metavar="FILE",
    help="Keep only this profile's classes and their hot methods: binary, text, or in an APK.",
)
@_page_size_option
@format_option("text", "json")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write the layout here, as .png, .svg, .json or .gnuplot.",
)
@guarded
def layout(
    file: str, profile: str | None, page_size: int, output_format: str, output: Path | None
) -> None:
    """Draw the pages that each class of a dex, jar, APK or vdex FILE needs, and count them."""
    if output:
        check_layout_output(output)
    analysis = analyze_layout(file, profile, page_size)
    warn(analysis.warnings)
    for path in write_layout(analysis, output) if output else ():
        click.echo(f"Wrote {printable(str(path))}", err=True)
    emit(_render(analysis, output_format), None)


@command.command()
@target_options
@format_option("text", "json")
@output_option
def resident(target: TargetOptions, output_format: str, output: Path | None) -> None:
    """Show which pages of their mapped dex files processes have resident, by section."""
    residents, page_size, warnings = take_residency(target)
    warn(warnings)
    if output_format == "json":
        emit(json.dumps(resident_document(residents, page_size), indent=2), output)
    else:
        emit(render_resident(residents), output)


def _render(analysis: Analysis, output_format: str) -> str:
    if output_format == "json":
        return json.dumps(analysis_document(analysis), indent=2)
    return render_analysis(analysis)
