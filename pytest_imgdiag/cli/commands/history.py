"""``imgdiag history``: the trend over releases."""

from functools import partial
from pathlib import Path

import click

from pytest_imgdiag.budgets.reading.typed_names import class_name, member_name
from pytest_imgdiag.budgets.rules import CLASSES, FIELDS, OBJECTS
from pytest_imgdiag.cli import options
from pytest_imgdiag.cli.output import Printer, text_or_json
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.tools.history import render_timeline, timeline_json
from pytest_imgdiag.trends.timeline import timeline
from pytest_imgdiag.trends.typical_process import Item


@click.command("history")
@options.history(
    metavar=None,
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The history's folder.",
)
@click.option("--process", default="*", metavar="PATTERN", help="Show only these processes.")
@click.option("--class", "classes", multiple=True, metavar="PATTERN", help="Follow a class.")
@click.option("--field", "fields", multiple=True, metavar="PATTERN", help="Follow a field.")
@click.option("--object", "paths", multiple=True, metavar="PATTERN", help="Follow a path.")
@click.option("--detail", is_flag=True, help="List everything, however long.")
@text_or_json
def command(
    history: Path,
    process: str,
    classes: tuple[str, ...],
    fields: tuple[str, ...],
    paths: tuple[str, ...],
    detail: bool,
    printer: Printer,
) -> None:
    """Show the trend, and the first release in which each class and field turned dirty."""
    watched = [
        *(Item(CLASSES, class_name(name)) for name in classes if name),
        *(Item(FIELDS, member_name(name)) for name in fields if name),
        *(Item(OBJECTS, member_name(name)) for name in paths if name),
    ]
    result = timeline(load_history(history), process, watched)
    printer.show(result, partial(render_timeline, detail=detail), timeline_json)
