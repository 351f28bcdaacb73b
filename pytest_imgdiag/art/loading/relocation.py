"""Moves an image to the addresses at which a process maps it, as ART's loader does."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.pointer_slots import PointerSlots
from pytest_imgdiag.columns import Bytes, Ints


class Relocation:
    """Translates between an image's file addresses and those of one process.

    ``begins`` holds each component's address in the process: for an app image, those of its boot
    image first. An address moves with the last component that begins at or before it, which also
    covers the oat files after each group.
    """

    def __init__(self, image: Image, begins: Sequence[int]) -> None:
        self.image = image
        self.begins = tuple(begins)
        components = (*(image.boot.components if image.boot else ()), *image.components)
        self._file_begins = np.array([component.begin for component in components], np.int64)
        self._deltas = np.array(begins, np.int64) - self._file_begins
        self._live_ranges = [
            (begin, begin + component.header.image_size, begin - component.begin)
            for begin, component in zip(begins, components, strict=True)
        ]

    @property
    def moves_anything(self) -> bool:
        return bool(self._deltas.any())

    def to_live(self, addresses: Ints) -> Ints:
        """Convert file addresses to the process's addresses. Null stays null."""
        rows = np.maximum(np.searchsorted(self._file_begins, addresses, "right") - 1, 0)
        return np.where(addresses != 0, (addresses + self._deltas[rows]) % 2**32, 0)

    def live_address(self, address: int) -> int:
        """Convert one file address, which must lie in a component, to the process's address."""
        row = bisect_right(self._live_ranges, address, key=lambda each: each[0] - each[2]) - 1
        return address + self._live_ranges[row][2]

    def to_file(self, address: int) -> int | None:
        """The file address of a process's address, or ``None`` if that is outside the image."""
        for begin, end, delta in self._live_ranges:
            if begin <= address < end:
                return address - delta
        return None

    def apply(self, slots: PointerSlots, live: Bytes | None = None) -> Bytes:
        """A copy of ``image.file_memory.data`` with every pointer moved.

        With ``live``, the process's bytes in the same layout, an undetermined word counts as a
        pointer if it moved there by exactly the delta.
        """
        memory = self.image.file_memory
        relocated = memory.data.copy()
        words = relocated.view(np.uint32)
        words[(slots.exact - memory.begin) >> 2] = self.to_live(memory.words(slots.exact))
        if live is not None:
            rows = (slots.undetermined - memory.begin) >> 2
            values = memory.words(slots.undetermined)
            moved = self.to_live(values)
            is_pointer = (values >= self._file_begins[0]) & (live.view(np.uint32)[rows] == moved)
            words[rows[is_pointer]] = moved[is_pointer]
        return relocated
