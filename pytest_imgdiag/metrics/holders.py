"""Whose the changes are: what each holder, package and jar has dirtied."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from pytest_imgdiag.columns import Flags, Ints, distinct, rows_of
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, Holder, TableChange

K = TypeVar("K")


class HeldChanges(NamedTuple):
    """The changes in one process's objects and methods, a row each."""

    holders: list[Holder]
    # The object or method, and the page, each numbered from 0 and below the count of rows.
    items: Ints
    pages: Ints
    is_method: Flags
    runtime_owned: Flags
    # One of ART's tables has changed on the same page.
    is_beside_table: Flags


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


def holder_of(dirty: DirtyObject | DirtyMethod, change: Change) -> Holder:
    return dirty.holder.of_static(change.field) if change.static else dirty.holder


def held_changes(
    objects: Sequence[DirtyObject], methods: Sequence[DirtyMethod], tables: Iterable[TableChange]
) -> HeldChanges:
    every: list[DirtyObject | DirtyMethod] = [*objects, *methods]
    changed = [dirty for dirty in every if dirty.changes]
    counts = [len(dirty.changes) for dirty in changed]
    changes = [change for dirty in changed for change in dirty.changes]
    pages = np.array([change.page for change in changes], np.int64)
    return HeldChanges(
        [holder_of(dirty, change) for dirty in changed for change in dirty.changes],
        np.arange(len(changed)).repeat(counts),
        distinct(pages).searchsorted(pages),
        np.array([isinstance(dirty, DirtyMethod) for dirty in changed], np.bool_).repeat(counts),
        np.array([change.runtime_owned for change in changes], np.bool_),
        rows_of(distinct(np.array([table.page for table in tables], np.int64)), pages) >= 0,
    )


def summed(processes: Sequence[HeldChanges], key: Callable[[Holder], K]) -> dict[K, HolderCost]:
    """By each holder's key, costliest first."""
    holders = [holder for process in processes for holder in process.holders]
    if not holders:
        return {}
    keys: dict[K, int] = {}
    numbers = {each: keys.setdefault(key(each), len(keys)) for each in dict.fromkeys(holders)}
    groups = np.array([numbers[holder] for holder in holders])
    items, pages, is_method, is_owned, is_beside_table = (
        np.concatenate(column) for column in zip(*(each[1:] for each in processes), strict=True)
    )
    # With the first row of its process added, a number is unique over all of them.
    sizes = [len(process.holders) for process in processes]
    firsts = (np.cumsum(sizes) - sizes).repeat(sizes)
    items, pages = items + firsts, pages + firsts

    def pairs(values: Ints, rows: Flags | slice = slice(None)) -> tuple[Ints, Ints]:
        return np.divmod(distinct(groups[rows] * len(groups) + values[rows]), len(groups))

    page_groups, group_pages = pairs(pages)
    is_sole = np.bincount(np.concatenate((group_pages, pages[is_beside_table]))) == 1
    counted = (
        *(pairs(firsts)[0], pairs(items, ~is_method)[0], pairs(items, is_method)[0]),
        *(page_groups, page_groups[is_sole[group_pages]], groups[~is_owned]),
    )
    rows = zip(*(np.bincount(each, minlength=len(keys)).tolist() for each in counted), strict=True)
    costs = {
        name: HolderCost(sharers, objects, methods, touched, sole, runtime_owned=not own)
        for name, (sharers, objects, methods, touched, sole, own) in zip(keys, rows, strict=True)
    }
    return dict(sorted(costs.items(), key=_costliest_first))


def _costliest_first(item: tuple[object, HolderCost]) -> tuple[int, int, str]:
    name, cost = item
    return (
        -cost.touched_pages,
        -cost.sole_pages,
        name.name if isinstance(name, Holder) else str(name),
    )
