"""The dirty objects of a recorded process, as columns. A long history has a million of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from pytest_imgdiag.columns import Flags, Ints
from pytest_imgdiag.metrics.findings import RecordedChange, RecordedObject


@dataclass(eq=False)
class ObjectColumns(Sequence[RecordedObject]):
    """Objects are built only if it is read as a sequence."""

    # Of each object.
    keys: list[str]
    sizes: list[int]
    paths: list[str | None]
    # Of each change, in the order of the objects. A row is an index into the lists above.
    rows: Ints
    fields: list[str]
    pages: list[int]
    differing_bytes: list[int]
    runtime_owned: Flags

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: Any) -> Any:
        return self._objects[index]

    def __iter__(self) -> Iterator[RecordedObject]:
        return iter(self._objects)

    def renamed(self, paths: Mapping[str, str]) -> "ObjectColumns":
        return replace(self, paths=[paths.get(path or "", path) for path in self.paths])

    @cached_property
    def _objects(self) -> list[RecordedObject]:
        columns = (self.fields, self.pages, self.differing_bytes, self.runtime_owned.tolist())
        changes = list(map(RecordedChange, *columns))
        ends = self.rows.searchsorted(np.arange(len(self)), "right").tolist()
        own = (changes[start:end] for start, end in zip([0, *ends], ends, strict=False))
        return list(map(RecordedObject, self.keys, self.sizes, self.paths, own))


def columns_of(objects: Sequence[RecordedObject]) -> ObjectColumns:
    if isinstance(objects, ObjectColumns):
        return objects
    changes = list(chain.from_iterable(dirty.changes for dirty in objects))
    return ObjectColumns(
        [dirty.key for dirty in objects],
        [dirty.size for dirty in objects],
        [dirty.path for dirty in objects],
        np.arange(len(objects)).repeat([len(dirty.changes) for dirty in objects]),
        [change.field for change in changes],
        [change.page for change in changes],
        [change.differing_bytes for change in changes],
        np.array([change.runtime_owned for change in changes], bool),
    )
