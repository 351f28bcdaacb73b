"""The class, size and length of each object in an HPROF dump."""

from functools import cached_property

import numpy as np

from pytest_imgdiag.art.fields import PRIMITIVE_SIZES
from pytest_imgdiag.columns import Flags, Ints, round_up, rows_of
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS, java_name
from pytest_imgdiag.heap.graph import NOT_AN_ARRAY, JavaClass
from pytest_imgdiag.heap.hprof.classes import HprofClasses
from pytest_imgdiag.heap.hprof.records import (
    CLASS_DUMP,
    INSTANCE,
    OBJECT_ARRAY,
    OBJECT_TYPE,
    PRIMITIVE_ARRAY,
    TYPE_DESCRIPTORS,
    RecordShapes,
)

_MAX_ARRAY_LENGTH = 2**31 - 1


class ObjectDecoder:
    """Reads the class, size and length of objects from their records."""

    def __init__(self, shapes: RecordShapes, classes: HprofClasses) -> None:
        self._shapes, self._file = shapes, shapes.file
        self._model = _SizeModel(classes, self._file.id_size, self._file.is_android)
        self._class_type = classes.indexes[JAVA_LANG_CLASS]
        self._primitive_arrays = np.full(256, -1, np.int64)
        for basic_type, element in TYPE_DESCRIPTORS.items():
            if basic_type != OBJECT_TYPE:
                self._primitive_arrays[basic_type] = classes.indexes[f"{java_name(element)}[]"]
        self._all = every = classes.classes
        addresses = np.array([klass.address for klass in every], np.int64)
        self._order = np.argsort(addresses, kind="stable")
        self._addresses = addresses[self._order]
        self._instance_sizes = np.array(list(map(self._model.instance_size, every)), np.int64)
        self._field_bytes = np.array(
            [sum(owner.field_bytes for owner in klass.hierarchy()) for klass in every], np.int64
        )
        self._element_sizes = np.array(
            [PRIMITIVE_SIZES.get(klass.element_type or "", 4) for klass in every], np.int64
        )
        self._holds_references = np.array([klass.holds_references for klass in every], bool)

    def decode(self, records: Ints) -> tuple[Ints, Ints, Ints]:
        shapes, file = self._shapes, self._file
        tags = file.bytes[records]
        types, sizes = np.empty(len(records), np.int64), np.empty(len(records), np.int64)
        lengths = np.full(len(records), NOT_AN_ARRAY, np.int64)

        rows = np.flatnonzero(tags == INSTANCE)
        at = records[rows]
        types[rows] = own = self._types(at, shapes.instance_class)
        sizes[rows] = self._instance_sizes[own]
        is_whole = file.u32s(at + shapes.instance_length) >= self._field_bytes[own]
        self._require(is_whole, at, "is shorter than the fields of its class")

        rows = np.flatnonzero(tags == OBJECT_ARRAY)
        types[rows] = own = self._types(records[rows], shapes.array_class)
        self._require(self._holds_references[own], records[rows], "is not of an array class")

        rows = np.flatnonzero(tags >= PRIMITIVE_ARRAY)
        types[rows] = own = self._primitive_arrays[shapes.element_types(records[rows])]
        self._require(own >= 0, records[rows], "has elements of no known type")

        rows = np.flatnonzero(tags >= OBJECT_ARRAY)
        lengths[rows] = counts = file.u32s(records[rows] + shapes.array_length)
        self._require(counts <= _MAX_ARRAY_LENGTH, records[rows], "is longer than an array can be")
        sizes[rows] = self._model.array_sizes(counts, self._element_sizes[types[rows]])

        rows = np.flatnonzero(tags == CLASS_DUMP)
        types[rows] = self._class_type
        represented = self._types(records[rows], 1).tolist()
        sizes[rows] = [self._model.class_size(self._all[index]) for index in represented]
        return types, sizes, lengths

    def _types(self, records: Ints, offset: int) -> Ints:
        ranks = rows_of(self._addresses, self._file.ids(records + offset))
        self._require(ranks >= 0, records, "is of a class that the dump lacks")
        return self._order[ranks]

    def _require(self, holds: Flags, records: Ints, fault: str) -> None:
        if not holds.all():
            raise self._file.damaged(f"the object at byte {records[~holds][0]:,} {fault}")


class _SizeModel:
    """Objects' sizes: ART's true ones, or HotSpot's default layout, which its dumps leave out."""

    def __init__(self, classes: HprofClasses, id_size: int, is_android: bool) -> None:
        self._classes = classes
        self._is_android = is_android or classes.is_from_art
        self._header = 8 if self._is_android or id_size == 4 else 12
        self._alignment = 1 if self._is_android else 8

    def instance_size(self, klass: JavaClass) -> int:
        if self._is_android:
            return self._classes.recorded_size(klass)
        return round_up(self._header + self._classes.instance_bytes(klass, 4), self._alignment)

    def class_size(self, klass: JavaClass) -> int:
        fixed = 0 if self._is_android else self._class_instance_size
        return round_up(fixed + self._classes.static_bytes(klass), self._alignment)

    def array_sizes(self, lengths: Ints, element_sizes: Ints) -> Ints:
        heads = np.where(element_sizes == 8, 16, self._header + 4)
        sizes: Ints = (heads + lengths * element_sizes + self._alignment - 1) & -self._alignment
        return sizes

    @cached_property
    def _class_instance_size(self) -> int:
        return self.instance_size(self._classes.classes[self._classes.indexes[JAVA_LANG_CLASS]])
