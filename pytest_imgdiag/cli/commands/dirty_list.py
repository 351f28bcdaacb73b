"""``imgdiag dirty-list``: write or check a list for ``dex2oat --dirty-image-objects``."""

from functools import partial
from pathlib import Path

import click

from pytest_imgdiag.cli.options import ANY_PATH, input_file, main_output, written_file
from pytest_imgdiag.cli.output import Printer, emit, format_option, warn
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.errors import EXIT_OVER_BUDGET, MeasurementError, UsageError
from pytest_imgdiag.files import write_file, write_files
from pytest_imgdiag.packing.candidates import Choices
from pytest_imgdiag.packing.dirty_list import DirtyList
from pytest_imgdiag.packing.grammar import Grammar
from pytest_imgdiag.text import counted
from pytest_imgdiag.tools.dirty_list import (
    check_list,
    lint_json,
    lint_text,
    list_json,
    list_text,
    make_list,
    upstream_text,
)
from pytest_imgdiag.workflows.attachment import take_reports
from pytest_imgdiag.workflows.targets import TargetOptions


@click.command("dirty-list")
@target_options
@click.option(
    "--grammar",
    "grammar_name",
    type=click.Choice([grammar.value for grammar in Grammar]),
    help="The kind of entry: Android 8.1 to 11, 12 and 13, 14, or 14 QPR2 on. "
    "The default is that of the image's release.",
)
@input_file(
    "--base-image",
    type=ANY_PATH,
    help="The same image built without a list, which Android 14's offsets refer to.",
)
@click.option(
    "--add-suspects",
    is_flag=True,
    help="Also list the objects that were probably locked on each false-dirty page.",
)
@click.option(
    "--add",
    "paths",
    multiple=True,
    metavar="PATH",
    help="Also list the object at this path, such as java.lang.Math. Repeatable.",
)
@click.option(
    "--only-changed",
    is_flag=True,
    help="List only the objects in which a byte changed, as ART's imgdiag does.",
)
@input_file(
    "--lint",
    type=ANY_PATH,
    metavar="FILE",
    help="Check this list for lines that dex2oat would ignore. With --image, look them up.",
)
@format_option("text", "json", "upstream")
@main_output(type=ANY_PATH, help="Write the list here; with --lint, the findings.")
@written_file(
    "--art-output",
    metavar="FILE",
    help="Write the ART module's entries here, and only the framework's to -o, as AOSP keeps them.",
)
def command(
    target: TargetOptions,
    grammar_name: str | None,
    base_image: Path | None,
    add_suspects: bool,
    paths: tuple[str, ...],
    only_changed: bool,
    lint: Path | None,
    output_format: str,
    output: Path | None,
    art_output: Path | None,
) -> None:
    """Write the list that makes dex2oat pack dirty objects together, and predict its gain."""
    grammar = Grammar(grammar_name) if grammar_name else None
    choices = Choices(add_suspects, paths, only_changed)
    if art_output and (lint or output is None or "-" in (str(output), str(art_output))):
        raise UsageError("--art-output needs a file, another file for -o, and no --lint")
    if lint is None:
        _write(target, choices, grammar, base_image, output_format, output, art_output)
        return
    if choices != Choices() or output_format == "upstream":
        raise UsageError(
            "--lint takes none of --add, --add-suspects, --only-changed and --format upstream"
        )
    findings = check_list(lint, target, grammar, base_image)
    Printer(output_format, output).show(findings, lint_text, lint_json)
    if findings.unchecked:
        raise MeasurementError(
            f"{counted(len(findings.unchecked), 'entry', 'entries')} could not be looked up, as "
            "files of the image are missing; give --sysroot a tree that has them, or give no image "
            "to check only the form"
        )
    if findings.problems:
        click.get_current_context().exit(EXIT_OVER_BUDGET)


def _write(
    target: TargetOptions,
    choices: Choices,
    grammar: Grammar | None,
    base_image: Path | None,
    output_format: str,
    output: Path | None,
    art_output: Path | None,
) -> None:
    reports = take_reports(target)
    if output_format == "upstream" and output is None:
        emit(upstream_text(reports, grammar), None)
        return
    dirty_list = make_list(reports, choices, grammar, base_image, target.sysroot)
    warn(dirty_list.warnings)
    if str(output) == "-":
        emit(dirty_list.text, None)
        return
    if output and art_output:
        _write_apart(dirty_list, output, art_output)
    elif output is not None:
        write_file(output, dirty_list.text)
    if output_format == "upstream":
        emit(upstream_text(reports, grammar), None)
    else:
        name = str(output) if output else None
        art_name = str(art_output) if art_output else None
        as_text = partial(list_text, output=name, art_output=art_name)
        as_json = partial(list_json, output=name, art_output=art_name)
        Printer(output_format).show(dirty_list, as_text, as_json)


def _write_apart(dirty_list: DirtyList, framework: Path, art: Path) -> None:
    if dirty_list.grammar is not Grammar.PATHS:
        raise UsageError(
            "--art-output needs the grammar paths: the ART module has a list of its own only from "
            "Android 15 QPR2, so give older releases the one list of -o"
        )
    parts = {framework: False, art: True}
    write_files(
        {
            path: dirty_list.text_of_part(art_module=part).encode("utf-8", "backslashreplace")
            for path, part in parts.items()
        }
    )
