"""Somewhere that an image's files can come from: a target, a build tree or a firmware tree."""

import os
import posixpath
from collections.abc import Callable, Iterable

from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import StrPath, read_file, with_slashes

MAX_FILE_SIZE = 1 << 30
BUILD_FILE_SUFFIXES = (".art", ".vdex", ".oat", ".odex", ".jar", ".apk", ".dex")


class FileSource:
    """A place with files. ``paths`` exist, and ``read`` gives ``None`` for a missing one.

    Paths have forward slashes on every host. ``expect`` hears of reads to come: of each list of
    paths, the first that exists.
    """

    def __init__(
        self,
        read: Callable[[str], bytes | None],
        paths: Iterable[str] = (),
        expect: Callable[[list[list[str]]], None] = lambda _: None,
    ) -> None:
        self.read = read
        self.expect = expect
        self.paths = list(dict.fromkeys(paths))
        self._by_name: dict[str, list[str]] = {}
        for path in self.paths:
            self._by_name.setdefault(plain_name(path), []).append(path)

    def named(self, path: str) -> list[str]:
        """The known files with the name of this one, the most alike in their folders first."""
        wanted = set(path.split("/"))
        return sorted(
            self._by_name.get(plain_name(path), ()),
            key=lambda known: -len(wanted.intersection(known.split("/"))),
        )


def host_tree(*folders: StrPath) -> FileSource:
    """The files of this machine, of which those under ``folders`` are found by name."""
    paths = []
    for folder in folders:
        if not os.path.isdir(folder):
            raise BadFileError(f"{os.fspath(folder)} is not a folder")
        for parent, _, names in os.walk(folder):
            paths += [
                os.path.join(parent, name) for name in names if name.endswith(BUILD_FILE_SUFFIXES)
            ]
    return FileSource(read_host_file, sorted(map(with_slashes, filter(os.path.isfile, paths))))


def read_host_file(path: str) -> bytes | None:
    return read_file(path, limit=MAX_FILE_SIZE) if os.path.isfile(path) else None


def plain_name(path: str) -> str:
    # The dalvik-cache spells /system/framework/boot.art as system@framework@boot.art.
    return posixpath.basename(path).rpartition("@")[2]
