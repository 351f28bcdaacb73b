"""One table of the changes of some processes in the boot image and in the zygote's spaces."""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from pytest_imgdiag.columns import (
    Ints,
    Labels,
    a_row_of_each,
    expand,
    numbered,
    run_numbers,
    run_starts,
)
from pytest_imgdiag.metrics.change_table import KINDS, ChangeTable, ProcessChanges
from pytest_imgdiag.metrics.findings import Holder

K = TypeVar("K")


class JoinedChanges(ChangeTable):
    """Each row is one of another table, which still names and describes it."""

    def __init__(self, processes: Sequence[Sequence[ProcessChanges]]) -> None:
        """Join the changes of some processes. Each must have a part in each of the same tables."""
        self._tables = [part.table for part in processes[0]]
        self._rows: list[Ints] = []
        numbers = []
        for parts in zip(*processes, strict=True):
            starts, stops = np.array([(p.rows().start, p.rows().stop) for p in parts]).T
            self._rows.append(expand(starts, stops - starts))
            numbers.append(np.arange(len(parts)).repeat(stops - starts))

        def joined(name: str) -> Any:
            pairs = zip(self._tables, self._rows, strict=True)
            return np.concatenate([getattr(table, name)[rows] for table, rows in pairs])

        of_processes, kinds = np.concatenate(numbers), joined("kinds")
        self._order = order = np.argsort(of_processes * len(KINDS) + kinds, kind="stable")
        self._sources = np.arange(len(self._rows)).repeat(list(map(len, self._rows)))[order]
        self._source_rows = np.concatenate(self._rows)[order]
        owners = (joined("owners")[order] * len(self._tables) + self._sources) * len(processes)
        super().__init__(
            process_count=len(processes),
            processes=of_processes[order],
            kinds=kinds[order],
            owners=run_numbers(run_starts(owners + of_processes[order]), len(order)),
            owner_sizes=joined("owner_sizes")[order],
            pages=joined("pages")[order],
            differing_bytes=joined("differing_bytes")[order],
            runtime_owned=joined("runtime_owned")[order],
        )

    def write(self, row: int) -> Any:
        return self._tables[self._sources[row]].write(self._source_rows.item(row))

    def alike(self) -> Labels[int]:
        return self._alike

    @cached_property
    def _alike(self) -> Labels[int]:
        codes = self._joined(lambda table: table.alike().map(lambda row: (table, row))).codes
        named = np.flatnonzero(codes >= 0)
        kinds, codes[named] = numbered(codes[named])
        return Labels(named[a_row_of_each(codes[named], len(kinds))].tolist(), codes)

    def _fields(self) -> Labels[str]:
        return self._joined(attrgetter("fields"))

    def _keys(self) -> Labels[str]:
        return self._joined(attrgetter("keys"))

    def _causes(self) -> Labels[str]:
        return self._joined(attrgetter("causes"))

    def _holders(self) -> Labels[Holder]:
        return self._joined(attrgetter("holders"))

    def _joined(self, labels_of: Callable[[ChangeTable], Labels[K]]) -> Labels[K]:
        values: list[K] = []
        codes = []
        for table, rows in zip(self._tables, self._rows, strict=True):
            labels = labels_of(table)
            codes.append(np.where(labels.codes[rows] < 0, -1, labels.codes[rows] + len(values)))
            values += labels.values
        return Labels.of(values).at(np.concatenate(codes)[self._order])
