"""One dex file, standard or compact, read in place inside whatever holds it."""

import struct
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pytest_imgdiag.columns import Column
from pytest_imgdiag.dex.names import DexNames, IdColumns
from pytest_imgdiag.errors import BadFileError

DEX_MAGICS = (b"dex\n", b"cdex")

_VERSIONS = {b"dex\n%03d\0" % version for version in range(35, 42)} | {b"cdex001\0"}
_CONTAINER_MAGIC = b"dex\n041\0"
_LITTLE_ENDIAN_TAG = 0x12345678
_HEADER = struct.Struct("<8sI20x20I")
_CONTAINER_FIELDS = struct.Struct("<2I")


class Header(NamedTuple):
    magic: bytes
    checksum: int
    file_size: int
    header_size: int
    endian_tag: int
    link_size: int
    link_off: int
    map_off: int
    string_ids_size: int
    string_ids_off: int
    type_ids_size: int
    type_ids_off: int
    proto_ids_size: int
    proto_ids_off: int
    field_ids_size: int
    field_ids_off: int
    method_ids_size: int
    method_ids_off: int
    class_defs_size: int
    class_defs_off: int
    data_size: int
    data_off: int


_CLASS_DEF_FIELDS = (
    "class_idx",
    "access_flags",
    "superclass_idx",
    "interfaces_off",
    "source_file_idx",
    "annotations_off",
    "class_data_off",
    "static_values_off",
)
_RECORDS: dict[str, Any] = {
    "string_ids": "<u4",
    "type_ids": "<u4",
    "proto_ids": [("shorty_idx", "<u4"), ("return_type_idx", "<u4"), ("parameters_off", "<u4")],
    "field_ids": [("class_idx", "<u2"), ("type_idx", "<u2"), ("name_idx", "<u4")],
    "method_ids": [("class_idx", "<u2"), ("proto_idx", "<u2"), ("name_idx", "<u4")],
    "class_defs": [(field, "<u4") for field in _CLASS_DEF_FIELDS],
}
ID_TABLES = tuple(_RECORDS)


class DexFile:
    """The dex whose header is at ``begin`` in ``buffer``, which holds it between ``bounds``.

    Id tables count their offsets from ``base``, and all other items from ``data_base``. The three
    positions are equal, except that a compact dex keeps its data apart and that the members of a
    dex container (version 041) count from the container's start.
    """

    def __init__(
        self,
        buffer: bytes,
        begin: int,
        bounds: range,
        *,
        name: str,
        source: str,
        location_checksum: int | None = None,
        module: str = "",
    ) -> None:
        self.name = name
        # In a bundle, what ``name`` has before classes.dex.
        self.module = module
        self.source = source
        self.buffer = buffer
        self.begin = self.base = self.data_base = begin
        self.header = header = self._read_header(min(bounds.stop, len(buffer)))
        self.location_checksum = header.checksum if location_checksum is None else location_checksum
        self.is_compact = header.magic.startswith(b"cdex")
        self.end = begin + header.file_size
        if self.is_compact:
            self.data_base = begin + header.data_off
            self.end = max(self.end, self.data_base + header.data_size)
        elif header.magic == _CONTAINER_MAGIC:
            size, offset = _CONTAINER_FIELDS.unpack_from(buffer, begin + _HEADER.size)
            self.base = self.data_base = begin - offset
            self.end = max(self.end, self.base + size)
        available = min(bounds.stop, len(buffer))
        if self.end > available:
            raise BadFileError(
                f"{source} is truncated: its header calls for {self.end - begin:,} bytes, "
                f"and there are {available - begin:,}"
            )
        if self.base < bounds.start or header.file_size < _HEADER.size:
            raise self.damaged("its header gives an impossible size or offset")

    @property
    def next_in_container(self) -> int | None:
        """Return the offset of the next member of this dex container, if there is one."""
        following = self.begin + self.header.file_size
        return following if self.header.magic == _CONTAINER_MAGIC and following < self.end else None

    @property
    def next_in_vdex(self) -> int:
        return (self.begin + self.header.file_size + 3) & ~3

    @property
    def data(self) -> memoryview:
        """The bytes that the offsets of data items count in."""
        return memoryview(self.buffer)[self.data_base : self.end]

    @cached_property
    def names(self) -> DexNames:
        protos, fields, methods = map(self.table, ("proto_ids", "field_ids", "method_ids"))
        ids = IdColumns(
            type_descriptors=self.table("type_ids"),
            proto_returns=protos["return_type_idx"],
            proto_parameters=protos["parameters_off"],
            field_classes=fields["class_idx"],
            field_types=fields["type_idx"],
            field_names=fields["name_idx"],
            method_classes=methods["class_idx"],
            method_protos=methods["proto_idx"],
            method_names=methods["name_idx"],
            class_def_types=self.table("class_defs")["class_idx"],
        )
        strings = self.table("string_ids")
        return DexNames(self.source, self.buffer, self.data_base, self.end, strings, ids)

    def table(self, name: str) -> Column:
        """Return the records of an id table, named as in the header: ``method_ids``."""
        record = np.dtype(_RECORDS[name])
        count = getattr(self.header, f"{name}_size")
        start = self.base + (getattr(self.header, f"{name}_off") if count else 0)
        if start + count * record.itemsize > self.end:
            raise self.damaged(f"its {name} lie outside the file")
        return np.frombuffer(self.buffer, record, count, start)

    def damaged(self, cause: str) -> BadFileError:
        return BadFileError(f"{self.source} is damaged: {cause}")

    def _read_header(self, available: int) -> Header:
        magic = self.buffer[self.begin : self.begin + 8]
        if magic and not magic.startswith(DEX_MAGICS):
            raise BadFileError(f"{self.source} is not a dex file")
        if self.begin + _HEADER.size + _CONTAINER_FIELDS.size > available:
            raise BadFileError(f"{self.source} is truncated: it ends before its dex header does")
        if magic not in _VERSIONS:
            raise BadFileError(
                f"{self.source} has dex version {magic[4:7].decode('latin-1')!a}; "
                "035 to 041 and compact dex 001 are supported"
            )
        header = Header(*_HEADER.unpack_from(self.buffer, self.begin))
        if header.endian_tag != _LITTLE_ENDIAN_TAG:
            raise self.damaged("its header lacks the little-endian tag")
        return header
