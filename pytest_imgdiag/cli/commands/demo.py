"""``imgdiag demo``: the gate on a bundled recording."""

import os
import shlex
from pathlib import Path

import click

from pytest_imgdiag.cli.output import emit, format_option, output_option
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.tools.demo import ACCEPTED, BUDGETS, FOLDER, TRACED, judge_demo
from pytest_imgdiag.workflows.accept_command import from_current_folder


@click.command("demo")
@format_option("text", "json", "markdown", "html")
@output_option
def command(output_format: str, output: Path | None) -> None:
    """Run the gate on a bundled recording, in which one process has regressed."""
    emit(_tour() if output_format == "text" else _rendered(output_format), output)


def _tour() -> str:
    failure = render("text", [], judge_demo(ACCEPTED).verdicts)
    # Short names fit the screen, and the commands are meant for a copy of the folder.
    for folder in (FOLDER, from_current_folder(FOLDER)):
        failure = failure.replace(f"{folder}{os.sep}", "")
    return (
        'Two children of a zygote, traced on ART 14: "good" passes, and "regressed" fails.\n'
        f"{failure}"
        "That failure is the regression being caught. Try it yourself:\n"
        f"  cp -r {shlex.quote(FOLDER.as_posix())} imgdiag-demo && cd imgdiag-demo\n"
        f"  pytest --imgdiag-snapshot={TRACED.name} --imgdiag-thresholds={ACCEPTED.name}"
    )


def _rendered(output_format: str) -> str:
    result = judge_demo(ACCEPTED, BUDGETS)
    assert result.report
    return render(output_format, [result.report], result.verdicts)
