"""Finds the threshold files among the paths that pytest was given.

PYTEST_DONT_REWRITE
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from pytest_imgdiag.errors import ImgdiagError
from pytest_imgdiag.folders import files_below, is_yaml
from pytest_imgdiag.workflows.file_kinds import may_hold_rules
from pytest_imgdiag.workflows.flags import DEFAULT_THRESHOLDS


def thresholds_of_run(
    config: pytest.Config, flagged: Sequence[Path], has_target: bool
) -> tuple[Path, ...]:
    """Return the threshold paths in the flag and the arguments, or else the default folder."""
    named = named_thresholds(config, has_target)
    if not flagged:
        # A file of the usual folder is named to select its rules, which keep their meaning.
        named = [
            p.parent if p.is_file() and p.parent.name == DEFAULT_THRESHOLDS else p for p in named
        ]
    found = [*flagged, *named]
    if has_target:
        found = [*(found or _default_folder(config)), *_among_tests(config, found)]
    return tuple(dict.fromkeys(found))


def named_thresholds(config: pytest.Config, has_target: bool) -> list[Path]:
    """The paths that stand for threshold files and not for tests."""
    return [path for path in named_paths(config) if _is_thresholds(path, has_target)]


def collected_paths(config: pytest.Config) -> list[Path]:
    """Return the paths that pytest collects, from its arguments, ``testpaths`` or its default."""
    here = config.invocation_params.dir
    return [Path(os.path.abspath(here / arg.partition("::")[0])) for arg in config.args]


def named_paths(config: pytest.Config) -> list[Path]:
    """Return the collected paths, without those that are the whole project."""
    projects = (config.invocation_params.dir, config.rootpath)
    return [p for p in collected_paths(config) if p not in projects or p.name == DEFAULT_THRESHOLDS]


def _is_thresholds(path: Path, has_target: bool) -> bool:
    is_usual = DEFAULT_THRESHOLDS in (path.name, path.parent.name)
    files, has_tests = [], False
    try:
        for file in files_below(path) if path.is_dir() else filter(Path.exists, [path]):
            has_tests |= file.suffix == ".py" and file.name not in ("conftest.py", "__init__.py")
            if has_tests and not is_usual:
                return False
            files.append(file)
    except ImgdiagError:
        # Reading it as thresholds will say what is wrong with it.
        return is_usual or has_target
    if files == [path] and not is_yaml(path):
        # Editors add .txt to a name, and pytest would take that file for an empty doctest.
        return may_hold_rules(path)
    yaml_files = list(filter(is_yaml, files))
    if is_usual and not has_tests and (yaml_files or (has_target and path.is_dir())):
        return True
    # Other plugins collect YAML files too, by this prefix.
    holds_nothing_else = all(is_yaml(file) and not file.name.startswith("test") for file in files)
    return (has_target and holds_nothing_else and path.exists()) or any(
        map(may_hold_rules, yaml_files)
    )


def _among_tests(config: pytest.Config, found: Sequence[Path]) -> Iterator[Path]:
    """What a named folder of tests holds besides: threshold files, or the usual folder."""
    for folder in named_paths(config):
        if folder not in found and folder.is_dir():
            yield from filter(may_hold_rules, sorted(filter(is_yaml, folder.glob("[!.]*"))))
            usual = folder / DEFAULT_THRESHOLDS
            if usual.is_dir() and _is_thresholds(usual, has_target=False):
                yield usual


def _default_folder(config: pytest.Config) -> list[Path]:
    candidates = [
        *(path.parent for path in named_paths(config)),
        config.rootpath / DEFAULT_THRESHOLDS,
        # "--flag PATH" with a space can make pytest take another rootdir.
        config.invocation_params.dir / DEFAULT_THRESHOLDS,
    ]
    return [path for path in candidates if path.name == DEFAULT_THRESHOLDS and path.is_dir()][:1]
