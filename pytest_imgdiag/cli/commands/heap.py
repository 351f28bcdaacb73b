"""``imgdiag heap``: the objects of an image, a process or an HPROF dump."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pytest_imgdiag.cli.options import input_file
from pytest_imgdiag.cli.output import (
    Printer,
    emit,
    format_option,
    output_option,
    text_or_json,
    warn,
)
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.heap.explorer import HeapRows, Reference, as_rows
from pytest_imgdiag.heap.histogram import SORT_KEYS
from pytest_imgdiag.heap.jvmti import Visit
from pytest_imgdiag.stored import Json
from pytest_imgdiag.tools.heap import documents, text
from pytest_imgdiag.tools.heap.histogram import HistogramOptions, histogram_document
from pytest_imgdiag.tools.heap.references import reference_line, render_dot
from pytest_imgdiag.workflows.heap import open_baseline, open_heap
from pytest_imgdiag.workflows.targets import TargetOptions

_DEFAULT_LIMIT = 100

_hprof_option = input_file("--hprof", metavar="FILE", help="Read this heap dump.")


def _count_option(name: str, help_text: str, default: int | None = None) -> Callable[..., Any]:
    kind = click.IntRange(1, 2**31)
    return click.option(
        name, type=kind, default=default, show_default=True, metavar="N", help=help_text
    )


@click.group("heap")
def command() -> None:
    """Explore the objects of a process, a snapshot, an --image or an --hprof dump.

    An OBJECT is a path such as java.util.Locale.ROOT.baseLocale, or an address such as 0x70001230.
    """


@command.command()
@target_options
@_hprof_option
@click.option("--sort", type=click.Choice(SORT_KEYS), default=SORT_KEYS[0], show_default=True)
@_count_option("--top", "List only the first N rows.")
@click.option("--by-length", is_flag=True, help="Count arrays of each length apart.")
@click.option("--strings", is_flag=True, help="Also count Strings by value.")
@click.option("--map", "with_map", is_flag=True, help="Also map each space's used and free blocks.")
@click.option("--space", "spaces", multiple=True, help="Count only this space. Repeatable.")
@click.option("--reachable", is_flag=True, help="Count only what a class or a root reaches.")
@input_file("--baseline", metavar="FILE", help="Subtract this dump, snapshot or image.")
@text_or_json
def histogram(
    target: TargetOptions, hprof: str | None, baseline: str | None, printer: Printer, **options: Any
) -> None:
    """Count objects and their bytes by class."""
    before = None if baseline is None else as_rows(open_baseline(baseline, target))
    heap = as_rows(open_heap(target, hprof))
    document = histogram_document(heap, HistogramOptions(**options), before)
    warn(document["warnings"])
    printer.show(document, text.render_histogram, dict, private=options["strings"])


def _parse_tags(_: object, __: object, texts: tuple[str, ...]) -> list[tuple[str, int]]:
    try:
        return [(place, int(tag)) for place, tag in (each.rsplit("=", 1) for each in texts)]
    except ValueError:
        raise click.BadParameter("it takes OBJECT=NUMBER") from None


@command.command()
@target_options
@_hprof_option
@click.option("--from", "start", metavar="OBJECT", help="Start here instead of at the roots.")
@click.option(
    "--class",
    "class_name",
    metavar="CLASS",
    help="Show only references to instances of this class.",
)
@click.option(
    "--tag",
    "tags",
    multiple=True,
    metavar="OBJECT=N",
    callback=_parse_tags,
    help="Tag an object or a class. Repeatable.",
)
@click.option(
    "--tagged/--untagged",
    default=None,
    help="Show only references to tagged, or to untagged, objects.",
)
@click.option(
    "--class-tagged/--class-untagged",
    default=None,
    help="Show only references to objects whose class is, or is not, tagged.",
)
@click.option(
    "--dirty/--clean",
    default=None,
    help="Show only references to dirty, or to clean, image objects.",
)
@click.option(
    "--prune",
    multiple=True,
    metavar="CLASS",
    help="Do not follow references out of this class's instances. Repeatable.",
)
@click.option(
    "--abort-at",
    metavar="CLASS",
    help="Stop after showing a reference to an instance of this class.",
)
@_count_option("--limit", "Stop after N references.")
@click.option("--field-names", is_flag=True, help="End each line of text with the field's name.")
@format_option("text", "json", "dot")
@output_option
def refs(
    target: TargetOptions,
    hprof: str | None,
    tags: list[tuple[str, int]],
    abort_at: str | None,
    field_names: bool,
    output_format: str,
    output: Path | None,
    **filters: Any,
) -> None:
    """Follow references as JVMTI's FollowReferences does. In a CLASS, * matches anything."""
    heap = open_heap(target, hprof)
    warn(heap.warnings)
    for place, tag in tags:
        heap.set_tag(place, tag)
    is_abort_target = as_rows(heap).matching([] if abort_at is None else [abort_at])
    abort_addresses = set(as_rows(heap).graph.addresses[is_abort_target].view("u8").tolist())
    converters: dict[str, Callable[[Reference], Any]] = {
        "text": functools.partial(reference_line, with_name=field_names),
        "json": documents.reference_json,
        "dot": lambda reference: reference,
    }
    convert, found = converters[output_format], []

    def collect(reference: Reference) -> Visit | None:
        found.append(convert(reference))
        return Visit.ABORT if reference.referee.address in abort_addresses else None

    heap.follow_references(collect, **filters)
    if output_format == "json":
        rendered = json.dumps(documents.document(as_rows(heap), references=found))
    else:
        rendered = render_dot(found) if output_format == "dot" else "\n".join(found)
    emit(rendered, output, private=True)


def _add_object_command(
    name: str,
    summary: str,
    listed: str,
    describe: Callable[[HeapRows, int, int], Json],
    render_text: Callable[[Json], str],
) -> None:
    @command.command(name, help=f"{summary}\n\nOBJECT is a path or an address.")
    @click.argument("place", metavar="OBJECT")
    @target_options
    @_hprof_option
    @_count_option("--limit", f"List at most N {listed}.", _DEFAULT_LIMIT)
    @text_or_json
    def show(
        place: str, target: TargetOptions, hprof: str | None, limit: int, printer: Printer
    ) -> None:
        heap = as_rows(open_heap(target, hprof))
        document = documents.document(heap, **describe(heap, heap.row_of(place), limit))
        warn(document["warnings"])
        printer.show(document, render_text, dict, private=True)


_add_object_command(
    "path",
    "Show the shortest path to OBJECT from a class or a root.",
    "of the objects on the way",
    documents.path_json,
    text.render_path,
)
_add_object_command(
    "object",
    "Show OBJECT's fields, its bytes and what points to it.",
    "elements, referrers and lines of bytes",
    documents.object_json,
    text.render_object,
)
