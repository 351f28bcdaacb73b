"""``imgdiag compare``: what changed between two measurements."""

import json
from pathlib import Path

import click

from pytest_imgdiag.cli.output import emit, format_option, output_option, warn
from pytest_imgdiag.tools.compare import comparison_json, load_side, render_comparison
from pytest_imgdiag.trends.comparison import compare


@click.command("compare")
@click.argument("before", metavar="A")
@click.argument("after", metavar="B")
@click.option("--history", type=Path, metavar="DIR", help="The folder of recorded releases.")
@click.option("--detail", is_flag=True, help="List everything, however long.")
@format_option("text", "json")
@output_option
def command(
    before: str,
    after: str,
    history: Path | None,
    detail: bool,
    output_format: str,
    output: Path | None,
) -> None:
    """Show what is new, gone, grown and shrunk from A to B, ranked by pages.

    Each is a snapshot, a JSON report or, with --history, a release.
    """
    comparison = compare(load_side(before, history), load_side(after, history))
    warn(comparison.warnings)
    if output_format == "json":
        emit(json.dumps(comparison_json(comparison), indent=2), output)
    else:
        emit(render_comparison(comparison, detail=detail), output)
