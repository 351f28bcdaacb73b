"""The sections of dex files, named and sized as dexlayout did."""

import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pytest_imgdiag.dex.dex_file import DexFile

# By map item type. dexlayout has no row for the map list or the hidden API flags, so their bytes
# count in the section before them.
_SECTION_BY_TYPE = {
    0x0000: "Header",
    0x0001: "StringId",
    0x0002: "TypeId",
    0x0003: "ProtoId",
    0x0004: "FieldId",
    0x0005: "MethodId",
    0x0006: "ClassDef",
    0x0007: "CallSiteId",
    0x0008: "MethodHandle",
    0x1001: "TypeList",
    0x1002: "AnnoSetRL",
    0x1003: "AnnoSet",
    0x2000: "ClassData",
    0x2001: "CodeItem",
    0x2002: "StringData",
    0x2003: "DebugInfo",
    0x2004: "Annotation",
    0x2005: "EncArr",
    0x2006: "AnnoDir",
}
SECTION_NAMES = tuple(_SECTION_BY_TYPE.values())
ID_SECTIONS = {
    "string_ids": "StringId",
    "type_ids": "TypeId",
    "proto_ids": "ProtoId",
    "field_ids": "FieldId",
    "method_ids": "MethodId",
    "class_defs": "ClassDef",
}

_FIRST_DATA_TYPE = 0x1000
_MAP_ITEM = struct.Struct("<H2x2I")
_MAX_MAP_ITEMS = 64


class DexSection(NamedTuple):
    """A section at ``offset`` from the dex's ``base``, ``bytes`` before the next one."""

    name: str
    offset: int
    items: int
    bytes: int


def read_sections(dex_files: Sequence[DexFile]) -> list[list[DexSection]]:
    """Return every section of each dex by offset. Those that it lacks come first.

    The dex files of one container go together, because compact dex files and the members of a dex
    container lie among each other: a section can end where one of another dex begins.
    """
    maps = [_read_map(dex) for dex in dex_files]
    ends: dict[int, set[int]] = defaultdict(set)
    for dex, entries in zip(dex_files, maps, strict=True):
        ends[id(dex.buffer)] |= {dex.begin + dex.header.file_size, dex.end}
        ends[id(dex.buffer)] |= {start for start, items in entries.values() if items}
    boundaries = {buffer: sorted(positions) for buffer, positions in ends.items()}
    return [
        _sized(dex, entries, boundaries[id(dex.buffer)])
        for dex, entries in zip(dex_files, maps, strict=True)
    ]


def pages_for(size: int, page_size: int) -> int:
    return -(-size // page_size)


def _sized(
    dex: DexFile, entries: dict[str, tuple[int, int]], boundaries: list[int]
) -> list[DexSection]:
    sections = [DexSection(name, 0, 0, 0) for name in SECTION_NAMES if name not in entries]
    for name, (start, items) in entries.items():
        end = boundaries[bisect_right(boundaries, start)] if items else start
        sections.append(DexSection(name, start - dex.base, items, end - start))
    return sorted(sections, key=lambda section: section.offset)


def _read_map(dex: DexFile) -> dict[str, tuple[int, int]]:
    """Each section that the map lists: its position in the buffer, and its count of items."""
    first = dex.data_base + dex.header.map_off + 4
    count = int.from_bytes(dex.buffer[first - 4 : first], "little")
    last = first + count * _MAP_ITEM.size
    if last > dex.end:
        raise dex.damaged("its map list lies outside the file")
    if not 0 < count <= _MAX_MAP_ITEMS:
        raise dex.damaged(f"its map list has {count:,} entries")
    entries = {"Header": (dex.begin, 1)}
    for kind, items, offset in _MAP_ITEM.iter_unpack(dex.buffer[first:last]):
        name = _SECTION_BY_TYPE.get(kind)
        start = (dex.data_base if kind >= _FIRST_DATA_TYPE else dex.base) + offset
        if name and items:
            if start + items > dex.end:
                raise dex.damaged(f"its {name} section lies outside the file")
            entries.setdefault(name, (start, items))
    if "AnnoSet" in entries and "AnnoDir" not in entries:
        # dx can leave an empty set that nothing refers to, which dexlayout does not count.
        entries["AnnoSet"] = (entries["AnnoSet"][0], 0)
    _check_id_tables(dex, entries)
    return entries


def _check_id_tables(dex: DexFile, entries: dict[str, tuple[int, int]]) -> None:
    for table, name in ID_SECTIONS.items():
        items = len(dex.table(table))
        in_header = (dex.base + getattr(dex.header, f"{table}_off"), items) if items else None
        if entries.get(name) != in_header:
            raise dex.damaged(f"its header and its map list disagree about the {name} section")
    class_defs = dex.table("class_defs")
    offsets = {
        "string_data_off": dex.table("string_ids"),
        "parameters_off": dex.table("proto_ids")["parameters_off"],
        **{
            name: class_defs[name] for name in class_defs.dtype.names or () if name.endswith("_off")
        },
    }
    for name, column in offsets.items():
        if dex.data_base + int(column.max(initial=0)) >= dex.end:
            raise dex.damaged(f"one of its {name} values points outside the file")
