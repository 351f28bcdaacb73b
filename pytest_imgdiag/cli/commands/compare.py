"""``imgdiag compare``: what changed between two measurements, or two images."""

from functools import partial
from pathlib import Path

import click

from pytest_imgdiag.art.component import INSTRUCTION_SETS
from pytest_imgdiag.cli import options
from pytest_imgdiag.cli.output import Printer, text_or_json, warn
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.tools import compare_images
from pytest_imgdiag.tools.compare import comparison_json, load_side, render_comparison
from pytest_imgdiag.trends.comparison import compare


@click.command("compare")
@options.input_argument("before", metavar="A")
@options.input_argument("after", metavar="B")
@options.history()
@click.option(
    "--abi",
    type=click.Choice(INSTRUCTION_SETS),
    help="Which boot image of a tree to read. The default is a 64-bit one.",
)
@click.option("--detail", is_flag=True, help="List everything, however long.")
@text_or_json
def command(
    before: str, after: str, history: Path | None, abi: str | None, detail: bool, printer: Printer
) -> None:
    """Show what is new, gone, grown and shrunk from A to B, ranked by pages.

    Each is a snapshot, a JSON report or, with --history, a release. Two images, each an .art
    file, a folder of them or a firmware tree, are compared by size and by class.
    """
    if any(compare_images.is_image(name, history) for name in (before, after)):
        images = compare_images.load_comparison(before, after, history, abi)
        warn(images.warnings)
        as_text = partial(compare_images.render_image_comparison, detail=detail)
        printer.show(images, as_text, compare_images.image_comparison_json)
        return
    if abi is not None:
        raise UsageError("--abi picks an image of a tree, and neither A nor B is one")
    comparison = compare(load_side(before, history), load_side(after, history))
    warn(comparison.warnings)
    printer.show(comparison, partial(render_comparison, detail=detail), comparison_json)
