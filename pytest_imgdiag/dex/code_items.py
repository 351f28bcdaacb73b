"""The size of code items, and the ids that their instructions refer to."""

import struct
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import Column, gather, round_up
from pytest_imgdiag.dex.class_data import Leb128Reader
from pytest_imgdiag.dex.dex_file import DexFile

# Code units of each instruction, sixteen opcodes a row. 0xe3 to 0xf2 are the quickened
# instructions that a vdex can hold up to Android 11.
_WIDTHS = bytes.fromhex(
    "01 01 02 03 01 02 03 01 02 03 01 01 01 01 01 01"
    "01 01 01 02 03 02 02 03 05 02 02 03 02 01 01 02"
    "02 01 02 02 03 03 03 01 01 02 03 03 03 02 02 02"
    "02 02 02 02 02 02 02 02 02 02 02 02 02 02 01 01"
    "01 01 01 01 02 02 02 02 02 02 02 02 02 02 02 02"
    "02 02 02 02 02 02 02 02 02 02 02 02 02 02 02 02"
    "02 02 02 02 02 02 02 02 02 02 02 02 02 02 03 03"
    "03 03 03 01 03 03 03 03 03 01 01 01 01 01 01 01"
    "01 01 01 01 01 01 01 01 01 01 01 01 01 01 01 01"
    "02 02 02 02 02 02 02 02 02 02 02 02 02 02 02 02"
    "02 02 02 02 02 02 02 02 02 02 02 02 02 02 02 02"
    "01 01 01 01 01 01 01 01 01 01 01 01 01 01 01 01"
    "01 01 01 01 01 01 01 01 01 01 01 01 01 01 01 01"
    "02 02 02 02 02 02 02 02 02 02 02 02 02 02 02 02"
    "02 02 02 02 02 02 02 02 02 03 03 02 02 02 02 02"
    "02 02 02 01 01 01 01 01 01 01 04 04 03 03 02 02"
)
_CONST_STRING_JUMBO = 0x1B
# The opcodes whose second code unit is an index into each table.
_OPCODES_BY_TABLE = {
    "string_ids": [0x1A, _CONST_STRING_JUMBO],
    "type_ids": [0x1C, 0x1F, 0x20, *range(0x22, 0x26)],
    "field_ids": [*range(0x52, 0x6E)],
    "method_ids": [*range(0x6E, 0x73), *range(0x74, 0x79), 0xFA, 0xFB],
}
_HAS_INDEX = [any(op in ops for ops in _OPCODES_BY_TABLE.values()) for op in range(256)]
_PACKED_SWITCH, _SPARSE_SWITCH, _ARRAY_DATA = 1, 2, 3
_TRY_ITEM_SIZE = 8
_PREHEADER_TRIES, _PREHEADER_INSNS = 0x08, 0x10


class CodeItems(NamedTuple):
    sizes: Column
    # By id table: the code item that holds each reference, ascending, and the id's index.
    references: dict[str, tuple[Column, Column]]


def read_code_items(dex: DexFile, offsets: Column) -> CodeItems:
    """Read the code items at these distinct offsets."""
    data = dex.data
    read_header = _compact_header if dex.is_compact else _standard_header
    bytes_left = len(data)
    sizes: list[int] = []
    counts: list[int] = []
    instructions: list[int] = []
    try:
        for offset in offsets.tolist():
            start, units, tries = read_header(data, offset)
            end = start + 2 * units
            found = _instructions_with_index(data, start, end)
            if tries:
                end = _end_of_handlers(data, round_up(end, 4) + tries * _TRY_ITEM_SIZE)
            bytes_left -= end - offset
            if bytes_left < 0:
                raise dex.damaged("its code items overlap")
            sizes.append(end - offset)
            counts.append(len(found))
            instructions += found
    except (IndexError, struct.error):
        raise dex.damaged("the code of a method runs outside the file") from None
    holders = np.repeat(np.arange(len(offsets)), counts)
    references = _references(dex, holders, np.array(instructions, np.int64))
    return CodeItems(np.array(sizes, np.int64), references)


def instructions_with_index(dex: DexFile, offset: int) -> tuple[int, list[int]]:
    """Return the start of a code item's instructions, and the offsets of those that use an id."""
    read_header = _compact_header if dex.is_compact else _standard_header
    try:
        start, units, _ = read_header(dex.data, offset)
        return start, _instructions_with_index(dex.data, start, start + 2 * units)
    except (IndexError, struct.error):
        raise dex.damaged("the code of a method runs outside the file") from None


def _standard_header(data: memoryview, offset: int) -> tuple[int, int, int]:
    """Return the start of the instructions, their length in code units and the try count."""
    tries, units = struct.unpack_from("<6xH4xI", data, offset)
    return offset + 16, units, tries


def _compact_header(data: memoryview, offset: int) -> tuple[int, int, int]:
    """What does not fit in the two packed words lies before them, one flag for each value."""
    fields, packed = struct.unpack_from("<2H", data, offset)
    units, tries, preheader = packed >> 5, fields & 0xF, offset
    if packed & _PREHEADER_INSNS:
        preheader -= 4
        high, low = struct.unpack_from("<2H", data, preheader)
        units += high << 16 | low
    if packed & _PREHEADER_TRIES:
        preheader -= 2 * (packed & 0xF).bit_count()
        tries += struct.unpack_from("<H", data, preheader)[0]
    return offset + 4, units, tries


def _instructions_with_index(data: memoryview, position: int, end: int) -> list[int]:
    if end > len(data):
        raise IndexError
    found = []
    while position < end:
        opcode = data[position]
        width = 2 * _WIDTHS[opcode] if opcode else _payload_size(data, position)
        if _HAS_INDEX[opcode] and position + width <= end:
            found.append(position)
        position += width
    return found


def _payload_size(data: memoryview, position: int) -> int:
    """Tables of switch targets and array data pose as a nop."""
    kind = data[position + 1]
    if kind == _ARRAY_DATA:
        element_size, elements = struct.unpack_from("<HI", data, position + 2)
        return int(8 + round_up(element_size * elements, 2))
    if kind in (_PACKED_SWITCH, _SPARSE_SWITCH):
        targets: int = struct.unpack_from("<H", data, position + 2)[0]
        return 8 + 4 * targets if kind == _PACKED_SWITCH else 4 + 8 * targets
    return 2


def _end_of_handlers(data: memoryview, position: int) -> int:
    reader = Leb128Reader(data, position)
    for _ in range(reader.unsigned()):
        typed = reader.signed()  # not positive if a catch-all follows
        for _ in range(2 * abs(typed) + (typed <= 0)):
            reader.unsigned()
    return reader.position


def _references(
    dex: DexFile, holders: Column, instructions: Column
) -> dict[str, tuple[Column, Column]]:
    data = np.frombuffer(dex.data, np.uint8)
    opcodes = data[instructions]
    indexes = gather(data, instructions + 2, 2)
    jumbo = opcodes == _CONST_STRING_JUMBO
    indexes[jumbo] = gather(data, instructions[jumbo] + 2, 4)
    references = {}
    for table, table_opcodes in _OPCODES_BY_TABLE.items():
        # ART loads a dex with a bad index in its code, and only refuses to run that method.
        chosen = np.isin(opcodes, table_opcodes) & (indexes < len(dex.table(table)))
        references[table] = (holders[chosen], indexes[chosen])
    return references
