"""Native pointers of a process, and the mappings that they lead into."""

from collections.abc import Iterable

import numpy as np

from pytest_imgdiag.art.records import DATA, ENTRY_POINT
from pytest_imgdiag.columns import Flags, Ints, rows_holding, rows_of
from pytest_imgdiag.snapshot.model import UNTAGGED, MappedImage, Mapping


class AddressRanges:
    """Tells which addresses lie in any of some mappings, given in address order."""

    def __init__(self, mappings: Iterable[Mapping]) -> None:
        ranges = [(m.start, m.end - m.start) for m in mappings if m.end <= UNTAGGED]
        self._starts, self._sizes = np.array(ranges, np.int64).reshape(-1, 2).T

    def holds(self, addresses: Ints) -> Flags:
        return rows_holding(self._starts, self._sizes, addresses) >= 0

    def outside(self, addresses: Ints) -> Ints:
        return addresses[~self.holds(addresses)]


def code_mappings(mappings: Iterable[Mapping]) -> list[Mapping]:
    """Return the mappings that hold code, a file or a JIT cache."""
    return [m for m in mappings if m.inode or "x" in m.permissions or "jit" in m.name]


def changed_method_pointers(mapped: MappedImage) -> Ints:
    """The values of the ArtMethods' pointers that differ from the zygote's."""
    assert mapped.base is not None
    image, changed = mapped.image, mapped.changed_words()
    pointer = np.dtype(f"<u{image.pointer_size}")
    before, values = changed.before.view(pointer), changed.after.view(pointer)
    slots = (changed.addresses[:, None] + np.arange(0, 8, image.pointer_size)).ravel()
    is_pointer = np.zeros(len(slots), np.bool_)
    for name in (DATA, ENTRY_POINT) if len(slots) else ():
        is_pointer |= rows_of(image.methods, slots - image.method_layout[name]) >= 0
    pointers: Ints = values[is_pointer & (values != before)].astype(np.int64) & UNTAGGED
    return pointers.compress(pointers != 0)
