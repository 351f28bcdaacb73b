"""An image's bytes at the addresses that its files were written for."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pytest_imgdiag.art.component import Component
from pytest_imgdiag.columns import Bytes, Flags, Ints, round_up, rows_holding
from pytest_imgdiag.errors import BadFileError

MAX_SPAN = 1 << 30
MAX_PAGE_SIZE = 1 << 16


class Memory(Protocol):
    """What reading objects takes, from an image or from a captured process."""

    def holds(self, addresses: Ints) -> Flags: ...

    def words(self, addresses: Ints) -> Ints: ...

    def word(self, address: int) -> int: ...

    def read(self, address: int, size: int) -> bytes: ...


class AddressSpace:
    """Reads by address. Anything unmapped reads as 0, so a bad pointer cannot fault.

    ``below`` is the boot image that an app image points into.
    """

    def __init__(self, components: Sequence[Component], below: "AddressSpace | None") -> None:
        self.begin = components[0].begin
        span = round_up(components[-1].end - self.begin, MAX_PAGE_SIZE) + MAX_PAGE_SIZE
        if span > MAX_SPAN:
            raise BadFileError(
                f"{components[0].path} and {components[-1].path} are too far apart for one image"
            )
        # The gaps, where oat files lie, are never touched and so cost no memory.
        self.data: Bytes = np.zeros(span, np.uint8)
        for component in components:
            component.load_into(
                self.data[component.begin - self.begin :][: component.header.image_size]
            )
        self._below = below
        self._words = self.data.view(np.uint32)
        self._word_view = self._words.data
        readable = [component for component in components if component.file is not None]
        self._begins = np.array([component.begin for component in readable], np.int64)
        self._sizes = np.array([component.header.image_size for component in readable], np.int64)

    def holds(self, addresses: Ints) -> Flags:
        """Which addresses lie in a component that was read."""
        held = rows_holding(self._begins, self._sizes, addresses) >= 0
        return held if self._below is None else held | self._below.holds(addresses)

    def words(self, addresses: Ints) -> Ints:
        """The u32 at each address."""
        rows = (addresses - self.begin) >> 2
        values = self._words.take(rows, mode="clip").astype(np.int64)
        # The last word is always 0, so only clipping at the start needs mending.
        before = rows < 0
        if before.any():
            values[before] = self._below.words(addresses[before]) if self._below else 0
        return values

    def word(self, address: int) -> int:
        """The u32 at one address."""
        row = (address - self.begin) >> 2
        if row < 0:
            return self._below.word(address) if self._below else 0
        return self._word_view[row] if row < len(self._word_view) else 0

    def read(self, address: int, size: int) -> bytes:
        """Return up to ``size`` bytes at an address."""
        offset = address - self.begin
        if offset < 0:
            return self._below.read(address, size) if self._below else b""
        return self.data[offset : offset + size].tobytes()
