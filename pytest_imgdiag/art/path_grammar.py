"""How a path to an object is spelled.

``a.B`` is the Class object of B, ``a.B.CACHE.table[3]`` follows a static field, a field and an
element, and ``a.B.class.dexCache`` a field of the Class object itself. ``.super`` comes before a
field that a subclass's field of the same name hides.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_STEP = re.compile(
    r"\[(?P<index>\d{1,10})\]|(?P<hidden>(?:\.super)*)\.(?P<of_class>class\.)?(?P<name>[^.\[]+)"
)
# A class file gives a name 16 bits of length.
_MAX_CLASS_NAME = 0xFFFF


class PathStep(NamedTuple):
    """One step of a path: to an array element if it has an index, else to a field."""

    name: str = ""
    index_in_array: int | None = None
    # How many fields of this name lie in subclasses.
    hidden: int = 0
    # A field of java.lang.Class, rather than a static field.
    of_class: bool = False

    def __str__(self) -> str:
        if self.index_in_array is not None:
            return f"[{self.index_in_array}]"
        return f"{'.super' * self.hidden}{'.class' * self.of_class}.{self.name}"


def start_lengths(path: str) -> Iterator[int]:
    """Each place where the class could end, since dots separate both packages and fields."""
    ends = re.finditer(r"\.|\[(?=\d)|\Z", path[: _MAX_CLASS_NAME + 2])
    return (end.start() for end in ends if end.start() <= _MAX_CLASS_NAME)


def parse_steps(path: str, position: int) -> Iterator[PathStep | None]:
    """The steps from ``position`` on. The last is ``None`` if the rest is no step."""
    while position < len(path):
        step = _STEP.match(path, position)
        if step is None:
            yield None
            return
        if step["index"]:
            yield PathStep(index_in_array=int(step["index"]))
        else:
            yield PathStep(step["name"], None, step["hidden"].count("."), bool(step["of_class"]))
        position = step.end()
