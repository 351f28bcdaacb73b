"""``imgdiag doctor``: what can be measured on a target, and how to get the rest."""

from pathlib import Path

import click

from pytest_imgdiag.cli.output import emit, format_option, output_option
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.errors import EXIT_NOT_MEASURED
from pytest_imgdiag.tools.doctor import diagnose, render_json, render_text
from pytest_imgdiag.workflows.targets import TargetOptions


@click.command("doctor")
@target_options
@format_option("text", "json")
@output_option
def command(target: TargetOptions, output_format: str, output: Path | None) -> None:
    """Say what can be measured on a target, and how to get the rest.

    Without a selection, one child of each zygote is tried.
    """
    diagnoses = diagnose(target)
    emit((render_json if output_format == "json" else render_text)(diagnoses), output)
    if not all(diagnosis.can_measure for diagnosis in diagnoses):
        click.get_current_context().exit(EXIT_NOT_MEASURED)
