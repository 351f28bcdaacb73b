"""The names that the manual shows exist. They are what programs may rely on."""

import inspect
import re
from pathlib import Path

import click
import pytest

import pytest_imgdiag
from pytest_imgdiag.cli.main import main
from pytest_imgdiag.tools.demo import SNAPSHOT
from pytest_imgdiag.workflows import hookspecs
from pytest_imgdiag.workflows.flags import TARGET_FLAGS

ROOT = Path(__file__).parents[2]
MANUAL = "\n".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
LIBRARY = (ROOT / "docs/reference/library.md").read_text()


def rows(heading):
    """Return the first cell and the rest of each row of the table with this first heading."""
    table = LIBRARY.partition(f"\n| {heading} |")[2].partition("\n\n")[0]
    found = re.findall(r"(?m)^\| (`.*?`) \| (.*)", table)
    assert found
    return found


def calls(text):
    return re.findall(r"`(\w+)\((.*?)\)`", text)


def members(kind):
    return {*dir(kind), *(name for base in kind.__mro__ for name in inspect.get_annotations(base))}


def test_each_exported_name_is_documented_and_loads():
    for name in pytest_imgdiag.__all__:
        assert getattr(pytest_imgdiag, name).__name__ == name
        assert re.search(rf"`{name}\b", MANUAL), name


@pytest.mark.parametrize(("heading", "home"), [("Function", pytest_imgdiag), ("Hook", hookspecs)])
def test_functions_and_hooks_take_the_documented_arguments(heading, home):
    for name, arguments in (call for first, _ in rows(heading) for call in calls(first)):
        parameters = list(inspect.signature(getattr(home, name)).parameters)
        positional, _, keywords = re.sub(r"=[^,]*", "", arguments).partition("*,")
        in_order = re.findall(r"\w+", positional)
        assert parameters[: len(in_order)] == in_order
        assert set(re.findall(r"\w+", keywords)) <= set(parameters)


def test_types_have_the_documented_members():
    with pytest_imgdiag.attach(snapshot=SNAPSHOT) as target:
        # These set some of their members when they are made.
        made = [target.report().processes[0], pytest_imgdiag.load_history("absent")]
        made.append(pytest_imgdiag.Baseline("1", []))
    for first, text in rows("Type"):
        kind = getattr(pytest_imgdiag, first.strip("`"))
        known = members(kind).union(*(dir(each) for each in made if isinstance(each, kind)))
        named = set(re.findall(r"`(\w+)(?:\(.*?\))?`", text)) - set(pytest_imgdiag.__all__)
        # Some rows also speak of Python's words, or of the fixture or method that gives the type.
        others = {"with", "None", "imgdiag", "imgdiag_dex", "trace"} - known
        assert named - known - others == set(), first


def test_errors_share_one_root():
    for first, _ in rows("Error"):
        assert issubclass(getattr(pytest_imgdiag, first.strip("`")), pytest_imgdiag.ImgdiagError)


def test_the_documented_command_lines_name_commands_and_flags_that_exist():
    lines = re.findall(r"(?m)(?:^ {4,}(?:\$ )?|`)imgdiag ([a-z][^`|\n]*)", MANUAL)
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
