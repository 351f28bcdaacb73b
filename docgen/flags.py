"""The reference of the command line's commands and flags, and of pytest's."""

from collections.abc import Iterable, Iterator

import click

from docgen.markdown import code, paragraphs, table
from pytest_imgdiag.cli.main import main
from pytest_imgdiag.plugin.options import GATE_FLAGS, key_of
from pytest_imgdiag.workflows.flags import TARGET_FLAGS

_TARGET = {f"--{flag.name}" for flag in TARGET_FLAGS} | {"--plugin"}
# The page explains these once, so a command that has them shows them only in its usage.
_USUAL_HELP = ("What to print.", "Write to this file instead of standard output.")


def _leaves(command: click.Command, context: click.Context) -> Iterator[click.Context]:
    """Yield a context for each command that can be run, in the order of ``--help``."""
    if not isinstance(command, click.Group):
        yield context
        return
    for name in command.list_commands(context):
        inner = command.get_command(context, name)
        assert inner
        yield from _leaves(inner, click.Context(inner, context, name))


def _commands() -> list[click.Context]:
    return list(_leaves(main, click.Context(main, info_name="imgdiag")))


def _options(context: click.Context) -> list[click.Option]:
    return [each for each in context.command.params if isinstance(each, click.Option)]


def _flag_table(context: click.Context, options: Iterable[click.Option]) -> str:
    records = filter(None, (option.get_help_record(context) for option in options))
    return table(("Flag", "Meaning"), ((code(flag), _escaped(text)) for flag, text in records))


def _escaped(text: str) -> str:
    return text.replace("*", r"\*").replace("<", r"\<")


def target_flags() -> str:
    context = next(each for each in _commands() if each.info_name == "report")
    return _flag_table(context, (each for each in _options(context) if each.opts[0] in _TARGET))


def commands() -> str:
    return "\n\n".join(part for context in _commands() for part in _command(context))


def _command(context: click.Context) -> Iterator[str]:
    options = _options(context)
    takes_target = {option.opts[0] for option in options} >= _TARGET
    usual = [option for option in options if option.help in _USUAL_HELP]
    own = [o for o in options if o not in usual and not (takes_target and o.opts[0] in _TARGET)]
    usage = [context.command_path, *["[FLAGS]"] * bool(own), *map(_usage, usual)]
    usage += [*["TARGET"] * takes_target, *context.command.collect_usage_pieces(context)[1:]]
    yield f"### {context.command_path}"
    yield "    " + " ".join(usage)
    yield _escaped(paragraphs(context.command.help))
    if own:
        yield _flag_table(context, own)


def _usage(option: click.Option) -> str:
    value = "|".join(option.type.choices) if isinstance(option.type, click.Choice) else "FILE"
    return f"[{option.opts[0]} {value}]"


def upstream_flags() -> str:
    context = click.Context(main)
    return _flag_table(context, (each for each in _options(context) if each.name != "version"))


def pytest_flags() -> str:
    targets = code(*(f"--imgdiag-{flag.name}" for flag in TARGET_FLAGS))
    rows = (
        (
            code(f"--imgdiag-{flag.name}" + (f"={flag.metavar}" if flag.parse else "")),
            _escaped(flag.help) + " Repeatable." * flag.repeatable,
        )
        for flag in GATE_FLAGS
    )
    return (
        f"These mean the same as the [target flags](command-line.md#target): {targets}.\n\n"
        f"The other flags control the gate:\n\n{table(('Flag', 'Meaning'), rows)}"
    )


def ini_keys() -> str:
    return f"Each flag has an ini key: {code(*map(key_of, (*TARGET_FLAGS, *GATE_FLAGS)))}."
