"""``imgdiag dex``: the sections of dex files, and the pages that their classes need."""

from functools import partial
from pathlib import Path

import click

from pytest_imgdiag.cli import options
from pytest_imgdiag.cli.guard import guarded
from pytest_imgdiag.cli.output import Printer, format_option, text_or_json, warn
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.dex.layout.analysis import DEFAULT_PAGE_SIZE, analyze_layout, analyze_sections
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
@options.input_argument("file")
@_page_size_option
@text_or_json
def sections(file: str, page_size: int, printer: Printer) -> None:
    """List the sections of a dex, jar, APK, bundle or vdex FILE."""
    printer.show(analyze_sections(file, page_size), render_analysis, analysis_document)


@command.command()
@options.input_argument("file")
@options.input_file(
    "--profile",
    metavar="FILE",
    help="Keep only this profile's classes and their hot methods: binary, text, or in an APK.",
)
@_page_size_option
@format_option("text", "json")
@options.written_file(
    "-o", "--output", help="Write the layout here, as .png, .svg, .json or .gnuplot."
)
@guarded
def layout(
    file: str, profile: str | None, page_size: int, output_format: str, output: Path | None
) -> None:
    """Draw and count the pages that each class of a dex, jar, APK, bundle or vdex FILE needs."""
    if output:
        check_layout_output(output)
    analysis = analyze_layout(file, profile, page_size)
    warn(analysis.warnings)
    for path in write_layout(analysis, output) if output else ():
        click.echo(f"Wrote {printable(str(path))}", err=True)
    Printer(output_format).show(analysis, render_analysis, analysis_document)


@command.command()
@target_options
@text_or_json
def resident(target: TargetOptions, printer: Printer) -> None:
    """Show which pages of their mapped dex files processes have resident, by section."""
    residents, page_size, warnings = take_residency(target)
    warn(warnings)
    printer.show(residents, render_resident, partial(resident_document, page_size=page_size))
