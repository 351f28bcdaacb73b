"""``--format`` and ``-o``, as every command that prints takes them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from pytest_imgdiag.files import write_file
from pytest_imgdiag.text import printable

Command = TypeVar("Command", bound=Callable[..., Any])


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


def output_option(command: Command) -> Command:
    """Add ``-o``, passed as ``output``."""
    return click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, readable=False, path_type=Path),
        help="Write to this file instead of standard output.",
    )(command)


def emit(text: str, output: Path | None) -> None:
    """Print ``text``, or write it to ``output`` atomically."""
    if not text.endswith("\n"):
        text += "\n"
    if output is None or str(output) == "-":
        click.echo(text.encode("utf-8", "backslashreplace"), nl=False)
    else:
        write_file(output, text)


def warn(warnings: Iterable[str]) -> None:
    """Print warnings on standard error, where they cannot spoil JSON."""
    for warning in warnings:
        click.echo(f"imgdiag: warning: {printable(warning)}", err=True)
