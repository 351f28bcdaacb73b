"""The root command. Subcommands are imported on use, which keeps start-up short."""

from importlib import import_module

import click

from pytest_imgdiag.errors import ImgdiagError

# Each is the attribute ``command`` of the module of that name in this package.
_COMMANDS = (
    "demo",
    "report",
    "check",
    "capture",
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
        module = import_module(f"{__package__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except ImgdiagError as error:
            click.echo(f"imgdiag: error: {error}", err=True)
            ctx.exit(error.exit_status)


@click.group(cls=_Imgdiag, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pytest-imgdiag")
def main() -> None:
    """Find and gate the boot image pages that Android processes dirty."""
