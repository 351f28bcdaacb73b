"""Tells ``Outputs`` which files a command line names."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import click

from pytest_imgdiag.workflows.file_kinds import SNAPSHOT, THRESHOLD_FILE
from pytest_imgdiag.workflows.flags import DEFAULT_THRESHOLDS
from pytest_imgdiag.workflows.outputs import Outputs

Command = TypeVar("Command", bound=Callable[..., Any])

_INPUT_FLAGS = ("--snapshot", "--image", "--hprof", "--profile", "--base-image", "--lint", "file")
_WRITES = {"capture": SNAPSHOT, "trace": SNAPSHOT, "init": THRESHOLD_FILE}
_READS_THRESHOLDS_BY_DEFAULT = ("check", "tighten", "lint")


class GateCommand(click.Command):
    """A command whose earlier results go even if its flags cannot be understood."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError:
            if set(args).isdisjoint(ctx.help_option_names):
                lenient = click.Context(
                    self, ctx.parent, resilient_parsing=True, ignore_unknown_options=True
                )
                super().parse_args(lenient, args)
                _outputs_of(lenient).discard_stale()
            raise

    def invoke(self, ctx: click.Context) -> Any:
        _outputs_of(ctx).discard_stale()
        return super().invoke(ctx)


def guarded(command: Command) -> Command:
    """Refuse to run ``command`` with an output that is an input, or another output."""

    @functools.wraps(command)
    def with_guard(*arguments: Any, **options: Any) -> Any:
        with _outputs_of(click.get_current_context()).guarding():
            return command(*arguments, **options)

    return cast("Command", with_guard)


def is_standard_output(output: Path) -> bool:
    return str(output) == "-"


def _outputs_of(ctx: click.Context) -> Outputs:
    given = {flag: ctx.params.get(p.name or "") for p in ctx.command.params for flag in p.opts}

    def values(*flags: str) -> list[Any]:
        found = [given[flag] for flag in flags if given.get(flag)]
        return [value for each in found for value in (each if isinstance(each, tuple) else [each])]

    thresholds = values("--thresholds", "files")
    if not thresholds and ctx.command.name in _READS_THRESHOLDS_BY_DEFAULT:
        thresholds = [DEFAULT_THRESHOLDS]
    output = given.get("--output")
    prints = output is None or is_standard_output(output)
    return Outputs(
        {
            "--junit": given.get("--junit"),
            "--save": given.get("--save"),
            **({"standard output": "/dev/stdout"} if prints else {"--output": output}),
        },
        inputs=values(*_INPUT_FLAGS),
        thresholds=thresholds,
        history=given.get("--history"),
        step_summary=isinstance(ctx.command, GateCommand),
        writes=_WRITES.get(ctx.command.name or ""),
    )
