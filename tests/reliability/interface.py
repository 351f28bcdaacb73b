"""Lists what programs rely on. ``python -m tests.reliability.interface`` prints a release's."""

import inspect

import click
import pytest

import pytest_imgdiag
from pytest_imgdiag.cli.main import main


def library():
    for name in pytest_imgdiag.__all__:
        value = getattr(pytest_imgdiag, name)
        yield from _signature(name, value)
        # Its own bases and the package's, since those of Python change with Python.
        for owner in getattr(value, "__mro__", ()):
            if owner.__module__.startswith("pytest_imgdiag"):
                yield f"{name} is {owner.__name__}"
                for member in {*vars(owner), *inspect.get_annotations(owner)}:
                    if not member.startswith("_"):
                        yield from _signature(f"{name}.{member}", getattr(value, member, None))


def _signature(name, value):
    yield name
    if inspect.isclass(value):
        value = value.__new__ if issubclass(value, tuple) else value.__init__
    if not (inspect.isfunction(value) and value.__module__.startswith("pytest_imgdiag")):
        return
    for position, parameter in enumerate(inspect.signature(value).parameters.values()):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
        yield f"{name}({place}: {parameter.name})"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}={parameter.default!r})"


def command_line(command=main, name="imgdiag"):
    yield name
    for option in command.params:
        for flag in option.opts if isinstance(option, click.Option) else ():
            yield f"{name} {flag}"
            yield from (f"{name} {flag} {each}" for each in getattr(option.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from command_line(command.get_command(context, word), f"{name} {word}")


def plugin(config):
    # pytest has no public list of its options and settings.
    parser = config._parser
    for option in parser.getgroup("imgdiag").options:
        yield from (f"pytest {flag}" for flag in option.names())
    yield from (f"setting {name}" for name in parser._inidict if "imgdiag" in name)
    for name, hook in vars(config.pluginmanager.hook).items():
        if "imgdiag" in name:
            yield from (f"hook {name}({argument})" for argument in hook.spec.argnames)


def interface(config):
    return {*library(), *command_line(), *plugin(config)}


if __name__ == "__main__":
    print(*sorted(interface(pytest.Config.fromdictargs({}, []))), sep="\n")
