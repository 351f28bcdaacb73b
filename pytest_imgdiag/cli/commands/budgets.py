"""``imgdiag budgets``: write, ratchet and check threshold files."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.linting.lint import ERROR, Problem, lint
from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.budgets.rules import Thresholds
from pytest_imgdiag.budgets.verdict import exit_status
from pytest_imgdiag.cli import options
from pytest_imgdiag.cli.guard import FileRole
from pytest_imgdiag.cli.output import Printer, emit, output_option, text_or_json, warn_of_runs
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.errors import EXIT_BAD_INPUT, UsageError
from pytest_imgdiag.files import is_stream
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.text import counted, printable
from pytest_imgdiag.workflows.budgeting import accept, images_of, objections, take_runs, tighten
from pytest_imgdiag.workflows.file_kinds import THRESHOLD_FILE
from pytest_imgdiag.workflows.locked_thresholds import locked_thresholds
from pytest_imgdiag.workflows.targets import TargetOptions

_runs_option = click.option(
    "--runs",
    type=click.IntRange(1, 100),
    default=1,
    help="Capture the live processes this many times, two seconds apart.",
)
_files_argument = options.input_argument("files", nargs=-1, role=FileRole.THRESHOLDS)
_thresholds_option = options.thresholds(help="The same as FILES.")


def _paths(given: tuple[str, ...]) -> Sequence[str]:
    return options.threshold_paths(given, "name a threshold file, or a folder of them")


def _load(paths: tuple[str, ...], target: TargetOptions) -> Thresholds:
    return load_thresholds(*_paths(paths), extra_metrics=target.hooks.extra_metrics)


def _runs_for(thresholds: Thresholds, target: TargetOptions, runs: int) -> list[Report]:
    reports = take_runs(target.aged(thresholds.min_age), runs) if thresholds.needs_process else []
    warn_of_runs(reports)
    return reports


def _has_content(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0


@click.group("budgets")
def command() -> None:
    """Write, update and validate threshold files."""


@command.command("init")
@target_options
@_runs_option
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@partial(output_option, writes=THRESHOLD_FILE)
def init_command(target: TargetOptions, runs: int, force: bool, output: Path | None) -> None:
    """Write a threshold file from healthy processes.

    Runs differ a little, so repeat --snapshot for three runs, each from its own boot.
    """
    if output and not force and not is_stream(output) and _has_content(output):
        raise UsageError(f"{output} exists; replace it with --force, or use `budgets accept`")
    reports = take_runs(target, runs)
    warn_of_runs(reports)
    of_sweep = any(report.is_from_sweep for report in reports)
    emit(draft_thresholds(reports, of_sweep=of_sweep), output)
    if output and not is_stream(output):
        click.echo(f"Wrote {printable(str(output))}", err=True)


@command.command("tighten")
@_files_argument
@_thresholds_option
@target_options
@_runs_option
@click.option("--allow-raise", is_flag=True, help="Also raise the limits that are exceeded.")
@text_or_json
def tighten_command(
    files: tuple[str, ...],
    paths: tuple[str, ...],
    target: TargetOptions,
    runs: int,
    allow_raise: bool,
    printer: Printer,
) -> None:
    """Lower the limits in FILES (by default thresholds/), and drop entries that no longer occur."""
    thresholds = _load(files + paths, target)
    reports = _runs_for(thresholds, target, runs)
    with locked_thresholds(_paths(files + paths)) as current:
        tightened = tighten(current, reports, allow_raise=allow_raise)
    printer.show(
        tightened,
        lambda changes: "\n".join(changes.lines()) or "no limit to tighten",
        lambda changes: {"schema": 1, **changes.to_json()},
    )


@command.command("accept")
@_files_argument
@_thresholds_option
@target_options
@_runs_option
@click.option("--reason", required=True, help="Why the writes are wanted. Each new entry keeps it.")
@text_or_json
def accept_command(
    files: tuple[str, ...],
    paths: tuple[str, ...],
    target: TargetOptions,
    runs: int,
    reason: str,
    printer: Printer,
) -> None:
    """Add the new writes to FILES (by default thresholds/), and raise the exceeded limits."""
    thresholds = _load(files + paths, target)
    reports = _runs_for(thresholds, target, runs)
    with locked_thresholds(_paths(files + paths)) as current:
        acceptance = accept(current, reports, reason)
        left = objections(_load(files + paths, target), reports)
    lines = list(acceptance.lines())
    lines += [f"{printable(verdict.location)}: still fails: {verdict.headline}" for verdict in left]
    document = acceptance.to_json()
    printer.show(
        left,
        lambda _: "\n".join(lines) or "nothing is new",
        lambda _: {"schema": 1, **document, "failing": [verdict.to_json() for verdict in left]},
    )
    click.get_current_context().exit(exit_status(left))


@command.command("lint")
@_files_argument
@_thresholds_option
@target_options
@text_or_json
def lint_command(
    files: tuple[str, ...], paths: tuple[str, ...], target: TargetOptions, printer: Printer
) -> None:
    """Validate FILES (by default thresholds/).

    With --image or a target, it also checks that each class and field in them exists.
    """
    thresholds = _load(files + paths, target)
    images = images_of(target)
    problems = lint(thresholds, images)
    document = {"schema": 1, "rules": len(thresholds.rules), "names_checked": bool(images)}
    printer.show(
        problems,
        lambda found: "\n".join([*map(str, found), _summary(thresholds, found, bool(images))]),
        lambda found: {**document, "problems": [problem._asdict() for problem in found]},
    )
    if any(problem.severity == ERROR for problem in problems):
        click.get_current_context().exit(EXIT_BAD_INPUT)


def _summary(thresholds: Thresholds, problems: list[Problem], names_checked: bool) -> str:
    size = f"{counted(len(thresholds.rules), 'rule')} in {counted(len(thresholds.files), 'file')}"
    unchecked = "" if names_checked else "; give --image or a target to check the names too"
    return f"{size}, {counted(len(problems), 'problem')}{unchecked}"
