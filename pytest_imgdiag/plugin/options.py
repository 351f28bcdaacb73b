"""The plugin's flags and ini keys.

PYTEST_DONT_REWRITE
"""

from datetime import date
from pathlib import Path

import pytest

from pytest_imgdiag.plugin.pytest_internals import uncoerced_ini
from pytest_imgdiag.workflows import flags
from pytest_imgdiag.workflows.flags import SELECTION_FLAGS, SOURCE_FLAGS, TARGET_FLAGS, Flag

# The keys of what an xdist controller gives its workers.
CHANNEL, WANTS_STEP_SUMMARY = "imgdiag_channel", "imgdiag_wants_step_summary"

RESULT_FLAGS = (
    flags.BASELINE,
    flags.HISTORY,
    Flag("record", "record", "Add the measurement to the history.", str, "RELEASE"),
    Flag("update", "update", "Tighten the threshold files to what was measured."),
    Flag("html", "html", "Write the report as HTML.", Path, "FILE"),
    Flag("json", "json", "Write the report as JSON.", Path, "FILE"),
    Flag("markdown", "markdown", "Write a summary as Markdown.", Path, "FILE"),
)
SHARD = Flag("shard", "shard", "Allow all rules to be deselected, since another job runs them.")
GATE_FLAGS = (flags.THRESHOLDS, *RESULT_FLAGS, SHARD)


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("imgdiag", "dirty pages of ART processes")
    for flag in (*TARGET_FLAGS, *GATE_FLAGS):
        option, key = f"--imgdiag-{flag.name}", key_of(flag)
        if flag.parse is None:
            group.addoption(option, action="store_true", default=None, help=flag.help)
            parser.addini(key, flag.help, type="bool", default=False)
        elif flag.repeatable:
            text = f"{flag.help} Repeatable."
            group.addoption(option, action="append", metavar=flag.metavar, help=text)
            parser.addini(key, f"{flag.help} One to a line.", type="linelist")
        else:
            group.addoption(option, metavar=flag.metavar, help=flag.help)
            parser.addini(key, flag.help)


def key_of(flag: Flag) -> str:
    """The ini key, which is also where pytest keeps the flag's value."""
    return f"imgdiag_{flag.name.replace('-', '_')}"


def is_typed(config: pytest.Config, flag: Flag) -> bool:
    return config.getoption(key_of(flag)) is not None


def ini_value(config: pytest.Config, flag: Flag) -> object:
    try:
        if flag.parse is None:
            return config.getini(key_of(flag))
        value = uncoerced_ini(config, key_of(flag))
        if not flag.repeatable:
            return _as_text(value, flag)
        values = value if isinstance(value, list) else _as_text(value, flag).strip().splitlines()
        return [_as_text(each, flag) for each in values]
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"imgdiag: {key_of(flag)}: {error}") from error


def _as_text(value: object, flag: Flag) -> str:
    """A TOML value as it would be typed after the flag."""
    if type(value) in (str, int, date) or (type(value) is float and flag.metavar == "SECONDS"):
        return str(value)
    # As a number, the release 14.10 would be 14.1.
    remedy = "; put it in quotes" if isinstance(value, float) else ""
    raise TypeError(f"expected {flag.metavar}, not the {type(value).__name__} {value!r}{remedy}")


def is_requested(config: pytest.Config) -> bool:
    """Whether the run has a target, or a flag that asks for a gate."""
    naming = (*SOURCE_FLAGS, *SELECTION_FLAGS)
    typed = any(is_typed(config, flag) for flag in (*naming, flags.THRESHOLDS, *RESULT_FLAGS))
    return typed or any(ini_value(config, flag) for flag in naming)
