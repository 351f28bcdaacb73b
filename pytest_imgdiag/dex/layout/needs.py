"""The items that each class needs. The walk, and each item's size, are dexlayout's."""

from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import Column, distinct, expand, gather
from pytest_imgdiag.dex.class_data import ClassMembers
from pytest_imgdiag.dex.code_items import read_code_items
from pytest_imgdiag.dex.dex_file import DexFile
from pytest_imgdiag.dex.names import MAX_PARAMETERS
from pytest_imgdiag.dex.sections import ID_SECTIONS, SECTION_NAMES
from pytest_imgdiag.errors import BadFileError

MAX_REFERENCES = 20_000_000

_NO_INDEX = 0xFFFFFFFF
_MAX_CLASS_DEFS = 1 << 16
# dexlayout gives every interface list this size. It marks the header for a class without one.
_INTERFACE_LIST_SIZE = 8


class Needs(NamedTuple):
    """A row for each item of each class def. Offsets count from the dex's ``base``."""

    classes: Column
    sections: Column  # indexes into SECTION_NAMES
    offsets: Column
    sizes: Column
    marked_sizes: Column  # less than the size, for an annotations directory


def find_needs(dex: DexFile, members: ClassMembers, classes: Column, methods: Column) -> Needs:
    """Walk the class defs, and those of their methods, that these two masks choose."""
    if len(classes) > _MAX_CLASS_DEFS:
        raise dex.damaged(f"it has {len(classes):,} class defs")
    walk = _Walk(dex)
    try:
        walk.class_defs(np.flatnonzero(classes), members)
        fields = classes[members.field_owners]
        walk.want("field_ids", members.field_owners[fields], members.field_ids[fields])
        methods = methods & classes[members.method_owners]
        walk.want("method_ids", members.method_owners[methods], members.method_ids[methods])
        with_code = methods & (members.code_offsets > 0)
        walk.code(members.method_owners[with_code], members.code_offsets[with_code])
        walk.ids()
    except IndexError:
        raise dex.damaged("an index or offset points outside the file") from None
    return Needs(*(np.concatenate(column) for column in zip(*walk.found, strict=True)))


class _Walk:
    """Follows references table by table, for all classes at once."""

    def __init__(self, dex: DexFile) -> None:
        self._dex = dex
        self._data = np.frombuffer(dex.data, np.uint8)
        self._data_offset = dex.data_base - dex.base
        self._wanted: dict[str, list[Column]] = {}
        self.found: list[Needs] = []

    def want(self, table: str, classes: Column, indexes: Column) -> None:
        self._wanted.setdefault(table, []).append(classes << 32 | indexes.astype(np.int64))

    def class_defs(self, classes: Column, members: ClassMembers) -> None:
        self.want("class_defs", classes, classes)
        _, records = self._take("class_defs")
        for table, field in (
            ("type_ids", "class_idx"),
            ("type_ids", "superclass_idx"),
            ("string_ids", "source_file_idx"),
        ):
            present = records[field] != _NO_INDEX
            self.want(table, classes[present], records[field][present])

        listed = records["interfaces_off"] > 0
        interfaces = records["interfaces_off"][listed]
        self._add_data("TypeList", classes[listed], interfaces, _INTERFACE_LIST_SIZE)
        header = self._dex.begin - self._dex.base
        self._add("Header", classes[~listed], header, _INTERFACE_LIST_SIZE)
        annotated = records["annotations_off"] > 0
        self._annotations(
            classes[annotated], records["annotations_off"][annotated].astype(np.int64)
        )
        has_data = records["class_data_off"] > 0
        sizes = members.class_data_sizes[classes[has_data]]
        self._add_data("ClassData", classes[has_data], records["class_data_off"][has_data], sizes)

    def code(self, classes: Column, offsets: Column) -> None:
        item_offsets = distinct(offsets)
        code = read_code_items(self._dex, item_offsets)
        items = np.searchsorted(item_offsets, offsets)
        self._add_data("CodeItem", classes, offsets, code.sizes[items])
        for table, (holders, indexes) in code.references.items():
            firsts = np.searchsorted(holders, items)
            counts = np.searchsorted(holders, items, "right") - firsts
            references = self._spread(firsts, counts)
            self.want(table, np.repeat(classes, counts), indexes[references])

    def ids(self) -> None:
        """Each table refers only to those after it here."""
        classes, methods = self._take("method_ids")
        self.want("type_ids", classes, methods["class_idx"])
        self.want("proto_ids", classes, methods["proto_idx"])
        self.want("string_ids", classes, methods["name_idx"])

        classes, fields = self._take("field_ids")
        self.want("type_ids", classes, fields["class_idx"])
        self.want("type_ids", classes, fields["type_idx"])
        self.want("string_ids", classes, fields["name_idx"])

        classes, protos = self._take("proto_ids")
        self.want("string_ids", classes, protos["shorty_idx"])
        self.want("type_ids", classes, protos["return_type_idx"])
        self._parameters(classes, protos["parameters_off"].astype(np.int64))

        self.want("string_ids", *self._take("type_ids"))
        self._strings(*self._take("string_ids"))

    def _annotations(self, classes: Column, offsets: Column) -> None:
        """Add the annotation directories. Like dexlayout, mark only where each starts."""
        entries = sum(gather(self._data, offsets + count_at, 4) for count_at in (4, 8, 12))
        sizes = np.asarray(16 + 8 * entries)
        if (offsets + sizes > len(self._data)).any():
            raise IndexError
        self._add("AnnoDir", classes, offsets + self._data_offset, sizes, marked_size=1)

    def _parameters(self, classes: Column, offsets: Column) -> None:
        counts = np.where(offsets > 0, gather(self._data, offsets, 4), 0)
        if counts.max(initial=0) > MAX_PARAMETERS:
            raise self._dex.damaged(f"a method has more than {MAX_PARAMETERS} parameters")
        types = gather(self._data, self._spread(offsets + 4, counts, 2), 2)
        self.want("type_ids", np.repeat(classes, counts), types)

    def _strings(self, classes: Column, offsets: Column) -> None:
        """A string's size leaves out its NUL. Its first byte, a length, may be zero too."""
        starts = offsets.astype(np.int64)
        first = int(starts.min(initial=len(self._data)))
        terminators = first + np.flatnonzero(self._data[first:] == 0)
        ends = terminators[np.searchsorted(terminators, starts + 1)]
        self._add_data("StringData", classes, starts, ends - starts)

    def _take(self, table: str) -> tuple[Column, Column]:
        """Add the ids wanted from a table, and return each one's class and record."""
        wanted = distinct(np.concatenate(self._wanted.pop(table)))
        classes, indexes = wanted >> 32, wanted & 0xFFFFFFFF
        records = self._dex.table(table)[indexes]
        start = getattr(self._dex.header, f"{table}_off")
        self._add(ID_SECTIONS[table], classes, start + indexes * records.itemsize, records.itemsize)
        return classes, records

    def _spread(self, starts: Column, counts: Column, step: int = 1) -> Column:
        if counts.sum() > MAX_REFERENCES:
            raise BadFileError(
                f"{self._dex.source} is past the limit of {MAX_REFERENCES:,} references"
            )
        return expand(starts, counts, step)

    def _add_data(
        self, section: str, classes: Column, offsets: Column, sizes: Column | int
    ) -> None:
        self._add(section, classes, offsets.astype(np.int64) + self._data_offset, sizes)

    def _add(
        self,
        section: str,
        classes: Column,
        offsets: Column | int,
        sizes: Column | int,
        marked_size: int | None = None,
    ) -> None:
        columns = (classes, SECTION_NAMES.index(section), offsets, sizes, marked_size or sizes)
        self.found.append(Needs(*np.broadcast_arrays(*columns)))
