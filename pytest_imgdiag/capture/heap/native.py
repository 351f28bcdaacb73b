"""Small reads from anywhere in a live process, and the names in the dex files that it has open."""

import re
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.capture.pointers import AddressRanges
from pytest_imgdiag.capture.targets.base import ReadBlocks, Target
from pytest_imgdiag.capture.targets.procfs import content_of, proc_path
from pytest_imgdiag.columns import block_runs, distinct
from pytest_imgdiag.dex.dex_file import DEX_MAGICS
from pytest_imgdiag.dex.names import decode_mutf8
from pytest_imgdiag.snapshot.model import UNTAGGED, Mapping

# The magic, the offsets of the string, type and field ids and of the data, and in version 041 the
# offset of this header in its container.
_DEX_HEADER = struct.Struct("<8s52xI4xI12xI20xI4xI")
_CONTAINER_MAGIC = b"dex\n041\0"
_STRING = re.compile(rb"[\x80-\xff]{0,4}[\0-\x7f]([^\0]*)\0")
_USUAL_NAME_SIZE, _MAX_NAME_SIZE = 128, 1 << 16


class NativeMemory:
    """A live process's memory. A call fetches new pages at once; unmapped ones read as 0."""

    def __init__(
        self, target: Target, pid: int, mappings: Sequence[Mapping], pointer_size: int
    ) -> None:
        self.pointer_size = pointer_size
        self._target, self._pid, self._page_size = target, pid, target.info.page_size
        # A stale pointer may lead anywhere, and devices are not for reading.
        self._readable = AddressRanges(
            mapping
            for mapping in mappings
            if mapping.permissions.startswith("r")
            and not re.match(r"\[vvar|/dev/(?!ashmem|zero)", mapping.name)
        )
        self._pages: dict[int, bytes] = {}

    def read(self, spans: Iterable[tuple[int, int]]) -> list[bytes]:
        """The bytes of each (address, size)."""
        spans = [(address & UNTAGGED, size) for address, size in spans]
        page_size, nothing = self._page_size, bytes(self._page_size)
        covers = [range(at // page_size, -(-(at + size) // page_size)) for at, size in spans]
        self._fetch([page for pages in covers for page in pages if page not in self._pages])
        return [
            b"".join(self._pages.get(page, nothing) for page in pages)[at % page_size :][:size]
            for (at, size), pages in zip(spans, covers, strict=True)
        ]

    def numbers(self, addresses: Iterable[int], size: int = 4) -> list[int]:
        values = self.read((address, size) for address in addresses)
        return [int.from_bytes(value, "little") for value in values]

    def _fetch(self, wanted: list[int]) -> None:
        size, pages = self._page_size, distinct(np.array(wanted, np.int64))
        pages = pages[self._readable.holds(pages * size)]
        if len(pages):
            request = ReadBlocks(proc_path(self._pid, "mem"), size, block_runs(pages))
            data = content_of(self._pid, *self._target.read([request]))
            for row, page in enumerate(pages.tolist()):
                self._pages[page] = data[row * size : (row + 1) * size]


class LiveDex(NamedTuple):
    """The addresses of a dex file's id tables, and the one from which its strings count."""

    string_ids: int
    type_ids: int
    field_ids: int
    data: int


DexIndex = tuple[LiveDex, int]


def open_dex_files(memory: NativeMemory, dex_files: list[int]) -> list[LiveDex | None]:
    """Open dex files from pointers to ``art::DexFile``, where ``begin_`` follows the vtable."""
    size = memory.pointer_size
    begins = memory.numbers((pointer + size for pointer in dex_files), size)
    headers = memory.read((begin, _DEX_HEADER.size) for begin in begins)
    return [_live_dex(begin, header) for begin, header in zip(begins, headers, strict=True)]


def type_descriptors(memory: NativeMemory, types: list[DexIndex]) -> list[str]:
    strings = memory.numbers(dex.type_ids + 4 * index for dex, index in types)
    return _strings(memory, _in_same_dex(types, strings))


def field_names(memory: NativeMemory, fields: list[DexIndex]) -> list[tuple[str, str]]:
    """The name of each field, and the descriptor of its type."""
    ids = memory.numbers((dex.field_ids + 8 * index for dex, index in fields), 8)
    names = _strings(memory, _in_same_dex(fields, [field_id >> 32 for field_id in ids]))
    types = _in_same_dex(fields, [field_id >> 16 & 0xFFFF for field_id in ids])
    return list(zip(names, type_descriptors(memory, types), strict=True))


def _live_dex(begin: int, header: bytes) -> LiveDex | None:
    magic, string_ids, type_ids, field_ids, data, place = _DEX_HEADER.unpack(header)
    if not magic.startswith(DEX_MAGICS):
        return None
    base = begin - place if magic == _CONTAINER_MAGIC else begin
    data_base = base + data if magic.startswith(b"cdex") else base
    return LiveDex(base + string_ids, base + type_ids, base + field_ids, data_base)


def _in_same_dex(items: list[DexIndex], indexes: list[int]) -> list[DexIndex]:
    return [(dex, index) for (dex, _), index in zip(items, indexes, strict=True)]


def _strings(memory: NativeMemory, strings: list[DexIndex]) -> list[str]:
    offsets = memory.numbers(dex.string_ids + 4 * index for dex, index in strings)
    addresses = [dex.data + offset for dex, offset in _in_same_dex(strings, offsets)]
    found: dict[int, str] = {}
    for size in (_USUAL_NAME_SIZE, _MAX_NAME_SIZE):
        lacking = list(set(addresses) - found.keys())
        for address, data in zip(lacking, memory.read((at, size) for at in lacking), strict=True):
            if match := _STRING.match(data):
                found[address] = _decoded(match[1])
    return [found.get(address, "") for address in addresses]


def _decoded(name: bytes) -> str:
    try:
        return decode_mutf8(name)
    except UnicodeDecodeError:
        # The dex of a class that has been unloaded is gone, and anything may lie in its place.
        return ""
