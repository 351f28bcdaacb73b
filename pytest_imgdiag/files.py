"""Reading and writing users' files, with the package's own errors."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pytest_imgdiag.errors import BadFileError

StrPath = str | os.PathLike[str]


def read_file(path: StrPath, *, limit: int) -> bytes:
    """Return the whole file, refusing one of more than ``limit`` bytes."""
    try:
        with open(path, "rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            # A pipe or a device has no size, so the read is bounded as well.
            data = b"" if size > limit else stream.read((size or limit) + 1)
    except OSError as error:
        raise BadFileError(f"cannot read {os.fspath(path)}: {error.strerror}") from error
    except ValueError as error:
        raise BadFileError(f"cannot read {os.fspath(path)!r}: it is no valid path") from error
    if max(size, len(data)) > limit:
        raise BadFileError(f"{os.fspath(path)} is larger than the limit of {limit:,} bytes")
    return data


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Open a stream whose content replaces ``path`` whole when the block ends, or not at all."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # Renaming over /dev/stdout or a pipe would destroy it.
            with open(path, "wb") as stream:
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
        draft.unlink(missing_ok=True)
