"""Names and fields of an image's classes, read on demand."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from pytest_imgdiag.art.address_space import Memory
from pytest_imgdiag.art.class_layout import CLASS_ROOT_NAMES, ClassLayout
from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.fields import ANY_REFERENCE, EMBEDDED_TABLES, UNNAMED, Field, element_at
from pytest_imgdiag.art.objects import (
    ARRAY_DATA,
    ARRAY_LENGTH,
    LOCK_WORD,
    REFERENCE_SIZE,
    STRING_COUNT,
    STRING_DATA,
    STRING_HASH,
    WIDE_ARRAY_DATA,
    SizeRules,
    read_string,
)
from pytest_imgdiag.art.records import (
    ACC_STATIC,
    DEX_METHOD_INDEX,
    FIELD_DEX_INDEX,
    FIELD_FLAGS,
    FIELD_OFFSET,
    MethodLayout,
    read_fields,
)
from pytest_imgdiag.art.versions import ImageFormat
from pytest_imgdiag.columns import Ints, Labels, distinct, numbered, round_up, rows_of
from pytest_imgdiag.dex.descriptors import java_name
from pytest_imgdiag.dex.names import DexNames

MAX_HIERARCHY_DEPTH = 256

_PRIMITIVES = " ZBCSIJFDV"
_TYPES_BY_SIZE = {8: "J", 4: "I", 2: "S", 1: "B"}
# Fields that ART's own code depends on, so that they have their names even without core-oj.
_MIRRORED_FIELDS = {
    "java.lang.Object": {0: "shadow$_klass_", LOCK_WORD: "shadow$_monitor_"},
    "java.lang.String": {STRING_COUNT: "count", STRING_HASH: "hash"},
}


class DexCache(NamedTuple):
    address: int
    location: str
    component: Component
    # The String can lie in a missing component. The location is then made of the component's name.
    has_location: bool = True
    # A zygote has also opened dex files that no image was compiled from.
    is_in_image: bool = True


class _Image(Protocol):
    """What classes are read from. An ``Image`` is one, and holds its ``Classes`` in turn."""

    format: ImageFormat
    layout: ClassLayout
    size_rules: SizeRules
    method_layout: MethodLayout
    class_roots: Ints
    classes: Classes
    dex_names: dict[str, DexNames]

    @property
    def memory(self) -> Memory: ...

    @property
    def boot(self) -> _Image | None: ...
    @property
    def missing_dex_files(self) -> tuple[str, ...]: ...
    @property
    def class_addresses(self) -> Ints: ...
    @property
    def fields(self) -> Ints: ...
    @property
    def dex_caches(self) -> tuple[DexCache, ...]: ...
    def class_root(self, name: str) -> int: ...

    def native_address(self, slot: int) -> int: ...


@dataclass
class _Dex:
    location: str
    owner: _Image

    @property
    def names(self) -> DexNames | None:
        return self.owner.dex_names.get(self.location)

    def class_name(self, type_index: int) -> str:
        return self.class_names([type_index])[0]

    def class_names(self, type_indexes: list[int]) -> list[str]:
        if names := self.names:
            return list(map(java_name, map(names.type_descriptor, type_indexes)))
        package = self._placeholder_package
        return [f"{package}.type{index}" for index in type_indexes]

    def field_names(self, indexes: list[int]) -> list[str]:
        return list(map(self.names.field_name if self.names else _unnamed_field, indexes))

    @cached_property
    def _placeholder_package(self) -> str:
        stem = re.sub(r"\.(jar|apk|dex)\b", "", self.location.rpartition("/")[2])
        return f"{UNNAMED}.{re.sub('[!:.]', '-', stem)}"


class Classes:
    """The names and fields of classes, each given by the address of its Class object."""

    def __init__(self, image: _Image) -> None:
        self._image = image
        self._word = image.memory.word
        self._layout = image.layout
        self._names: dict[int, str] = {}
        self._declared: dict[int, tuple[Field, ...]] = {}
        self._instance: dict[int, tuple[Field, ...]] = {}

    def name(self, klass: int) -> str:
        """The Java name, such as ``java.util.HashMap$Node[]``."""
        if klass not in self._names:
            element, dimensions = klass, 0
            while (inner := self.element_class(element)) and dimensions < MAX_HIERARCHY_DEPTH:
                element, dimensions = inner, dimensions + 1
            self._names[klass] = self._element_name(element) + "[]" * dimensions
        return self._names[klass]

    @cached_property
    def by_name(self) -> dict[str, int]:
        """The address of each class of the image."""
        classes = self._image.class_addresses
        return dict(zip(self.names(classes), classes.tolist(), strict=True))

    def names(self, classes: Ints) -> list[str]:
        """Return the name of each class. For many classes this is much faster than ``name``."""
        names, words = self._names, self._image.memory.words
        wanted = distinct(classes)
        wanted = wanted[rows_of(np.sort(np.fromiter(names, np.int64)), wanted) < 0]
        has_own_name = words(wanted + self._layout["name"]) != 0
        has_own_name |= rows_of(np.sort(self._image.class_roots), wanted) >= 0
        # Most classes need only their dex's word for it.
        for dex, rows in self._by_dex(wanted):
            own = wanted[rows if dex.names else rows[~has_own_name[rows]]]
            found = dex.class_names(words(own + self._layout["dexTypeIndex"]).tolist())
            names.update(zip(own.tolist(), found, strict=True))
        return [names.get(klass) or self.name(klass) for klass in classes.tolist()]

    @cached_property
    def named_without_dex(self) -> dict[str, int]:
        """The classes whose dex is missing but whose name the image itself gives."""
        if not self._image.missing_dex_files:
            return {}
        classes = self._image.class_addresses
        named = classes[self._image.memory.words(classes + self._layout["name"]) != 0]
        return {self.name(klass): klass for klass in (*named.tolist(), *self._root_names)}

    def superclass(self, klass: int) -> int:
        return self._word(klass + self._layout["superClass"])

    def element_class(self, klass: int) -> int:
        """The component type of an array class, else 0."""
        return self._word(klass + self._layout["componentType"])

    def hierarchy(self, klass: int) -> list[int]:
        """The class, then its superclasses."""
        chain = [klass]
        while (parent := self.superclass(chain[-1])) and len(chain) < MAX_HIERARCHY_DEPTH:
            chain.append(parent)
        return chain

    def dex_location(self, klass: int) -> str | None:
        """Return the dex that defines a class. Arrays and primitive types have none."""
        dex = self._dex(klass)
        return dex.location if dex else None

    def dex_locations(self, classes: Ints) -> Labels[str]:
        """``dex_location`` for each."""
        caches, rows = numbered(self._image.memory.words(classes + self._layout["dexCache"]))
        dexes = map(self._dexes.get, caches.tolist())
        return Labels.of(dex.location if dex else None for dex in dexes).at(rows)

    def status_name(self, status_word: int) -> str:
        """The name of the ClassStatus in a ``status`` field's value."""
        image_format = self._image.format
        shift = image_format.status_shift
        status = (status_word % 2**32) >> shift
        if status >= 2**31:
            # Up to Android 8.1 the whole word is the status, and it is signed.
            status -= 2**32
        row = status - image_format.first_status
        return image_format.statuses[row] if 0 <= row < len(image_format.statuses) else str(status)

    def string(self, address: int) -> str:
        """The value of the String at an address."""
        return read_string(self._image.memory, address, self._image.format.compresses_strings)

    def declared_fields(self, klass: int) -> tuple[Field, ...]:
        """The fields that the class itself declares: instance fields, then statics, by offset."""
        if klass not in self._declared:
            self._declared[klass] = tuple(self._read_fields(klass))
        return self._declared[klass]

    def declared_field_names(self, klass: int) -> list[str]:
        """The names of ``declared_fields``, which take a fraction of their time."""
        if klass in self._declared or klass in self._root_names:
            return [field.name for field in self.declared_fields(klass)]
        if names := self._dex_names(klass):
            return [names.field_name(index) for _, _, index in self._field_records(klass)]
        return [_unnamed_field(index) for _, _, index in self._field_records(klass)]

    def static_fields(self, klass: int) -> tuple[Field, ...]:
        fields = self.declared_fields(klass)
        return fields[bisect_left(fields, True, key=lambda field: field.is_static) :]

    def static_names(self, classes: Ints, offsets: Ints) -> list[str | None]:
        """The name of the static field at each offset of a Class object. It works out no types."""
        words, records = self._image.memory.words, self._image.fields
        records = records[words(records + FIELD_FLAGS) & ACC_STATIC != 0]
        places = words(records) << 31 | words(records + FIELD_OFFSET)
        order = np.argsort(places, kind="stable")
        rows = rows_of(places[order], classes << 31 | offsets)
        found = np.flatnonzero(rows >= 0)
        indexes = words(records[order[rows[found]]] + FIELD_DEX_INDEX)
        names = np.full(len(classes), None)
        for dex, own in self._by_dex(classes[found]):
            names[found[own]] = dex.field_names(indexes[own].tolist())
        return list(names)

    def instance_fields(self, klass: int) -> tuple[Field, ...]:
        """The fields of an instance, inherited ones included, by offset."""
        if klass not in self._instance:
            # The header is there even if the way up leads through a missing component.
            owners = {*self.hierarchy(klass), self._image.class_root("java.lang.Object")}
            fields = [f for owner in owners for f in self.declared_fields(owner) if not f.is_static]
            self._instance[klass] = tuple(sorted(fields, key=lambda field: field.offset))
        return self._instance[klass]

    def field_at(self, address: int, offset: int) -> Field:
        """The field or element that covers ``offset`` in the object at ``address``."""
        klass = self._word(address)
        fields = self.instance_fields(klass)
        is_class = klass == self._image.size_rules.java_lang_class
        if is_class and offset >= self._layout.fixed_size:
            fields = self.static_fields(address)
        row = bisect_right(fields, offset, key=lambda field: field.offset) - 1
        if row >= 0 and offset < fields[row].offset + fields[row].size:
            return fields[row]
        owner = self.name(klass)
        if is_class:
            return Field(owner, EMBEDDED_TABLES, "I", offset & ~3)
        if klass == self._image.size_rules.java_lang_string:
            is_wide = self._word(address + STRING_COUNT) & 1
            is_wide |= not self._image.format.compresses_strings
            return element_at(owner, "C" if is_wide else "B", STRING_DATA, offset)
        if element_class := self.element_class(klass):
            element_type = self._primitive_type(element_class) or ANY_REFERENCE
            data = WIDE_ARRAY_DATA if element_type in ("J", "D") else ARRAY_DATA
            if offset >= data:
                return element_at(owner, element_type, data, offset)
            if offset < ARRAY_DATA:
                return Field(owner, "length", "I", ARRAY_LENGTH)
        return Field(owner, f"{UNNAMED}offset{offset}", "B", offset)

    def method_name(self, method: int) -> str:
        """The ArtMethod at an address, as ``int java.lang.String.indexOf(int, int)``."""
        klass = self._word(method)
        index = self._word(method + self._image.method_layout[DEX_METHOD_INDEX])
        names = self._dex_names(klass)
        if names is None:
            return f"{self.name(klass)}.{UNNAMED}method{index}"
        returns, parameters = names.method_prototype(index)
        return (
            f"{java_name(returns)} {self.name(klass)}.{names.method_name(index)}"
            f"({', '.join(map(java_name, parameters))})"
        )

    @cached_property
    def _dexes(self) -> dict[int, _Dex]:
        """Map the address of each DexCache to its dex."""
        return {
            cache.address: _Dex(cache.location, image)
            for image in (self._image, self._image.boot)
            if image
            for cache in image.dex_caches
        }

    @cached_property
    def _root_names(self) -> dict[int, str]:
        return dict(zip(self._image.class_roots.tolist(), CLASS_ROOT_NAMES, strict=False))

    def _dex(self, klass: int) -> _Dex | None:
        return self._dexes.get(self._word(klass + self._layout["dexCache"]))

    def _by_dex(self, classes: Ints) -> Iterator[tuple[_Dex, Ints]]:
        """Each dex that defines some of the classes, and their rows."""
        caches = self._image.memory.words(classes + self._layout["dexCache"])
        for cache in distinct(caches).tolist():
            if dex := self._dexes.get(cache):
                yield dex, np.flatnonzero(caches == cache)

    def _dex_names(self, klass: int) -> DexNames | None:
        dex = self._dex(klass)
        return dex.names if dex else None

    def _primitive_type(self, klass: int) -> str | None:
        kind = self._word(klass + self._layout["primitiveType"]) & 0xFFFF
        return _PRIMITIVES[kind] if 0 < kind < len(_PRIMITIVES) else None

    def _element_name(self, klass: int) -> str:
        type_index = self._word(klass + self._layout["dexTypeIndex"])
        dex = self._dex(klass)
        if dex and dex.names:
            return dex.class_name(type_index)
        if primitive := self._primitive_type(klass):
            return java_name(primitive)
        if klass in self._root_names:
            return self._root_names[klass]
        # Up to Android 9 every class has its name in the image; later ones only a few.
        name = self._word(klass + self._layout["name"])
        if self._word(name) == self._image.size_rules.java_lang_string:
            return self.string(name)
        return dex.class_name(type_index) if dex else f"{UNNAMED}.class_at_{klass:#x}"

    def _field_records(self, klass: int) -> list[tuple[bool, int, int]]:
        return sorted(
            (bool(flags & ACC_STATIC), offset, index)
            for slot in self._layout.field_arrays
            if (array := self._image.native_address(klass + slot))
            for flags, index, offset in read_fields(self._image.memory, array)
        )

    def _read_fields(self, klass: int) -> list[Field]:
        records = self._field_records(klass)
        owner, names = self.name(klass), self._dex_names(klass)
        if names is None:
            return _guess_fields(self._image, klass, records)
        return [
            Field(owner, names.field_name(index), names.field_type(index), offset, is_static)
            for is_static, offset, index in records
        ]


def _guess_fields(image: _Image, klass: int, records: list[tuple[bool, int, int]]) -> list[Field]:
    """The fields of a class whose dex is missing, with the types that their offsets suggest.

    ``records`` is sorted, and has for each field whether it is static, its offset and dex index.
    """
    owner, layout, word = image.classes.name(klass), image.layout, image.memory.word
    known = _MIRRORED_FIELDS.get(owner, {})
    if klass == image.size_rules.java_lang_class:
        known = {offset: name for name, offset in layout.offsets.items()}
    fields = []
    for is_static, size_name, count_name in (
        (False, "objectSize", "numReferenceInstanceFields"),
        (True, "classSize", "numReferenceStaticFields"),
    ):
        own = [(offset, index) for static, offset, index in records if static == is_static]
        references = word(klass + layout[count_name])
        if not is_static and owner == "java.lang.ref.Reference":
            # The collector treats the referent apart, so the count leaves it out.
            references += 1
        # References come first, though a small field may fill the gap before them.
        first = round_up(own[0][0], REFERENCE_SIZE) if own else 0
        ends = [*(offset for offset, _ in own[1:]), word(klass + layout[size_name])]
        for (offset, index), end in zip(own, ends, strict=False):
            is_reference = 0 <= offset - first < references * REFERENCE_SIZE
            name = None if is_static else known.get(offset)
            field_type = ANY_REFERENCE if is_reference else _widest_type(offset, end)
            fields.append(
                Field(owner, name or _unnamed_field(index), field_type, offset, is_static)
            )
    return fields


def _unnamed_field(index: int) -> str:
    return f"{UNNAMED}field{index}"


def _widest_type(offset: int, end: int) -> str:
    # Fields are aligned to their size. Class and String record no instance size.
    room = end - offset if end > offset else 4
    return next(kind for size, kind in _TYPES_BY_SIZE.items() if size <= room and not offset % size)
