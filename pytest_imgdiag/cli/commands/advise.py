"""``imgdiag advise``: what should change, and what that is worth."""

from functools import partial
from pathlib import Path

import click

from pytest_imgdiag.advice.actions import ActionKind
from pytest_imgdiag.cli.options import ANY_PATH, input_file
from pytest_imgdiag.cli.output import Printer, emit, format_option, output_option, warn
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.text import printable
from pytest_imgdiag.tools.advise import add_packing, advice_for, advice_json, advice_text
from pytest_imgdiag.workflows.attachment import open_reports
from pytest_imgdiag.workflows.targets import TargetOptions

_KIND_BY_LINE_FORMAT = {"preloaded-classes": ActionKind.PRELOAD, "profile": ActionKind.COMPILE}


@click.command("advise")
@target_options
@click.option("--detail", is_flag=True, help="List every action and line.")
@input_file(
    "--denylist",
    type=ANY_PATH,
    help="Never advise preloading the classes in this file, which has one on each line.",
)
@input_file(
    "--base-image", type=ANY_PATH, help="On Android 14, the same image built without a dirty list."
)
@format_option("text", "json", *_KIND_BY_LINE_FORMAT)
@output_option
def command(
    target: TargetOptions,
    detail: bool,
    denylist: Path | None,
    base_image: Path | None,
    output_format: str,
    output: Path | None,
) -> None:
    """List what to preload, compile, pack or change, by the memory that each gives back."""
    # The targets stay open while their jars are searched for the code to change.
    with open_reports(target) as reports:
        advice = advice_for(reports, denylist)
    if output_format not in _KIND_BY_LINE_FORMAT:
        add_packing(advice, reports, base_image, target.sysroot)
    warn(advice.warnings)
    if output_format in _KIND_BY_LINE_FORMAT:
        emit("\n".join(map(printable, advice.lines(_KIND_BY_LINE_FORMAT[output_format]))), output)
    else:
        as_text = partial(advice_text, detail=detail)
        Printer(output_format, output).show(advice, as_text, advice_json)
