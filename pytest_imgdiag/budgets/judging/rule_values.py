"""Selects the rows of the table of writes that each rule counts, and adds them up.

The work goes from the dirty names to the rules that match them, never rule by rule, and each sum
is made for all the processes of a table at once.
"""

import math
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.budgets.judging.allowances import Allowance, EntryNames, NewWrites
from pytest_imgdiag.budgets.judging.name_matching import NameMatcher
from pytest_imgdiag.budgets.lookup import missing_names
from pytest_imgdiag.budgets.reading.yaml_tree import remedy
from pytest_imgdiag.budgets.rules import (
    CAUSES,
    CLASSES,
    FIELDS,
    NEW,
    UNLISTED,
    Rule,
    Subject,
    ThresholdFile,
    counts_clean_objects,
)
from pytest_imgdiag.columns import Ints, Labels
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.metrics.change_table import IN_METHOD, IN_OBJECT, ChangeTable, Sums
from pytest_imgdiag.metrics.names import (
    DIRTY_PAGE_METRICS,
    OWN_CHANGES,
    UNEXPLAINED_PAGES,
    Metrics,
    Number,
    metric_type,
)
from pytest_imgdiag.metrics.process_report import ProcessReport, ProcessWrites
from pytest_imgdiag.metrics.report import ImageInfo
from pytest_imgdiag.metrics.write_sites import has_own_writer, missed_by_trace
from pytest_imgdiag.metrics.writes import Writes, WriteTables
from pytest_imgdiag.patterns import is_pattern
from pytest_imgdiag.text import counted

AnyProcess = ProcessWrites


class Value(NamedTuple):
    """A figure. It is exact unless ``doubt`` says why it could be as high as ``high``."""

    low: Number
    high: Number
    doubt: str = ""

    @staticmethod
    def exactly(value: Number) -> "Value":
        return Value(value, value)


class RuleValues:
    """Measures what the rules of one file count in the processes of one image."""

    def __init__(
        self,
        rules: Iterable[Rule],
        tables: WriteTables | None = None,
        image: ImageInfo | None = None,
        file: ThresholdFile | None = None,
    ) -> None:
        """Prepare to measure some rules, with the accepted list of ``file``.

        Without an image, a rule matches an object only by its shortest path.
        """
        self.tables = tables or WriteTables()
        self.matcher = NameMatcher(rules, image.catalog if image else None)
        self._image, self._file = image, file
        self._missing = image.missing if image else []
        self.entry_names = cache(EntryNames)
        self.allowance = cache(self._allowance)
        self.new_writes = cache(self._new_writes)
        self._codes_by_name = cache(self._find_codes)
        self._unlisted = cache(self._find_unlisted)
        self._table_sums = cache(self._sum_table)
        self.sums_by_name = cache(self._sum_process)

    def measure(self, subject: Subject, process: AnyProcess) -> Value:
        """Return a rule's value, or for ``unlisted`` the highest. See ``by_name`` for errors."""
        values = self.by_name(subject, process).values()
        return Value(*map(max, zip(*values, strict=True))) if values else Value.exactly(0)

    def by_name(self, subject: Subject, process: AnyProcess) -> Mapping[str, Value]:
        """Return a rule's value under its name, or for ``unlisted`` that of each class or field.

        It raises ``MeasurementError`` if the process does not have the metric.
        """
        section, name, metric, _ = subject
        if not name and section != NEW:
            return {name: self._total(process, metric)}
        require_objects(process)
        if section == UNLISTED:
            return self._of_unlisted(subject, process)
        if section == NEW:
            value = self._of_new(process, metric)
        elif section == CAUSES:
            value = Value.exactly(
                _available(process, process.causes.get(name, {metric: 0}), metric)
            )
        elif counts_clean_objects(subject):
            value = self._of_clean_objects(subject, process)
        else:
            low, high = (
                self.sums_by_name(process, section, guessing).get(name, {metric: 0})[metric] or 0
                for guessing in (False, self.may_hide_matches(subject))
            )
            value = self._between(low, high)
        return {name: value}

    def rows(self, subject: Subject, process: ProcessReport, names: Iterable[str] = ()) -> Ints:
        """Return the changes that a rule counts. For ``unlisted``, give the classes or fields."""
        section, name, metric, _ = subject
        own = self.tables.of(process)
        table, of = own.table, metric_type(metric).of
        if section == UNLISTED:
            unlisted = self._unlisted(table, name, self.matcher.keys_of(process.name, name))
            rows = own.where(unlisted.where(set(names).__contains__))
        elif section == NEW:
            rows = self.new_writes(process).new
        elif section == CAUSES:
            rows = own.where(table.causes.where(name.__eq__))
        elif name:
            codes = self._codes_by_name(table, section).get(name, [])
            rows = own.where(np.isin(names_of(table, section).codes, codes))
        else:
            rows = own.where(~table.is_page)
        if metric == OWN_CHANGES:
            rows = rows[~table.runtime_owned[rows]]
        if name or of not in ("object", "method"):
            return rows
        # A write that only a trace saw is to an object too.
        kinds = np.where(table.is_page[rows], IN_OBJECT, table.kinds[rows])
        chosen: Ints = rows[kinds == (IN_METHOD if of == "method" else IN_OBJECT)]
        return chosen

    def listed_rows(self, section: str, process: ProcessReport) -> Ints:
        """Return the changes that some rule of a section names for a process."""
        own = self.tables.of(process)
        keys, by_name = names_of(own.table, section), self._codes_by_name(own.table, section)
        listed = (name for name in by_name if self.matcher.lists(section, name, process.name))
        return own.where(np.isin(keys.codes, [code for name in listed for code in by_name[name]]))

    def may_hide_matches(self, subject: Subject) -> bool:
        """Tell whether a placeholder could stand for something that a pattern matches."""
        return is_pattern(subject.name) and bool(self._missing)

    @property
    def has_list(self) -> bool:
        has_names = self._image is not None and self._image.catalog is not None
        return has_names and self._file is not None and self._file.accepted is not None

    @property
    def counts_lock_pages(self) -> bool:
        return self._has_rule_under_new(UNEXPLAINED_PAGES)

    def _has_rule_under_new(self, metric: str) -> bool:
        return (
            any(r.subject[:3] == (NEW, "", metric) for r in self._file.rules)
            if self._file
            else False
        )

    def _allowance(self, table: Writes) -> Allowance:
        assert self._image
        assert self._file
        # Which methods ART changes is chance, so only a rule on their number has them named.
        names_methods = self._has_rule_under_new("dirty_methods")
        entries, catalog = self._file.accepted or (), self._image.require_catalog()
        return Allowance(entries, self.entry_names(table), catalog, names_methods=names_methods)

    def _new_writes(self, process: ProcessReport) -> NewWrites:
        assert self._file
        table, number = self.tables.of(process)
        is_newcomer = self._file.is_newcomer(process.name)
        return self.allowance(table).subtract(number, is_newcomer=is_newcomer)

    def _find_codes(self, table: Writes, section: str) -> dict[str, list[int]]:
        """Return the classes, fields or paths of a table that each name of a section covers."""
        is_recorded = not isinstance(table.members[0], ProcessReport)
        return self.matcher.codes_by_name(section, names_of(table, section).values, is_recorded)

    def _find_unlisted(self, table: Writes, section: str, keys: tuple[str, ...]) -> Labels[str]:
        names = names_of(table, section).map(lambda key: self.matcher.unlisted(section, key, keys))
        return Labels(names.values, np.where(table.runtime_owned, -1, names.codes))

    def _sum_table(
        self, table: Writes, section: str, guessing: bool
    ) -> tuple[Sums[tuple[int, ...]], dict[tuple[int, ...], list[str]]]:
        """Sum the writes of a table for each name in a section.

        With ``guessing``, each pattern also matches every placeholder.
        """
        keys, codes = names_of(table, section), self._codes_by_name(table, section)
        if guessing:
            unnamed = {code for code, key in enumerate(keys.values) if is_placeholder(key)}
            patterns = filter(is_pattern, self.matcher.names(section))
            codes = {name: sorted(unnamed.union(codes.get(name, ()))) for name in patterns}
        # Names that cover the same rows share one sum.
        names = grouped((tuple(own), name) for name, own in codes.items())
        return table.sums_of_unions(keys, list(names)), names

    def _sum_process(self, process: AnyProcess, section: str, guessing: bool) -> dict[str, Metrics]:
        table, number = self.tables.of(process)
        sums, names = self._table_sums(table, section, guessing)
        return {name: own for union, own in sums.of(number).items() for name in names[union]}

    def _total(self, process: AnyProcess, metric: str) -> Value:
        value, kind = _available(process, process.totals, metric), metric_type(metric)
        if kind.state == "private dirty":
            pages = _maybe_private_pages(process)
            doubt = f"{counted(pages, 'swapped page')} may be private"
        elif metric in DIRTY_PAGE_METRICS:
            pages, doubt = _uncertain_pages(process), _swap_doubt(process)
        else:
            return Value.exactly(value)
        unit = self.tables.page_size if kind.unit == "bytes" else 1
        return Value(value, value + pages * unit, doubt)

    def _of_new(self, process: AnyProcess, metric: str) -> Value:
        if not (self.has_list and isinstance(process, ProcessReport)):
            raise MeasurementError("an accepted list can be judged only on a process or a snapshot")
        new, own = self.new_writes(process), self.tables.of(process)
        table = own.table
        if metric == UNEXPLAINED_PAGES:
            _available(process, process.totals, "dirty_pages")
            more = len(new.unexplained_pages) - new.accepted_pages
            return Value(
                max(more, 0), max(more + _uncertain_pages(process), 0), _swap_doubt(process)
            )

        def total(rows: Ints) -> int:
            # Each page that a trace names is one more object that was written.
            traced = int(table.is_page[rows].sum()) if metric == "dirty_objects" else 0
            return own.total(rows, metric) + traced

        # A placeholder may stand for something that is accepted under its name.
        sites = table.sites.at(new.new)
        is_unnamed = [is_placeholder(str(sites.values[code])) for code in sites.codes.tolist()]
        value = self._between(total(new.new[~np.array(is_unnamed, np.bool_)]), total(new.new))
        missed = new.lists_locks and metric != "dirty_methods" and missed_by_trace(process)
        pages = map(table.page, new.unexplained_pages.tolist())
        if missed and (unseen := sum(not has_own_writer(page) for page in pages)):
            doubt = f"{missed}, so {counted(unseen, 'page')} may hide a new lock; trace again"
            return Value(value.low, value.high + unseen, doubt)
        return value

    def _of_unlisted(self, subject: Subject, process: AnyProcess) -> dict[str, Value]:
        (table, number), section = self.tables.of(process), subject.name
        names = self._unlisted(table, section, self.matcher.keys_of(process.name, section))
        sums = table.sums_by(names).of(number, [subject.metric])
        # A placeholder may stand for something that is listed.
        has_rules = bool(self.matcher.names(section))
        return {
            name: self._between(0 if has_rules and is_placeholder(name) else value, value)
            for name, own in sums.items()
            if (value := own[subject.metric]) is not None
        }

    def _of_clean_objects(self, subject: Subject, process: AnyProcess) -> Value:
        census = process.census if isinstance(process, ProcessReport) else None
        if census is None:
            raise MeasurementError(f"only a process or a snapshot has {subject.metric} by class")
        keys = self.matcher.keys_of_class(subject.name, census.population.counts)
        is_guess = self.may_hide_matches(subject)
        unnamed = filter(is_placeholder, census.population.counts) if is_guess else ()
        low, high = (
            _available(process, census.of_keys(each), subject.metric)
            for each in (keys, {*keys, *unnamed})
        )
        return self._between(low, high)

    def _between(self, low: Number, high: Number) -> Value:
        return Value(low, high, missing_names(self._missing) if high > low else "")


def require_objects(process: AnyProcess) -> None:
    """Raise ``MeasurementError`` if the objects of a process could not be measured."""
    _available(process, process.totals, "dirty_objects")


def names_of(table: ChangeTable, section: str) -> Labels[str]:
    """Return the column that the names of a section are matched with."""
    return table.keys if section == CLASSES else table.fields if section == FIELDS else table.paths


def _available(process: AnyProcess, metrics: Metrics, metric: str) -> Number:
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


def _swap_doubt(process: AnyProcess) -> str:
    return (
        f"swap hides whether {counted(_uncertain_pages(process), 'uncertain page')} had been "
        "written; capture again, or turn swap off"
    )


def _uncertain_pages(process: AnyProcess) -> int:
    return int(process.totals.get("uncertain_pages") or 0)


def _maybe_private_pages(process: AnyProcess) -> int:
    if process.maybe_private_pages is not None:
        return process.maybe_private_pages
    return int(process.totals.get("swapped_pages") or 0) + _uncertain_pages(process)
