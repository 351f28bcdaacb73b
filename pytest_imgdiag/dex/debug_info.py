"""The source lines of a method's instructions."""

import struct
from bisect import bisect_right

from pytest_imgdiag.dex.class_data import Leb128Reader
from pytest_imgdiag.dex.dex_file import DexFile

_END_SEQUENCE, _ADVANCE_PC, _ADVANCE_LINE, _FIRST_SPECIAL = 0, 1, 2, 10
# How many numbers follow each opcode below the special ones.
_OPERANDS = (0, 1, 1, 3, 4, 1, 1, 0, 0, 1)
_LINE_BASE, _LINE_RANGE = -4, 15
_DEBUG_INFO_OFF_AT = 8
# In a compact dex's header: debug_info_offsets_pos, debug_info_offsets_table_offset and
# debug_info_base.
_COMPACT_TABLE = struct.Struct("<116x3I")
_METHODS_PER_BLOCK = 16


class LineTable:
    """Addresses count code units from a method's first instruction."""

    def __init__(self, dex: DexFile, method_id: int, code_offset: int) -> None:
        try:
            offset = _debug_info_offset(dex, method_id, code_offset)
            self.positions = _read_positions(Leb128Reader(dex.data, offset)) if offset else []
        except (IndexError, struct.error):
            raise dex.damaged("the debug info of a method runs outside the file") from None

    def line_at(self, address: int) -> int | None:
        row = bisect_right(self.positions, address, key=lambda position: position[0])
        return self.positions[row - 1][1] if row else None


def _debug_info_offset(dex: DexFile, method_id: int, code_offset: int) -> int:
    """A compact dex shares code between methods, so it keeps these offsets by method."""
    data = dex.data
    if not dex.is_compact:
        return int(struct.unpack_from("<I", data, code_offset + _DEBUG_INFO_OFF_AT)[0])
    start, table, base = _COMPACT_TABLE.unpack_from(dex.buffer, dex.begin)
    block_number, bit = divmod(method_id, _METHODS_PER_BLOCK)
    block = start + struct.unpack_from("<I", data, start + table + 4 * block_number)[0]
    # A block has a bit for each method with debug info, and then the steps between their offsets.
    (mask,) = struct.unpack_from(">H", data, block)
    if not mask >> bit & 1:
        return 0
    reader, steps = Leb128Reader(data, block + 2), (mask & (2 << bit) - 1).bit_count()
    return int(base + sum(reader.unsigned() for _ in range(steps))) & 0xFFFFFFFF


def _read_positions(reader: Leb128Reader) -> list[tuple[int, int]]:
    address, line, positions = 0, reader.unsigned(), []
    for _ in range(reader.unsigned()):
        reader.unsigned()  # the name of a parameter
    while (opcode := reader.byte()) != _END_SEQUENCE:
        if opcode >= _FIRST_SPECIAL:
            units, lines = divmod(opcode - _FIRST_SPECIAL, _LINE_RANGE)
            address, line = address + units, line + lines + _LINE_BASE
            positions.append((address, line & 0xFFFFFFFF))
        elif opcode == _ADVANCE_PC:
            address += reader.unsigned()
        elif opcode == _ADVANCE_LINE:
            line += reader.signed()
        else:
            for _ in range(_OPERANDS[opcode]):
                reader.unsigned()
    return positions
