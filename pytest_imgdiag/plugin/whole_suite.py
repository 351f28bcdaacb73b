"""Finds out whether a run collects every test of its project.

``--imgdiag-update`` may lower limits only then, since any other test may have written more.
"""

import os
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path

import pytest

from pytest_imgdiag.folders import is_yaml
from pytest_imgdiag.plugin.threshold_paths import collected_paths


def why_not_all_collected(config: pytest.Config, modules: Mapping[Path, bool]) -> str | None:
    """Say which tests pytest did not collect, or return ``None`` if it collected all.

    ``modules`` says of each file that pytest collected whether that succeeded.
    """
    if config.getoption("lf", False):
        return "--lf leaves tests out"
    for argument in config.args:
        file, is_an_id, _ = argument.partition("::")
        if is_an_id and not is_yaml(Path(file)):
            return f"{argument} names only a part of its file"
    missed = [path for path, succeeded in modules.items() if not succeeded]
    folders = _test_folders(config)
    is_whole = all(not set(collected_paths(config)).isdisjoint([f, *f.parents]) for f in folders)
    if not is_whole or config.getoption("ignore") or config.getoption("ignore_glob"):
        files = (file for folder in folders for file in _test_files(config, folder))
        missed += [file for file in files if file not in modules]
    return f"the tests in {os.path.relpath(missed[0])} did not run" if missed else None


def _test_folders(config: pytest.Config) -> list[Path]:
    """Return where plain ``pytest`` looks for tests."""
    root = config.rootpath
    patterns = (os.path.relpath(root / each, root) for each in config.getini("testpaths"))
    found = [path for each in patterns for path in ([root] if each == "." else root.glob(each))]
    return found or [root]


def _test_files(config: pytest.Config, top: Path) -> Iterator[Path]:
    """List the files that pytest takes for tests, by ``python_files`` and ``norecursedirs``."""

    def matches(path: Path, key: str) -> bool:
        # As in pytest, a pattern with a slash is for the end of the whole path.
        return any(
            fnmatch(str(path), os.path.join("*", each)) if "/" in each else fnmatch(path.name, each)
            for each in config.getini(key)
        )

    if top.is_file():
        yield top
    for parent, folders, names in os.walk(top):
        if "pyvenv.cfg" in names or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = sorted(f for f in folders if not matches(Path(parent, f), "norecursedirs"))
        files = (Path(parent, name) for name in sorted(names) if name.endswith(".py"))
        yield from (file for file in files if matches(file, "python_files"))
