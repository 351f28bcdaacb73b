"""Finds what turns dirty in a release and was so in no earlier one."""

from collections.abc import Iterator
from functools import cache
from itertools import compress

import numpy as np

from pytest_imgdiag.budgets.rules import CAUSES, CLASSES, FIELDS, OBJECTS
from pytest_imgdiag.dex.descriptors import represented_class
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Samples, typical_metrics
from pytest_imgdiag.history.object_columns import ObjectColumns, where
from pytest_imgdiag.history.runs import RecordedProcess
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.metrics.findings import own_class
from pytest_imgdiag.metrics.names import Metrics
from pytest_imgdiag.trends.comparison import Item

_CLEAN: Metrics = {"touched_pages": 0, "dirty_objects": 0}


class FirstDirty:
    """Follows one series from its oldest release. Only names that may be new are added up."""

    def __init__(self) -> None:
        # The names that were dirty, and placeholders.
        self._settled: dict[str, set[str | None]] = {
            section: set() for section in (FIELDS, OBJECTS, CLASSES, CAUSES)
        }
        self._settled[OBJECTS].update((None, ""))
        self._class_of = cache(lambda key: represented_class(key) or own_class(key))
        self._is_instance = cache(lambda key: represented_class(key) is None)

    def of_next_release(self, samples: Samples) -> dict[Item, Metrics]:
        """Worst first, without the runtime's own. Each figure is as in a ``TypicalProcess``."""
        found = {
            Item(section, name): metrics
            for section in self._settled
            for name, metrics in self._of_section(samples, section)
        }
        for section, name in found:
            self._settled[section].add(name)
        return dict(sorted(found.items(), key=lambda it: (-(it[1]["touched_pages"] or 0), it[0])))

    def _of_section(self, samples: Samples, section: str) -> Iterator[tuple[str, Metrics]]:
        settled, processes = self._settled[section], [p for run in samples for p in run]
        names = {
            n for p in processes for n in self._counted_names(p, section) - settled if n is not None
        }
        settled.update(name for name in names if is_placeholder(name))
        if not (names := names - settled):
            return
        tallies, counted = {}, set()
        for process in processes:
            if section == CAUSES:
                tallies[process] = process.causes
                counted |= names
            else:
                changes = self._changes_by_name(process.columns, section, names)
                tallies[process] = {n: _tally(process.columns, each) for n, each in changes.items()}
                runtime_owned = process.columns.runtime_owned.tolist()
                counted |= {
                    n for n, each in changes.items() if not all(runtime_owned[c] for c in each)
                }
        for name in counted:
            of_name = {process: tally.get(name, _CLEAN) for process, tally in tallies.items()}
            if (metrics := typical_metrics(samples, of_name, _CLEAN))["touched_pages"]:
                yield name, metrics

    def _counted_names(self, process: RecordedProcess, section: str) -> set[str | None]:
        """At least those under which the process has a change that is not runtime-owned."""
        if section == CAUSES:
            return set(process.causes)
        columns = process.columns
        is_counted = ~columns.runtime_owned
        if section == FIELDS:
            return set(compress(columns.fields, is_counted.tobytes()))
        has_counted = np.zeros(len(columns), bool)
        has_counted[columns.rows[is_counted]] = True
        if section == CLASSES:
            return set(map(self._class_of, compress(columns.keys, has_counted.tobytes())))
        has_counted &= where(self._is_instance, columns.keys)
        return set(compress(columns.paths, has_counted.tobytes()))

    def _changes_by_name(
        self, columns: ObjectColumns, section: str, names: set[str]
    ) -> dict[str, list[int]]:
        if section == FIELDS:
            changes = np.flatnonzero(where(names.__contains__, columns.fields)).tolist()
            return grouped((columns.fields[change], change) for change in changes)
        column = list(map(self._class_of, columns.keys)) if section == CLASSES else columns.paths
        rows = np.flatnonzero(where(names.__contains__, column)).tolist()
        if section == OBJECTS:
            # Of two objects that a renaming left with one path, the last counts.
            rows = list({column[r]: r for r in rows if self._is_instance(columns.keys[r])}.values())
        starts, stops = (columns.rows.searchsorted(rows, s).tolist() for s in ("left", "right"))
        return grouped(
            (column[row] or "", change)
            for row, start, stop in zip(rows, starts, stops, strict=True)
            for change in range(start, stop)
        )


def _tally(columns: ObjectColumns, changes: list[int]) -> Metrics:
    return {
        "touched_pages": len({columns.pages[change] for change in changes}),
        "dirty_objects": len(set(map(columns.rows.item, changes))),
    }
