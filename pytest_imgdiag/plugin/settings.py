"""What the flags and ini keys of a run add up to."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.plugin.options import GATE_FLAGS, RESULT_FLAGS, ini_value, is_typed, key_of
from pytest_imgdiag.plugin.threshold_paths import named_thresholds, thresholds_of_run
from pytest_imgdiag.workflows.flags import (
    DEFAULT_THRESHOLDS,
    SELECTION_FLAGS,
    SOURCE_FLAGS,
    TARGET_FLAGS,
    THRESHOLDS,
    TUNING_FLAGS,
    Flag,
)
from pytest_imgdiag.workflows.hooks import Hooks
from pytest_imgdiag.workflows.outputs import Outputs
from pytest_imgdiag.workflows.recording import check_recording
from pytest_imgdiag.workflows.targets import TargetOptions, parse_flags, parse_target

_PREFIX = "--imgdiag-"
FORMATS = ("html", "json", "markdown")
NEEDS_A_TARGET = (
    f"give {_PREFIX}pid, {_PREFIX}name, {_PREFIX}children-of, {_PREFIX}all or {_PREFIX}snapshot, "
    "or override the fixture imgdiag_target in a conftest.py that this run collects"
)
# With any of these, pytest runs no test.
LOOK_ONLY = (
    "collectonly",
    "setuponly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
    "cacheshow",
    "markers",
    "help",
    "version",
)


@dataclass(frozen=True)
class Settings:
    target: TargetOptions
    thresholds: tuple[Path, ...]
    update: bool
    shard: bool
    baseline: str | None = None
    history: Path | None = None
    record: str | None = None
    html: Path | None = None
    json: Path | None = None
    markdown: Path | None = None
    # The threshold files and folders among pytest's paths.
    named_thresholds: tuple[Path, ...] = ()
    # Whether the user typed what only a gate can answer. The ini file alone does not ask.
    asks_for_a_gate: bool = False

    @property
    def outputs(self) -> dict[str, Path]:
        """The files to write, by format."""
        return {name: path for name in FORMATS if (path := getattr(self, name))}

    def applied_to(self, options: TargetOptions) -> TargetOptions:
        """A fixture's options, with the run's hooks and with the flags that say how to capture."""
        given = {flag.field: getattr(self.target, flag.field) for flag in TUNING_FLAGS}
        return replace(options, hooks=self.target.hooks, **{k: v for k, v in given.items() if v})


def runs_tests(config: pytest.Config) -> bool:
    return not any(config.getoption(option, False) for option in LOOK_ONLY)


def read_settings(config: pytest.Config) -> Settings:
    given = {flag.field: _value(config, flag) for flag in (*TARGET_FLAGS, *GATE_FLAGS)}
    target = parse_target(given, hooks=Hooks(config.hook), flag_prefix=_PREFIX)
    if target.is_given:
        target.validate()
    return Settings(target, **parse_flags(GATE_FLAGS, given, _PREFIX))


def with_thresholds(settings: Settings, config: pytest.Config, has_fixture: bool) -> Settings:
    """The settings of a run whose target is known, checked as a whole."""
    has_target = settings.target.is_given or has_fixture
    named = named_thresholds(config, has_target)
    typed = [flag for flag in (*RESULT_FLAGS, THRESHOLDS) if is_typed(config, flag)]
    flagged = settings.thresholds if has_target or typed else ()
    is_named_by_hand = bool(named) and config.args_source is pytest.Config.ArgsSource.ARGS
    settings = replace(
        settings,
        thresholds=thresholds_of_run(config, flagged, has_target),
        named_thresholds=tuple(named),
        asks_for_a_gate=settings.target.is_given or bool(typed) or is_named_by_hand,
    )
    if not has_target and not settings.thresholds:
        if typed:
            raise UsageError(f"{_PREFIX}{typed[0].name} needs a target; {NEEDS_A_TARGET}")
        return settings
    if settings.record and not settings.history:
        raise UsageError(f"{_PREFIX}record needs {_PREFIX}history, the folder to record in")
    check_recording(settings.record, settings.baseline, _PREFIX)
    for name in ("update", "baseline"):
        if getattr(settings, name) and not settings.thresholds:
            raise UsageError(f"{_PREFIX}{name} needs threshold files; give {_PREFIX}thresholds")
    return settings


def outputs_of(config: pytest.Config) -> Outputs:
    """Found without parsing any flag, so that a bad one leaves no stale result either."""
    flags = (flag for flag in (*TARGET_FLAGS, *GATE_FLAGS) if flag.parse is Path)
    given = {flag.name: _value(config, flag) for flag in flags}
    paths = {f"{_PREFIX}{name}": given[name] for name in FORMATS}
    if junit := config.getoption("xmlpath", None):
        paths["--junitxml"] = os.path.expanduser(os.path.expandvars(junit))
    flagged = [Path(path) for path in given["thresholds"] or () if path.strip()]
    usual_folder = config.rootpath / DEFAULT_THRESHOLDS
    return Outputs(
        paths,
        inputs=[*(given["snapshot"] or ()), given["image"], config.inipath],
        thresholds=[*thresholds_of_run(config, flagged, has_target=True), usual_folder],
        history=given["history"],
        step_summary=True,
    )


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
