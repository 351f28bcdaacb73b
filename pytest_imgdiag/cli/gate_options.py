"""``--thresholds`` and ``--history``, as the commands that judge or record take them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.workflows.flags import DEFAULT_THRESHOLDS

thresholds_option = partial(click.option, "--thresholds", "paths", multiple=True, metavar="PATH")
history_option = partial(
    click.option, "--history", type=Path, metavar="DIR", help="The folder of recorded releases."
)


def threshold_paths(paths: Sequence[str], remedy: str) -> Sequence[str]:
    """The paths that were given, or else the default folder."""
    if not all(paths) or not (paths or Path(DEFAULT_THRESHOLDS).is_dir()):
        raise UsageError(remedy)
    return paths or [DEFAULT_THRESHOLDS]
