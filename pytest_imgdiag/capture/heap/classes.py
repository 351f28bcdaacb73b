"""Finds the classes in a heap and names them.

Their fields and dex files lie in native memory, so this needs the live process.
"""

import struct
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.classes import MAX_HIERARCHY_DEPTH
from pytest_imgdiag.art.fields import UNNAMED, Field
from pytest_imgdiag.art.header import OBJECT_ALIGNMENT
from pytest_imgdiag.art.objects import read_string
from pytest_imgdiag.art.records import ACC_PROXY, ACC_STATIC, FIELD_SIZE, MAX_FIELDS
from pytest_imgdiag.art.versions import UNLINKED_STATUSES
from pytest_imgdiag.capture.heap.native import (
    LiveDex,
    NativeMemory,
    field_names,
    open_dex_files,
    type_descriptors,
)
from pytest_imgdiag.columns import Bytes, Ints
from pytest_imgdiag.dex.descriptors import java_name
from pytest_imgdiag.snapshot.heap import HeapClass, ProcessMemory
from pytest_imgdiag.text import counted

# ART gives each proxy class these static fields, which no dex declares.
_PROXY_FIELDS = (("interfaces", "[Ljava/lang/Class;"), ("throws", "[[Ljava/lang/Class;"))
# In every release, DexCache.dexFile is the first long after two 4-byte fields.
_DEX_FILE = 16
_MAX_CLASS_SIZE = 1 << 22


class _ArtField(NamedTuple):
    klass: int
    flags: int
    dex_index: int
    offset: int


def name_heap_classes(
    memory: ProcessMemory, pages: Ints, content: Bytes, native: NativeMemory
) -> tuple[dict[int, HeapClass], list[str]]:
    """The classes on these pages by address, and warnings."""
    namer = _Namer(memory, native, _find_classes(memory, pages, content))
    classes = namer.classes()
    unnamed = sum(UNNAMED in klass.name for klass in classes.values())
    warning = (
        f"{counted(unnamed, 'class', 'classes')} in the heap could not be named, and their "
        "references are missing; capture with --gc"
    )
    return classes, [warning] if unnamed else []


def _find_classes(memory: ProcessMemory, pages: Ints, content: Bytes) -> list[int]:
    words, layout = memory.words, memory.boot.layout
    java_lang_class = memory.size_rules.java_lang_class
    rows, columns = np.nonzero(content.view("<u4")[:, :: OBJECT_ALIGNMENT // 4] == java_lang_class)
    found = pages[rows] + columns * OBJECT_ALIGNMENT
    # A field that holds Class.class looks like the start of a class, too.
    sizes = words(found + layout["classSize"])
    is_array = words(words(found + layout["componentType"])) == java_lang_class
    has_dex = words(words(found + layout["dexCache"])) == memory.class_root("java.lang.DexCache")
    has_parent = words(words(found + layout["superClass"])) == java_lang_class
    is_sized = (sizes >= layout.fixed_size) & (sizes < _MAX_CLASS_SIZE)
    status_name = memory.boot.classes.status_name
    return [
        klass
        for klass in found[is_sized & has_parent & (is_array | has_dex)].tolist()
        if status_name(memory.word(klass + layout["status"])) not in UNLINKED_STATUSES
    ]


class _Namer:
    def __init__(self, memory: ProcessMemory, native: NativeMemory, classes: list[int]) -> None:
        self._memory, self._native, self._classes = memory, native, classes
        plain = [klass for klass in classes if not self._field(klass, "componentType")]
        self._proxies = {klass for klass in plain if self._field(klass, "accessFlags") & ACC_PROXY}
        pointers = [self._long(self._field(klass, "dexCache") + _DEX_FILE) for klass in plain]
        self._dex: dict[int, LiveDex] = {
            klass: dex
            for klass, dex in zip(plain, open_dex_files(native, pointers), strict=True)
            if dex and klass not in self._proxies
        }
        types = [(dex, self._field(klass, "dexTypeIndex")) for klass, dex in self._dex.items()]
        self._names = dict(
            zip(self._dex, map(java_name, type_descriptors(native, types)), strict=True)
        )

    def classes(self) -> dict[int, HeapClass]:
        names = {klass: self._name(klass) for klass in self._classes}
        fields: dict[int, list[Field]] = {klass: [] for klass in names}
        records = self._art_fields([*self._dex, *self._proxies])
        in_dex = [record for record in records if record.klass in self._dex]
        indexes = [(self._dex[record.klass], record.dex_index) for record in in_dex]
        spelled = dict(zip(in_dex, field_names(self._native, indexes), strict=True))
        for record in records:
            name, field_type = spelled.get(record) or _PROXY_FIELDS[record.dex_index & 1]
            is_static = bool(record.flags & ACC_STATIC)
            field = Field(names[record.klass], name, field_type, record.offset, is_static)
            fields[record.klass].append(field)
        return {klass: HeapClass(name, tuple(fields[klass])) for klass, name in names.items()}

    def _field(self, klass: int, name: str) -> int:
        return self._memory.word(klass + self._memory.boot.layout[name])

    def _long(self, address: int) -> int:
        return int.from_bytes(self._memory.read(address, 8), "little")

    def _name(self, klass: int) -> str:
        dimensions = 0
        while (element := self._field(klass, "componentType")) and dimensions < MAX_HIERARCHY_DEPTH:
            klass, dimensions = element, dimensions + 1
        return self._element_name(klass) + "[]" * dimensions

    def _element_name(self, klass: int) -> str:
        if name := self._names.get(klass):
            return name
        for relocation in self._memory.relocations:
            if (address := relocation.to_file(klass)) is not None:
                return relocation.image.classes.name(address)
        string = self._field(klass, "name")
        if self._memory.word(string) == self._memory.size_rules.java_lang_string:
            return read_string(self._memory, string, self._memory.size_rules.compresses_strings)
        return f"{UNNAMED}.class_at_{klass:#x}"

    def _art_fields(self, classes: list[int]) -> list[_ArtField]:
        offsets = self._memory.boot.layout.field_arrays
        arrays = [(k, array) for k in classes for at in offsets if (array := self._long(k + at))]
        counts = self._native.numbers(array for _, array in arrays)
        tables = self._native.read(
            (array + 4, FIELD_SIZE * count if count <= MAX_FIELDS else 0)
            for (_, array), count in zip(arrays, counts, strict=True)
        )
        return [
            # A copy of a class that the collector has left behind no longer owns its fields.
            _ArtField(*record)
            for (klass, _), table in zip(arrays, tables, strict=True)
            for record in struct.iter_unpack("<4I", table)
            if record[0] == klass
        ]
