"""ART's binary profiles: the classes and hot methods that they list for each dex."""

import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from pytest_imgdiag.dex.dex_file import DexFile
from pytest_imgdiag.dex.jar import inflate
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.text import byte_size, capped, printable

PROFILE_MAGIC = b"pro\0"
MAX_PROFILE_BYTES = 64 << 20

_DEX_FILES_SECTION, _CLASSES_SECTION, _METHODS_SECTION = 0, 2, 3
_MAX_SECTIONS = 64
_HOT = 1
_MISSING_TYPES, _MEGAMORPHIC = 6, 7
# "app.apk", "app.apk!classes2.dex" or "classes2.dex"; a boot profile can add ":package".
_PROFILE_KEY = re.compile(r"(.*?)[!:]?(classes\d*\.dex)?(?::.*)?", re.DOTALL)


@dataclass
class DexProfile:
    key: str
    checksum: int
    method_count: int
    classes: set[int] = field(default_factory=set)  # type indexes
    hot_methods: set[int] = field(default_factory=set)


class _Cursor:
    """A position in a profile. Reading past the end raises ``struct.error``."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self._data = data
        self._position = position

    def __bool__(self) -> bool:
        return self._position < len(self._data)

    def numbers(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(f"<{layout}", self._data, self._position)
        self._position += struct.calcsize(f"<{layout}")
        return values

    def number(self, layout: str) -> int:
        return self.numbers(layout)[0]

    def take(self, size: int) -> bytes:
        self.numbers(f"{size}x")
        return self._data[self._position - size : self._position]

    def text(self, size: int) -> str:
        return self.take(size).decode("utf-8", "replace")


def read_binary_profile(data: bytes, name: str) -> list[DexProfile]:
    version = data[4:7].decode("latin-1")
    try:
        if version in ("015", "016"):  # Android 12 on
            return _read_sections(data, name)
        if version in ("009", "010"):  # Android 8.1; 9 to 11, and an APK's baseline.prof
            return _read_one_body(data, name, headers_first=version == "010")
    except (struct.error, IndexError):
        raise BadFileError(f"{name} is a truncated or damaged profile") from None
    raise BadFileError(
        f"{name} has profile version {version!a}; 009, 010, 015 and 016 are supported. "
        "Convert it to text with profman --dump-classes-and-methods"
    )


def entries_for(
    profile: list[DexProfile], dex_files: Sequence[DexFile], name: str
) -> list[list[DexProfile]]:
    """Pair a profile's entries with dex files by checksum, so that a renamed file still fits."""
    paired = []
    for dex in dex_files:
        checksums = _checksums(dex)
        paired.append([entry for entry in profile if entry.checksum in checksums])
    if not any(paired):
        raise _made_for_another(name, profile, dex_files[0])
    archives: dict[str, set[str]] = defaultdict(set)
    for dex, entries in zip(dex_files, paired, strict=True):
        archives[dex.module].update(_split_key(entry.key)[0] for entry in entries)
    # A bundle's module that fits no entry may be the one for which the other entries were made.
    unpaired = {_split_key(entry.key)[0] for entry in profile}.difference(*archives.values())
    for dex, entries in zip(dex_files, paired, strict=True):
        # An archive can be rebuilt with only some of its dex files changed.
        entry_name = dex.name.removeprefix(dex.module)
        places = {(archive, entry_name) for archive in archives[dex.module] or unpaired}
        stale = [entry for entry in profile if _split_key(entry.key) in places]
        if stale and not entries:
            raise _made_for_another(name, stale, dex)
        for entry in entries:
            count = dex.header.method_ids_size
            if entry.method_count != count or max(entry.hot_methods, default=-1) >= count:
                raise BadFileError(f"{name} has the checksum of {dex.source}, but other methods")
    return paired


def _checksums(dex: DexFile) -> set[int]:
    """A dex taken out of an archive was profiled under the CRC-32 that it had there."""
    if dex.location_checksum == dex.header.checksum:
        return {dex.location_checksum, zlib.crc32(dex.data)}
    return {dex.location_checksum}


def _split_key(key: str) -> tuple[str, str]:
    match = _PROFILE_KEY.fullmatch(key)
    assert match
    return match[1], match[2] or "classes.dex"


def _made_for_another(name: str, entries: list[DexProfile], dex: DexFile) -> BadFileError:
    listed = capped([f"{entry.checksum:08x} ({printable(entry.key)})" for entry in entries], 3)
    return BadFileError(
        f"{name} was made for another dex: {dex.source} has checksum {dex.location_checksum:08x}, "
        f"and the profile has {', '.join(listed) or 'none'}. "
        "Use this build's profile, or the text form, which fits any build"
    )


def _check_size(size: int, name: str) -> None:
    if size > MAX_PROFILE_BYTES:
        raise BadFileError(f"{name} inflates past the limit of {byte_size(MAX_PROFILE_BYTES)}")


def _read_sections(data: bytes, name: str) -> list[DexProfile]:
    header = _Cursor(data, 8)
    count = header.number("I")
    if not 0 < count <= _MAX_SECTIONS:
        raise IndexError
    table = [header.numbers("4I") for _ in range(count)]
    _check_size(sum(inflated_size or size for _, _, size, inflated_size in table), name)
    entries: list[DexProfile] = []
    for kind, offset, size, inflated_size in table:
        content = _Cursor(data, offset).take(size)
        section = _Cursor(inflate(content, inflated_size, name) if inflated_size else content)
        if kind == _DEX_FILES_SECTION:
            for _ in range(section.number("H")):
                checksum, _, method_count, key_size = section.numbers("3IH")
                entries.append(DexProfile(section.text(key_size), checksum, method_count))
        while section and kind == _CLASSES_SECTION:
            index, class_count = section.numbers("2H")
            entries[index].classes.update(accumulate(section.numbers(f"{class_count}H")))
        while section and kind == _METHODS_SECTION:
            index, record_size = section.numbers("HI")
            record, entry = _Cursor(section.take(record_size)), entries[index]
            bitmaps = (record.number("H") & ~_HOT).bit_count()
            record.take((bitmaps * entry.method_count + 7) // 8)
            entry.hot_methods |= _read_hot_methods(record, grouped_by_dex=False)
    return entries


def _read_one_body(data: bytes, name: str, *, headers_first: bool) -> list[DexProfile]:
    header = _Cursor(data, 8)
    dex_count, inflated_size, size = header.numbers("B2I")
    _check_size(inflated_size, name)
    if not (dex_count or inflated_size):
        return []
    body = _Cursor(inflate(header.take(size), inflated_size, name))
    # Left lazy, this reads each header just before its data, as version 009 has them.
    line_headers = (_read_line_header(body) for _ in range(dex_count))
    entries = []
    for entry, class_count, method_bytes in list(line_headers) if headers_first else line_headers:
        entry.hot_methods = _read_hot_methods(_Cursor(body.take(method_bytes)), grouped_by_dex=True)
        entry.classes = set(accumulate(body.numbers(f"{class_count}H")))
        body.take((2 * entry.method_count + 7) // 8)  # startup and post-startup bitmaps
        entries.append(entry)
    if body:
        raise BadFileError(f"{name} is a damaged profile: it has data after its last dex")
    return entries


def _read_line_header(body: _Cursor) -> tuple[DexProfile, int, int]:
    key_size, class_count, method_bytes, checksum, method_count = body.numbers("2H3I")
    return DexProfile(body.text(key_size), checksum, method_count), class_count, method_bytes


def _read_hot_methods(record: _Cursor, *, grouped_by_dex: bool) -> set[int]:
    methods = set()
    index = 0
    while record:
        step, inline_caches = record.numbers("2H")
        index += step
        if index > 0xFFFF or index in methods:
            raise IndexError
        methods.add(index)
        for _ in range(inline_caches):
            _skip_inline_cache(record, grouped_by_dex)
    return methods


def _skip_inline_cache(record: _Cursor, grouped_by_dex: bool) -> None:
    count = record.number("2xB")
    if count in (_MISSING_TYPES, _MEGAMORPHIC):
        return
    for _ in range(count):
        record.take(2 * record.number("xB") if grouped_by_dex else 2)
