"""``imgdiag inspect``: what image files hold."""

from functools import partial

import click

from pytest_imgdiag.art.component import INSTRUCTION_SETS
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.cli.options import input_argument, input_file
from pytest_imgdiag.cli.output import Printer, text_or_json, warn
from pytest_imgdiag.tools.inspect import inventory, render_inventory


@click.command("inspect")
@input_argument("path")
@input_file("--sysroot", metavar="DIR", help="Where else to find components, jars and vdex files.")
@click.option(
    "--abi",
    type=click.Choice(INSTRUCTION_SETS),
    help="Which boot image of a tree to read. The default is a 64-bit one.",
)
@click.option("--detail", is_flag=True, help="Print the header and sections of every component.")
@text_or_json
def command(
    path: str, sysroot: str | None, abi: str | None, detail: bool, printer: Printer
) -> None:
    """Show the header, sections, components and counts of an image.

    PATH is an .art file, a folder of them or a firmware tree.
    """
    document = inventory(open_image(path, sysroot, abi))
    warn(document["warnings"])
    printer.show(document, partial(render_inventory, detail=detail), dict)
