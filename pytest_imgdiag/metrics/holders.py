"""Whose the changes are: what each holder, package and jar has dirtied."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, Holder

K = TypeVar("K")


@dataclass(slots=True)
class Holding:
    """What has changed under one holder, in one process."""

    pages: set[int] = field(default_factory=set)
    # By address. A Class object counts under each of its static fields that changed.
    objects: set[int] = field(default_factory=set)
    methods: set[int] = field(default_factory=set)
    runtime_owned: bool = True


def holder_of(dirty: DirtyObject | DirtyMethod, change: Change) -> Holder:
    return dirty.holder.of_static(change.field) if change.static else dirty.holder


def holdings_of(
    objects: Iterable[DirtyObject], methods: Iterable[DirtyMethod]
) -> dict[Holder, Holding]:
    found: defaultdict[Holder, Holding] = defaultdict(Holding)
    for dirty in objects:
        for change in dirty.changes:
            holding = found[holder_of(dirty, change)]
            holding.objects.add(dirty.address)
            holding.pages.add(change.page)
            holding.runtime_owned &= change.runtime_owned
    for method in methods:
        holding = found[method.holder]
        holding.methods.add(method.address)
        holding.pages.update(change.page for change in method.changes)
        holding.runtime_owned = False
    return dict(found)


def merged(holdings: Mapping[Holder, Holding], key: Callable[[Holder], K]) -> dict[K, Holding]:
    """The holdings by package or jar, in which each page and object counts once."""
    found: defaultdict[K, Holding] = defaultdict(Holding)
    for holder, holding in holdings.items():
        total = found[key(holder)]
        total.pages |= holding.pages
        total.objects |= holding.objects
        total.methods |= holding.methods
        total.runtime_owned &= holding.runtime_owned
    return dict(found)


@dataclass(slots=True)
class HolderCost:
    """The sums of a holder, package or jar. Each process pays for its own copy of a page."""

    processes: int = 0
    dirty_objects: int = 0
    dirty_methods: int = 0
    touched_pages: int = 0
    sole_pages: int = 0
    runtime_owned: bool = True

    def figures(self) -> dict[str, int]:
        return {
            "dirty_objects": self.dirty_objects,
            "dirty_methods": self.dirty_methods,
            "touched_pages": self.touched_pages,
            "sole_pages": self.sole_pages,
            "runtime_owned": self.runtime_owned,
        }


def summed(processes: Iterable[tuple[Mapping[K, Holding], set[int]]]) -> dict[K, HolderCost]:
    """Costliest first. Each process gives its holdings, and the pages that ART's tables dirty."""
    costs: defaultdict[K, HolderCost] = defaultdict(HolderCost)
    for holdings, table_pages in processes:
        sharers = Counter(chain(table_pages, *(each.pages for each in holdings.values())))
        sole = {page for page, count in sharers.items() if count == 1}
        for key, holding in holdings.items():
            cost = costs[key]
            cost.processes += 1
            cost.dirty_objects += len(holding.objects)
            cost.dirty_methods += len(holding.methods)
            cost.touched_pages += len(holding.pages)
            cost.sole_pages += len(holding.pages & sole)
            cost.runtime_owned &= holding.runtime_owned
    order = sorted(costs, key=lambda k: (-costs[k].touched_pages, -costs[k].sole_pages, str(k)))
    return {key: costs[key] for key in order}
