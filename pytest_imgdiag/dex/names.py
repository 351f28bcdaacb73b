"""The names of a dex file's types, fields and methods, and their stored form."""

import struct
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import Column, expand, gather
from pytest_imgdiag.errors import BadFileError

MAX_PARAMETERS = 255

_MAGIC = b"dexnames"
_VERSION = 1


class IdColumns(NamedTuple):
    """The id tables, column by column. The stored form keeps them in this order."""

    type_descriptors: Column
    proto_returns: Column
    proto_parameters: Column  # offset of the type list, or 0
    field_classes: Column
    field_types: Column
    field_names: Column
    method_classes: Column
    method_protos: Column
    method_names: Column
    class_def_types: Column


# Magic, version, the bytes of type lists and of strings, and each column's length.
_STORED_HEADER = struct.Struct(f"<8s3I{len(IdColumns._fields)}I")
_TABLE_COLUMNS = (slice(1, 3), slice(3, 6), slice(6, 9))


class DexNames:
    """A dex's names, read on demand. Offsets count from ``base`` in ``buffer`` to ``end``."""

    def __init__(
        self, source: str, buffer: bytes, base: int, end: int, strings: Column, ids: IdColumns
    ) -> None:
        self._source = source
        self._buffer = buffer
        self._base = base
        self._end = end
        self._strings = strings
        self._ids = ids
        self._descriptors: dict[int, str] = {}
        self.field_classes = ids.field_classes
        self.method_classes = ids.method_classes
        self.class_def_types = ids.class_def_types
        self.type_count = len(ids.type_descriptors)
        self.string_count = len(strings)

    def type_descriptor(self, index: int) -> str:
        if index not in self._descriptors:
            string = self._entry(self._ids.type_descriptors, index, "type")
            self._descriptors[index] = self.string(string)
        return self._descriptors[index]

    def field_name(self, index: int) -> str:
        return self.string(self._entry(self._ids.field_names, index, "field"))

    def field_type(self, index: int) -> str:
        return self.type_descriptor(self._entry(self._ids.field_types, index, "field"))

    def method_name(self, index: int) -> str:
        return self.string(self._entry(self._ids.method_names, index, "method"))

    def method_prototype(self, index: int) -> tuple[str, tuple[str, ...]]:
        """Return the descriptors of the return type and of the parameters."""
        proto = self._entry(self._ids.method_protos, index, "method")
        returns = self._entry(self._ids.proto_returns, proto, "prototype")
        parameters = self._type_list(int(self._ids.proto_parameters[proto]))
        return self.type_descriptor(returns), tuple(map(self.type_descriptor, parameters))

    def string(self, index: int) -> str:
        start = self._base + self._entry(self._strings, index, "string")
        while start < self._end and self._buffer[start] & 0x80:  # its length, a ULEB128
            start += 1
        stop = self._buffer.find(0, start + 1, self._end)
        if stop < 0:
            raise self._damaged(f"string {index} lies outside the file")
        try:
            return decode_mutf8(self._buffer[start + 1 : stop])
        except UnicodeDecodeError:
            raise self._damaged(f"string {index} is not modified UTF-8") from None

    def string_index(self, text: str) -> int | None:
        """A dex sorts its strings by their UTF-16 code units."""

        def units(string: str) -> bytes:
            return string.encode("utf-16-be", "surrogatepass")

        indexes = range(len(self._strings))
        index = bisect_left(indexes, units(text), key=lambda each: units(self.string(each)))
        return index if index in indexes and self.string(index) == text else None

    def to_bytes(self) -> bytes:
        """Return the ids and the strings that they name: no bytecode and no string constants."""
        ids = self._ids
        named = np.zeros(len(self._strings), bool)
        type_lists, parameter_counts = self._stored_type_lists()
        try:
            for column in (ids.type_descriptors, ids.field_names, ids.method_names):
                named[column] = True
            strings = self._stored_strings(self._strings[named].astype(np.int64))
        except IndexError:
            raise self._damaged("an id names a string outside the file") from None
        renumbered = np.cumsum(named) - 1
        stored = ids._replace(
            type_descriptors=renumbered[ids.type_descriptors],
            proto_parameters=parameter_counts,
            field_names=renumbered[ids.field_names],
            method_names=renumbered[ids.method_names],
        )
        sizes = (len(type_lists), len(strings), *map(len, stored))
        header = _STORED_HEADER.pack(_MAGIC, _VERSION, *sizes)
        return b"".join([header, type_lists, strings, *map(_pack_column, stored)])

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> "DexNames":
        """Read what ``to_bytes`` wrote. ``name`` is for error messages."""
        if len(data) < _STORED_HEADER.size or not data.startswith(_MAGIC):
            raise BadFileError(f"{name} is not a table of dex names")
        _, version, list_bytes, string_bytes, *lengths = _STORED_HEADER.unpack_from(data)
        if version != _VERSION:
            raise BadFileError(f"{name} has dex names of version {version}; upgrade pytest-imgdiag")
        strings_at = _STORED_HEADER.size + list_bytes
        columns_at = strings_at + string_bytes
        ragged = any(len(set(lengths[table])) > 1 for table in _TABLE_COLUMNS)
        if ragged or columns_at + 4 * sum(lengths) != len(data):
            raise BadFileError(f"{name} is damaged: the sizes of its dex names do not add up")

        raw = np.frombuffer(data, np.uint8)
        packed = np.split(raw[columns_at:], 4 * np.cumsum(lengths[:-1]))
        ids = IdColumns(*map(_unpack_column, packed))
        list_sizes = 4 + 2 * ids.proto_parameters.astype(np.int64)
        ids = ids._replace(
            proto_parameters=_STORED_HEADER.size + np.cumsum(list_sizes) - list_sizes
        )
        strings = strings_at + np.flatnonzero(raw[strings_at:columns_at] == 0)[:-1]
        return cls(name, data, 0, columns_at, strings, ids)

    def _entry(self, column: Column, index: int, kind: str) -> int:
        if not 0 <= index < len(column):
            raise self._damaged(f"there is no {kind} {index} among its {len(column)}")
        return int(column.item(index))

    def _type_list(self, offset: int) -> tuple[int, ...]:
        if not offset:
            return ()
        start = self._base + offset + 4
        count = int.from_bytes(self._buffer[start - 4 : start], "little")
        if count > MAX_PARAMETERS or start + 2 * count > self._end:
            raise self._damaged("a parameter list lies outside the file")
        return struct.unpack_from(f"<{count}H", self._buffer, start)

    def _data(self) -> Column:
        return np.frombuffer(self._buffer, np.uint8)[self._base : self._end]

    def _stored_type_lists(self) -> tuple[bytes, Column]:
        """One type list per prototype, empty ones too, and their lengths."""
        data, offsets = self._data(), self._ids.proto_parameters.astype(np.int64)
        if (offsets + 4 > len(data)).any():
            raise self._damaged("a parameter list lies outside the file")
        counts = np.where(offsets > 0, gather(data, offsets, 4), 0)
        sizes = 4 + 2 * counts
        if ((counts > MAX_PARAMETERS) | (offsets + sizes > len(data))).any():
            raise self._damaged("a parameter list lies outside the file")
        lists = data[expand(offsets, sizes)] * np.repeat(offsets > 0, sizes)
        return lists.tobytes(), counts

    def _stored_strings(self, offsets: Column) -> bytes:
        """The strings between NULs. Read back, the NUL before each stands in for its length."""
        if not len(offsets):
            return b"\0"
        data, starts = self._data(), offsets + 1
        for _ in range(4):
            starts += data[starts - 1] >> 7
        first = int(starts.min())
        last = self._buffer.find(0, self._base + int(starts.max()), self._end) - self._base
        terminators = first + np.flatnonzero(data[first : max(last + 1, 0)] == 0)
        sizes = terminators[np.searchsorted(terminators, starts)] + 1 - starts
        if sizes.sum() > len(data):
            raise self._damaged("its strings overlap")
        return b"\0" + bytes(data[expand(starts, sizes)])

    def _damaged(self, cause: str) -> BadFileError:
        return BadFileError(f"{self._source} is damaged: {cause}")


def decode_mutf8(raw: bytes) -> str:
    """Decode modified UTF-8, which spells NUL in two bytes and surrogates one by one."""
    if raw.isascii():
        return raw.decode("ascii")
    units = raw.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _pack_column(column: Column) -> bytes:
    """Encode a column for compression.

    Id tables are sorted, so their differences, byte plane by byte plane, compress well.
    """
    differences = np.diff(column.astype(np.int64), prepend=0).astype("<u4")
    return differences.view(np.uint8).reshape(-1, 4).T.tobytes()


def _unpack_column(packed: Column) -> Column:
    differences = packed.reshape(4, -1).T.copy().view("<u4").ravel()
    return np.cumsum(differences, dtype=np.uint32)
