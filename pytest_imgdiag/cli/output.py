"""``--format`` and ``-o``, as every command that prints takes them."""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

from pytest_imgdiag.cli.guard import Command, guarded, is_standard_output
from pytest_imgdiag.cli.options import main_output
from pytest_imgdiag.errors import BadFileError, ImgdiagError
from pytest_imgdiag.files import make_private, write_file
from pytest_imgdiag.text import printable

if TYPE_CHECKING:
    from pytest_imgdiag.budgets.verdict import Verdict
    from pytest_imgdiag.metrics.report import Report
    from pytest_imgdiag.stored import Json

T = TypeVar("T")

# As a shell reports a death by SIGPIPE. click's own 1 would read as "over budget".
_EXIT_CLOSED_PIPE = 141


def format_option(*formats: str) -> Callable[[Command], Command]:
    """Add ``--format``, passed as ``output_format``. The first format is the default."""
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(formats),
        default=formats[0],
        show_default=True,
        help="What to print.",
    )


def output_option(command: Command, writes: str | None = None) -> Command:
    """Add ``-o``, passed as ``output``, and keep it off the command's inputs."""
    text = "Write to this file instead of standard output."
    return main_output(help=text, writes=writes)(guarded(command))


class Printer(NamedTuple):
    """How and where a command prints its result."""

    output_format: str
    output: Path | None = None

    def show(
        self,
        result: T,
        as_text: Callable[[T], str],
        as_json: Callable[[T], Json],
        *,
        private: bool = False,
    ) -> None:
        is_json = self.output_format == "json"
        text = json.dumps(as_json(result), indent=2) if is_json else as_text(result)
        emit(text, self.output, private=private)


def text_or_json(command: Callable[..., None]) -> Callable[..., None]:
    """Add ``--format text|json`` and ``-o``, passed together as ``printer``."""

    @functools.wraps(command)
    def with_printer(output_format: str, output: Path | None, **options: Any) -> None:
        command(printer=Printer(output_format, output), **options)

    return format_option("text", "json")(output_option(with_printer))


def emit(text: str, output: Path | None, *, private: bool = False) -> None:
    """Print ``text``, or write it to ``output`` atomically.

    Give ``private`` for text that shows a process's memory, so that only the owner can read it.
    """
    if not text.endswith("\n"):
        text += "\n"
    if output is None or is_standard_output(output):
        print_bytes(text.encode("utf-8", "backslashreplace"), private=private)
    else:
        write_file(output, text, private=private)


def print_bytes(data: bytes, *, private: bool = False) -> None:
    if private:
        make_private(sys.stdout)
    try:
        click.echo(data, nl=False)
    except OSError as error:
        # Python flushes standard output once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise click.exceptions.Exit(_EXIT_CLOSED_PIPE) from error
        raise BadFileError(f"cannot write to standard output: {error.strerror}") from error


def complain(error: ImgdiagError) -> None:
    """Print an error on standard error. It may quote a target, so control characters are shown."""
    message = "\n".join(map(printable, str(error).split("\n")))
    click.echo(f"imgdiag: error: {message}", err=True)


def warn_of_problems(
    reports: Sequence[Report], output_format: str, verdicts: Sequence[Verdict] = ()
) -> None:
    """Print the warnings of reports and verdicts, if the format has no place for them."""
    if output_format in ("csv", "metrics", "upstream"):
        # Local, since every command loads this module and these load numpy.
        from pytest_imgdiag.reports.verdicts import warnings
        from pytest_imgdiag.reports.wording import describe_all_problems

        warn([*describe_all_problems(reports), *warnings(verdicts)])


def warn_of_runs(reports: Sequence[Report]) -> None:
    """Print the reports' warnings, each once however many runs share it."""
    # Local, since every command loads this module and that one loads numpy.
    from pytest_imgdiag.reports.wording import describe_problems

    warn(dict.fromkeys(problem for report in reports for problem in describe_problems(report)))


def warn(warnings: Iterable[str]) -> None:
    """Print warnings on standard error, where they cannot spoil JSON."""
    for warning in warnings:
        click.echo(f"imgdiag: warning: {printable(warning)}", err=True)
