"""Keeps devices' images, vdex files and jars on the host, each named by its checksum."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from pytest_imgdiag.art.loading.file_source import MAX_FILE_SIZE
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import read_file, write_file


def checksum_of(content: bytes) -> str:
    # The strongest that Android 7 can compute.
    return hashlib.sha1(content, usedforsecurity=False).hexdigest()


def load(checksum: str) -> bytes | None:
    """The content with that checksum. An entry that is damaged counts as absent."""
    try:
        content = read_file(_entry(checksum), limit=MAX_FILE_SIZE)
    except BadFileError:
        return None
    return content if checksum_of(content) == checksum else None


def store(checksum: str, content: bytes) -> None:
    """Entries appear whole, so concurrent runs need no lock. A cache is never worth failing for."""
    with suppress(BadFileError):
        write_file(_entry(checksum), content)


def _entry(checksum: str) -> Path:
    named = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    user_caches = named or os.path.expanduser("~/.cache")
    folder = os.environ.get("IMGDIAG_CACHE_DIR") or Path(user_caches, "pytest-imgdiag")
    return Path(folder, "sha1", checksum)
