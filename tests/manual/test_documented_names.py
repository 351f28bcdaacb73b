"""The names that the manual shows exist. They are what programs may rely on."""

import re

import click

import pytest_imgdiag
from docgen.pages import PAGES
from pytest_imgdiag.cli.main import main
from pytest_imgdiag.workflows.flags import TARGET_FLAGS

MANUAL = "\n".join(page.read_text() for page in PAGES)


def test_each_exported_name_is_documented_and_loads():
    for name in pytest_imgdiag.__all__:
        assert getattr(pytest_imgdiag, name).__name__ == name
        assert re.search(rf"(`|### ){name}\b", MANUAL), name


def test_errors_share_one_root():
    errors = [getattr(pytest_imgdiag, n) for n in pytest_imgdiag.__all__ if n.endswith("Error")]
    assert {issubclass(error, pytest_imgdiag.ImgdiagError) for error in errors} == {True}


def test_the_documented_command_lines_name_commands_and_flags_that_exist():
    blocks = "\n".join(re.findall(r"(?s)```(?:sh|text)\n(.*?)```", MANUAL))
    lines = re.findall(r"(?m)(?:^ {4,}(?:\$ )?|`)imgdiag ([a-z][^`|\n]*)", MANUAL)
    lines += re.findall(r"(?m)^ *(?:\$ )?imgdiag ([a-z][^|#\n]*)", blocks)
    assert len(lines) > 30
    for line in lines:
        command, words = main, line.partition(" -- ")[0].split()
        while isinstance(command, click.Group) and words and words[0][0].islower():
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"(?<!\S)--?[a-z][\w-]*", " ".join(words))) <= {*flags, "--help"}, (
            line
        )


def test_the_documented_pytest_flags_exist(pytestconfig):
    flags = set(re.findall(r"--imgdiag-[a-z][a-z-]*", MANUAL))
    assert len(flags) > 10
    for flag in flags | {f"--imgdiag-{flag.name}" for flag in TARGET_FLAGS}:
        assert flag[2:].replace("-", "_") in vars(pytestconfig.option), flag
