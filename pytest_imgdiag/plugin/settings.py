"""What the flags and ini keys of a run add up to."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.plugin.options import (
    GATE_FLAGS,
    RESULT_FLAGS,
    THRESHOLDS,
    ini_value,
    is_typed,
    key_of,
)
from pytest_imgdiag.workflows.flags import SELECTION_FLAGS, SOURCE_FLAGS, TARGET_FLAGS, Flag
from pytest_imgdiag.workflows.gate import DEFAULT_THRESHOLDS
from pytest_imgdiag.workflows.hooks import Hooks
from pytest_imgdiag.workflows.targets import TargetOptions, parse_flags, parse_target

_PREFIX = "--imgdiag-"


@dataclass(frozen=True)
class Settings:
    target: TargetOptions
    thresholds: tuple[Path, ...]
    update: bool
    baseline: str | None = None
    history: Path | None = None
    record: str | None = None
    html: Path | None = None
    json: Path | None = None
    markdown: Path | None = None

    @property
    def outputs(self) -> dict[str, Path]:
        """The files to write, by format."""
        paths = {"html": self.html, "json": self.json, "markdown": self.markdown}
        return {output_format: path for output_format, path in paths.items() if path}


def read_settings(config: pytest.Config) -> Settings:
    given = {flag.field: _value(config, flag) for flag in (*TARGET_FLAGS, *GATE_FLAGS)}
    target = parse_target(given, hooks=Hooks(config.hook), flag_prefix=_PREFIX)
    values = parse_flags(GATE_FLAGS, given, _PREFIX)
    if target.is_given:
        target.validate()
        values["thresholds"] = values["thresholds"] or _default_thresholds(config)
    elif not values["thresholds"]:
        typed = next((flag for flag in RESULT_FLAGS if is_typed(config, flag)), THRESHOLDS)
        raise UsageError(f"{_PREFIX}{typed.name} needs a target, such as {_PREFIX}pid=PID")
    settings = Settings(target, **values)
    if settings.record and not settings.history:
        raise UsageError(f"{_PREFIX}record needs {_PREFIX}history, the folder to record in")
    for name in ("update", "baseline"):
        if getattr(settings, name) and not settings.thresholds:
            raise UsageError(f"{_PREFIX}{name} needs threshold files; give {_PREFIX}thresholds")
    return settings


def _value(config: pytest.Config, flag: Flag) -> Any:
    """A flag's text or texts. Paths start at the ini file, or where the flag was typed."""
    # A typed source or selection replaces the ini file's, where another key would add to it.
    rivals = next((group for group in (SOURCE_FLAGS, SELECTION_FLAGS) if flag in group), (flag,))
    value: Any
    if any(is_typed(config, rival) for rival in rivals):
        value, folder = config.getoption(key_of(flag)), config.invocation_params.dir
    else:
        value = ini_value(config, flag) or None
        folder = config.inipath.parent if config.inipath else config.invocation_params.dir
    if flag.parse is not Path or value is None:
        return value
    if flag.repeatable:
        return [_absolute(text, folder) for text in value]
    return _absolute(value, folder)


def _absolute(text: str, folder: Path) -> str:
    # No shell expands the ~ of --flag=~/file.
    return os.path.join(folder, os.path.expanduser(text)) if text.strip() else text


def _default_thresholds(config: pytest.Config) -> tuple[Path, ...]:
    here = config.invocation_params.dir
    named = [here / argument.partition("::")[0] for argument in config.args]
    candidates = [
        *(folder for path in named for folder in (path, path.parent)),
        config.rootpath / DEFAULT_THRESHOLDS,
        # "--flag PATH" with a space can make pytest take another rootdir.
        here / DEFAULT_THRESHOLDS,
    ]
    found = [path for path in candidates if path.name == DEFAULT_THRESHOLDS and path.is_dir()]
    return tuple(found[:1])
