"""Reading and writing users' files, with the package's own errors."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from pytest_imgdiag.errors import BadFileError

StrPath = str | os.PathLike[str]

_START_BYTES = 4096
_CHUNK_BYTES = 1 << 20
# Linux's MAXSYMLINKS.
_MAX_LINKS = 40
_LFS_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\s")
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<pid>\d+)(?:/task/\d+)?)/fd/(?P<number>\d{1,9})")


class Watcher(Protocol):
    """Hears of each file before it is read or written, and may raise to refuse that."""

    def before_read(self, path: StrPath) -> None: ...

    def before_write(self, path: StrPath) -> None: ...


_watchers: list[Watcher] = []


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


@contextmanager
def unwatched() -> Iterator[None]:
    """For a watcher's own look at a file."""
    watchers, _watchers[:] = list(_watchers), []
    try:
        yield
    finally:
        _watchers[:] = watchers


def with_slashes(path: StrPath) -> str:
    """A path of this machine, spelled like a device's. Windows takes either separator."""
    return os.fspath(path).replace(os.sep, "/")


def note_input(path: StrPath) -> None:
    """Declare an input that ``read_file`` may never see."""
    for watcher in _watchers:
        watcher.before_read(path)


def read_file(
    path: StrPath, *, limit: int, check_start: Callable[[bytes], object] | None = None
) -> bytes:
    """Return the whole file, refusing one of more than ``limit`` bytes.

    ``check_start`` gets the first bytes, and raises to spare reading a file of the wrong kind.
    """
    with _reading(path) as stream:
        note_input(path)
        size = os.fstat(stream.fileno()).st_size
        if size > limit:
            raise _too_large(path, limit)
        data = _start(stream, path)
        if check_start:
            check_start(data)
        if size > _START_BYTES:
            stream.seek(0)
            data = stream.read(size)
        # A pipe or a device has no size, and one read of the limit would reserve all of it.
        chunks, size = [data], max(size, len(data))
        while size <= limit and (chunk := stream.read(_CHUNK_BYTES)):
            chunks.append(chunk)
            size += len(chunk)
    if size > limit:
        raise _too_large(path, limit)
    return b"".join(chunks)


def _too_large(path: StrPath, limit: int) -> BadFileError:
    return BadFileError(f"{os.fspath(path)} is larger than the limit of {limit:,} bytes")


def read_start(path: StrPath) -> bytes:
    """The first bytes of a file, which tell its kind."""
    with _reading(path) as stream:
        return _start(stream, path)


def _start(stream: BinaryIO, path: StrPath) -> bytes:
    start = stream.read(_START_BYTES)
    refuse_lfs_pointer(start, path)
    return start


def refuse_lfs_pointer(start: bytes | memoryview, path: StrPath) -> None:
    if _LFS_POINTER.match(start):
        raise BadFileError(
            f"{os.fspath(path)} is a Git LFS pointer, not the file itself; "
            "fetch that with `git lfs pull`"
        )


@contextmanager
def _reading(path: StrPath) -> Iterator[BinaryIO]:
    with naming_read_errors(path), open(path, "rb") as stream:
        yield stream


@contextmanager
def naming_read_errors(path: StrPath) -> Iterator[None]:
    """Turn a failure to read a file or folder into a ``BadFileError`` that names it."""
    try:
        yield
    except OSError as error:
        raise BadFileError(f"cannot read {os.fspath(path)}: {error.strerror}") from error
    except ValueError as error:
        raise BadFileError(f"cannot read {os.fspath(path)!r}: it is no valid path") from error


def is_stream(path: StrPath) -> bool:
    """Whether writing adds to ``path``, as to a pipe, a device or a file that the shell opened."""
    return bool(_descriptor(path)) or (os.path.exists(path) and not os.path.isfile(path))


def _descriptor(path: StrPath) -> re.Match[str] | None:
    """Links are followed one by one, since the last of /dev/stdout's leads to an ordinary file."""
    for _ in range(_MAX_LINKS):
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        if (match := _DESCRIPTOR.fullmatch(path)) or not os.path.islink(path):
            return match
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return None


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Open a stream whose content replaces ``path`` whole when the block ends, or not at all."""
    if "\0" in os.fspath(path):
        raise BadFileError(f"cannot write {os.fspath(path)!r}: it is no valid path")
    for watcher in _watchers:
        watcher.before_write(path)
    try:
        descriptor = _descriptor(path)
        if descriptor and descriptor["pid"] in (None, str(os.getpid())):
            # Opened anew it would have a position of its own, and later output would overwrite it.
            with open(int(descriptor["number"]), "wb", closefd=False) as stream:
                yield stream
        elif is_stream(path):
            with open(path, "ab") as stream:
                yield stream
        else:
            with _renamed_into_place(Path(os.path.realpath(path))) as stream:
                yield stream
    except OSError as error:
        raise BadFileError(f"cannot write {os.fspath(path)}: {error.strerror}") from error


def write_file(path: StrPath, content: bytes | str) -> None:
    """Replace ``path`` atomically. Text is written as UTF-8."""
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    with replacing(path) as stream:
        stream.write(data)


@contextmanager
def _renamed_into_place(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as stream:
            with suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(path.stat().st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            # Windows deletes no read-only file.
            draft.chmod(stat.S_IWRITE)
        draft.unlink(missing_ok=True)
