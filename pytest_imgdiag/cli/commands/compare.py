"""``imgdiag compare``: what changed between two measurements."""

from functools import partial
from pathlib import Path

import click

from pytest_imgdiag.cli import options
from pytest_imgdiag.cli.output import (
    Printer,
    text_or_json,
    warn,
)
from pytest_imgdiag.tools.compare import comparison_json, load_side, render_comparison
from pytest_imgdiag.trends.comparison import compare


@click.command("compare")
@click.argument("before", metavar="A")
@click.argument("after", metavar="B")
@options.history()
@click.option("--detail", is_flag=True, help="List everything, however long.")
@text_or_json
def command(before: str, after: str, history: Path | None, detail: bool, printer: Printer) -> None:
    """Show what is new, gone, grown and shrunk from A to B, ranked by pages.

    Each is a snapshot, a JSON report or, with --history, a release.
    """
    comparison = compare(load_side(before, history), load_side(after, history))
    warn(comparison.warnings)
    printer.show(comparison, partial(render_comparison, detail=detail), comparison_json)
