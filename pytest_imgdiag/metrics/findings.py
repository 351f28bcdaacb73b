"""The items of a report: dirty objects, methods and pages, and the changes in them.

Addresses are the process's. Page numbers count through all components of the image.
"""

import dataclasses
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS, class_object_key, represented_class
from pytest_imgdiag.snapshot.trace import Frame

# As in JSON: longs, non-finite floats, chars and addresses are text, and null is None.
Value = bool | int | float | str | None


class Holder(NamedTuple):
    """The static field or class that something hangs from, which a team can be given."""

    name: str
    # None for a DexCache, which belongs to a whole dex.
    class_name: str | None
    # Without its folder. Arrays and primitive types have none.
    jar: str | None

    @property
    def package(self) -> str | None:
        return (self.class_name or "").rpartition(".")[0] or None

    def of_static(self, field_name: str) -> "Holder":
        """A static field of this class holds its own value."""
        return Holder(field_name, self.class_name, self.jar)


# No class reaches the object, or the report is of a release that named no holders.
NO_HOLDER = Holder("<no holder>", None, None)


@dataclass(slots=True, frozen=True)
class Change:
    """A field, an array element or an ArtMethod member whose bytes differ from the reference."""

    # java.util.HashMap.size, int[].[] or art::ArtMethod.hotness_count_
    field: str
    type: str
    before: Value
    after: Value
    cause: str
    # From the start of the object or method.
    offset: int
    differing_offsets: list[int]
    page: int
    index: int | None = None
    static: bool = False
    # What the value means: a class status, a lock's state, the object or mapping pointed to.
    before_note: str | None = None
    after_note: str | None = None
    runtime_owned: bool = False
    # The process still has the file's value: it is the zygote that has changed since the fork.
    zygote_moved: bool = False

    @property
    def differing_bytes(self) -> int:
        return len(self.differing_offsets)


@dataclass(slots=True, eq=False, frozen=True)
class DirtyObject:
    """An object of the image with a byte that differs from the reference."""

    class_name: str
    address: int
    # From the start of the image's first component, as in the files.
    image_offset: int
    component: str
    size: int
    # The shortest path from a class, or None if no class reaches the object.
    path: str | None
    changes: list[Change]
    # For a Class object: the class that it stands for, and that class's ClassStatus now.
    represents: str | None = None
    status: str | None = None
    # ART rewrites by itself everything that changed in this object.
    runtime_owned: bool = False
    holder: Holder = NO_HOLDER

    @property
    def key(self) -> str:
        """The class's name, or ``java.lang.Class<X>`` for the Class object of X."""
        return self.class_name if self.represents is None else class_object_key(self.represents)


class RecordedChange(NamedTuple):
    field: str
    page: int
    differing_bytes: int
    runtime_owned: bool


@dataclass(slots=True, eq=False)
class RecordedObject:
    """What a history keeps of a ``DirtyObject``. It has no address and no values."""

    key: str
    size: int
    path: str | None
    changes: list[RecordedChange]

    @property
    def class_name(self) -> str:
        return own_class(self.key)

    @property
    def represents(self) -> str | None:
        return represented_class(self.key)


@dataclass(slots=True, eq=False, frozen=True)
class DirtyMethod:
    """An ArtMethod of the image with a byte that differs from the reference."""

    name: str
    declaring_class: str
    address: int
    component: str
    size: int
    changes: list[Change]
    holder: Holder = NO_HOLDER


@dataclass(slots=True)
class TableChange:
    """The bytes of one cause on one page that lie in no object or method, as in a class table."""

    section: str
    cause: str
    page: int
    differing_bytes: int


@dataclass(slots=True)
class Suspect:
    """An object on a false-dirty page that may have been locked, or written and restored."""

    class_name: str
    address: int
    image_offset: int
    size: int
    path: str | None
    reason: str
    represents: str | None = None


class Effect(str, Enum):
    """What is left of a write."""

    CHANGED = "changed"
    # It was to a lock word, which is as it was.
    LOCKED = "locked"
    # The old value was stored, or put back later.
    UNCHANGED = "unchanged"


@dataclass(slots=True)
class Writer:
    """The first write to a page since the fork, as a trace saw it."""

    # "process" or "zygote". None if the trace does not explain the page, and then so is the rest.
    by: str | None
    thread: str | None = None
    seconds_since_fork: float | None = None
    # Innermost first. Linux's perf gives none.
    stack: list[Frame] = dataclasses.field(default_factory=list)
    # The byte that was written, and an ``Effect``. None where the kernel tells only the page.
    address: int | None = None
    effect: str | None = None
    # The object that holds the byte, as in a DirtyObject, or else the ArtMethod.
    class_name: str | None = None
    represents: str | None = None
    path: str | None = None
    image_offset: int | None = None
    method: str | None = None
    # As in a Change. None in ART's tables.
    field: str | None = None
    index: int | None = None
    holder: Holder = NO_HOLDER


@dataclass(slots=True)
class DirtyPage:
    """A page of the image that was copied or, without frame numbers, that differs."""

    page: int
    address: int
    component: str
    # The section of its first byte.
    section: str
    # "dirty", "false_dirty", or without frame numbers "differing".
    state: str
    differing_bytes: int
    private: bool
    swapped: bool
    suspects: list[Suspect] = field(default_factory=list)
    # None without a trace. One that names what was written leaves no suspects.
    writer: Writer | None = None


def holder_of(dirty: DirtyObject | DirtyMethod, change: Change) -> Holder:
    return dirty.holder.of_static(change.field) if change.static else dirty.holder


def own_class(key: str) -> str:
    """The class that the objects of a key are instances of."""
    return JAVA_LANG_CLASS if key.startswith(f"{JAVA_LANG_CLASS}<") else key
