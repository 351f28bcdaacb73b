"""The limit to set for a measured value: exact, but for what varies between healthy runs."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from pytest_imgdiag.budgets.judging.coverage import Coverage
from pytest_imgdiag.budgets.rules import (
    CAUSES,
    NAMING_SECTIONS,
    NEW,
    UNLISTED,
    Rule,
    Subject,
    counts_clean_objects,
)
from pytest_imgdiag.budgets.spare import (
    HASH_TABLES,
    SPARE_BYTES,
    SPARE_COUNT,
    SPARE_SHARE,
    with_spare,
)
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics import names
from pytest_imgdiag.metrics.catalog import Catalog
from pytest_imgdiag.metrics.findings import Change, DirtyObject
from pytest_imgdiag.metrics.names import IMAGE, Cause, Number
from pytest_imgdiag.metrics.process_report import ListedFindings, ProcessReport
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.metrics.runtime_owned import RuntimeOwned
from pytest_imgdiag.patterns import matches

# Where the image holds the dex caches' arrays, a healthy process writes up to nine more there.
SPARE_DEX_CACHE_PAGES = 9
# A rebuild moves objects across the edges of pages. Three more locks on clean pages must fail.
SPARE_UNEXPLAINED_PAGES = 2
# What the runtime's own writes are put down to.
_RUNTIME_CAUSES = (Cause.LOCK, Cause.INSTANCE_WRITE, Cause.STATIC_WRITE)


class Headroom:
    """Chooses the limits of one file's rules, either for processes or for zygotes."""

    def __init__(self, report: Report, rules: Iterable[Rule]) -> None:
        rules = list(rules)
        self._report = report
        size = report.target.page_size
        self._coverages = {
            key: Coverage(rules, image, size) for key, image in report.images.items()
        }
        self._runtime_objects = cache(self._list_runtime_objects)
        self._at_worst = cache(self._with_runtime_writes)

    def allowance(self, subject: Subject, process: ProcessReport) -> Number:
        """Raises ``MeasurementError`` if the process does not have the metric."""
        section, name, metric, _ = subject
        coverage = self._coverages[process.image]
        measured = coverage.measure(subject, process)
        value = measured.value
        kind = names.metric_type(metric)
        if metric in names.DIRTY_PAGE_METRICS and measured.margin:
            # With the uncertain pages it could be the whole image, and without them too low.
            raise MeasurementError(
                f"no limit can be set for {metric} of {process.name}: {measured.doubt}"
            )
        if kind.state == "private dirty":
            # A swapped page may be private, and a limit that such pages could exceed is an error.
            return self._with_spare(metric, value + measured.margin, process)
        if section in (UNLISTED, NEW) or (not name and metric not in names.TOTAL_METRICS):
            return value
        if section == CAUSES and name not in _RUNTIME_CAUSES and metric == "dirty_objects":
            return value
        if section in NAMING_SECTIONS and not counts_clean_objects(subject):
            value = max(value, coverage.measure(subject, self._at_worst(process)).value)
            is_shuffled = process.against == IMAGE and matches(HASH_TABLES, name)
            return self._with_spare(metric, value, process) if is_shuffled else value
        if not name and (kind.of, kind.state) == ("object", "dirty"):
            worst = self._at_worst(process)
            value = worst.tally_objects(worst.objects)[metric] or 0
            # With an accepted list, the total must not fail what the rules under ``new`` allow.
            is_exact = process.against != IMAGE and not coverage.accepted
            return value if is_exact else self._with_spare(metric, value, process)
        return self._with_spare(metric, value, process)

    def _with_spare(self, metric: str, value: Number, process: ProcessReport) -> Number:
        unit = names.metric_type(metric).unit
        if unit == "share":
            return math.ceil(value * (1 + SPARE_SHARE) * 1000) / 1000
        if unit == "bytes" and metric in names.COPY_METRICS:
            page_size = self._report.target.page_size
            return self._with_spare("pages", value / page_size, process) * page_size
        floor = SPARE_BYTES if unit == "bytes" else SPARE_COUNT
        if unit == "pages" and _has_dex_cache_arrays(self._report.images[process.image]):
            floor += SPARE_DEX_CACHE_PAGES
        return with_spare(value, floor)

    def _with_runtime_writes(self, process: ProcessReport) -> ProcessReport:
        """The process as it would be if ART had rewritten all that it owns."""
        objects = {dirty.image_offset: dirty for dirty in process.objects}
        for owned in self._runtime_objects(process.image):
            dirty = objects.get(owned.image_offset, owned)
            others = [change for change in dirty.changes if not change.runtime_owned]
            objects[owned.image_offset] = replace(dirty, changes=others + owned.changes)
        rest = process.methods, process.tables, process.pages
        findings = ListedFindings(process.components, list(objects.values()), *rest)
        return replace(process, findings=findings)

    def _list_runtime_objects(self, image: str) -> list[DirtyObject]:
        catalog = self._report.images[image].require_catalog()
        return list(_runtime_objects(catalog, self._report.target.page_size))


def _has_dex_cache_arrays(image: ImageInfo) -> bool:
    return any(s.name == "DexCacheArrays" for part in image.components for s in part.sections)


def _runtime_objects(catalog: Catalog, page_size: int) -> Iterator[DirtyObject]:
    image, classes, owned = catalog.image, catalog.image.classes, RuntimeOwned(catalog.paths)
    for address in owned.fields_by_object:
        klass, offset = image.memory.word(address), address - image.begin
        is_class = classes.name(klass) == JAVA_LANG_CLASS
        statics = classes.static_fields(address) if is_class else ()
        changes = [
            Change(
                field.qualified_name,
                type="",
                before=None,
                after=None,
                cause="",
                offset=field.offset,
                differing_offsets=list(range(field.offset, field.offset + field.size)),
                page=(offset + field.offset) // page_size,
                runtime_owned=True,
            )
            for field in (*classes.instance_fields(klass), *statics)
            if owned.owns(address, field.name)
        ]
        size = int(image.objects.sizes[image.objects.row_at(address)])
        path, represents = catalog.paths.path(address), classes.name(address) if is_class else None
        yield DirtyObject(classes.name(klass), address, offset, "", size, path, changes, represents)
