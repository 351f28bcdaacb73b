"""``imgdiag budgets``: write, ratchet and check threshold files."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.authoring.lint import ERROR, Problem, lint
from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.budgets.rules import Thresholds
from pytest_imgdiag.cli.output import emit, format_option, output_option, warn
from pytest_imgdiag.cli.target_options import target_options
from pytest_imgdiag.errors import EXIT_BAD_INPUT, UsageError
from pytest_imgdiag.files import is_stream
from pytest_imgdiag.reports.wording import describe_problems
from pytest_imgdiag.text import counted
from pytest_imgdiag.workflows.budgeting import images_of, take_runs, tighten
from pytest_imgdiag.workflows.flags import DEFAULT_THRESHOLDS
from pytest_imgdiag.workflows.targets import TargetOptions

_runs_option = click.option(
    "--runs",
    type=click.IntRange(1, 100),
    default=1,
    help="Capture the live processes this many times, two seconds apart.",
)


def _files_options(command: Callable[..., Any]) -> Callable[..., Any]:
    with_flag = click.option(
        "--thresholds", "paths", multiple=True, metavar="PATH", help="The same as FILES."
    )(command)
    return click.argument("files", nargs=-1)(with_flag)


def _load(paths: tuple[str, ...], target: TargetOptions) -> Thresholds:
    if not all(paths) or not (paths or Path(DEFAULT_THRESHOLDS).is_dir()):
        raise UsageError("name a threshold file, or a folder of them")
    extra_metrics = None if target.hooks.adds_metrics else ()
    return load_thresholds(*paths or [DEFAULT_THRESHOLDS], extra_metrics=extra_metrics)


def _has_content(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0


@click.group("budgets")
def command() -> None:
    """Write, ratchet and check threshold files."""


@command.command("init")
@target_options
@_runs_option
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@output_option
def init_command(target: TargetOptions, runs: int, force: bool, output: Path | None) -> None:
    """Write a threshold file that healthy processes pass.

    Give several runs, as processes of one name or as snapshots, to cover more of what varies.
    """
    if output and not force and not is_stream(output) and _has_content(output):
        raise UsageError(f"{output} exists; replace it with --force, or use `budgets tighten`")
    reports = take_runs(target, runs)
    warn(dict.fromkeys(problem for report in reports for problem in describe_problems(report)))
    emit(draft_thresholds(reports), output)


@command.command("tighten")
@_files_options
@target_options
@_runs_option
@click.option("--allow-raise", is_flag=True, help="Also raise the limits that are exceeded.")
@format_option("text", "json")
@output_option
def tighten_command(
    files: tuple[str, ...],
    paths: tuple[str, ...],
    target: TargetOptions,
    runs: int,
    allow_raise: bool,
    output_format: str,
    output: Path | None,
) -> None:
    """Lower the limits in FILES (by default thresholds/) to what the processes need."""
    thresholds = _load(files + paths, target)
    reports = take_runs(target, runs) if thresholds.needs_process else []
    warn(dict.fromkeys(problem for report in reports for problem in describe_problems(report)))
    adjustments = tighten(thresholds, reports, allow_raise=allow_raise)
    if output_format == "json":
        changes = [adjustment.to_json() for adjustment in adjustments]
        emit(json.dumps({"schema": 1, "adjustments": changes}, indent=2), output)
    else:
        emit("\n".join(map(str, adjustments)) or "no limit to tighten", output)


@command.command("lint")
@_files_options
@target_options
@format_option("text", "json")
@output_option
def lint_command(
    files: tuple[str, ...],
    paths: tuple[str, ...],
    target: TargetOptions,
    output_format: str,
    output: Path | None,
) -> None:
    """Check FILES (by default thresholds/), and with --image or a target the names in them."""
    thresholds = _load(files + paths, target)
    images = images_of(target)
    problems = lint(thresholds, images)
    if output_format == "json":
        document = {"schema": 1, "rules": len(thresholds.rules), "names_checked": bool(images)}
        emit(
            json.dumps({**document, "problems": [p._asdict() for p in problems]}, indent=2), output
        )
    else:
        emit("\n".join([*map(str, problems), _summary(thresholds, problems, bool(images))]), output)
    if any(problem.severity == ERROR for problem in problems):
        click.get_current_context().exit(EXIT_BAD_INPUT)


def _summary(thresholds: Thresholds, problems: list[Problem], names_checked: bool) -> str:
    size = f"{counted(len(thresholds.rules), 'rule')} in {counted(len(thresholds.files), 'file')}"
    unchecked = "" if names_checked else "; give --image or a target to check the names too"
    return f"{size}, {counted(len(problems), 'problem')}{unchecked}"
