"""Lets each command declare its files, so that ``Outputs`` can keep them from clashing."""

import functools
from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path
from typing import Any, TypeVar, cast

import click

from pytest_imgdiag.workflows.outputs import Outputs

Command = TypeVar("Command", bound=Callable[..., Any])


class FileRole(Enum):
    """What a command does with the file or folder that a parameter names."""

    INPUT = auto()
    THRESHOLDS = auto()
    HISTORY = auto()
    OUTPUT = auto()
    # The command prints this output if the parameter is left out, or is "-".
    MAIN_OUTPUT = auto()


class FileParameter(click.Parameter):
    """A parameter that names files.

    ``writes`` is given for an output that other commands take as input, such as a snapshot. Only
    such an output may replace an existing file of that kind.
    """

    def __init__(
        self, *arguments: Any, role: FileRole, writes: str | None = None, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self.role, self.writes = role, writes


class FileOption(FileParameter, click.Option):
    pass


class FileArgument(FileParameter, click.Argument):
    pass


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
    declared = [each for each in ctx.command.params if isinstance(each, FileParameter)]

    def given(role: FileRole) -> list[tuple[str, Any]]:
        """Return each path that was given for a role, with its flag."""
        values = [(p.opts[-1], ctx.params.get(p.name or "")) for p in declared if p.role is role]
        return [
            (flag, path)
            for flag, value in values
            for path in (value if isinstance(value, tuple) else [value])
            if path
        ]

    def paths(role: FileRole) -> list[Any]:
        return [path for _, path in given(role)]

    main = {
        flag: path for flag, path in given(FileRole.MAIN_OUTPUT) if not is_standard_output(path)
    }
    return Outputs(
        dict(given(FileRole.OUTPUT)) | (main or {"standard output": "/dev/stdout"}),
        inputs=paths(FileRole.INPUT),
        thresholds=paths(FileRole.THRESHOLDS),
        history=next(iter(paths(FileRole.HISTORY)), None),
        step_summary=isinstance(ctx.command, GateCommand),
        writes=next((each.writes for each in declared if each.writes), None),
    )
