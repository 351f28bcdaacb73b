"""The root command. Subcommands are imported on use, which keeps start-up short."""

import signal
from importlib import import_module
from typing import Any

import click

from pytest_imgdiag.cli.output import complain
from pytest_imgdiag.cli.upstream import run_as_upstream, upstream_options
from pytest_imgdiag.errors import EXIT_NOT_MEASURED, ImgdiagError
from pytest_imgdiag.workflows.termination import Terminated, interrupted_by_termination

# A shell reports a death by a signal as this plus its number. click's 1 would be "over budget".
_EXIT_SIGNALLED = 128

# Each is the attribute ``command`` of the module of that name in ``commands``.
_COMMANDS = (
    "demo",
    "report",
    "advise",
    "check",
    "capture",
    "trace",
    "doctor",
    "inspect",
    "budgets",
    "record",
    "history",
    "compare",
    "heap",
    "dirty-list",
    "dex",
)


class _Imgdiag(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__package__}.commands.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            with interrupted_by_termination():
                return super().invoke(ctx)
        except ImgdiagError as error:
            complain(error)
            ctx.exit(error.exit_status)
        except MemoryError:
            # Uncaught, Python's own 1 would read as "over budget".
            complain(ImgdiagError("out of memory; allow more, or give less at a time"))
            ctx.exit(EXIT_NOT_MEASURED)
        except KeyboardInterrupt as interruption:
            click.echo("imgdiag: interrupted", err=True)
            number = interruption.number if isinstance(interruption, Terminated) else signal.SIGINT
            ctx.exit(_EXIT_SIGNALLED + number)


@click.group(
    cls=_Imgdiag,
    invoke_without_command=True,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="pytest-imgdiag")
@upstream_options
@click.pass_context
def main(ctx: click.Context, /, **upstream: Any) -> None:
    """Find and gate the shared pages that Android processes dirty.

    Exit status: 0 done or within budget, 1 over budget, 2 bad usage or file, 3 could not measure.
    With no command, the options below stand in for ART's own imgdiag.
    """
    if ctx.invoked_subcommand is None:
        run_as_upstream(**upstream)
    elif any(upstream.values()):
        ctx.fail(f"the options of ART's imgdiag cannot go before {ctx.invoked_subcommand!r}")
