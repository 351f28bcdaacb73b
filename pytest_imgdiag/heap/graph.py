"""The one object graph: a row per object, whatever the source."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_imgdiag.art.classes import MAX_HIERARCHY_DEPTH
from pytest_imgdiag.art.fields import PRIMITIVE_SIZES, Field
from pytest_imgdiag.columns import Flags, Ints, rows_of
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS, class_object_key, descriptor
from pytest_imgdiag.snapshot.heap import Area

# ART shows an object's class word as a field of java.lang.Object.
CLASS_WORD = "shadow$_klass_"
IMAGE_SPACE, APP_IMAGE_SPACE = "image", "app-image"
NOT_AN_ARRAY = -1

SmallInts = NDArray[np.int32]


class Kind(str, Enum):
    """A kind of reference. Each equals its name in ART's own test of FollowReferences."""

    CLASS = "class"
    FIELD = "field"
    ARRAY_ELEMENT = "array-element"
    CLASS_LOADER = "classloader"
    SIGNERS = "signers"
    PROTECTION_DOMAIN = "protection-domain"
    INTERFACE = "interface"
    STATIC_FIELD = "static-field"
    SUPERCLASS = "superclass"
    JNI_GLOBAL = "jni-global"
    SYSTEM_CLASS = "system-class"
    MONITOR = "monitor"
    STACK_LOCAL = "stack-local"
    JNI_LOCAL = "jni-local"
    THREAD = "thread"
    OTHER = "other"

    def __str__(self) -> str:
        return self.value


@dataclass(eq=False)
class JavaClass:
    name: str
    # Of its Class object, which the graph may lack.
    address: int
    superclass: JavaClass | None = None
    # In a dump, how far this class's fields push back those of its superclass.
    field_bytes: int = 0

    @cached_property
    def element_type(self) -> str | None:
        """Return the descriptor of an array class's elements, or ``None`` for another class."""
        return descriptor(self.name[:-2]) if self.name.endswith("[]") else None

    @property
    def holds_references(self) -> bool:
        return self.element_type is not None and len(self.element_type) > 1

    def hierarchy(self) -> list[JavaClass]:
        """The class, then its superclasses."""
        chain = [self]
        while (parent := chain[-1].superclass) and len(chain) < MAX_HIERARCHY_DEPTH:
            chain.append(parent)
        return chain


class Roots(NamedTuple):
    """The roots, as columns. A thread or a frame's depth is -1 where a root has none."""

    rows: Ints
    kinds: Sequence[Kind]
    threads: Ints
    depths: Ints


class Graph(ABC):
    """Objects as rows. Fields and elements lie at offsets from the ``bodies`` position."""

    # What the objects were read from, for messages.
    name: str
    is_big_endian: bool
    reference_size: int
    classes: list[JavaClass]
    warnings: list[str]
    # The ids of the images that name its classes. A dump has all its names in itself.
    images: tuple[str, ...] = ()
    # By object. ``types`` indexes ``classes`` and ``spaces`` indexes ``space_names``.
    addresses: Ints
    types: SmallInts
    sizes: Ints
    lengths: SmallInts
    bodies: Ints
    spaces: Ints
    space_names: Sequence[str]
    areas: Sequence[Area]

    def __len__(self) -> int:
        return len(self.types)

    @abstractmethod
    def declared_fields(self, klass: JavaClass) -> Sequence[Field]:
        """The static and instance fields of the class itself, in JVMTI's order."""

    @abstractmethod
    def class_object_fields(self, klass: JavaClass) -> Sequence[Field]:
        """What the Class object holds besides static fields, such as ``classLoader``."""

    @abstractmethod
    def read(self, position: int, size: int) -> bytes: ...

    @abstractmethod
    def read_references(self, positions: Ints) -> Ints:
        """The address that is stored at each position."""

    @abstractmethod
    def content(self, row: int, limit: int) -> bytes:
        """The first bytes of the object, as the source has them."""

    @abstractmethod
    def string(self, row: int) -> str | None:
        """The value of a String, or ``None`` if the source lacks it."""

    def recorded_roots(self) -> Roots | None:
        """Return the runtime's roots, which only a heap dump knows."""
        return None

    def stored_lengths(self, rows: Ints) -> Ints:
        """How many elements of each array can be read."""
        return self.lengths[rows].astype(np.int64)

    def class_of(self, row: int) -> JavaClass:
        klass: JavaClass = self.classes[self.types.item(row)]
        return klass

    @cached_property
    def represented(self) -> dict[int, JavaClass]:
        """The class that each Class object stands for, by row, in the order of ``classes``."""
        rows = self.rows_at(np.array([klass.address for klass in self.classes], np.int64))
        return {
            row: klass
            for row, klass in zip(rows.tolist(), self.classes, strict=True)
            if row >= 0 and self.class_of(row).name == JAVA_LANG_CLASS
        }

    @cached_property
    def class_rows(self) -> dict[JavaClass, int]:
        return {klass: row for row, klass in self.represented.items()}

    def label(self, row: int) -> str:
        """The name of the object's class, or ``java.lang.Class<X>`` for the Class object of X."""
        klass = self.represented.get(row)
        return class_object_key(klass.name) if klass else self.class_of(row).name

    def address(self, row: int) -> int:
        """Unsigned, unlike the column."""
        address: int = self.addresses.item(row)
        return address % 2**64

    def is_instance(self, name: str) -> Flags:
        """Tell for each object whether its class has exactly this name."""
        found: Flags = np.array([klass.name == name for klass in self.classes], bool)[self.types]
        return found

    def in_spaces(self, *names: str) -> Flags:
        found: Flags = np.array([space in names for space in self.space_names], bool)[self.spaces]
        return found

    def in_image(self) -> Flags:
        return self.in_spaces(IMAGE_SPACE, APP_IMAGE_SPACE)

    @cached_property
    def address_order(self) -> Ints:
        """The rows, by address."""
        return np.argsort(self.addresses, kind="stable")

    def rows_at(self, addresses: Ints) -> Ints:
        """The row of the object at each address, or -1."""
        ranks = rows_of(self._ordered_addresses, addresses)
        return np.where((ranks >= 0) & (addresses != 0), self.address_order[ranks], -1)

    def row_at(self, address: int) -> int:
        """Return the row of the object at an address, signed or not, or -1 if there is none."""
        address, ordered = (address + 2**63) % 2**64 - 2**63, self._ordered_addresses
        rank = int(ordered.searchsorted(address))
        is_found = address and rank < len(ordered) and ordered.item(rank) == address
        return self.address_order.item(rank) if is_found else -1

    def reference_at(self, row: int, offset: int) -> int:
        """The row of the object that one field points to, or -1."""
        return self.row_at(int.from_bytes(self.value_bytes(row, offset, "L"), "little"))

    def value_bytes(self, row: int, offset: int, descriptor: str) -> bytes:
        """One field or element, little-endian."""
        size = self.size_of(descriptor)
        data = self.read(self.bodies.item(row) + offset, size).ljust(size, b"\0")
        return data[::-1] if self.is_big_endian else data

    def size_of(self, descriptor: str) -> int:
        """The bytes that a field or an element of this type takes in the source."""
        return PRIMITIVE_SIZES.get(descriptor, self.reference_size)

    @cached_property
    def _ordered_addresses(self) -> Ints:
        return self.addresses[self.address_order]
