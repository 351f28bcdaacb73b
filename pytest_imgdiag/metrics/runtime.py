"""The boot image, the zygote's heap and LinearAlloc as one: what the runtime gives each child."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from pytest_imgdiag.columns import NO_INTS, Ints
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.change_table import ChangeTable, ProcessChanges
from pytest_imgdiag.metrics.findings import DirtyMethod, DirtyObject, DirtyPage, TableChange
from pytest_imgdiag.metrics.joined_changes import JoinedChanges
from pytest_imgdiag.metrics.names import (
    RUNTIME_DIRTY_BYTES,
    RUNTIME_DIRTY_PAGES,
    RUNTIME_METRICS,
    TOTAL_METRICS,
    Metric,
    Metrics,
)
from pytest_imgdiag.metrics.process_report import (
    ComponentReport,
    Findings,
    ProcessReport,
    SpaceFigures,
)
from pytest_imgdiag.snapshot.spaces import (
    BOOT_IMAGE,
    LINEAR_ALLOC,
    OTHER,
    RUNTIME_SPACES,
    ZYGOTE_HEAP,
)

# Why a process has only the boot image, where nothing has gone wrong.
NO_ZYGOTE = "needs a process that a zygote has forked"
NOT_CAPTURED = "the snapshot lacks the zygote's heap and LinearAlloc; capture it again"

SPACE_TITLES = {
    BOOT_IMAGE: "the boot image",
    ZYGOTE_HEAP: "the zygote's heap",
    LINEAR_ALLOC: "LinearAlloc",
}


def private_pages(processes: Iterable[Mapping[str, SpaceFigures]]) -> tuple[int, int] | None:
    """Return the private dirty pages of the three spaces and of all, if both are known."""
    runtime = whole = 0
    for spaces in processes:
        pages = {name: space.private_dirty_pages for name, space in spaces.items()}
        if OTHER not in pages or None in pages.values():
            return None
        runtime += sum(pages[name] or 0 for name in RUNTIME_SPACES)
        whole += sum(count or 0 for count in pages.values())
    return (runtime, whole) if whole else None


def figures_of(totals: Mapping[str, Metric], unavailable: Mapping[str, str]) -> SpaceFigures:
    names = ("dirty_pages", "private_dirty_pages")
    dirty, private = (None if (n := totals[name]) is None else int(n) for name in names)
    reasons = (unavailable.get(name) for name in names if totals[name] is None)
    return SpaceFigures(dirty, private, next(reasons, None))


def add_runtime_totals(report: ProcessReport, page_size: int) -> None:
    """Sum the three spaces in the report's totals."""
    spaces = [report.spaces[name] for name in RUNTIME_SPACES]
    if lacking := [space for space in spaces if space.dirty_pages is None]:
        report.totals |= dict.fromkeys(RUNTIME_METRICS)
        report.unavailable |= dict.fromkeys(RUNTIME_METRICS, lacking[0].unavailable or "")
    else:
        pages = sum(space.dirty_pages or 0 for space in spaces)
        report.totals |= {RUNTIME_DIRTY_PAGES: pages, RUNTIME_DIRTY_BYTES: pages * page_size}


def join_spaces(reports: Mapping[ProcessReport, ProcessReport]) -> None:
    """Set the ``runtime`` of each report of a boot image, given that of the zygote's spaces."""
    families = grouped((spaces.changes.table, (boot, spaces)) for boot, spaces in reports.items())
    for family in families.values():
        table = cache(partial(JoinedChanges, [(a.changes, b.changes) for a, b in family]))
        for number, (boot, spaces) in enumerate(family):
            boot.runtime = replace(
                boot,
                image=spaces.image,
                totals=joined_totals(boot.totals, spaces.totals),
                unavailable=spaces.unavailable | boot.unavailable,
                findings=JoinedFindings(boot, spaces.findings, table, number),
                maybe_private_pages=(boot.maybe_private_pages or 0)
                + (spaces.maybe_private_pages or 0),
                unlisted_pages={
                    state: np.append(pages, spaces.unlisted_pages.get(state, NO_INTS))
                    for state, pages in boot.unlisted_pages.items()
                },
                retained_bytes=boot.retained_bytes | spaces.retained_bytes,
                census=None,
            )


def of_boot_image(process: ProcessReport) -> ProcessReport:
    """Return the report whose ``runtime`` this is, or else this one."""
    findings = process.findings
    return findings.boot_report if isinstance(findings, JoinedFindings) else process


def joined_totals(first: Metrics, second: Metrics) -> Metrics:
    """Return the totals of two spaces together."""
    totals = dict(first)
    for name in TOTAL_METRICS:
        one, other = first[name], second[name]
        totals[name] = None if one is None or other is None else one + other
    if totals["dirty_density"] is not None:
        totals["dirty_density"] = (totals["dirty_object_bytes"] or 0) / (totals["dirty_bytes"] or 1)
    return totals


@dataclass(eq=False)
class JoinedFindings:
    """Those of the boot image, and then those of the zygote's heap and LinearAlloc."""

    boot_report: ProcessReport
    zygote_spaces: Findings
    _table: Callable[[], ChangeTable]
    _number: int

    @property
    def boot(self) -> Findings:
        return self.boot_report.findings

    @property
    def changes(self) -> ProcessChanges:
        return ProcessChanges(self._table(), self._number)

    @cached_property
    def components(self) -> dict[str, ComponentReport]:
        return self.boot.components | self.zygote_spaces.components

    @cached_property
    def objects(self) -> list[DirtyObject]:
        return self.boot.objects + self.zygote_spaces.objects

    @cached_property
    def methods(self) -> list[DirtyMethod]:
        return self.boot.methods + self.zygote_spaces.methods

    @cached_property
    def tables(self) -> list[TableChange]:
        return self.boot.tables + self.zygote_spaces.tables

    @cached_property
    def pages(self) -> list[DirtyPage]:
        return self.boot.pages + self.zygote_spaces.pages

    @property
    def page_numbers(self) -> Ints:
        return np.append(self.boot.page_numbers, self.zygote_spaces.page_numbers)

    @property
    def figures_key(self) -> Hashable:
        return self.boot.figures_key, self.zygote_spaces.figures_key
