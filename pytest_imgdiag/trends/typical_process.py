"""What one process dirties in a typical run of a release, by field, object, class and cause."""

from collections import defaultdict
from collections.abc import Mapping, Set
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.budgets.judging.rule_values import require_objects
from pytest_imgdiag.budgets.rules import CAUSES, CLASSES, FIELDS, OBJECTS
from pytest_imgdiag.columns import Labels
from pytest_imgdiag.dex.descriptors import represented_class
from pytest_imgdiag.history.baseline import Samples, typical_age, typical_metrics
from pytest_imgdiag.history.runs import RecordedProcess
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.metrics.findings import own_class
from pytest_imgdiag.metrics.names import OWN_CHANGES, Metrics
from pytest_imgdiag.snapshot.spaces import BOOT_IMAGE, ZYGOTE_HEAP

SECTIONS = (FIELDS, OBJECTS, CLASSES, CAUSES)
ITEM_METRICS = ("touched_pages", "dirty_objects", "sole_pages")
_KEPT_KEYS = 1 << 16


class Item(NamedTuple):
    section: str
    name: str


class TypicalProcess:
    """The typical figures of a process: each is the median of the runs' highest."""

    def __init__(
        self,
        samples: Samples,
        *,
        with_placeholders: bool = False,
        without: Mapping[str, Set[str]] | None = None,
        of_runtime: bool = False,
    ) -> None:
        """A placeholder holds an index into one build's dex, so only one image's can be matched.

        ``without`` has the names of each section that need no figures. With ``of_runtime``, the
        items are those of the zygote's heap and LinearAlloc too.
        """
        processes = [process for run in samples for process in run]
        for process in processes:
            require_objects(process)
        self.run_count = len(samples)
        self.age_seconds = typical_age(samples)
        self.totals = typical_metrics(
            samples, {p: p.totals for p in processes}, processes[0].totals
        )
        sums = {process: _sums_by_item(process, without or {}) for process in processes}
        # With ``of_runtime``, the spaces that the objects of each item lie in.
        self.spaces: defaultdict[Item, set[str]] = defaultdict(set)
        for process in processes if of_runtime else ():
            if process.runtime and process.zygote_spaces:
                in_heap = _sums_by_item(process.zygote_spaces, {})
                for space, items in ((BOOT_IMAGE, sums[process]), (ZYGOTE_HEAP, in_heap)):
                    for item in (item for item in items if item.section != CAUSES):
                        self.spaces[item].add(space)
                sums[process] = _sums_by_item(process.runtime, without or {})
        clean: Metrics = dict.fromkeys(ITEM_METRICS, 0)
        self.items: dict[Item, Metrics] = {}
        every = {item for own in sums.values() for item in own}
        self.left_out = {i for i in every if is_placeholder(i.name) and not with_placeholders}
        for item in sorted(every - self.left_out):
            of_item = {process: sums[process].get(item, clean) for process in processes}
            if (metrics := typical_metrics(samples, of_item, clean))["touched_pages"]:
                self.items[item] = metrics
        self.runtime_owned = {item for item in self.items if item.section != CAUSES} - {
            item for own in sums.values() for item, each in own.items() if each.get(OWN_CHANGES)
        }


def _sums_by_item(process: RecordedProcess, without: Mapping[str, Set[str]]) -> dict[Item, Metrics]:
    table = process.changes.table
    # As in a rule, a Class object counts under the class that it stands for.
    paths = np.where(table.keys.where(_represented_class), -1, table.paths.codes)
    columns = {
        FIELDS: table.fields,
        CLASSES: table.keys.map(_counted_class),
        OBJECTS: Labels(table.paths.values, paths),
    }
    causes = process.causes.keys() - without.get(CAUSES, ())
    sums = {Item(CAUSES, name): process.causes[name] for name in causes}
    for section, names in columns.items():
        is_skipped = names.where(without.get(section, frozenset()).__contains__)
        rows = np.flatnonzero((names.codes >= 0) & ~is_skipped)
        by_name = table.sums(rows, names.codes[rows], names.values).of(0) if len(rows) else {}
        sums |= {Item(section, name): metrics for name, metrics in by_name.items()}
    return sums


# Each release of a history repeats the keys of the one before.
_represented_class = lru_cache(_KEPT_KEYS)(represented_class)


@lru_cache(_KEPT_KEYS)
def _counted_class(key: str) -> str:
    return represented_class(key) or own_class(key)
