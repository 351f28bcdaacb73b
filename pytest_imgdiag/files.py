"""Reading and writing users' files, with the package's own errors."""

import codecs
import errno
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, BinaryIO, Protocol

from pytest_imgdiag.errors import BadFileError, MergeConflictError

StrPath = str | os.PathLike[str]

_START_BYTES = 4096
_CHUNK_BYTES = 1 << 20
# Linux's MAXSYMLINKS.
_MAX_LINKS = 40
_LFS_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\s")
_CONFLICT_MARKERS = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")
_CONFLICT_LINE = re.compile(rb"(?m)^(?:([<|>])\1{6,}(?: .*)?|={7})\r?$")
_OWNER_ONLY = 0o600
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
    """Hide the block's reads from the watchers, so that a watcher can itself look at a file."""
    watchers, _watchers[:] = list(_watchers), []
    try:
        yield
    finally:
        _watchers[:] = watchers


def with_slashes(path: StrPath) -> str:
    """Spell a path of this machine like a device's. Windows takes either separator."""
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
    data = b"".join(chunks)
    _refuse_merge_conflict(data, path)
    return data


def _refuse_merge_conflict(data: bytes, path: StrPath) -> None:
    """Raise if Git has left conflict markers in a file, or one of them after a partial repair."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    # Git takes a file with a NUL near its start for binary, and writes no markers into it.
    if b"\0" in data[:_START_BYTES]:
        return
    # A search for one byte is the quickest, and the pattern the slowest. A long history needs that.
    has_marker = any(each[:1] in data and each in data for each in _CONFLICT_MARKERS)
    if has_marker and (found := _CONFLICT_LINE.search(data)):
        line = data.count(b"\n", 0, found.start()) + 1
        raise MergeConflictError(
            f"{os.fspath(path)}:{line}: this file has an unresolved Git merge conflict; "
            "keep the lines that you want, and delete the <<<<<<<, ======= and >>>>>>> lines"
        )


def _too_large(path: StrPath, limit: int) -> BadFileError:
    return BadFileError(f"{os.fspath(path)} is larger than the limit of {limit:,} bytes")


def read_start(path: StrPath) -> bytes:
    """Return the first bytes of a file, which tell its kind."""
    with _reading(path) as stream:
        return _start(stream, path)


def _start(stream: BinaryIO, path: StrPath) -> bytes:
    start = stream.read(_START_BYTES)
    refuse_lfs_pointer(start, path)
    if start.startswith(_CONFLICT_MARKERS[0]):
        # The marker hides what kind of file this is.
        _refuse_merge_conflict(start, path)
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
    """Find the open descriptor that a path such as /dev/stdout stands for, if any."""
    # Links are followed one by one, since the last of /dev/stdout's leads to an ordinary file.
    for _ in range(_MAX_LINKS):
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        if (match := _DESCRIPTOR.fullmatch(path)) or not os.path.islink(path):
            return match
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return None


@contextmanager
def replacing(path: StrPath, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a stream whose content replaces ``path`` whole when the block ends, or not at all.

    A file that exists keeps its owner, group and mode, and is refused if it is read-only. Give
    ``private`` for content from a process's memory: only the file's owner can then read it.
    """
    if "\0" in os.fspath(path):
        raise BadFileError(f"cannot write {os.fspath(path)!r}: it is no valid path")
    for watcher in _watchers:
        watcher.before_write(path)
    try:
        if is_stream(path):
            with _opened_to_append(path) as stream:
                if private:
                    make_private(stream)
                yield stream
        else:
            refuse_read_only(path)
            with _renamed_into_place(Path(os.path.realpath(path)), private) as stream:
                yield stream
    except OSError as error:
        raise BadFileError(f"cannot write {os.fspath(path)}: {error.strerror}") from error


def write_file(path: StrPath, content: bytes | str, *, private: bool = False) -> None:
    """Replace ``path`` as ``replacing`` does. Text is written as UTF-8."""
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    with replacing(path, private=private) as stream:
        stream.write(data)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Replace several files. If one is read-only or finds no room, none of them changes."""
    with ExitStack() as drafts:
        for path, content in contents.items():
            stream = drafts.enter_context(replacing(path))
            stream.write(content)
            stream.flush()


def refuse_read_only(path: StrPath) -> None:
    """Raise if the file exists and is read-only. The kernel would let a rename or root past it."""
    if os.path.isfile(path) and not (os.stat(path).st_mode & 0o222 and os.access(path, os.W_OK)):
        raise BadFileError(f"cannot write {os.fspath(path)}: it is read-only")


def make_private(stream: IO[Any]) -> None:
    """If the shell has redirected a stream to a file, let only its owner read that file."""
    # The stream may have no descriptor, or the file may be another user's.
    with suppress(OSError):
        if stat.S_ISREG(os.fstat(stream.fileno()).st_mode) and os.chmod in os.supports_fd:
            os.chmod(stream.fileno(), _OWNER_ONLY)


@contextmanager
def locked(paths: Iterable[StrPath]) -> Iterator[None]:
    """Wait until no other run holds any of these files, and hold them until the block ends.

    Read, change and replace the files within the block, and no run loses another's change. The
    lock ends with its process. Blocks must not be nested.
    """
    try:
        import fcntl
    except ImportError:
        # Windows cannot lock a folder.
        yield
        return
    # The lock is on the folder, since a file's own lock would stay behind when it is replaced.
    # Every run takes the folders in the same order, so no two wait for each other.
    folders = sorted({os.path.dirname(os.path.realpath(path)) for path in paths})
    with ExitStack() as held:
        for folder in folders:
            with naming_read_errors(folder):
                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _opened_to_append(path: StrPath) -> BinaryIO:
    descriptor = _descriptor(path)
    if descriptor and descriptor["pid"] in (None, str(os.getpid())):
        # Opened anew it would have a position of its own, and later output would overwrite it.
        return open(int(descriptor["number"]), "wb", closefd=False)
    return open(path, "ab")


@contextmanager
def _renamed_into_place(path: Path, private: bool) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    old = None
    with suppress(FileNotFoundError):
        old = path.stat()
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    # Whoever opened the draft before a later chmod could go on reading it.
    opener = partial(os.open, mode=_OWNER_ONLY if private or old else 0o666)
    try:
        with open(draft, "xb", opener=opener) as stream:
            if old:
                _take_over_access(stream.fileno(), old, path.parent, private)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _take_over_access(draft: int, old: os.stat_result, folder: Path, private: bool) -> None:
    """Give an open draft the owner, group and mode of the file that it will replace."""
    new = os.fstat(draft)
    if private and new.st_uid != old.st_uid and folder.stat().st_mode & stat.S_ISVTX:
        # Anyone can put a file into a folder such as /tmp, and would then own the secret.
        raise PermissionError(errno.EPERM, "it is another user's file in a shared folder")
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        try:
            os.chown(draft, old.st_uid, old.st_gid)
        except OSError as error:
            problem = "its owner and group cannot be kept; run as its owner, or write another file"
            raise PermissionError(errno.EPERM, problem) from error
    if not private and os.chmod in os.supports_fd:
        os.chmod(draft, stat.S_IMODE(old.st_mode))
