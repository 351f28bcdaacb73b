"""The table of an image's objects: where each starts, its class and its size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytest_imgdiag.art.address_space import Memory
from pytest_imgdiag.art.class_layout import ClassLayout
from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.header import OBJECT_ALIGNMENT
from pytest_imgdiag.columns import Flags, Ints, rows_holding, rows_of

LOCK_WORD = 4
ARRAY_LENGTH, ARRAY_DATA, WIDE_ARRAY_DATA = 8, 12, 16
STRING_COUNT, STRING_HASH, STRING_DATA = 8, 12, 16
REFERENCE_SIZE = 4


@dataclass(frozen=True)
class Objects:
    """One row per object, in address order. Sizes are ART's ``SizeOf``, without padding."""

    addresses: Ints
    classes: Ints
    sizes: Ints
    # The class is in a missing component, so the size is the distance to the next object.
    class_is_missing: Flags

    def __len__(self) -> int:
        return len(self.addresses)

    def rows_at(self, addresses: Ints) -> Ints:
        """The row of the object that starts at each address, or -1."""
        return rows_of(self.addresses, addresses)

    def row_at(self, address: int) -> int:
        """The row of the object that starts at one address, or -1."""
        row = int(self.addresses.searchsorted(address))
        return row if row < len(self) and self.addresses[row] == address else -1

    def rows_holding(self, addresses: Ints) -> Ints:
        """The row of the object that each address lies in, or -1."""
        return rows_holding(self.addresses, self.sizes, addresses)


@dataclass(frozen=True)
class SizeRules:
    """What it takes to compute an object's size from its class."""

    memory: Memory
    layout: ClassLayout
    java_lang_class: int
    java_lang_string: int
    compresses_strings: bool

    def sizes(self, addresses: Ints, classes: Ints) -> Ints:
        words = self.memory.words
        sizes = words(classes + self.layout["objectSize"])

        is_class = classes == self.java_lang_class
        sizes[is_class] = words(addresses[is_class] + self.layout["classSize"])

        is_string = classes == self.java_lang_string
        counts = words(addresses[is_string] + STRING_COUNT)
        # The low bit of a compressible string's count says that it has two bytes a character.
        payloads = (counts >> 1) << (counts & 1) if self.compresses_strings else 2 * counts
        # ART counts the padding of a String, and of nothing else, as part of the object.
        sizes[is_string] = padded(STRING_DATA + payloads)

        elements = words(classes + self.layout["componentType"])
        is_array = elements != 0
        shifts = self.element_shifts(elements[is_array])
        lengths = words(addresses[is_array] + ARRAY_LENGTH)
        sizes[is_array] = np.where(shifts == 3, WIDE_ARRAY_DATA, ARRAY_DATA) + (lengths << shifts)
        return sizes

    def element_shifts(self, element_classes: Ints) -> Ints:
        """log2 of the size of an array element of each class."""
        primitive_types = self.memory.words(element_classes + self.layout["primitiveType"])
        # A class in a missing component reads as 0, and is never primitive.
        return np.where(primitive_types & 0xFFFF, (primitive_types >> 16) & 3, 2)


def padded(sizes: Ints) -> Ints:
    """The room that objects of these sizes take."""
    return (sizes + (OBJECT_ALIGNMENT - 1)) & -OBJECT_ALIGNMENT


def outermost(addresses: Ints, sizes: Ints) -> Flags:
    """Tell which of these would-be objects begin after the end of the last real one."""
    following = np.searchsorted(addresses, addresses + sizes)
    is_object, reached = np.ones(len(addresses), bool), 0
    for row in np.flatnonzero(following > np.arange(1, len(addresses) + 1)).tolist():
        if row >= reached:
            reached = following.item(row)
            is_object[row + 1 : reached] = False
    return is_object


def read_string(memory: Memory, address: int, compresses_strings: bool) -> str:
    """The value of the String at an address."""
    count = memory.word(address + STRING_COUNT)
    length, is_wide = (count >> 1, count & 1) if compresses_strings else (count, 1)
    data = memory.read(address + STRING_DATA, length << is_wide)
    return data.decode("utf-16-le", "surrogatepass") if is_wide else data.decode("latin-1")


def index_objects(components: Sequence[Component], rules: SizeRules) -> Objects:
    """Size every object, and check each size against the live bitmap."""
    parts = [_index(component, rules) for component in components]
    return Objects(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _index(component: Component, rules: SizeRules) -> tuple[Ints, Ints, Ints, Flags]:
    addresses = component.object_addresses()
    classes = rules.memory.words(addresses)
    room = np.diff(addresses, append=component.section_range("Objects")[1])
    class_is_missing = ~rules.memory.holds(classes)
    not_a_class = np.where(
        class_is_missing,
        (classes == 0) | (classes % OBJECT_ALIGNMENT != 0),
        rules.memory.words(classes) != rules.java_lang_class,
    )
    if not_a_class.any():
        raise component.damage(
            f"the object at {addresses[not_a_class][0]:#x} has no class; "
            "the file may belong to another build than the other components"
        )
    sizes = np.where(class_is_missing, room, rules.sizes(addresses, classes))
    # App images pad their regions with objects that the bitmap leaves out.
    max_padding = 1 << 20 if component.header.is_app_image else OBJECT_ALIGNMENT
    misfit = (sizes < OBJECT_ALIGNMENT) | (sizes > room) | (room - sizes >= max_padding)
    if misfit.any():
        raise component.damage(
            f"the size of the object at {addresses[misfit][0]:#x} disagrees with the live bitmap"
        )
    return addresses, classes, sizes, class_is_missing
