"""The fields and methods that a dex file's classes define."""

from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import Column
from pytest_imgdiag.dex.dex_file import DexFile


class ClassMembers(NamedTuple):
    """The fields and methods of a dex's classes. Each owner is a class def index."""

    class_data_sizes: Column
    field_owners: Column
    field_ids: Column
    method_owners: Column
    method_ids: Column
    code_offsets: Column


class Leb128Reader:
    """Reads LEB128 numbers. The data's end, or over five bytes, raises ``IndexError``."""

    def __init__(self, data: memoryview, position: int) -> None:
        self._data = data
        self.position = position

    def unsigned(self) -> int:
        value = 0
        for shift in (0, 7, 14, 21, 28):
            byte = self._data[self.position]
            self.position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise IndexError

    def byte(self) -> int:
        self.position += 1
        return self._data[self.position - 1]

    def signed(self) -> int:
        start = self.position
        value = self.unsigned()
        sign = 1 << 7 * (self.position - start) - 1
        return (value ^ sign) - sign


def read_members(dex: DexFile) -> ClassMembers:
    data = dex.data
    # No id is defined twice, which bounds the work that a damaged file can ask for.
    ids_left = dex.header.field_ids_size + dex.header.method_ids_size
    offsets = dex.table("class_defs")["class_data_off"]
    sizes = np.zeros(len(offsets), np.int64)
    fields: list[tuple[int, ...]] = []
    methods: list[tuple[int, ...]] = []
    try:
        for owner in np.flatnonzero(offsets).tolist():
            reader = Leb128Reader(data, int(offsets[owner]))
            static, instance, direct, virtual = (reader.unsigned() for _ in range(4))
            ids_left -= static + instance + direct + virtual
            if ids_left < 0:
                raise dex.damaged("its classes define more members than it has ids")
            for count in (static, instance):
                fields += _read_list(reader, owner, count, has_code=False)
            for count in (direct, virtual):
                methods += _read_list(reader, owner, count, has_code=True)
            sizes[owner] = reader.position - int(offsets[owner])
    except IndexError:
        raise dex.damaged("the data of a class runs outside the file") from None
    field_owners, field_ids, _ = np.array(fields, np.int64).reshape(-1, 3).T
    return ClassMembers(
        sizes, field_owners, field_ids, *np.array(methods, np.int64).reshape(-1, 3).T
    )


def _read_list(
    reader: Leb128Reader, owner: int, count: int, *, has_code: bool
) -> list[tuple[int, ...]]:
    members: list[tuple[int, ...]] = []
    index = 0
    for _ in range(count):
        index += reader.unsigned()
        reader.unsigned()  # access flags
        members.append((owner, index & 0xFFFFFFFF, reader.unsigned() if has_code else 0))
    return members
