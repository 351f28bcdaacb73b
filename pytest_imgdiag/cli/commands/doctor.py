"""``imgdiag doctor``: what can be measured on a target, and how to get the rest."""

import click

from pytest_imgdiag.cli.output import Printer, text_or_json
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.errors import EXIT_NOT_MEASURED
from pytest_imgdiag.tools.doctor import diagnose, diagnoses_json, render_text
from pytest_imgdiag.workflows.targets import TargetOptions


@click.command("doctor")
@target_options
@text_or_json
def command(target: TargetOptions, printer: Printer) -> None:
    """Say what can be measured on a target, and how to get the rest.

    Without a selection, one child of each zygote is tried.
    """
    diagnoses = diagnose(target)
    printer.show(diagnoses, render_text, diagnoses_json)
    if not all(diagnosis.can_measure for diagnosis in diagnoses):
        click.get_current_context().exit(EXIT_NOT_MEASURED)
