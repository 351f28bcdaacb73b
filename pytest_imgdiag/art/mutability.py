"""Which fields of an image ordinary Java code can write, and how many objects have them."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property

import numpy as np

from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.objects import ARRAY_DATA, ARRAY_LENGTH, REFERENCE_SIZE
from pytest_imgdiag.art.records import (
    ACC_ABSTRACT,
    ACC_FINAL,
    ACC_INTERFACE,
    ACC_STATIC,
    read_fields,
)
from pytest_imgdiag.art.versions import INITIALIZED_STATUSES

# Final in name only: System.setOut and its like replace them (JLS 17.5.4).
_REPLACEABLE = ("java.lang.System.in", "java.lang.System.out", "java.lang.System.err")


class Mutability:
    """Says what Java can write in a class, given by the address of its Class object."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._finals: dict[tuple[int, bool], set[int]] = {}

    def is_interface(self, klass: int) -> bool:
        return bool(self._member(klass, "accessFlags") & ACC_INTERFACE)

    def is_abstract(self, klass: int) -> bool:
        """Tell whether a class can have no instances.

        ART marks array classes abstract too, but they have instances.
        """
        flagged = self._member(klass, "accessFlags") & (ACC_ABSTRACT | ACC_INTERFACE)
        return bool(flagged) and not self._image.classes.element_class(klass)

    def is_initialized(self, klass: int) -> bool:
        status = self._image.classes.status_name(self._member(klass, "status"))
        return status in INITIALIZED_STATUSES

    def final_offsets(self, klass: int, *, static: bool) -> set[int]:
        """Return the offsets of the final static, or final instance, fields of a class."""
        if (klass, static) not in self._finals:
            memory = self._image.memory
            self._finals[klass, static] = {
                offset
                for slot in self._image.layout.field_arrays
                for flags, _, offset in read_fields(
                    memory, self._image.native_address(klass + slot)
                )
                if flags & ACC_FINAL and bool(flags & ACC_STATIC) == static
            }
        return self._finals[klass, static]

    def is_settled(self, klass: int, field: Field) -> bool:
        """Whether a field that the class declares is final, and has its value in the image."""
        is_final = field.offset in self.final_offsets(klass, static=field.is_static)
        if not is_final or field.qualified_name in _REPLACEABLE:
            return False
        return not field.is_static or self.is_initialized(klass)

    def instances(self, klass: int) -> int:
        """Count the instances of exactly this class, without those of its subclasses."""
        return self._instances[klass]

    def heirs(self, klass: int) -> list[int]:
        """The classes with instances that are, extend or implement it, the commonest first."""
        return (self._implementers if self.is_interface(klass) else self._subclasses).get(klass, [])

    @cached_property
    def _instances(self) -> Counter[int]:
        classes, counts = np.unique(self._image.objects.classes, return_counts=True)
        return Counter(dict(zip(classes.tolist(), counts.tolist(), strict=True)))

    @cached_property
    def _subclasses(self) -> dict[int, list[int]]:
        return self._by_ancestor(self._image.classes.hierarchy)

    @cached_property
    def _implementers(self) -> dict[int, list[int]]:
        return self._by_ancestor(self.interfaces)

    def _by_ancestor(self, ancestors: Callable[[int], list[int]]) -> dict[int, list[int]]:
        heirs: dict[int, list[int]] = {}
        for klass, _ in self._instances.most_common():
            for ancestor in ancestors(klass):
                heirs.setdefault(ancestor, []).append(klass)
        return heirs

    def interfaces(self, klass: int) -> list[int]:
        """Return a class's interfaces, inherited or not. Its IfTable pairs each with methods."""
        table, word = self._member(klass, "ifTable"), self._image.memory.word
        # The bitmap has vouched for the length of an object that it lists.
        length = word(table + ARRAY_LENGTH) if self._image.objects.row_at(table) >= 0 else 0
        return [word(table + ARRAY_DATA + REFERENCE_SIZE * row) for row in range(0, length, 2)]

    def _member(self, klass: int, name: str) -> int:
        return self._image.memory.word(klass + self._image.layout[name])
