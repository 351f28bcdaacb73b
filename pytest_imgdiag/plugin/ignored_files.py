"""The threshold files that pytest's collection met, and that the run did not read."""

import os
from collections.abc import Mapping
from pathlib import Path

import pytest

from pytest_imgdiag.budgets.rules import ThresholdFile
from pytest_imgdiag.folders import is_yaml
from pytest_imgdiag.plugin.options import ini_value, is_typed
from pytest_imgdiag.plugin.threshold_paths import collected_paths, named_paths
from pytest_imgdiag.workflows.file_kinds import may_hold_rules
from pytest_imgdiag.workflows.flags import DEFAULT_THRESHOLDS, THRESHOLDS

_MOST_NAMED = 5


def ignored_files(
    config: pytest.Config, met: Mapping[Path, bool], files: list[ThresholdFile]
) -> tuple[list[str], list[str]]:
    """Notes, and problems where the user must have meant the files to be judged.

    ``met`` says of each file whether something collects it, and ``files`` were read.
    """
    read = {path for file in files for path in (file.path.resolve(), *file.bases)}
    used = {path for path in met if met[path] or (is_yaml(path) and path.resolve() in read)}
    roots = set(collected_paths(config))
    unread = [
        path
        for path in filter(is_yaml, met)
        if not (path in used or path.name.startswith(".") or roots.isdisjoint(path.parents))
    ]
    conftests = [path for path in met if path.name == "conftest.py"]
    busy = {folder for path in (*used, *conftests) for folder in path.parents}
    idle = set(named_paths(config)) - busy
    meant = [
        path
        for path in unread
        if not idle.isdisjoint(path.parents) or (not files and _is_in_usual_folder(config, path))
    ]
    # Whoever gives the flag has chosen among the files.
    has_chosen = is_typed(config, THRESHOLDS) or ini_value(config, THRESHOLDS)
    others = [] if has_chosen else [p for p in unread if p not in meant and may_hold_rules(p)]
    notes = _described(config, others)
    if not meant and config.args_source is pytest.Config.ArgsSource.ARGS:
        names = sorted(_spelled(config, path) for path in idle if path.is_dir())
        notes += [f"{name} holds no test and no .yaml or .yml file" for name in names]
    return notes, _described(config, meant)


def _is_in_usual_folder(config: pytest.Config, path: Path) -> bool:
    return DEFAULT_THRESHOLDS in Path(os.path.relpath(path, config.rootpath)).parts


def _spelled(config: pytest.Config, path: Path) -> str:
    return os.path.relpath(path, config.invocation_params.dir)


def _described(config: pytest.Config, paths: list[Path]) -> list[str]:
    names = [_spelled(config, path) for path in paths[:_MOST_NAMED]]
    more = f" and {len(paths) - len(names):,} more" if len(names) < len(paths) else ""
    remedy = "to judge by a file or folder, give --imgdiag-thresholds"
    return [f"not read as threshold files: {', '.join(names)}{more}; {remedy}"] if paths else []
