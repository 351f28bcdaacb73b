"""``imgdiag inspect``: what image files hold."""

import json
from pathlib import Path

import click

from pytest_imgdiag.art.component import INSTRUCTION_SETS
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.cli.output import emit, format_option, output_option, warn
from pytest_imgdiag.tools.inspect import inventory, render_inventory


@click.command("inspect")
@click.argument("path")
@click.option(
    "--sysroot", metavar="DIR", help="Where else to find components, jars and vdex files."
)
@click.option(
    "--abi",
    type=click.Choice(INSTRUCTION_SETS),
    help="Which boot image of a tree to read. The default is a 64-bit one.",
)
@click.option("--detail", is_flag=True, help="Print the header and sections of every component.")
@format_option("text", "json")
@output_option
def command(
    path: str,
    sysroot: str | None,
    abi: str | None,
    detail: bool,
    output_format: str,
    output: Path | None,
) -> None:
    """Show the header, sections, components and counts of an image.

    PATH is an .art file, a folder of them or a firmware tree.
    """
    document = inventory(open_image(path, sysroot, abi))
    warn(document["warnings"])
    if output_format == "json":
        emit(json.dumps(document, indent=2), output)
    else:
        emit(render_inventory(document, detail=detail), output)
