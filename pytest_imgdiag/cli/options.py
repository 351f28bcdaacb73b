"""The options that several commands take."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from pytest_imgdiag.cli.guard import Command, FileArgument, FileOption, FileRole
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.workflows.flags import BASELINE, DEFAULT_THRESHOLDS, HISTORY, THRESHOLDS, Flag


def of_flag(flag: Flag, name: str = "", **differences: Any) -> Callable[[Command], Command]:
    """Add the option of a flag that pytest has too, passed as ``name`` or as the flag's field."""
    if flag.parse is Path:
        differences = {"cls": FileOption, "role": FileRole.INPUT, **differences}
    text = f"{flag.help} Repeatable." if flag.repeatable else flag.help
    option = partial(click.option, metavar=flag.metavar, multiple=flag.repeatable, help=text)
    return option(f"--{flag.name}", name or flag.field, is_flag=flag.parse is None, **differences)


thresholds = partial(of_flag, THRESHOLDS, "paths", role=FileRole.THRESHOLDS)
baseline = partial(of_flag, BASELINE)
history = partial(of_flag, HISTORY, type=Path, role=FileRole.HISTORY)
ANY_PATH = click.Path(readable=False, path_type=Path)
_WRITTEN_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
input_file = partial(click.option, cls=FileOption, role=FileRole.INPUT)
input_argument = partial(click.argument, cls=FileArgument, role=FileRole.INPUT)
written_file = partial(click.option, cls=FileOption, role=FileRole.OUTPUT, type=_WRITTEN_FILE)
main_output = partial(written_file, "-o", "--output", role=FileRole.MAIN_OUTPUT)


def threshold_paths(paths: Sequence[str], remedy: str) -> Sequence[str]:
    """Return the paths that were given, or else the default folder."""
    if not all(paths) or not (paths or Path(DEFAULT_THRESHOLDS).is_dir()):
        raise UsageError(remedy)
    return paths or [DEFAULT_THRESHOLDS]
