"""A field of an object, and the names of parts that no dex declares."""

from typing import NamedTuple

# Marks a name that stands in for one whose dex or component is missing. No Java name holds it.
UNNAMED = "<unnamed>"
ELEMENTS = "[]"
EMBEDDED_TABLES = "<embedded tables>"
ANY_REFERENCE = "Ljava/lang/Object;"
PRIMITIVE_SIZES = {"Z": 1, "B": 1, "C": 2, "S": 2, "I": 4, "F": 4, "J": 8, "D": 8}


class Field(NamedTuple):
    """A field, or one element of an array. ``type`` is a descriptor."""

    declaring_class: str
    name: str
    type: str
    offset: int
    is_static: bool = False
    # Which element, for ``ELEMENTS``.
    element: int | None = None

    @property
    def qualified_name(self) -> str:
        return f"{self.declaring_class}.{self.name}"

    @property
    def size(self) -> int:
        return field_size(self.type)

    @property
    def is_reference(self) -> bool:
        return self.type[:1] in ("L", "[")


def field_size(descriptor: str) -> int:
    """The bytes that a value of this type takes in ART, whose references are 32 bits wide."""
    return PRIMITIVE_SIZES.get(descriptor, 4)


def element_at(owner: str, element_type: str, data: int, offset: int) -> Field:
    """The element that covers ``offset``, where the first one lies at ``data``."""
    size = field_size(element_type)
    index = (offset - data) // size
    return Field(owner, ELEMENTS, element_type, data + index * size, element=index)
