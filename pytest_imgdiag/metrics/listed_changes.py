"""The columns of one process whose changes are Python objects already, as in a JSON report."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from pytest_imgdiag.columns import Ints, Labels
from pytest_imgdiag.metrics.change_table import IN_METHOD, IN_OBJECT, IN_TABLE, KINDS, ChangeTable
from pytest_imgdiag.metrics.findings import (
    DirtyMethod,
    DirtyObject,
    Holder,
    TableChange,
    holder_of,
)

K = TypeVar("K")


class ListedChanges(ChangeTable):
    def __init__(
        self,
        objects: Sequence[DirtyObject],
        methods: Sequence[DirtyMethod],
        tables: Sequence[TableChange],
    ) -> None:
        owners: list[Any] = [*objects, *methods]
        self._writes = [(owner, change) for owner in owners for change in owner.changes]
        self._tables = tables
        changes = [*(change for _, change in self._writes), *tables]
        counts = _ints([*(len(owner.changes) for owner in owners), *[1] * len(tables)])
        kinds = _ints(KINDS).repeat([len(objects), len(methods), len(tables)])
        owned = [*(change.runtime_owned for _, change in self._writes), *[False] * len(tables)]
        super().__init__(
            process_count=1,
            processes=np.zeros(len(changes), np.int64),
            kinds=kinds.repeat(counts),
            owners=np.arange(len(counts)).repeat(counts),
            owner_sizes=_ints([*(owner.size for owner in owners), *[0] * len(tables)]).repeat(
                counts
            ),
            pages=_ints(change.page for change in changes),
            differing_bytes=_ints(change.differing_bytes for change in changes),
            runtime_owned=np.array(owned, np.bool_),
        )

    def write(self, row: int) -> Any:
        return self._writes[row]

    def alike(self) -> Labels[int]:
        codes = np.where(self.kinds == IN_TABLE, -1, np.arange(len(self.kinds)))
        return Labels(list(range(len(self._writes))), codes)

    def _fields(self) -> Labels[str]:
        return self._named(lambda _, change: change.field, IN_OBJECT)

    def _keys(self) -> Labels[str]:
        return self._named(lambda dirty, _: dirty.key, IN_OBJECT)

    def _causes(self) -> Labels[str]:
        return Labels.of(change.cause for change in [*(c for _, c in self._writes), *self._tables])

    def _holders(self) -> Labels[Holder]:
        return self._named(holder_of, IN_METHOD)

    def _named(self, name: Callable[[Any, Any], K], last_kind: int) -> Labels[K]:
        names = [name(*write) for write in self._writes[self.rows_of(0, last=last_kind)]]
        return Labels.of([*names, *[None] * (len(self.kinds) - len(names))])


def _ints(values: Iterable[int]) -> Ints:
    return np.fromiter(values, np.int64)
