"""The options that several commands take."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from pytest_imgdiag.cli.guard import Command
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.workflows.flags import BASELINE, DEFAULT_THRESHOLDS, HISTORY, THRESHOLDS, Flag


def of_flag(flag: Flag, name: str = "", **differences: Any) -> Callable[[Command], Command]:
    """The option of a flag that pytest has too, passed as ``name`` or as the flag's field."""
    text = f"{flag.help} Repeatable." if flag.repeatable else flag.help
    option = partial(click.option, metavar=flag.metavar, multiple=flag.repeatable, help=text)
    return option(f"--{flag.name}", name or flag.field, is_flag=flag.parse is None, **differences)


thresholds = partial(of_flag, THRESHOLDS, "paths")
baseline = partial(of_flag, BASELINE)
history = partial(of_flag, HISTORY, type=Path)
ANY_PATH = click.Path(readable=False, path_type=Path)
_WRITTEN_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
written_file = partial(click.option, type=_WRITTEN_FILE)


def threshold_paths(paths: Sequence[str], remedy: str) -> Sequence[str]:
    """The paths that were given, or else the default folder."""
    if not all(paths) or not (paths or Path(DEFAULT_THRESHOLDS).is_dir()):
        raise UsageError(remedy)
    return paths or [DEFAULT_THRESHOLDS]
