"""The object graph of an HPROF dump, Android's or the JDK's."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.art.objects import padded
from pytest_imgdiag.columns import NO_INTS, Flags, Ints, expand
from pytest_imgdiag.dex.descriptors import JAVA_LANG_STRING
from pytest_imgdiag.heap.graph import Graph, JavaClass, Kind, Roots
from pytest_imgdiag.heap.hprof.classes import HprofClasses
from pytest_imgdiag.heap.hprof.dump_file import HprofFile
from pytest_imgdiag.heap.hprof.objects import ObjectDecoder
from pytest_imgdiag.heap.hprof.records import (
    CLASS_DUMP,
    EMPTY_ARRAY,
    HEAP_INFO,
    INSTANCE,
    OBJECT_ARRAY,
    PRIMITIVE_ARRAY,
    ROOTS,
    TYPE_DESCRIPTORS,
    RecordShapes,
    record_positions,
)
from pytest_imgdiag.snapshot.heap import Area

_OBJECT_TAGS = (CLASS_DUMP, INSTANCE, OBJECT_ARRAY, PRIMITIVE_ARRAY, EMPTY_ARRAY)
# Records are decoded this many at a time, which bounds the memory for temporary columns.
_BLOCK = 1 << 16
# A dump does not say where its spaces end, so a gap this long is taken to lie between two.
_AREA_GAP = 1 << 20


class HprofGraph(Graph):
    """A dump's objects in file order. Only what a histogram needs is read at once."""

    is_big_endian = True

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        self.warnings = []
        self._file = HprofFile(data, name)
        self._shapes = RecordShapes(self._file)
        self.reference_size = self._file.id_size
        self._records, self._root_records, self._space_records, class_records = self._sort_records()
        if not len(self._records):
            raise self._file.damaged("its heap dump has no objects")
        self._classes = HprofClasses(self._shapes, class_records)
        self.classes = self._classes.classes
        self._decode_objects()
        self._native_root_arrays = NO_INTS
        if self._classes.is_from_art:
            self._fold_made_up_arrays()
        self._drop_repeats()

    @cached_property
    def addresses(self) -> Ints:  # type: ignore[override]
        return self._file.ids(self._records + 1)

    @cached_property
    def bodies(self) -> Ints:  # type: ignore[override]
        return self._records + self._shapes.heads[self._file.bytes[self._records]]

    @cached_property
    def space_names(self) -> list[str]:  # type: ignore[override]
        return list(dict.fromkeys(self._space_changes))

    @cached_property
    def spaces(self) -> Ints:  # type: ignore[override]
        indexes = np.array([self.space_names.index(name) for name in self._space_changes], np.int64)
        return indexes[np.searchsorted(self._space_records, self._records)]

    @cached_property
    def areas(self) -> list[Area]:  # type: ignore[override]
        order = self.address_order
        begins, spaces = self.addresses[order], self.spaces[order]
        ends = begins + padded(self.sizes[order])
        apart = (spaces[1:] != spaces[:-1]) | (begins[1:] - ends[:-1] >= _AREA_GAP)
        bounds = [0, *(np.flatnonzero(apart) + 1).tolist(), len(order)]
        return [
            Area(name, name, int(begins[first]), int(ends[stop - 1]))
            for first, stop in pairwise(bounds)
            for name in [self.space_names[spaces[first]]]
        ]

    def declared_fields(self, klass: JavaClass) -> list[Field]:
        return self._classes.declared_fields(klass)

    def class_object_fields(self, klass: JavaClass) -> list[Field]:
        return self._classes.class_object_fields(klass)

    def read(self, position: int, size: int) -> bytes:
        return self._file.data[position : position + size]

    def read_references(self, positions: Ints) -> Ints:
        return self._file.ids(positions)

    def stored_lengths(self, rows: Ints) -> Ints:
        is_stored = self._file.bytes[self._records[rows]] != EMPTY_ARRAY
        return np.where(is_stored, super().stored_lengths(rows), 0)

    def content(self, row: int, limit: int) -> bytes:
        return self._payload(self._records.item(row), limit)

    def string(self, row: int) -> str | None:
        record, fields = self._records.item(row), self._string_fields
        if self._classes.has_inline_strings:
            array = record + self._shapes.size(record)
        elif "value" in fields and (value := self.reference_at(row, fields["value"])) >= 0:
            array = self._records.item(value)
        else:
            return None
        head = self.read(array, self._shapes.array_type + 1)
        if len(head) <= self._shapes.array_type or head[0] != PRIMITIVE_ARRAY:
            return None
        data, body = self._payload(array, len(self._file.data)), self.bodies.item(row)
        if TYPE_DESCRIPTORS[head[-1]] == "C":
            if "offset" in fields and "count" in fields:
                first, count = (self._file.u32(body + fields[n]) for n in ("offset", "count"))
                data = data[2 * first : 2 * (first + count)]
            return data.decode("utf-16-be", "surrogatepass")
        # HotSpot packs wide characters into bytes in the machine's order.
        if "coder" in fields and self.read(body + fields["coder"], 1) == b"\1":
            return data[: len(data) & -2].decode("utf-16-le", "surrogatepass")
        return data.decode("latin-1")

    def recorded_roots(self) -> Roots:
        file, records, arrays = self._file, self._root_records, self._native_root_arrays
        kinds = [ROOTS[tag].kind for tag in file.bytes[records].tolist()]
        is_local = np.array([kind in (Kind.JNI_LOCAL, Kind.STACK_LOCAL) for kind in kinds], bool)
        after_id = records + 1 + file.id_size
        threads = np.where(is_local, file.u32s(after_id), -1)
        depths = np.where(is_local, file.u32s(after_id + 4).astype(np.int32), -1).astype(np.int64)
        held = expand(
            arrays + self._shapes.heads[OBJECT_ARRAY],
            file.u32s(arrays + self._shapes.array_length),
            file.id_size,
        )
        rows = self.rows_at(file.ids(np.concatenate((records + 1, held))))
        kinds += [Kind.OTHER] * len(held)
        found, none = np.flatnonzero(rows >= 0), np.full(len(held), -1)
        return Roots(
            rows[found],
            [kinds[root] for root in found.tolist()],
            np.concatenate((threads, none))[found],
            np.concatenate((depths, none))[found],
        )

    @cached_property
    def _space_changes(self) -> list[str]:
        """The space of the objects before the first record that names one, and after each."""
        names = self._file.ids(self._space_records + 5).tolist()
        return ["heap", *map(self._file.string, names)]

    @cached_property
    def _string_fields(self) -> dict[str, int]:
        fields = self.declared_fields(self.classes[self._classes.indexes[JAVA_LANG_STRING]])
        return {field.name: field.offset for field in fields if not field.is_static}

    def _payload(self, record: int, limit: int) -> bytes:
        head = self._shapes.heads.item(self._file.data[record])
        return self.read(record + head, min(self._shapes.size(record) - head, limit))

    def _sort_records(self) -> list[Ints]:
        positions = record_positions(self._shapes)
        tags = self._file.bytes[positions]
        groups = (_OBJECT_TAGS, tuple(ROOTS), (HEAP_INFO,), (CLASS_DUMP,))
        return [positions[np.isin(np.arange(256), group)[tags]] for group in groups]

    def _decode_objects(self) -> None:
        decoder = ObjectDecoder(self._shapes, self._classes)
        count = len(self._records)
        self.types, self.lengths = np.empty(count, np.int32), np.empty(count, np.int32)
        self.sizes = np.empty(count, np.int64)
        for first in range(0, count, _BLOCK):
            block = slice(first, first + _BLOCK)
            self.types[block], self.sizes[block], self.lengths[block] = decoder.decode(
                self._records[block]
            )

    def _byte_counts(self, primitive_arrays: Ints) -> Ints:
        types = self._shapes.element_types(self._records[primitive_arrays])
        return self._shapes.type_sizes[types] * self.lengths[primitive_arrays]

    def _fold_made_up_arrays(self) -> None:
        """ART dumps a String's characters, a Class's tables and native roots as arrays.

        Each lies next to its owner in the file, and has an address inside its owner.
        """
        file, records = self._file, self._records
        is_real = np.ones(len(records), bool)
        for first in range(0, len(records), _BLOCK):
            arrays = first + np.flatnonzero(self.lengths[first : first + _BLOCK] >= 0)
            addresses = file.ids(records[arrays] + 1)
            before, after = np.maximum(arrays - 1, 0), np.minimum(arrays + 1, len(records) - 1)
            is_characters = (
                (self.types[before] == self._classes.indexes[JAVA_LANG_STRING])
                & np.isin(addresses - file.ids(records[before] + 1), (8, 16))
                & self._classes.has_inline_strings
            )
            is_unaligned = addresses % 8 != 0
            is_roots = is_unaligned & (file.bytes[records[arrays]] == OBJECT_ARRAY)
            is_tables = is_unaligned & ~is_roots
            # ART counts the padding after a String's characters as part of it.
            self.sizes[before[is_characters]] += self._byte_counts(arrays[is_characters]) + 7 & -8
            self.sizes[after[is_tables]] += self._byte_counts(arrays[is_tables])
            self._native_root_arrays = np.append(
                self._native_root_arrays, records[arrays[is_roots]]
            )
            is_real[arrays[is_characters | is_unaligned]] = False
        del records
        self._keep(is_real)

    def _drop_repeats(self) -> None:
        """Older ART records some objects twice. The first record counts."""
        ids = np.empty(len(self._records), f"u{self._file.id_size}")
        for first in range(0, len(ids), _BLOCK):
            ids[first : first + _BLOCK] = self._file.ids(self._records[first : first + _BLOCK] + 1)
        ids.sort()
        if (ids[1:] == ids[:-1]).any():
            is_first = np.zeros(len(ids), bool)
            is_first[np.unique(self._file.ids(self._records + 1), return_index=True)[1]] = True
            self._keep(is_first)

    def _keep(self, rows: Flags) -> None:
        self._records = self._records[rows]
        self.types, self.lengths = self.types[rows], self.lengths[rows]
        self.sizes = self.sizes[rows]
