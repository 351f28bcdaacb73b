"""Entries of a jar or APK, in place where they are stored, and within limits where deflated."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import refuse_lfs_pointer
from pytest_imgdiag.text import byte_size, printable

ZIP_MAGIC = b"PK"
MAX_ENTRY_BYTES = 128 << 20
MAX_INFLATED_BYTES = 1 << 30

_LOCAL_HEADER = struct.Struct("<4s22x2H")
_ENCRYPTED = 1


class JarEntry(NamedTuple):
    buffer: bytes
    bounds: range
    crc32: int


class Archive:
    def __init__(self, data: bytes, name: str, outer: "Archive | None" = None) -> None:
        self._data = data
        self._name = name
        # An archive and those inside it share one limit.
        self._outermost: Archive = outer._outermost if outer else self
        self._inflated_bytes = 0
        self._entries = zip_entries(io.BytesIO(data), name)

    def __contains__(self, entry_name: str) -> bool:
        return entry_name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def content(self, entry_name: str) -> bytes:
        ((buffer, bounds, _),) = self.read([entry_name])
        return buffer[bounds.start : bounds.stop]

    def inner(self, entry_name: str) -> "Archive":
        """The archive that an entry holds."""
        return Archive(self.content(entry_name), f"{self._name}!{printable(entry_name)}", self)

    def read(self, entry_names: list[str]) -> Iterator[JarEntry]:
        """Read these entries in turn. Their sizes are checked before any is inflated."""
        entries = [self._entries[entry_name] for entry_name in entry_names]
        sizes = [entry.file_size for entry in entries]
        self._outermost._inflated_bytes += sum(sizes)
        total = self._outermost._inflated_bytes
        if max(sizes, default=0) > MAX_ENTRY_BYTES or total > MAX_INFLATED_BYTES:
            raise BadFileError(
                f"{self._name} inflates to {byte_size(total)}, past the limit of "
                f"{byte_size(MAX_ENTRY_BYTES)} an entry and {byte_size(MAX_INFLATED_BYTES)} in all"
            )
        return map(self._read, entries)

    def _read(self, entry: zipfile.ZipInfo) -> JarEntry:
        source = f"{self._name}!{printable(entry.filename)}"
        found = self._unpack(entry, source)
        # A build in a clone without Git LFS packs the pointers.
        refuse_lfs_pointer(memoryview(found.buffer)[found.bounds.start : found.bounds.stop], source)
        return found

    def _unpack(self, entry: zipfile.ZipInfo, source: str) -> JarEntry:
        start = content_start(self._data, entry, source)
        if entry.flag_bits & _ENCRYPTED:
            raise BadFileError(f"{source} is encrypted")
        if entry.compress_type == zipfile.ZIP_STORED:
            return JarEntry(self._data, range(start, start + entry.file_size), entry.CRC)
        if entry.compress_type != zipfile.ZIP_DEFLATED:
            raise BadFileError(f"{source} is neither stored nor deflated, so ART cannot load it")
        deflated = memoryview(self._data)[start : start + entry.compress_size]
        content = inflate(deflated, entry.file_size, source, -zlib.MAX_WBITS)
        return JarEntry(content, range(len(content)), entry.CRC)


def zip_entries(stream: io.BytesIO | io.RawIOBase, name: str) -> dict[str, zipfile.ZipInfo]:
    """An archive's central directory, by the name of each entry."""
    try:
        with zipfile.ZipFile(stream) as archive:
            return {entry.filename: entry for entry in archive.infolist()}
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError) as error:
        raise BadFileError(f"{name} is a truncated or damaged zip archive: {error}") from None


def content_start(data: bytes, entry: zipfile.ZipInfo, source: str) -> int:
    header = data[entry.header_offset : entry.header_offset + _LOCAL_HEADER.size]
    if entry.header_offset < 0 or len(header) < _LOCAL_HEADER.size or header[:4] != b"PK\3\4":
        raise BadFileError(f"{source} is damaged: it has no zip header")
    _, name_size, extra_size = _LOCAL_HEADER.unpack(header)
    return int(entry.header_offset + _LOCAL_HEADER.size + name_size + extra_size)


def inflate(
    deflated: bytes | memoryview, size: int, source: str, window_bits: int = zlib.MAX_WBITS
) -> bytes:
    """Inflate to the ``size`` that the file states, and never further."""
    inflater = zlib.decompressobj(window_bits)
    try:
        content = inflater.decompress(deflated, size + 1)
    except zlib.error as error:
        raise BadFileError(f"{source} is damaged: {error}") from None
    if len(content) != size or not inflater.eof:
        raise BadFileError(f"{source} is damaged: it does not inflate to the stated {size:,} bytes")
    return content
