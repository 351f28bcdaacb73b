"""ArtFields and ArtMethods: their shapes, and where each lies in a component."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from pytest_imgdiag.art.address_space import AddressSpace, Memory
from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.versions import ImageFormat
from pytest_imgdiag.columns import Ints, expand, round_up

ACC_STATIC = 0x8
ACC_FINAL = 0x10
ACC_VOLATILE = 0x40
ACC_NATIVE = 0x100
ACC_INTERFACE = 0x200
ACC_ABSTRACT = 0x400
ACC_PROXY = 0x4_0000
# The first is for native methods; dex marks the others as "declared synchronized".
ACC_SYNCHRONIZED = 0x20 | 0x20000
# f9ae8e35fe9: the hotness counter of such a method is never written.
ACC_MEMORY_SHARED_METHOD = 0x4000_0000

# An ArtField, like an ArtMethod, begins with its declaring class.
FIELD_FLAGS, FIELD_DEX_INDEX, FIELD_OFFSET, FIELD_SIZE = 4, 8, 12, 16
_FIELD = struct.Struct("<4x3I")
MAX_FIELDS = 1 << 16

ACCESS_FLAGS = "access_flags_"
DEX_METHOD_INDEX = "dex_method_index_"
HOTNESS = "hotness_count_"
DATA = "data_"
ENTRY_POINT = "entry_point_from_quick_compiled_code_"


@dataclass(frozen=True)
class MethodLayout:
    """The offset of each member of an ArtMethod, as in ``layout["data_"]``."""

    # Name to (offset, size), in address order.
    members: Mapping[str, tuple[int, int]]
    size: int

    def __getitem__(self, name: str) -> int:
        return self.members[name][0]


def method_layout(image_format: ImageFormat, pointer_size: int) -> MethodLayout:
    members, end = {}, 0
    pointers = [(name, pointer_size) for name in image_format.method_pointers]
    for name, size in (*image_format.method_fields, *pointers):
        offset = round_up(end, size)
        members[name], end = (offset, size), offset + size
    return MethodLayout(members, end)


def read_fields(memory: Memory, array: int) -> Iterator[tuple[int, int, int]]:
    """The flags, dex index and offset of each ArtField in a LengthPrefixedArray."""
    data = memory.read(array + 4, FIELD_SIZE * min(memory.word(array), MAX_FIELDS))
    return _FIELD.iter_unpack(data[: len(data) - len(data) % FIELD_SIZE])


def field_addresses(component: Component, memory: AddressSpace) -> Ints:
    return _walk_arrays(component, memory, "ArtFields", FIELD_SIZE, 4)


def method_addresses(component: Component, memory: AddressSpace, layout: MethodLayout) -> Ints:
    """The methods of classes. Runtime methods have a section of their own."""
    pointer_size = component.header.pointer_size
    return _walk_arrays(component, memory, "ArtMethods", layout.size, pointer_size)


def _walk_arrays(
    component: Component, memory: AddressSpace, section: str, entry_size: int, prefix_size: int
) -> Ints:
    # The section is a run of LengthPrefixedArrays.
    begin, end = component.section_range(section)
    words = memory.data.view(np.uint32).data
    offset, stop = begin - memory.begin, end - memory.begin
    arrays = []
    while offset < stop:
        arrays.append(offset)
        offset += prefix_size + words[offset >> 2] * entry_size
    if offset != stop:
        raise component.damage(f"its {section} section does not divide into arrays")
    starts = np.array(arrays, np.int64) + memory.begin
    return expand(starts + prefix_size, memory.words(starts), entry_size)
