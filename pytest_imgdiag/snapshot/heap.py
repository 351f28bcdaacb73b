"""A captured heap: its stored form, and its bytes at the addresses that the process has them."""

import json
import struct
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.art.loading.relocation import Relocation
from pytest_imgdiag.columns import Bytes, Flags, Ints
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.snapshot.model import HEAP_EXTRA, CapturedProcess, MappedImage
from pytest_imgdiag.snapshot.spaces import ADDRESS_LIMIT
from pytest_imgdiag.stored import StoredReader

MAIN, ZYGOTE, NON_MOVING, LARGE_OBJECT = "main", "zygote", "non-moving", "large-object"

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


class ProcessMemory:
    """Reads by address, like an image's ``AddressSpace``. What was not captured reads as 0."""

    def __init__(self, process: CapturedProcess, heap_pages: Ints, heap_content: Bytes) -> None:
        boot, apps = process.boot_image, process.app_images
        self.boot = boot.image
        self.page_size = boot.table.page_size
        # The boot image's, then those of the app images.
        self.relocations = [
            Relocation(boot.image, boot.begins),
            *(Relocation(app.image, (*boot.begins, *app.begins)) for app in apps),
        ]
        self.size_rules = replace(
            self.boot.size_rules,
            memory=self,
            java_lang_class=self.class_root("java.lang.Class"),
            java_lang_string=self.class_root("java.lang.String"),
        )
        images = [_image_pages(mapped) for mapped in (boot, *apps)]
        pages, contents = zip((heap_pages, heap_content), *images, strict=True)
        self._pages = np.concatenate((np.zeros((1, self.page_size), np.uint8), *contents))
        self.all_words = self._pages.reshape(-1).view("<u4")
        # By page number, its row. Row 0 is the zero page, and so is all beyond the last entry.
        numbers = np.concatenate(pages) // self.page_size
        self._rows = np.zeros(numbers.max() + 2, np.int64)
        self._rows[numbers] = np.arange(1, len(self._pages))

    def class_root(self, name: str) -> int:
        return int(self.relocations[0].to_live(np.array([self.boot.class_root(name)]))[0])

    def image_classes(self) -> Ints:
        """The Class objects of all images."""
        return np.concatenate([at.to_live(at.image.class_addresses) for at in self.relocations])

    def holds(self, addresses: Ints) -> Flags:
        held: Flags = self._rows.take(addresses // self.page_size, mode="clip") != 0
        return held

    def word_indexes(self, addresses: Ints) -> Ints:
        """Return the index of each address in ``all_words``."""
        numbers, offsets = np.divmod(addresses, self.page_size)
        indexes: Ints = (self._rows.take(numbers, mode="clip") * self.page_size + offsets) >> 2
        return indexes

    def words(self, addresses: Ints) -> Ints:
        return self.all_words[self.word_indexes(addresses)].astype(np.int64)

    def word(self, address: int) -> int:
        number, offset = divmod(address, self.page_size)
        row = self._rows.item(number) if number < len(self._rows) else 0
        word: int = self.all_words.item(row * self.page_size + offset >> 2)
        return word

    def read(self, address: int, size: int) -> bytes:
        first, offset = divmod(address, self.page_size)
        rows = self._rows[first : first + -(-(offset + size) // self.page_size)]
        if len(rows) == 1:
            return self._pages[rows[0], offset : offset + size].tobytes()
        return self._pages[rows].reshape(-1)[offset : offset + size].tobytes()


def _image_pages(mapped: MappedImage) -> tuple[Ints, Bytes]:
    return mapped.page_addresses, mapped.read_pages(np.arange(len(mapped.table)))
