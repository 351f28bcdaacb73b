"""A recorded process as a table of changes, so that it is summed just as a measured one is."""

from collections import Counter
from typing import Any

import numpy as np

from pytest_imgdiag.columns import Labels
from pytest_imgdiag.history.object_columns import ObjectColumns
from pytest_imgdiag.metrics.change_table import IN_OBJECT, IN_TABLE, ChangeTable
from pytest_imgdiag.metrics.findings import Holder


class RecordedChanges(ChangeTable):
    """The changes in objects, and then one row for the other differing bytes of each page."""

    def __init__(self, objects: ObjectColumns, other_bytes: Counter[int]) -> None:
        self._objects = objects
        count, others = len(objects.rows), len(other_bytes)
        # For each row, an index into the columns of changes and one into those of objects, or -1.
        self._changes = np.append(np.arange(count), np.full(others, -1))
        self._owners = np.append(objects.rows, np.full(others, -1))
        super().__init__(
            process_count=1,
            processes=np.zeros(count + others, np.int64),
            kinds=np.repeat([IN_OBJECT, IN_TABLE], [count, others]),
            owners=np.append(objects.rows, len(objects) + np.arange(others)),
            owner_sizes=np.array([*objects.sizes, 0], np.int64)[self._owners],
            pages=np.array([*objects.pages, *other_bytes], np.int64),
            differing_bytes=np.array([*objects.differing_bytes, *other_bytes.values()], np.int64),
            runtime_owned=np.append(objects.runtime_owned, np.zeros(others, np.bool_)),
        )

    def write(self, row: int) -> Any:
        owner = self._objects[self._owners[row]]
        return owner, owner.changes[row - self._objects.rows.searchsorted(self._owners[row])]

    def alike(self) -> Labels[int]:
        return Labels(list(range(len(self._objects.rows))), self._changes)

    def _fields(self) -> Labels[str]:
        return Labels.of(self._objects.fields).at(self._changes)

    def _keys(self) -> Labels[str]:
        return Labels.of(self._objects.keys).at(self._owners)

    def _paths(self) -> Labels[str]:
        return Labels.of(self._objects.paths).at(self._owners)

    def _causes(self) -> Labels[str]:
        """A history keeps the sums of each cause, but not the cause of each change."""
        return Labels([], np.full(len(self.kinds), -1))

    def _holders(self) -> Labels[Holder]:
        """A history keeps no holders."""
        return Labels([], np.full(len(self.kinds), -1))
