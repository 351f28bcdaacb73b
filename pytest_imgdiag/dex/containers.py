"""Finds the dex files in a dex, jar, APK, bundle, vdex or oat file."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from typing import NamedTuple

from pytest_imgdiag.dex.bundles import Module, modules_of
from pytest_imgdiag.dex.dex_file import DEX_MAGICS, DexFile
from pytest_imgdiag.dex.jar import ZIP_MAGIC, Archive
from pytest_imgdiag.errors import BadFileError

MAX_CONTAINER_BYTES = 1 << 30
MAX_DEX_FILES = 1000

_VDEX_CHECKSUM_SECTION, _VDEX_DEX_SECTION = 0, 1
_FIRST_OAT_OF_ANDROID_7, _LAST_OAT_WITH_DEX = b"079", b"088"
_OAT_DEX_COUNT_AT, _OAT_STORE_SIZE_AT = 20, 68
# (e_shoff, e_shentsize, e_shnum) and (sh_type, sh_offset)
_ELF_32 = ("<32xI10x2H", "<4xI8xI")
_ELF_64 = ("<40xQ10x2H", "<4xI16xQ")
_SHT_PROGBITS = 1


class Vdex(NamedTuple):
    checksums: list[int]
    dex_at: int | None
    dex_prefix: int = 0  # Android 9 to 11 put a quickening table's offset before each dex


class _DexList(list[DexFile]):
    """Names dex files in ART's multidex order as they are found."""

    def __init__(self, container: str, *, bare: bool = False) -> None:
        self._container = container
        self._bare = bare
        self._module, self._first_of_module = "", 0

    def begin_module(self, prefix: str) -> None:
        self._module, self._first_of_module = prefix, len(self)

    def add(self, buffer: bytes, begin: int, bounds: range, checksum: int | None) -> DexFile:
        if len(self) == MAX_DEX_FILES:
            raise BadFileError(f"{self._container} is past the limit of {MAX_DEX_FILES} dex files")
        name = self._module + multidex_name(len(self) - self._first_of_module)
        source = self._container if self._bare and not self else f"{self._container}!{name}"
        dex = DexFile(
            buffer,
            begin,
            bounds,
            name=name,
            source=source,
            location_checksum=checksum,
            module=self._module,
        )
        self.append(dex)
        return dex

    def add_members(self, buffer: bytes, bounds: range, crc32: int | None) -> None:
        """Add a dex, or each member of a dex container. ART counts up from the entry's CRC."""
        begin: int | None = bounds.start
        while begin is not None:
            begin = self.add(buffer, begin, bounds, crc32).next_in_container
            crc32 = None if crc32 is None else (crc32 + 1) & 0xFFFFFFFF


def check_start(data: bytes, name: str) -> None:
    """Refuse what does not begin as a container of dex files."""
    if not data.startswith((*DEX_MAGICS, ZIP_MAGIC, b"vdex", b"\x7fELF")):
        raise BadFileError(f"{name} is not a dex, jar, APK, vdex or oat file")


def read_dex_files(data: bytes, name: str) -> list[DexFile]:
    """Return the dex files in ``data``, in ART's order. ``name`` is for error messages."""
    check_start(data, name)
    found = _DexList(name, bare=data.startswith(DEX_MAGICS))
    with within_file(name):
        if data.startswith(DEX_MAGICS):
            found.add_members(data, range(len(data)), None)
        elif data.startswith(ZIP_MAGIC):
            for module in modules_of(Archive(data, name)):
                _add_module(found, module)
        elif data.startswith(b"vdex"):
            _add_vdex(found, data, read_vdex(data, name))
        else:
            _add_oat(found, data, name)
    return list(found)


def read_vdex_checksums(data: bytes, name: str) -> list[int]:
    """Return the location checksums that a vdex records, whether or not it holds the dex files."""
    if not data.startswith(b"vdex"):
        raise BadFileError(f"{name} is not a vdex file")
    with within_file(name):
        return read_vdex(data, name).checksums


def multidex_name(index: int) -> str:
    return f"classes{index + 1 if index else ''}.dex"


@contextmanager
def within_file(name: str) -> Iterator[None]:
    try:
        yield
    except (struct.error, OverflowError):
        raise BadFileError(f"{name} is truncated or damaged: it points past its end") from None


def _words(data: bytes, offset: int, length: int = 1) -> tuple[int, ...]:
    return struct.unpack_from(f"<{length}I", data, offset)


def _add_module(found: _DexList, module: Module) -> None:
    found.begin_module(module.prefix)
    numbered = (module.folder + multidex_name(index) for index in count())
    # ART stops at the first missing number.
    for entry in module.archive.read(list(takewhile(module.archive.__contains__, numbered))):
        found.add_members(*entry)


def read_vdex(data: bytes, name: str) -> Vdex:
    (version,) = struct.unpack_from("3s", data, 4)
    if version == b"027":  # Android 12 on
        table = _words(data, 12, 3 * _words(data, 8)[0])
        sections = {table[at]: table[at + 1 : at + 3] for at in range(0, len(table), 3)}
        checksums_at, checksum_bytes = sections.get(_VDEX_CHECKSUM_SECTION, (0, 0))
        dex_at, dex_bytes = sections.get(_VDEX_DEX_SECTION, (0, 0))
        checksums = list(_words(data, checksums_at, checksum_bytes // 4))
        return Vdex(checksums, dex_at if dex_bytes else None)
    if version in (b"019", b"021"):  # Android 9; 10 and 11
        header_size = 20 if version == b"019" else 28
        checksums = list(_words(data, header_size, _words(data, 12)[0]))
        after_section_header = header_size + 4 * len(checksums) + 12
        return Vdex(checksums, None if data[8:11] == b"000" else after_section_header, 4)
    if version in (b"006", b"010"):  # Android 8.0; 8.1
        dex_count, dex_bytes = _words(data, 8, 2)
        return Vdex(list(_words(data, 24, dex_count)), 24 + 4 * dex_count if dex_bytes else None)
    raise BadFileError(
        f"{name} has vdex version {version.decode('latin-1')!a}; "
        "006, 010, 019, 021 and 027 are supported"
    )


def _add_vdex(found: _DexList, data: bytes, vdex: Vdex) -> None:
    position = vdex.dex_at
    if position is None:
        return
    for checksum in vdex.checksums:
        dex = found.add(data, position + vdex.dex_prefix, range(len(data)), checksum)
        position = dex.next_in_vdex


def _add_oat(found: _DexList, data: bytes, name: str) -> None:
    oat = _oat_header_offset(data, name)
    version = data[oat + 4 : oat + 7]
    if version > _LAST_OAT_WITH_DEX:
        return
    if version < _FIRST_OAT_OF_ANDROID_7:
        raise BadFileError(f"{name} is an oat file from before Android 7, which is not supported")
    record = oat + _OAT_STORE_SIZE_AT + 4 + _words(data, oat + _OAT_STORE_SIZE_AT)[0]
    for _ in range(_words(data, oat + _OAT_DEX_COUNT_AT)[0]):
        # An OatDexFile: location, checksum, and the offsets of the dex, classes and lookup table.
        record += 4 + _words(data, record)[0]
        checksum, dex_offset = _words(data, record, 2)
        found.add(data, oat + dex_offset, range(len(data)), checksum)
        record += 16


def _oat_header_offset(data: bytes, name: str) -> int:
    """The oat header opens .rodata, the first section of program data."""
    file_header, section_header = _ELF_64 if data[4:5] == b"\2" else _ELF_32
    table, entry_size, entries = struct.unpack_from(file_header, data)
    for index in range(entries):
        kind, offset = struct.unpack_from(section_header, data, table + index * entry_size)
        if kind == _SHT_PROGBITS and data.startswith(b"oat\n", offset):
            return int(offset)
    raise BadFileError(f"{name} is an ELF file, but not an oat file")
