"""The flags of TARGET, as every command that measures takes them."""

import functools
from collections.abc import Callable
from typing import Any

import click

from pytest_imgdiag.cli.guard import guarded
from pytest_imgdiag.cli.options import of_flag
from pytest_imgdiag.cli.plugins import load_hooks
from pytest_imgdiag.cli.progress import progress_bar
from pytest_imgdiag.workflows.flags import TARGET_FLAGS
from pytest_imgdiag.workflows.targets import parse_target


def target_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags of TARGET and ``--plugin``, passed together as ``target``."""

    # Guarded from here on, since plugins are inputs too.
    @guarded
    @functools.wraps(command)
    def with_target(*arguments: Any, plugins: tuple[str, ...], **options: Any) -> Any:
        given = {flag.field: options.pop(flag.field) for flag in TARGET_FLAGS}
        with progress_bar() as progress:
            target = parse_target(given, hooks=load_hooks(plugins), progress=progress)
            return command(*arguments, target=target, **options)

    decorated = click.option(
        "--plugin",
        "plugins",
        multiple=True,
        metavar="MODULE",
        help="Load this module's pytest_imgdiag_* hooks. Repeatable.",
    )(with_target)
    for flag in reversed(TARGET_FLAGS):
        decorated = of_flag(flag)(decorated)
    return decorated
