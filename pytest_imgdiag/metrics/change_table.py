"""The changes of many processes as columns, and the sums of any groups of them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from pytest_imgdiag.columns import (
    NO_INTS,
    Flags,
    Ints,
    Labels,
    distinct,
    expand,
    run_numbers,
    run_starts,
)
from pytest_imgdiag.metrics.findings import Holder, own_class
from pytest_imgdiag.metrics.names import OWN_CHANGES, Metrics

K = TypeVar("K")

# What a change lies in. The rows of a process come in this order.
IN_OBJECT, IN_METHOD, IN_TABLE = KINDS = range(3)
# Groups may overlap, and are summed in batches of about this many rows to bound the memory.
_BATCH_ROWS = 1 << 19


@dataclass(eq=False)
class ChangeTable(ABC):
    """One row for each change of each process. Names are looked up when first asked for."""

    process_count: int
    # Ascending, from 0.
    processes: Ints
    kinds: Ints
    # The object or method, numbered through all processes, and its size.
    owners: Ints
    owner_sizes: Ints
    pages: Ints
    differing_bytes: Ints
    runtime_owned: Flags

    @abstractmethod
    def write(self, row: int) -> Any:
        """The change of a row as Python objects, with the object or method that it is in."""

    @abstractmethod
    def alike(self) -> Labels[int]:
        """Label each change with a row that is the same but for its process and its values."""

    def identities(self, process: int, kind: int) -> Iterable[tuple[Hashable, int]]:
        """Yield a key and the first row of each object or method. Only equal ones share a key."""
        rows = self.rows_of(process, kind, kind)
        return (((self, row), row) for row in (rows.start + run_starts(self.owners[rows])).tolist())

    @abstractmethod
    def _fields(self) -> Labels[str]: ...

    @abstractmethod
    def _keys(self) -> Labels[str]: ...

    @abstractmethod
    def _causes(self) -> Labels[str]: ...

    @abstractmethod
    def _holders(self) -> Labels[Holder]: ...

    def _paths(self) -> Labels[str]:
        return self.labels(lambda owner, _: getattr(owner, "path", None))

    @cached_property
    def paths(self) -> Labels[str]:
        """The shortest path of the object that each change is in."""
        return self._paths()

    @cached_property
    def fields(self) -> Labels[str]:
        """Label each change in an object with its field. A change in a method has no field."""
        return self._fields()

    @cached_property
    def keys(self) -> Labels[str]:
        """``DirtyObject.key``, for the changes in objects."""
        return self._keys()

    @cached_property
    def classes(self) -> Labels[str]:
        return self.keys.map(own_class)

    @cached_property
    def packages(self) -> Labels[str]:
        return self.holders.map(lambda holder: holder.package or "<no package>")

    @cached_property
    def jars(self) -> Labels[str]:
        return self.holders.map(lambda holder: holder.jar or "<no jar>")

    @cached_property
    def causes(self) -> Labels[str]:
        return self._causes()

    @cached_property
    def holders(self) -> Labels[Holder]:
        """Label each change in an object or method with its holder."""
        return self._holders()

    def labels(self, name: Callable[[Any, Any], K | None]) -> Labels[K]:
        """Name each write, with one call for those that are alike. It must not read values."""
        if name not in self._labels:
            self._labels[name] = self.alike().map(lambda row: name(*self.write(row)))
        return self._labels[name]

    def rows_of(self, process: int, first: int = IN_OBJECT, last: int = IN_TABLE) -> slice:
        """A process's rows of these kinds."""
        at = process * len(KINDS)
        return slice(self._bounds[at + first], self._bounds[at + last + 1])

    def sums_by(self, labels: Labels[K]) -> "Sums[K]":
        """The sums of each label in each process."""
        if labels not in self._sums:
            rows = np.flatnonzero(labels.codes >= 0)
            self._sums[labels] = self.sums(rows, labels.codes[rows], labels.values)
        return self._sums[labels]

    def of_kinds(self, labels: Labels[K], kinds: range) -> Labels[K]:
        """Return the labels of the rows of some kinds, and none for the others."""
        if (labels, kinds) not in self._labels:
            codes = np.where(np.isin(self.kinds, kinds), labels.codes, -1)
            self._labels[labels, kinds] = Labels(labels.values, codes)
        return self._labels[labels, kinds]

    def sums_of_unions(
        self, labels: Labels[Any], unions: Sequence[tuple[int, ...]]
    ) -> "Sums[tuple[int, ...]]":
        """The sums, in each process, of the rows that have any code of a union."""
        by_code = np.argsort(labels.codes, kind="stable")
        bounds = labels.codes[by_code].searchsorted(np.arange(len(labels.values) + 1))
        codes = np.array([code for union in unions for code in union], np.int64)
        lengths = np.array(list(map(len, unions)), np.int64)
        groups, counts = np.arange(len(unions)).repeat(lengths), np.diff(bounds)[codes]
        rows_before = (np.cumsum(counts) - counts)[(np.cumsum(lengths) - lengths)[groups]]
        cuts = run_starts(rows_before // _BATCH_ROWS)[1:]
        parts = [
            self.sums(by_code[expand(bounds[some], count)], group.repeat(count), unions)
            for some, count, group in zip(
                *(np.split(each, cuts) for each in (codes, counts, groups)), strict=True
            )
        ]
        processes = np.concatenate([part.processes for part in parts])
        order = np.argsort(processes, kind="stable")
        return Sums(
            unions,
            processes[order],
            np.concatenate([part.groups for part in parts])[order],
            {m: np.concatenate([p.metrics[m] for p in parts])[order] for m in parts[0].metrics},
        )

    def sums(self, rows: Ints, groups: Ints, names: Sequence[K]) -> "Sums[K]":
        """Sum the metrics of some rows by process and group.

        ``groups`` has an index into ``names`` for each row. Each owner and page counts once.
        """
        bits = len(self.pages).bit_length()
        # Sorting values is several times faster than finding their order.
        packed = np.sort((self.processes[rows] * len(names) + groups) << bits | rows)
        cells, rows = packed >> bits, packed & ((1 << bits) - 1)
        starts = run_starts(cells)
        numbers = run_numbers(starts, len(rows))

        def total(values: Ints | Flags, firsts: Ints = starts) -> Ints:
            return np.add.reduceat(values, firsts, dtype=np.int64) if len(firsts) else NO_INTS

        is_first = np.zeros(len(rows), np.bool_)
        is_first[starts] = is_first[run_starts(self.owners[rows])] = True
        kinds, differing = self.kinds[rows], self.differing_bytes[rows]
        is_object = is_first & (kinds == IN_OBJECT)

        copies, bytes_by_copy = self._page_copies
        on_pages = numbers << bits | copies[rows]
        order = np.argsort(on_pages, kind="stable")
        page_starts = run_starts(on_pages[order])
        pages = order[page_starts]
        is_sole = total(differing[order], page_starts) == bytes_by_copy[copies[rows[pages]]]
        metrics = {
            "dirty_objects": total(is_object),
            "dirty_object_bytes": total(self.owner_sizes[rows] * is_object),
            "dirty_methods": total(is_first & (kinds == IN_METHOD)),
            "differing_bytes": total(differing),
            "touched_pages": np.bincount(numbers[pages], minlength=len(starts)),
            "sole_pages": np.bincount(numbers[pages[is_sole]], minlength=len(starts)),
            OWN_CHANGES: total(~self.runtime_owned[rows]),
        }
        processes, groups = np.divmod(cells[starts], max(len(names), 1))
        return Sums(names, processes, groups, metrics)

    def total(self, rows: Ints, metric: str) -> int:
        """Return one metric of some rows, in which each object and page counts once."""
        if not len(rows):
            return 0
        if metric == "dirty_objects":
            # It is the commonest, and needs none of the sorting by page.
            return len(distinct(self.owners[rows[self.kinds[rows] == IN_OBJECT]]))
        return int(self.sums(rows, np.zeros_like(rows), [""]).metrics[metric].sum())

    @cached_property
    def _labels(self) -> dict[object, Labels[Any]]:
        return {}

    @cached_property
    def _sums(self) -> dict[Labels[Any], "Sums[Any]"]:
        return {}

    @cached_property
    def _bounds(self) -> list[int]:
        places = self.processes * len(KINDS) + self.kinds
        bounds: list[int] = places.searchsorted(
            np.arange(self.process_count * len(KINDS) + 1)
        ).tolist()
        return bounds

    @cached_property
    def _page_copies(self) -> tuple[Ints, Ints]:
        """Number the pages of all processes, and sum the differing bytes on each.

        The first result has the page's number for each row, and the second the sum for each number.
        """
        places = (self.processes << 32) + self.pages
        order = np.argsort(places, kind="stable")
        starts = run_starts(places[order])
        copies = np.empty(len(order), np.int64)
        copies[order] = run_numbers(starts, len(order))
        sums = np.add.reduceat(self.differing_bytes[order], starts) if len(starts) else NO_INTS
        return copies, sums


@dataclass(eq=False)
class Sums(Generic[K]):
    """One row for each group that has a change in a process, by process."""

    names: Sequence[K]
    processes: Ints
    groups: Ints
    metrics: dict[str, Ints]

    def of(self, process: int, metrics: Sequence[str] = ()) -> dict[K, Metrics]:
        """Return these metrics for each group of a process. By default it returns all metrics."""
        rows = self._rows_of(process)
        metrics = metrics or list(self.metrics)
        values = zip(*(self.metrics[metric][rows].tolist() for metric in metrics), strict=True)
        return {
            self.names[group]: dict(zip(metrics, row, strict=True))
            for group, row in zip(self.groups[rows].tolist(), values, strict=True)
        }

    def over(self, processes: Ints) -> tuple[list[K], dict[str, Ints]]:
        """The groups of these processes, with each metric and the number of ``processes``."""
        if len(processes) == 1:
            own = self._rows_of(processes.item())
            names = [self.names[group] for group in self.groups[own].tolist()]
            columns = {metric: column[own] for metric, column in self.metrics.items()}
            return names, {"processes": np.ones(len(names), np.int64), **columns}
        firsts = self.processes.searchsorted(processes)
        rows = expand(firsts, self.processes.searchsorted(processes, "right") - firsts)
        present = distinct(self.groups[rows])
        groups = present.searchsorted(self.groups[rows])
        totals = {"processes": np.bincount(groups)} | {
            metric: np.bincount(groups, column[rows]).astype(np.int64)
            for metric, column in self.metrics.items()
        }
        return [self.names[group] for group in present.tolist()], totals

    def _rows_of(self, process: int) -> slice:
        return slice(*self.processes.searchsorted([process, process + 1]).tolist())


class ProcessChanges(NamedTuple):
    """One process's part of a table."""

    table: ChangeTable
    number: int

    def rows(self, first: int = IN_OBJECT, last: int = IN_TABLE) -> slice:
        return self.table.rows_of(self.number, first, last)

    def sums_by(self, labels: Labels[K], metrics: Sequence[str]) -> dict[K, Metrics]:
        return self.table.sums_by(labels).of(self.number, metrics)

    def sums_of_objects(self, metrics: Sequence[str]) -> list[Metrics]:
        """Return the metrics of each dirty object, in the order of the process's ``objects``."""
        own = self.rows(last=IN_OBJECT)
        rows, starts = np.arange(own.start, own.stop), run_starts(self.table.owners[own])
        sums = self.table.sums(rows, run_numbers(starts, len(rows)), range(len(starts)))
        return list(sums.of(self.number, metrics).values())

    def bytes_by_page(self, first: int = IN_OBJECT) -> Counter[int]:
        """The differing bytes of this kind and the later ones."""
        rows, counts = self.rows(first), Counter[int]()
        pages, sizes = self.table.pages[rows].tolist(), self.table.differing_bytes[rows].tolist()
        for page, size in zip(pages, sizes, strict=True):
            counts[page] += size
        return counts


def summed(
    processes: Sequence[ProcessChanges], labels_of: Callable[[ChangeTable], Labels[K]]
) -> tuple[list[K], dict[str, Ints]]:
    """Each label's sums over processes of any tables. Each pays for its own copy of a page."""
    parts = [
        table.sums_by(labels_of(table)).over(numbers) for table, numbers in by_table(processes)
    ]
    if len(parts) == 1:
        return parts[0]
    joined = Labels.of(name for names, _ in parts for name in names)
    return joined.values, {
        metric: np.bincount(
            joined.codes, np.concatenate([totals[metric] for _, totals in parts])
        ).astype(np.int64)
        for metric in (parts[0][1] if parts else ())
    }


def by_table(processes: Sequence[ProcessChanges]) -> Iterator[tuple[ChangeTable, Ints]]:
    numbers: dict[ChangeTable, list[int]] = {}
    for table, number in processes:
        numbers.setdefault(table, []).append(number)
    return ((table, np.array(own, np.int64)) for table, own in numbers.items())
