"""The table of writes, from which the gate judges, explains and drafts every rule."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.columns import (
    NO_INTS,
    Flags,
    Ints,
    Labels,
    distinct,
    expand,
    rows_of,
    run_numbers,
    run_starts,
)
from pytest_imgdiag.metrics.change_table import IN_OBJECT, IN_TABLE, KINDS, ChangeTable
from pytest_imgdiag.metrics.findings import DirtyPage, Holder, holder_of
from pytest_imgdiag.metrics.measuring.suspects import REWRITTEN_AT_FORK
from pytest_imgdiag.metrics.process_report import ProcessReport, ProcessWrites, Write
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.metrics.runtime_owned import RUNTIME_OWNED
from pytest_imgdiag.metrics.write_sites import Origin, Site, site_of, traced_write
from pytest_imgdiag.metrics.zygote_catalog import ZygoteCatalog
from pytest_imgdiag.snapshot.spaces import LINEAR_ALLOC

K = TypeVar("K")
# A dex with no more ids than this keeps its arrays: mirror::DexCache::UnlinkStartupCaches.
_FULL_ARRAY_IDS = 1024


class Writes(ChangeTable):
    """One row for each change of each process, and one for each of its dirty pages.

    The row of a page stands for the first write to it. It has no differing byte, and so no class,
    field or cause that a rule could count. Where no change explains the page, a trace may give
    that row a site. The table never changes once it is made.
    """

    def __init__(
        self,
        members: Sequence[ProcessWrites],
        image: ImageInfo | None = None,
        page_size: int = 0,
    ) -> None:
        """The ``members`` were measured together. Without an image there are no sites."""
        self.members = members
        self._image, self.page_size = image, page_size
        self._source = source = members[0].changes.table
        spans = [member.changes.rows() for member in members]
        counts = np.array([span.stop - span.start for span in spans])
        changes = expand(np.array([span.start for span in spans]), counts)
        pages = [
            member.findings.page_numbers if isinstance(member, ProcessReport) else NO_INTS
            for member in members
        ]
        numbers = np.arange(len(members))
        processes = np.append(numbers.repeat(counts), numbers.repeat(list(map(len, pages))))
        # Each process's pages follow its changes.
        order = np.argsort(processes, kind="stable")
        self._changes = np.append(changes, np.full(len(order) - len(changes), -1))[order]
        self.is_page: Flags = self._changes < 0

        def column(values: Any, in_page_rows: int) -> Any:
            return np.append(values, np.array(in_page_rows, values.dtype))[self._changes]

        owners = column(source.owners, -1) * len(members) + processes[order]
        super().__init__(
            process_count=len(members),
            processes=processes[order],
            kinds=column(source.kinds, IN_TABLE),
            owners=run_numbers(run_starts(owners), len(owners)),
            owner_sizes=column(source.owner_sizes, 0),
            pages=np.concatenate([source.pages[changes], *pages])[order],
            differing_bytes=column(source.differing_bytes, 0),
            runtime_owned=column(source.runtime_owned, False),
        )
        for values in vars(self).values():
            if isinstance(values, np.ndarray):
                values.flags.writeable = False

    def write(self, row: int) -> Any:
        return self._traced[row] if self.is_page[row] else self._source.write(self._changes[row])

    def page(self, row: int) -> DirtyPage:
        """Return the page that a page's row stands for."""
        process = self.members[self.processes[row]]
        assert isinstance(process, ProcessReport)
        return process.pages[int(row - self.rows_of(self.processes[row]).stop)]

    def alike(self) -> Labels[int]:
        raise NotImplementedError("labels() names the writes through the table of changes")

    def labels(self, name: Callable[[Any, Any], K | None]) -> Labels[K]:
        return self._source.labels(name).at(self._changes)

    def _fields(self) -> Labels[str]:
        return self._source.fields.at(self._changes)

    def _keys(self) -> Labels[str]:
        return self._source.keys.at(self._changes)

    def _causes(self) -> Labels[str]:
        return self._source.causes.at(self._changes)

    def _holders(self) -> Labels[Holder]:
        return self._with_traced(self._source.holders.at(self._changes), holder_of)

    def _paths(self) -> Labels[str]:
        return self._source.paths.at(self._changes)

    @cached_property
    def sites(self) -> Labels[Site]:
        """What each change in an object or method, and each traced page, was written to."""

        def of_traced(*write: Any) -> Site:
            # A value that was put back in an array does not show that its content may change.
            site = self._site_of(*write)
            return site._replace(collection=None) if site.collection == site.path else site

        return self._with_traced(self._sites_of_changes, of_traced)

    @cached_property
    def origins(self) -> Ints:
        """The ``Origin`` of each row. The row of a page has that of the pages of its kind."""
        sites = self._sites_of_changes
        origins = np.array([*(site.origin for site in sites.values), Origin.CHANCE])[sites.codes]
        pages = self.pages[self.is_page]
        origins[self.is_page] = np.select(
            [rows_of(own, pages) >= 0 for own in self._pages_by_origin.values()],
            list(self._pages_by_origin),
            Origin.CHANCE,
        )
        return origins

    @cached_property
    def is_unexplained(self) -> Flags:
        """The rows of the pages on which nothing changed but locks, less the runtime's pages."""
        places = self.processes << 32 | self.pages
        is_reason = (self.kinds != IN_TABLE) & (self.origins != Origin.LOCK.value)
        has_reason = rows_of(distinct(places[is_reason]), places) >= 0
        found: Flags = self.is_page & ~has_reason & (self.origins != Origin.RUNTIME.value)
        return found

    def page_at(self, addresses: Ints) -> Ints:
        """Return the number of the page that each file address lies on."""
        assert self._image
        if isinstance(self._image.catalog, ZygoteCatalog):
            return self._image.catalog.page_at(addresses)
        parts = sorted(self._image.components, key=lambda part: part.begin)
        begins, firsts = np.array([(part.begin, part.first_page) for part in parts]).T
        rows = begins.searchsorted(addresses, "right") - 1
        pages: Ints = firsts[rows] + (addresses - begins[rows]) // self.page_size
        return pages

    @cached_property
    def _site_of(self) -> Callable[[Any, Any], Site]:
        assert self._image
        return partial(site_of, self._image.require_catalog())

    @cached_property
    def _sites_of_changes(self) -> Labels[Site]:
        return self.labels(self._site_of)

    @cached_property
    def _traced(self) -> dict[int, Write]:
        found = {}
        for number, process in enumerate(self.members):
            if isinstance(process, ProcessReport) and process.trace:
                rows = self.rows_of(number)
                is_locked = self.is_unexplained[rows] & (self.origins[rows] == Origin.LOCK.value)
                for row in (rows.start + np.flatnonzero(is_locked)).tolist():
                    if write := traced_write(process, self.page(row)):
                        found[row] = write
        return found

    def _with_traced(self, labels: Labels[K], name: Callable[[Any, Any], K]) -> Labels[K]:
        if not self._traced:
            return labels
        codes = labels.codes.copy()
        codes[list(self._traced)] = len(labels.values) + np.arange(len(self._traced))
        return Labels.of([*labels.values, *(name(*w) for w in self._traced.values())]).at(codes)

    @cached_property
    def _pages_by_origin(self) -> dict[int, Ints]:
        """Who can dirty a page and leave no change on it. The first that has the page counts."""
        assert self._image
        catalog = self._image.require_catalog()
        objects = catalog.image.objects

        def pages_of_objects(addresses: list[int]) -> Ints:
            starts = np.array(addresses, np.int64)
            ends = starts + objects.sizes[objects.rows_at(starts)] - 1
            return self.page_at(np.append(starts, ends))

        runtimes = catalog.paths.resolve_all([*RUNTIME_OWNED, *REWRITTEN_AT_FORK]).values()
        of_runtime = [pages_of_objects(list(runtimes)), self._pages_starting_in("DexCacheArrays")]
        if isinstance(catalog, ZygoteCatalog):
            (native,) = (part for part in self._image.components if part.name == LINEAR_ALLOC)
            of_runtime.append(native.first_page + np.arange(native.page_count))
            of_runtime.append(pages_of_objects(catalog.owned.busy_objects()))
        dex_caches = pages_of_objects(list(_rewritten_dex_caches(catalog.image)))
        return {
            Origin.RUNTIME.value: distinct(np.concatenate(of_runtime)),
            Origin.CHANCE.value: distinct(dex_caches),
            Origin.LOCK.value: distinct(self._pages_starting_in("Objects")),
        }

    def _pages_starting_in(self, name: str) -> Ints:
        assert self._image
        bounds = [
            part.first_page - (-np.array([offset, offset + size]) // self.page_size)
            for part in self._image.components
            for section, offset, size in part.sections
            if section == name
        ]
        return np.concatenate([NO_INTS, *(np.arange(*each) for each in bounds)])


class ProcessRows(NamedTuple):
    """One process's part of a table of writes."""

    table: Writes
    number: int

    def where(self, test: Flags, first: int = IN_OBJECT, last: int = KINDS[-1]) -> Ints:
        """Return the rows of the process, of these kinds, for which a column is true."""
        rows = self.table.rows_of(self.number, first, last)
        found: Ints = rows.start + np.flatnonzero(test[rows])
        return found

    def total(self, rows: Ints, metric: str) -> int:
        return self.table.total(rows, metric)


class WriteTables:
    """Finds each process's rows. Processes that were measured together share one table."""

    def __init__(self, report: Report | None = None) -> None:
        self._report = report
        self.page_size = report.target.page_size if report else 0
        self._found: dict[ProcessWrites, ProcessRows] = {}

    def of(self, process: ProcessWrites) -> ProcessRows:
        if process not in self._found:
            table = self._table_with(process)
            self._found.update((m, ProcessRows(table, n)) for n, m in enumerate(table.members))
        return self._found[process]

    def _table_with(self, process: ProcessWrites) -> Writes:
        report = self._report
        if report is None or not isinstance(process, ProcessReport):
            return Writes([process])
        siblings = [each for each in report.processes if each.changes[0] is process.changes[0]]
        members = siblings if process in siblings else [process]
        return Writes(members, report.images[process.image], self.page_size)


def _rewritten_dex_caches(image: Image) -> Iterator[int]:
    """Yield the DexCaches to which ART writes nulls when it takes an app's start-up to be over."""
    for cache in image.dex_caches:
        names = image.dex_names.get(cache.location)
        sizes = (
            (names.string_count, len(names.field_classes), len(names.method_classes))
            if names
            else ()
        )
        if not sizes or max(sizes) > _FULL_ARRAY_IDS:
            yield cache.address
