"""``imgdiag doctor``: what can be measured on a target, and how to get the rest."""

import json
from pathlib import Path

import click

from pytest_imgdiag.cli.options import written_file
from pytest_imgdiag.cli.output import Printer, text_or_json
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.errors import EXIT_NOT_MEASURED
from pytest_imgdiag.files import write_file
from pytest_imgdiag.tools.doctor.bug_report import diagnose_for_bug_report
from pytest_imgdiag.tools.doctor.checks import diagnoses_json, render_text
from pytest_imgdiag.tools.doctor.diagnosis import diagnose
from pytest_imgdiag.workflows.targets import TargetOptions


@click.command("doctor")
@target_options
@written_file("--save", help="Also write what a bug report needs. It holds no memory content.")
@text_or_json
def command(target: TargetOptions, save: Path | None, printer: Printer) -> None:
    """Say what can be measured on a target, and how to get the rest.

    If you select no process, it tries one child of each zygote.
    """
    if save is None:
        diagnoses = diagnose(target)
    else:
        diagnoses, bug_report = diagnose_for_bug_report(target)
        write_file(save, json.dumps(bug_report, indent=2) + "\n")
    printer.show(diagnoses, render_text, diagnoses_json)
    if not all(diagnosis.can_measure for diagnosis in diagnoses):
        click.get_current_context().exit(EXIT_NOT_MEASURED)
