"""Whose the changes are: what each holder, package and jar has dirtied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pytest_imgdiag.columns import Ints, Labels
from pytest_imgdiag.metrics.change_table import ChangeTable, ProcessChanges, summed
from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.metrics.names import OWN_CHANGES

K = TypeVar("K")

_SUMMED = ("processes", "dirty_objects", "dirty_methods", "touched_pages", "sole_pages")


@dataclass(slots=True)
class HolderCost:
    """The sums of a holder, package or jar. Each process pays for its own copy of a page."""

    processes: int
    # A Class object counts under each of its static fields that changed.
    dirty_objects: int
    dirty_methods: int
    touched_pages: int
    sole_pages: int
    runtime_owned: bool

    def figures(self) -> dict[str, int]:
        return {
            "dirty_objects": self.dirty_objects,
            "dirty_methods": self.dirty_methods,
            "touched_pages": self.touched_pages,
            "sole_pages": self.sole_pages,
            "runtime_owned": self.runtime_owned,
        }


def costs_by(
    processes: Sequence[ProcessChanges], labels_of: Callable[[ChangeTable], Labels[K]]
) -> dict[K, HolderCost]:
    """Costliest first."""
    return _costs(*summed(processes, labels_of))


def costliest_holders(
    processes: Sequence[ProcessChanges], count: int
) -> tuple[dict[Holder, HolderCost], int]:
    """The first ``count`` that are not runtime-owned, or more, and how many were left out."""
    holders, sums = summed(processes, lambda table: table.holders)
    if len(holders) <= count:
        return _costs(holders, sums), 0
    pages = np.where(sums[OWN_CHANGES] == 0, 0, sums["touched_pages"])
    rows = np.flatnonzero(pages >= np.sort(pages)[-count])
    some = {metric: column[rows] for metric, column in sums.items()}
    return _costs([holders[row] for row in rows.tolist()], some), len(holders) - len(rows)


def _costs(names: list[K], sums: dict[str, Ints]) -> dict[K, HolderCost]:
    if not names:
        return {}
    columns = (*(sums[metric] for metric in _SUMMED), sums[OWN_CHANGES] == 0)
    costs = map(HolderCost, *(column.tolist() for column in columns))
    return dict(sorted(zip(names, costs, strict=True), key=_costliest_first))


def _costliest_first(item: tuple[object, HolderCost]) -> tuple[int, int, str]:
    name, cost = item
    return (
        -cost.touched_pages,
        -cost.sole_pages,
        name.name if isinstance(name, Holder) else str(name),
    )
