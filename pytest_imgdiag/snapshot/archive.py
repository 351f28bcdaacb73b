"""The container of a snapshot file: a checked header, a JSON manifest and compressed members."""

import json
import os
import struct
import zlib
from typing import Any

from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import StrPath, read_file, replacing

FORMAT_VERSION = 1
MAX_FILE_SIZE = 2 << 30
MAX_MANIFEST_SIZE = 128 << 20
MAX_CONTENT_SIZE = 4 << 30
MAX_MEMBERS = 500_000

_MAGIC = b"imgsnap\n"
# Magic, format version, and the CRC-32 and length of all that follows.
_HEADER = struct.Struct("<8sIIQ")
# Each member, of which the manifest is the first: its stored size and its size.
_MEMBER = struct.Struct("<II")
_COMPRESSION_LEVEL = 3


class ArchiveError(BadFileError):
    """Damage or an excess, in words that name the file already."""


class ArchiveWriter:
    def __init__(self) -> None:
        self._members: list[bytes] = []
        self._content_size = 0

    def add(self, content: bytes) -> int:
        """Return the number by which the manifest refers to the member."""
        self._members.append(_packed(content))
        self.charge(len(content))
        return len(self._members)

    def charge(self, size: int) -> None:
        """Count what the reader will, so that no file is written that it would refuse."""
        self._content_size += size

    def save(self, manifest: dict[str, Any], path: StrPath) -> None:
        text = json.dumps(manifest, separators=(",", ":")).encode()
        members = [_packed(text), *self._members]
        size = sum(map(len, members))
        if (
            len(text) > MAX_MANIFEST_SIZE
            or len(members) > MAX_MEMBERS
            or self._content_size + len(text) > MAX_CONTENT_SIZE
            or _HEADER.size + size > MAX_FILE_SIZE
        ):
            raise BadFileError(
                f"cannot write {os.fspath(path)}: it would be past the limits of a snapshot; "
                "capture fewer processes at a time"
            )
        checksum = 0
        for member in members:
            checksum = zlib.crc32(member, checksum)
        with replacing(path, private=True) as stream:
            stream.writelines([_HEADER.pack(_MAGIC, FORMAT_VERSION, checksum, size), *members])


class ArchiveReader:
    def __init__(self, path: StrPath) -> None:
        self.name = os.fspath(path)
        data = read_file(path, limit=MAX_FILE_SIZE, check_start=self._check_start)
        self._members = self._split(self._checked_body(data))
        self._allowance = MAX_CONTENT_SIZE
        if sum(size for _, size in self._members) > MAX_CONTENT_SIZE:
            raise self._too_large("content", MAX_CONTENT_SIZE)
        if self._members[0][1] > MAX_MANIFEST_SIZE:
            raise self._too_large("manifest", MAX_MANIFEST_SIZE)

    def manifest(self) -> Any:
        try:
            return json.loads(self.member(0))
        except (ValueError, RecursionError) as error:
            raise self.damage("its manifest is not JSON") from error

    def member(self, number: int, expected_size: int | None = None) -> bytes:
        if not 0 <= number < len(self._members):
            raise self.damage(f"it has no member {number}")
        stored, size = self._members[number]
        if expected_size not in (None, size):
            raise self.damage(f"member {number} has the wrong size")
        # A manifest could refer to one member any number of times.
        self.charge(size)
        try:
            content = zlib.decompressobj().decompress(stored, size + 1)
        except zlib.error as error:
            raise self.damage(f"member {number} does not decompress") from error
        if len(content) != size:
            raise self.damage(f"member {number} has the wrong size")
        return content

    def charge(self, size: int) -> None:
        """Count memory that the file makes its reader use, before it is used."""
        self._allowance -= size
        if self._allowance < 0:
            raise self._too_large("content", MAX_CONTENT_SIZE)

    def damage(self, fault: str) -> BadFileError:
        return ArchiveError(f"{self.name} is damaged: {fault}; capture it again")

    def _check_start(self, data: bytes) -> None:
        if not data or not _MAGIC.startswith(data[: len(_MAGIC)]):
            raise BadFileError(f"{self.name} is not a snapshot; make one with imgdiag capture")

    def _checked_body(self, data: bytes) -> memoryview:
        if len(data) < _HEADER.size:
            raise BadFileError(f"{self.name} is truncated: it ends inside its header")
        _, version, checksum, size = _HEADER.unpack_from(data)
        if version != FORMAT_VERSION:
            raise BadFileError(
                f"{self.name} has snapshot format {version}, and this release reads format "
                f"{FORMAT_VERSION}; upgrade pytest-imgdiag"
            )
        body = memoryview(data)[_HEADER.size :]
        if len(body) < size:
            raise BadFileError(
                f"{self.name} is truncated: it has {len(data):,} of {_HEADER.size + size:,} bytes"
            )
        if len(body) > size or zlib.crc32(body) != checksum:
            raise self.damage("its checksum does not match")
        return body

    def _split(self, body: memoryview) -> list[tuple[memoryview, int]]:
        members: list[tuple[memoryview, int]] = []
        while len(body) >= _MEMBER.size and len(members) < MAX_MEMBERS:
            stored_size, size = _MEMBER.unpack_from(body)
            members.append((body[_MEMBER.size :][:stored_size], size))
            body = body[_MEMBER.size + stored_size :]
        if len(body) or not members:
            raise self.damage("its members do not add up")
        return members

    def _too_large(self, part: str, limit: int) -> BadFileError:
        return ArchiveError(f"{self.name} is past a limit: its {part} is over {limit:,} bytes")


def _packed(content: bytes) -> bytes:
    stored = zlib.compress(content, _COMPRESSION_LEVEL)
    return _MEMBER.pack(len(stored), len(content)) + stored
