"""Names the addresses of a stack, from the symbols that simpleperf appends to its recording."""

import re
import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from pytest_imgdiag.capture.targets.procfs import decode
from pytest_imgdiag.snapshot.trace import JIT_CODE, SHARED_CODE, Frame

# simpleperf's DsoType.
_ELF_FILE, _DEX_FILE = 2, 3
# simpleperf adds this to the protection of JIT code, whose symbols have the process's addresses.
_PROT_JIT_SYMFILE_MAP = 0x4000
_COMPILED_JAVA = (".oat", ".odex")
# What dex2oat calls the stub before any native method.
_JNI_STUB = "art_jni_trampoline"
_UNKNOWN = Frame(None, "", False)
_VARINT, _LENGTH_DELIMITED = 0, 2
_MANGLED_START = re.compile(r"_Z(?:N[KVRO]*)?")
_MANGLED_PART = re.compile(r"L?(\d{1,3})")
_START = attrgetter("start")


class _Symbol(NamedTuple):
    start: int
    size: int
    name: str


class SymbolFile(NamedTuple):
    is_dex: bool
    # What turns an offset in the file into a symbol's address.
    bias: int
    symbols: list[_Symbol]


class _Region(NamedTuple):
    start: int
    end: int
    # What turns an address into an offset in the file.
    bias: int
    is_jit: bool
    path: str


class Symbolizer:
    """Follows each process's mappings through a recording."""

    def __init__(self, files: dict[str, SymbolFile]) -> None:
        self._files = files
        # Sorted, and without overlaps.
        self._regions: dict[int, list[_Region]] = defaultdict(list)
        self._frames: dict[tuple[_Region, int], Frame] = {}

    def map(self, pid: int, start: int, size: int, offset: int, protection: int, path: str) -> None:
        is_jit = bool(protection & _PROT_JIT_SYMFILE_MAP)
        self._insert(pid, _Region(start, start + size, offset - start, is_jit, path))

    def fork(self, parent: int, child: int) -> None:
        self._regions[child] = self._regions[parent].copy()

    def stack(self, pid: int, addresses: Iterable[int]) -> tuple[Frame, ...]:
        return tuple(self._frame(self._regions[pid], address) for address in addresses)

    def _insert(self, pid: int, new: _Region) -> None:
        regions = self._regions[pid]
        first = bisect_right(regions, new.start, key=attrgetter("end"))
        stop = bisect_left(regions, new.end, first, key=_START)
        covered = regions[first:stop]
        pieces = [
            *(old._replace(end=new.start) for old in covered[:1]),
            new,
            *(old._replace(start=new.end) for old in covered[-1:]),
        ]
        regions[first:stop] = [piece for piece in pieces if piece.start < piece.end]

    def _frame(self, regions: list[_Region], address: int) -> Frame:
        row = bisect_right(regions, address, key=_START) - 1
        if row < 0 or address >= regions[row].end:
            return _UNKNOWN
        key = (regions[row], address)
        if key not in self._frames:
            self._frames[key] = self._look_up(*key)
        return self._frames[key]

    def _look_up(self, region: _Region, address: int) -> Frame:
        file = self._files.get(region.path, SymbolFile(False, 0, []))
        if not region.is_jit:
            address += region.bias + file.bias
        row = bisect_right(file.symbols, address, key=_START) - 1
        is_named = row >= 0 and address < file.symbols[row].start + file.symbols[row].size
        name = _demangled(file.symbols[row].name) if is_named else None
        is_java = region.is_jit or file.is_dex or region.path.endswith(_COMPILED_JAVA)
        return Frame(
            None if name == SHARED_CODE else name,
            # JIT code has the name of a temporary file.
            JIT_CODE if region.is_jit else region.path,
            is_java and name != _JNI_STUB,
        )


def read_files(section: bytes) -> dict[str, SymbolFile]:
    """The feature "file2": a FileFeature message of simpleperf's record_file.proto per file."""
    files = {}
    for entry in _sized_entries(section):
        file = _Message(entry)
        symbols = [
            _Symbol(symbol.number(1), symbol.number(2), symbol.text(3))
            for symbol in map(_Message, file.parts[4])
        ]
        first_offset = _Message(b"".join(file.parts[6])).number(1)
        files[file.text(1)] = _symbol_file(file.number(2), file.number(3), first_offset, symbols)
    return files


def read_older_files(section: bytes) -> dict[str, SymbolFile]:
    """The feature "file", which Android 12 has instead."""
    files = {}
    for entry in _sized_entries(section):
        path, at = _terminated(entry, 0)
        kind, first_address, count = struct.unpack_from("<IQI", entry, at)
        at += 16
        symbols = []
        for _ in range(count):
            start, size = struct.unpack_from("<QI", entry, at)
            name, at = _terminated(entry, at + 12)
            symbols.append(_Symbol(start, size, name))
        first_offset = struct.unpack_from("<Q", entry, at)[0] if kind == _ELF_FILE else 0
        files[path] = _symbol_file(kind, first_address, first_offset, symbols)
    return files


def _symbol_file(
    kind: int, first_address: int, first_offset: int, symbols: list[_Symbol]
) -> SymbolFile:
    """Return the symbols of one file.

    The address and the offset are those of an ELF file's first executable segment.
    """
    bias = first_address - first_offset if kind == _ELF_FILE else 0
    return SymbolFile(kind == _DEX_FILE, bias, sorted(symbols))


def _sized_entries(section: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(section):
        (size,) = struct.unpack_from("<I", section, at)
        yield struct.unpack_from(f"{size}s", section, at + 4)[0]
        at += 4 + size


def _terminated(data: bytes, at: int) -> tuple[str, int]:
    end = data.index(0, at)
    return decode(data[at:end]), end + 1


class _Message:
    """A protocol buffer's fields, by number. One that is absent is 0 or empty."""

    def __init__(self, data: bytes) -> None:
        self._numbers: dict[int, int] = {}
        self.parts: dict[int, list[bytes]] = defaultdict(list)
        at = 0
        while at < len(data):
            key, at = _varint(data, at)
            value, at = _varint(data, at)
            if key & 7 == _VARINT:
                self._numbers[key >> 3] = value
            elif key & 7 == _LENGTH_DELIMITED and at + value <= len(data):
                self.parts[key >> 3].append(data[at : at + value])
                at += value
            else:
                raise ValueError("a table of symbols is invalid")

    def number(self, field: int) -> int:
        return self._numbers.get(field, 0)

    def text(self, field: int) -> str:
        return decode(b"".join(self.parts[field]))


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("a number in a table of symbols does not end")


def _demangled(symbol: str) -> str:
    """The scopes and name of a C++ function, up to its first template. Others stay as they are."""
    if not (start := _MANGLED_START.match(symbol)):
        return symbol
    parts, at = [], start.end()
    while length := _MANGLED_PART.match(symbol, at):
        at = length.end() + int(length[1])
        parts.append(symbol[length.end() : at])
        if "N" not in start[0]:
            break
    return "::".join(parts) or symbol
