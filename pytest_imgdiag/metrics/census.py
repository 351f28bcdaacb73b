"""Counts the objects and methods that did not change, by class."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.columns import Ints, distinct, run_starts
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS, class_object_key
from pytest_imgdiag.metrics.change_table import IN_METHOD, IN_OBJECT
from pytest_imgdiag.metrics.names import Metrics


class Population:
    """An image's objects by key: a class's name, or ``java.lang.Class<X>``."""

    def __init__(self, image: Image) -> None:
        self.image = image

    @cached_property
    def _sorted_classes(self) -> Ints:
        return np.sort(self.image.objects.classes)

    def instance_count(self, classes: Ints) -> Ints:
        return _occurrences(self._sorted_classes, classes)

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = self.tally(np.arange(len(self.image.objects)))
        return {key: count for key, (count, _) in counts.items()}

    def tally(self, rows: Ints) -> dict[str, tuple[int, int]]:
        """The number and the bytes of these objects, by key."""
        objects, name = self.image.objects, self.image.classes.name
        is_class = objects.classes[rows] == self.image.class_root(JAVA_LANG_CLASS)
        instances = rows[~is_class]
        instances = instances[np.argsort(objects.classes[instances])]
        starts = run_starts(objects.classes[instances])
        counts = np.diff(starts, append=len(instances)).tolist()
        sizes = np.add.reduceat(objects.sizes[instances], starts).tolist() if counts else []
        names = map(name, objects.classes[instances[starts]].tolist())
        tally = dict(zip(names, zip(counts, sizes, strict=True), strict=True))
        class_objects = objects.addresses[rows[is_class]].tolist()
        for klass, size in zip(class_objects, objects.sizes[rows[is_class]].tolist(), strict=True):
            tally[class_object_key(name(klass))] = (1, size)
        return tally


class Census:
    """One process's unchanged objects. The false-dirty ones are ``None`` without frame numbers."""

    def __init__(
        self,
        population: Population,
        dirty_rows: Ints,
        find_false_dirty: Callable[[int], Ints | None],
    ) -> None:
        """``find_false_dirty`` gives rows of the image's objects or methods, by their kind."""
        self.population = population
        self.dirty_rows = dirty_rows
        self._find_false_dirty = find_false_dirty

    @property
    def false_dirty_rows(self) -> Ints | None:
        """Find the false-dirty objects. They are too many to cache, at a hundred for each page."""
        return self._find_false_dirty(IN_OBJECT)

    def of_keys(self, keys: Iterable[str]) -> Metrics:
        """The false-dirty and clean metrics of the objects with these distinct keys."""
        keys = list(keys)
        total = sum(self.population.counts.get(key, 0) for key in keys)
        clean = total - sum(self._dirty.get(key, (0, 0))[0] for key in keys)
        if self.false_dirty is None:
            return _metrics(None, None, clean)
        found = [self.false_dirty[key] for key in keys if key in self.false_dirty]
        return _metrics(sum(count for count, _ in found), sum(size for _, size in found), clean)

    def of_instances(self, class_name: str) -> Metrics:
        """Return the metrics of a class's instances. One of them must be dirty."""
        return self._dirty_classes[class_name]

    @cached_property
    def false_dirty(self) -> dict[str, tuple[int, int]] | None:
        """The number and the bytes of the false-dirty objects, by key."""
        rows = self.false_dirty_rows
        return None if rows is None else self.population.tally(rows)

    def false_dirty_method_addresses(self) -> list[int] | None:
        """Return the addresses that the false-dirty methods have in the image files."""
        rows = self._find_false_dirty(IN_METHOD)
        return None if rows is None else self.population.image.methods[rows].tolist()

    def false_dirty_method_names(self) -> list[str] | None:
        addresses = self.false_dirty_method_addresses()
        name = self.population.image.classes.method_name
        return None if addresses is None else list(map(name, addresses))

    @cached_property
    def _dirty(self) -> dict[str, tuple[int, int]]:
        return self.population.tally(self.dirty_rows)

    @cached_property
    def _dirty_classes(self) -> dict[str, Metrics]:
        image = self.population.image
        dirty = np.sort(image.objects.classes[self.dirty_rows])
        classes = distinct(dirty)
        counts: list[int | None] = [None] * len(classes)
        sizes = list(counts)
        if len(classes) and (rows := self.false_dirty_rows) is not None:
            of_rows = image.objects.classes[rows]
            bins = np.minimum(classes.searchsorted(of_rows), len(classes) - 1)
            is_listed = classes[bins] == of_rows
            weights = image.objects.sizes[rows[is_listed]]
            counts = np.bincount(bins[is_listed], minlength=len(classes)).tolist()
            sizes = np.bincount(bins[is_listed], weights, len(classes)).astype(np.int64).tolist()
        clean = self.population.instance_count(classes) - _occurrences(dirty, classes)
        names = map(image.classes.name, classes.tolist())
        return dict(zip(names, map(_metrics, counts, sizes, clean.tolist()), strict=True))


def _occurrences(ordered: Ints, values: Ints) -> Ints:
    return ordered.searchsorted(values, "right") - ordered.searchsorted(values, "left")


def _metrics(false_dirty: int | None, false_dirty_bytes: int | None, clean: int) -> Metrics:
    return {
        "false_dirty_objects": false_dirty,
        "false_dirty_object_bytes": false_dirty_bytes,
        "clean_objects": clean,
    }
