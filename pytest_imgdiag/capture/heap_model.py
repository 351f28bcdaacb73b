"""A captured heap, and its stored form among a process's extras."""

import json
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.capture.snapshot import HEAP_EXTRA, CapturedProcess
from pytest_imgdiag.columns import Bytes, Ints
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.stored import StoredReader

MAIN, ZYGOTE, NON_MOVING, LARGE_OBJECT = "main", "zygote", "non-moving", "large-object"
# References are 32 bits wide, so every object lies below this.
ADDRESS_LIMIT = 1 << 32

_VERSION = 1
# The version, the bytes of JSON and the number of pages. Then come the JSON, addresses and content.
_HEADER = struct.Struct("<3I")
_read = StoredReader(range(ADDRESS_LIMIT + 1))


class Area(NamedTuple):
    """A range of addresses that belongs to one space."""

    space: str
    name: str
    begin: int
    end: int


class HeapClass(NamedTuple):
    """A class outside the images, as it was named while the process was live."""

    name: str
    fields: tuple[Field, ...]


class _StoredField(NamedTuple):
    name: str
    type: str
    offset: int
    is_static: bool


class _StoredClass(NamedTuple):
    address: int
    name: str
    fields: list[_StoredField]


@dataclass(eq=False)
class CapturedHeap:
    areas: list[Area]
    # The sorted addresses of the pages in ``content``, one to a row. All others are zero.
    pages: Ints
    content: Bytes
    classes: dict[int, HeapClass]

    def to_bytes(self) -> bytes:
        classes = [
            (address, name, [(f.name, f.type, f.offset, f.is_static) for f in fields])
            for address, (name, fields) in self.classes.items()
        ]
        text = json.dumps({"areas": self.areas, "classes": classes}).encode()
        header = _HEADER.pack(_VERSION, len(text), len(self.pages))
        return b"".join((header, text, self.pages.astype("<u4").tobytes(), self.content.tobytes()))


def captured_heap(process: CapturedProcess) -> CapturedHeap | None:
    """The heap of a process that was captured with one."""
    if HEAP_EXTRA not in process.extras:
        return None
    try:
        return _decode(process.extras[HEAP_EXTRA], process.boot_image.table.page_size)
    except (LookupError, RecursionError, TypeError, ValueError, struct.error) as error:
        raise BadFileError(
            f"the snapshot's heap of process {process.pid} cannot be read: {error}"
        ) from error


def _decode(data: bytes, page_size: int) -> CapturedHeap:
    version, text_size, count = _HEADER.unpack_from(data)
    if version != _VERSION:
        raise ValueError(f"it is of version {version}; upgrade pytest-imgdiag")
    pages_at = _HEADER.size + text_size
    document = json.loads(data[_HEADER.size : pages_at])
    pages = np.frombuffer(data, "<u4", count, pages_at).astype(np.int64)
    if (pages % page_size).any() or (np.diff(pages) <= 0).any():
        raise ValueError("its pages are out of order")
    content = np.frombuffer(data, np.uint8, offset=pages_at + 4 * count).reshape(count, page_size)
    classes = {
        address: HeapClass(name, tuple(Field(name, *field) for field in fields))
        for address, name, fields in _read.key(list[_StoredClass], document, "classes")
    }
    return CapturedHeap(_read.key(list[Area], document, "areas"), pages, content, classes)
