"""Finds what rules cover in a process, and adds it up.

The work goes from the dirty names to the rules that match them, never rule by rule, and the sums
are made on the columns of all processes at once. Only a failure's explanation needs the writes.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from pytest_imgdiag.budgets.accepted import AcceptedList
from pytest_imgdiag.budgets.judging.new_writes import NewWrites, ResolvedList
from pytest_imgdiag.budgets.judging.traced_writes import has_own_writer, missed_by_trace
from pytest_imgdiag.budgets.reading.yaml_tree import remedy
from pytest_imgdiag.budgets.rules import (
    CAUSES,
    CLASSES,
    FIELDS,
    NAMING_SECTIONS,
    NEW,
    OBJECTS,
    UNLISTED,
    Rule,
    Subject,
    counts_clean_objects,
)
from pytest_imgdiag.columns import Labels, numbered
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS, class_object_key, represented_class
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.metrics.change_table import IN_OBJECT, ChangeTable, Sums
from pytest_imgdiag.metrics.findings import DirtyMethod, DirtyObject
from pytest_imgdiag.metrics.names import (
    DIRTY_PAGE_METRICS,
    OWN_CHANGES,
    UNEXPLAINED_PAGES,
    Metrics,
    Number,
    metric_type,
)
from pytest_imgdiag.metrics.process_report import AnyObject, ProcessReport, ProcessWrites, W
from pytest_imgdiag.metrics.report import ImageInfo
from pytest_imgdiag.patterns import PatternSet, is_pattern
from pytest_imgdiag.text import and_more, counted


class CoveredValue(NamedTuple):
    value: Number
    # What could not be measured may add this much, for this reason.
    margin: Number = 0
    doubt: str = ""


class _Key(NamedTuple):
    """What the names of a section are matched with: a class's key, a field or a path."""

    name: str
    # With a path. A history has none.
    image_offset: int | None = None


class _NamedSums(NamedTuple):
    """Names that cover the same keys share one sum."""

    sums: Sums[tuple[int, ...]]
    names: dict[tuple[int, ...], list[str]]


class Coverage:
    """Adds up what one file's rules cover. Without an image, only paths match objects."""

    def __init__(
        self, rules: Iterable[Rule], image: ImageInfo | None = None, page_size: int = 0
    ) -> None:
        self._image = image
        self._page_size = page_size
        # The keys under ``processes`` that list a name, with None for the base rules.
        self._listers: dict[str, dict[str, set[str | None]]] = {s: {} for s in NAMING_SECTIONS}
        process_keys = set()
        self.accepted: AcceptedList | None = None
        for rule in rules:
            self.accepted = rule.accepted or self.accepted
            if rule.subject.section in NAMING_SECTIONS:
                names = self._listers[rule.subject.section]
                names.setdefault(rule.subject.name, set()).add(rule.process)
            if rule.process is not None:
                process_keys.add(rule.process)
        self._process_keys = PatternSet(process_keys)
        self._patterns = {section: PatternSet(names) for section, names in self._listers.items()}
        self._class_object_patterns = PatternSet(filter(represented_class, self._listers[CLASSES]))
        self._names_by_offset: dict[int, list[str]] = {}
        self._names_by_shortest_path: dict[str | None, list[str]] = {}
        self._resolve_paths()
        self._class_names: dict[str, list[str]] = {}
        self._covered: dict[tuple[object, str], dict[str, list[Any]]] = {}
        self._keys = cache(_keys_in)
        self._table_sums = cache(self._sum_table)
        self._process_sums = cache(self._sum_process)

    def measure(self, subject: Subject, process: ProcessWrites[W]) -> CoveredValue:
        """Raises ``MeasurementError`` if the process does not have the metric."""
        section, name, metric, _ = subject
        if section == NEW:
            return self._measure_new(process, metric)
        if not name:
            return self._measure_total(process, metric)
        require_objects(process)
        if section == CAUSES:
            return CoveredValue(_available(process, process.causes.get(name, {metric: 0}), metric))
        if section == UNLISTED:
            return self._measure_unlisted(subject, process)
        if counts_clean_objects(subject):
            return self._measure_clean(subject, process)
        value = self._sum(process, subject, with_placeholders=False)
        if not self.may_hide_matches(subject):
            return CoveredValue(value)
        return self._doubted(value, self._sum(process, subject, with_placeholders=True))

    def dirty_names(self, process: ProcessWrites[W], section: str) -> Iterable[str]:
        """The names and patterns that cover some write."""
        return self._process_sums(process, section, False).keys()

    def new_writes(self, process: ProcessReport) -> NewWrites | None:
        """The process against the file's accepted list, if it has one."""
        return self.resolved_list.new_writes(process) if self.resolved_list else None

    @cached_property
    def resolved_list(self) -> ResolvedList | None:
        if not (self.accepted and self._image and self._image.catalog):
            return None
        return ResolvedList(self.accepted, self._image, self._page_size)

    def may_hide_matches(self, subject: Subject) -> bool:
        """Whether a placeholder could stand for something that a pattern matches."""
        return is_pattern(subject.name) and self._image is not None and bool(self._image.missing)

    def covered(self, process: ProcessWrites[W], section: str) -> dict[str, list[W]]:
        """The writes that each name or pattern covers. Those that cover none are left out."""
        if (process, section) not in self._covered:
            covered = self._covered[process, section] = {}
            for key, writes in _groups(process, section) if self._patterns[section] else ():
                for name in self._names(section, key):
                    covered.setdefault(name, []).extend(writes)
        return self._covered[process, section]

    def unlisted(self, process: ProcessWrites[W], section: str) -> dict[str, list[W]]:
        """The writes, other than the runtime's, of each class or field that no rule matches."""
        unlisted: dict[str, list[W]] = {}
        for key, writes in _groups(process, section):
            own = [write for write in writes if not write[1].runtime_owned]
            if own and (name := self._unlisted_name(process, section, key.name)) is not None:
                unlisted.setdefault(name, []).extend(own)
        return unlisted

    def unlisted_values(self, subject: Subject, process: ProcessWrites[W]) -> dict[str, int]:
        """An ``unlisted`` rule's metric, for each class or field that it covers."""
        table = process.changes.table
        keys, span = self._keys(table, subject.name), process.changes.rows(IN_OBJECT, IN_OBJECT)
        rows = span.start + np.flatnonzero(~table.runtime_owned[span])
        dirty, codes = numbered(keys.codes[rows])
        names = Labels.of(
            self._unlisted_name(process, subject.name, keys.values[code].name)
            for code in dirty.tolist()
        ).at(codes)
        is_unlisted = names.codes >= 0
        sums = table.sums(rows[is_unlisted], names.codes[is_unlisted], names.values)
        return dict(
            zip(
                (sums.names[group] for group in sums.groups.tolist()),
                sums.metrics[subject.metric].tolist(),
                strict=True,
            )
        )

    def lists(self, section: str, name: str, process: ProcessWrites[W]) -> bool:
        """Whether a rule that applies to this process has this name."""
        listers = self._listers[section].get(name, set())
        return None in listers or not listers.isdisjoint(self._process_keys.matching(process.name))

    def _unlisted_name(self, process: ProcessWrites[W], section: str, key: str) -> str | None:
        """The class or field that a key counts under, if no rule matches it."""
        represented = represented_class(key) if section == CLASSES else None
        names = self._patterns[section].matching(represented or key)
        if represented is not None:
            names = [*names, *self._class_object_names(key), JAVA_LANG_CLASS]
        is_listed = any(self.lists(section, name, process) for name in names)
        return None if is_listed else represented or key

    def _sum(self, process: ProcessWrites[W], subject: Subject, with_placeholders: bool) -> Number:
        sums = self._process_sums(process, subject.section, with_placeholders).get(subject.name)
        return 0 if sums is None else sums[subject.metric]

    def _sum_process(
        self, process: ProcessWrites[W], section: str, with_placeholders: bool
    ) -> dict[str, dict[str, Any]]:
        table, number = process.changes
        sums, names = self._table_sums(table, section, with_placeholders)
        return {name: own for union, own in sums.of(number).items() for name in names[union]}

    def _sum_table(self, table: ChangeTable, section: str, with_placeholders: bool) -> _NamedSums:
        """``with_placeholders`` is for the patterns alone, as if each matched every placeholder."""
        keys = self._keys(table, section)
        codes = grouped(
            (name, code)
            for code, key in self._matchable(section, keys.values)
            for name in self._names(section, key)
        )
        if with_placeholders:
            unnamed = {code for code, key in enumerate(keys.values) if is_placeholder(key.name)}
            patterns = filter(is_pattern, self._listers[section])
            codes = {name: sorted(unnamed.union(codes.get(name, ()))) for name in patterns}
        names = grouped((tuple(own), name) for name, own in codes.items())
        return _NamedSums(table.sums_of_unions(keys, list(names)), names)

    def _matchable(self, section: str, keys: list[_Key]) -> Iterable[tuple[int, _Key]]:
        """With their codes. Rules that name single classes can match only those classes' keys."""
        names = self._listers[section]
        if section != CLASSES or JAVA_LANG_CLASS in names or any(map(is_pattern, names)):
            return enumerate(keys)
        wanted = {*names, *map(class_object_key, names)}
        return ((code, key) for code, key in enumerate(keys) if key.name in wanted)

    def _names(self, section: str, dirty: _Key) -> list[str]:
        key, image_offset = dirty
        if section == CLASSES:
            return self._names_of_class(key)
        names = self._patterns[section].matching(key) if key else []
        if section == FIELDS:
            return names
        catalog = self._image and self._image.catalog
        if image_offset is not None:
            names = [*names, *self._names_by_offset.get(image_offset, ())]
        elif catalog and self._names_by_offset and not is_placeholder(key):
            # A history has no offsets, and the path in it may be another build's shortest.
            for address in catalog.paths.resolve_all([key]).values():
                names = [*names, *self._names_by_offset.get(address - catalog.image.begin, ())]
        return list({*names, *self._names_by_shortest_path.get(key, ())})

    def _names_of_class(self, key: str) -> list[str]:
        if key not in self._class_names:
            matching, represented = self._patterns[CLASSES].matching, represented_class(key)
            if represented is None:
                self._class_names[key] = matching(key)
            else:
                names = {*matching(represented), *matching(JAVA_LANG_CLASS)}
                self._class_names[key] = [*names, *self._class_object_names(key)]
        return self._class_names[key]

    def _class_object_names(self, key: str) -> list[str]:
        return self._class_object_patterns.matching(key) if self._class_object_patterns else []

    def _resolve_paths(self) -> None:
        catalog = self._image and self._image.catalog
        if not catalog:
            return
        for name in self._patterns[OBJECTS].exact:
            if (offset := catalog.resolve_path(name)) is not None:
                shortest = catalog.paths.path(catalog.image.begin + offset)
                self._names_by_offset.setdefault(offset, []).append(name)
                # A history may be of another build.
                if shortest == name or not is_placeholder(shortest or ""):
                    self._names_by_shortest_path.setdefault(shortest, []).append(name)

    def _measure_total(self, process: ProcessWrites[W], metric: str) -> CoveredValue:
        value = _available(process, process.totals, metric)
        kind = metric_type(metric)
        if kind.state == "private dirty":
            pages = _maybe_private_pages(process)
            doubt = f"{counted(pages, 'swapped page')} may be private"
        elif metric in DIRTY_PAGE_METRICS:
            pages, doubt = _uncertain_pages(process), _swap_doubt(process)
        else:
            return CoveredValue(value)
        return CoveredValue(value, pages * (self._page_size if kind.unit == "bytes" else 1), doubt)

    def _measure_new(self, process: ProcessWrites[W], metric: str) -> CoveredValue:
        require_objects(process)
        if not (isinstance(process, ProcessReport) and (new := self.new_writes(process))):
            raise MeasurementError(
                "a report read from JSON cannot tell where an accepted path leads; "
                "check a snapshot or a live process"
            )
        if metric == UNEXPLAINED_PAGES:
            _available(process, process.totals, "dirty_pages")
            more = new.pages_without_reason - new.accepted_unexplained
            value, highest = max(more, 0), max(more + _uncertain_pages(process), 0)
            return CoveredValue(value, highest - value, _swap_doubt(process))
        # A placeholder may stand for something that is accepted under its name.
        named = [
            write
            for written, writes in new.by_name.items()
            if not is_placeholder(written.name + written.field)
            for write in writes
        ]
        measured = self._doubted(tally(process, named, metric), tally(process, new.writes, metric))
        missed = new.lists_locks and metric != "dirty_methods" and missed_by_trace(process)
        if missed and (unseen := sum(not has_own_writer(page) for page in new.unexplained)):
            doubt = f"{missed}, so {counted(unseen, 'page')} may hide a new lock; trace again"
            return CoveredValue(measured.value, measured.margin + unseen, doubt)
        return measured

    def _measure_unlisted(self, subject: Subject, process: ProcessWrites[W]) -> CoveredValue:
        values = self.unlisted_values(subject, process)
        highest = max(values.values(), default=0)
        if not self._patterns[subject.name]:
            return CoveredValue(highest)
        # A placeholder may stand for something that is listed.
        named = (value for name, value in values.items() if not is_placeholder(name))
        return self._doubted(max(named, default=0), highest)

    def _measure_clean(self, subject: Subject, process: ProcessWrites[W]) -> CoveredValue:
        census = process.census if isinstance(process, ProcessReport) else None
        if census is None:
            raise MeasurementError(f"a report read from JSON has no {subject.metric} by class")

        def value_of(keys: Iterable[str]) -> Number:
            return _available(process, census.of_keys(keys), subject.metric)

        keys = self._keys_matching(subject.name, census.population.counts)
        if not self.may_hide_matches(subject):
            return CoveredValue(value_of(keys))
        unnamed = filter(is_placeholder, census.population.counts)
        return self._doubted(value_of(keys), value_of({*keys, *unnamed}))

    def _keys_matching(self, name: str, keys: Iterable[str]) -> list[str]:
        if is_pattern(name) or name == JAVA_LANG_CLASS:
            return [key for key in keys if name in self._names_of_class(key)]
        return [name, class_object_key(name)]

    def _doubted(self, value: Number, highest: Number) -> CoveredValue:
        missing = self._image.missing if self._image else []
        return CoveredValue(value, highest - value, missing_names(missing))


def missing_names(missing: list[str]) -> str:
    files = " ".join([", ".join(missing[:5]), *and_more(len(missing) - 5)])
    return f"the names in {files or 'a dex file'} are missing (supply them with --sysroot)"


def _swap_doubt(process: ProcessWrites[W]) -> str:
    return (
        f"swap hides whether {counted(_uncertain_pages(process), 'uncertain page')} had been "
        "written; capture again, or turn swap off"
    )


def _uncertain_pages(process: ProcessWrites[W]) -> int:
    return int(process.totals.get("uncertain_pages") or 0)


def _maybe_private_pages(process: ProcessWrites[W]) -> int:
    if process.maybe_private_pages is not None:
        return process.maybe_private_pages
    return int(process.totals.get("swapped_pages") or 0) + _uncertain_pages(process)


def require_objects(process: ProcessWrites[W]) -> None:
    _available(process, process.totals, "dirty_objects")


def tally(process: ProcessWrites[W], writes: list[W], metric: str) -> int:
    """One metric of a set of writes to objects, in which each object and page counts once."""
    if not writes:
        return 0
    if metric in ("dirty_objects", "dirty_methods"):
        owners, of_methods = {owner for owner, _ in writes}, metric == "dirty_methods"
        return sum(isinstance(owner, DirtyMethod) == of_methods for owner in owners)
    if metric == OWN_CHANGES:
        return sum(not change.runtime_owned for _, change in writes)
    if metric == "dirty_object_bytes":
        return sum(owner.size for owner in {owner for owner, _ in writes})
    return int(process.tally_writes(writes)[metric] or 0)


def _groups(process: ProcessWrites[W], section: str) -> Iterator[tuple[_Key, list[W]]]:
    """A process's writes under the keys that a section matches."""
    if section == FIELDS:
        return ((_Key(field), writes) for field, writes in process.writes_by_field.items())
    if section == CLASSES:
        return ((_Key(key), process.writes_to(own)) for key, own in process.objects_by_key.items())
    return ((_path_key(dirty), process.writes_to([dirty])) for dirty in process.objects)


def _keys_in(table: ChangeTable, section: str) -> Labels[_Key]:
    """The keys that a section matches, for the rows of a table."""
    if section == OBJECTS:
        return table.labels(lambda o, _: None if isinstance(o, DirtyMethod) else _path_key(o))
    names = table.fields if section == FIELDS else table.keys
    return Labels(list(map(_Key, names.values)), names.codes)


def _path_key(dirty: AnyObject) -> _Key:
    return _Key(dirty.path or "", dirty.image_offset if isinstance(dirty, DirtyObject) else None)


def _available(process: ProcessWrites[W], metrics: Metrics, metric: str) -> Number:
    if metric not in metrics:
        raise MeasurementError(f"no plugin gave the metric {metric}; {remedy(metric, metrics)}")
    value = metrics[metric]
    if value is None or not math.isfinite(value):
        reason = process.unavailable.get(metric, f"its value is {value}")
        raise MeasurementError(f"{metric} could not be measured: {reason}")
    # An uncertain page may hold any number of objects.
    kind = metric_type(metric)
    if kind.state == "false dirty" and kind.of != "page" and _uncertain_pages(process):
        raise MeasurementError(f"{metric} could not be measured: {_swap_doubt(process)}")
    return value
