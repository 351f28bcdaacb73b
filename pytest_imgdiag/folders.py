"""Listing users' folders. What cannot be listed is an error, where ``glob`` would pass over it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from pytest_imgdiag.errors import BadFileError


def files_below(folder: Path) -> Iterator[Path]:
    """The files of a folder and then of its subfolders, through links, without hidden ones."""
    seen = set()
    for parent, folders, files in os.walk(folder, onerror=_refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _refuse(error: OSError) -> NoReturn:
    raise BadFileError(f"cannot read {error.filename}: {error.strerror}") from error
