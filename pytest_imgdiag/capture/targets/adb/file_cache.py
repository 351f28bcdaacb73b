"""Keeps devices' images, vdex files and jars on the host, each named by its checksum."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from pytest_imgdiag.art.loading.file_source import MAX_FILE_SIZE
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import read_file, write_file

MAX_CACHE_SIZE = 4 << 30

_KINDS = ("sha1", "excerpts")


def checksum_of(content: bytes) -> str:
    # The strongest that Android 7 can compute.
    return hashlib.sha1(content, usedforsecurity=False).hexdigest()


def load(checksum: str) -> bytes | None:
    """The content with that checksum. An entry that is damaged counts as absent."""
    content = _read(_folder() / "sha1" / checksum)
    return content if checksum_of(content) == checksum else None


def store(checksum: str, content: bytes) -> None:
    """Entries appear whole, so concurrent runs need no lock. A cache is never worth failing for."""
    with suppress(BadFileError):
        write_file(_folder() / "sha1" / checksum, content)


def load_excerpt(key: str) -> bytes | None:
    """A part of a file. Its key is no checksum of it, so the entry begins with one."""
    checksum, _, content = _read(_folder() / "excerpts" / key).partition(b"\n")
    return content if checksum_of(content).encode() == checksum else None


def store_excerpt(key: str, content: bytes) -> None:
    with suppress(BadFileError):
        write_file(_folder() / "excerpts" / key, checksum_of(content).encode() + b"\n" + content)


def prune() -> None:
    """Remove what was used longest ago, down to the limit."""
    # Another run may be removing the same entries.
    with suppress(OSError):
        paths = (path for kind in _KINDS for path in (_folder() / kind).glob("[0-9a-f]" * 40))
        entries = [(path.stat(), path) for path in paths]
        size = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            size += status.st_size
            if size > MAX_CACHE_SIZE:
                path.unlink()


def _read(entry: Path) -> bytes:
    with suppress(OSError):
        os.utime(entry)
    try:
        return read_file(entry, limit=MAX_FILE_SIZE)
    except BadFileError:
        return b""


def _folder() -> Path:
    named = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    user_caches = named or os.path.expanduser("~/.cache")
    return Path(os.environ.get("IMGDIAG_CACHE_DIR") or Path(user_caches, "pytest-imgdiag"))
