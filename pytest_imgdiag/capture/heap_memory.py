"""A captured process's images and heap, at the addresses that the process has them."""

from dataclasses import replace

import numpy as np

from pytest_imgdiag.art.relocation import Relocation
from pytest_imgdiag.capture.heap_model import ADDRESS_LIMIT
from pytest_imgdiag.capture.snapshot import CapturedProcess, MappedImage
from pytest_imgdiag.columns import Bytes, Flags, Ints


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
        self._rows = np.zeros(ADDRESS_LIMIT // self.page_size + 1, np.int64)
        numbers = np.concatenate(pages) % ADDRESS_LIMIT // self.page_size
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
        """Where each address is in ``all_words``."""
        numbers, offsets = np.divmod(addresses, self.page_size)
        indexes: Ints = (self._rows.take(numbers, mode="clip") * self.page_size + offsets) >> 2
        return indexes

    def words(self, addresses: Ints) -> Ints:
        return self.all_words[self.word_indexes(addresses)].astype(np.int64)

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 4), "little")

    def read(self, address: int, size: int) -> bytes:
        first, offset = divmod(address, self.page_size)
        rows = self._rows[first : first + -(-(offset + size) // self.page_size)]
        if len(rows) == 1:
            return self._pages[rows[0], offset : offset + size].tobytes()
        return self._pages[rows].reshape(-1)[offset : offset + size].tobytes()


def _image_pages(mapped: MappedImage) -> tuple[Ints, Bytes]:
    table, components = mapped.table, mapped.image.components
    file_begins = np.array([component.begin for component in components], np.int64)
    deltas = np.array(mapped.begins, np.int64) - file_begins
    return table.addresses + deltas[table.components], mapped.read_pages(np.arange(len(table)))
