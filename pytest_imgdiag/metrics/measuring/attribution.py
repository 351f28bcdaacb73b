"""Measures the processes of one image together, and says what each difference belongs to."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import NO_INTS, Ints, rows_of
from pytest_imgdiag.metrics.census import Census
from pytest_imgdiag.metrics.change_table import IN_METHOD, IN_OBJECT, ProcessChanges
from pytest_imgdiag.metrics.findings import DirtyMethod, DirtyObject, DirtyPage, TableChange
from pytest_imgdiag.metrics.measuring.debuggable import explain_deoptimization
from pytest_imgdiag.metrics.measuring.differences import ImageDifferences, compare
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.measuring.measured_changes import MeasuredChanges
from pytest_imgdiag.metrics.measuring.native_pointers import NativePointers
from pytest_imgdiag.metrics.measuring.totals import ProcessTotals, by_section
from pytest_imgdiag.metrics.names import IMAGE, ZYGOTE
from pytest_imgdiag.metrics.process_report import ComponentReport, ProcessReport
from pytest_imgdiag.snapshot.model import HEAP_EXTRA, CapturedProcess, MappedImage

_HIDDEN_BY_SWAP = (
    "swap hides the state of some pages, so dirty_pages or private_dirty_pages may be too low; "
    "capture again, or turn swap off"
)


class Pairing(NamedTuple):
    """An image of a process and its reference, which is ``None`` for the image file."""

    process: CapturedProcess
    mapped: MappedImage
    reference: MappedImage | None
    # As in ``ImageDifferences``.
    zygotes_pages: Ints = NO_INTS


def attribute(index: ImageIndex, against: str, pairings: Sequence[Pairing]) -> list[ProcessReport]:
    """The reports share one table of changes."""
    # Siblings share one Relocation, so that a reference which they all hold is described once.
    moved_to = cache(index.relocation)
    pointers_of = cache(lambda zygote: NativePointers(zygote.mappings if zygote else []))
    compared = [
        compare(
            index,
            mapped,
            moved_to(_begins(process, mapped)),
            NativePointers(process.mappings, pointers_of(process.zygote)),
            against,
            other,
        )
        for process, mapped, other, _ in pairings
    ]
    for differences, pairing in zip(compared, pairings, strict=True):
        differences.zygotes_pages = pairing.zygotes_pages
    images = [pairing.mapped for pairing in pairings]
    table = MeasuredChanges(index, compared, images, against_zygote=against == ZYGOTE)
    reports = []
    censuses: dict[tuple[object, ...], Census] = {}
    for number, figures in enumerate(by_section(index, compared, table)):
        process, mapped, *_ = pairings[number]
        differences = compared[number]
        totals = ProcessTotals(index, figures, differences, against_image=against == IMAGE)
        report = ProcessReport(
            pid=process.pid,
            name=process.name,
            age_seconds=process.age_seconds,
            image=index.image.id,
            against=against,
            zygote_pid=process.zygote.pid if process.zygote else None,
            image_begin=mapped.begins[0],
            totals=totals.totals,
            unavailable=totals.unavailable,
            findings=_MeasuredFindings(index, differences, table, number, totals, against == IMAGE),
            load=differences.load,
            unlisted_pages={
                state: pages + index.first_page
                for state, pages in differences.unlisted_pages.items()
            },
            maybe_private_pages=differences.maybe_private_pages,
            census=_census(index, differences, table, number, censuses),
        )
        if HEAP_EXTRA in process.extras and len(rows := table.new_references(number)):
            # Local, since it loads the heap reader.
            from pytest_imgdiag.metrics.measuring.heap_notes import NewValues

            owners = differences.relocation.to_live(table.sites.owners[table.site_rows[rows]])
            values = NewValues(process, owners, table.after[rows].astype(np.int64))
            differences.heap_notes = values.notes()
            holders = [table.holders.values[code] for code in table.holders.codes[rows]]
            report.retained_bytes = values.retained_bytes(holders)
        if mapped is process.boot_image:
            report.warnings = list(process.warnings)
            if report.maybe_private_pages or report.totals["uncertain_pages"]:
                report.warnings.append(_HIDDEN_BY_SWAP)
            report.warnings += explain_deoptimization(table, number, differences.pointers)
        reports.append(report)
    return reports


def _begins(process: CapturedProcess, mapped: MappedImage) -> tuple[int, ...]:
    below = () if mapped is process.boot_image else process.boot_image.begins
    return (*below, *mapped.begins)


@dataclass(eq=False)
class _MeasuredFindings:
    """One process's part of a table of changes. Each list is made when it is first read."""

    _index: ImageIndex
    _differences: ImageDifferences
    _table: MeasuredChanges
    _number: int
    _totals: ProcessTotals
    _against_image: bool

    @property
    def changes(self) -> ProcessChanges:
        return ProcessChanges(self._table, self._number)

    @cached_property
    def components(self) -> dict[str, ComponentReport]:
        return self._totals.components()

    @cached_property
    def objects(self) -> list[DirtyObject]:
        return self._table.described(self._number, IN_OBJECT)

    @cached_property
    def methods(self) -> list[DirtyMethod]:
        return self._table.described(self._number, IN_METHOD)

    @cached_property
    def tables(self) -> list[TableChange]:
        return self._table.tables(self._number)

    @cached_property
    def pages(self) -> list[DirtyPage]:
        return _list_pages(self._index, self._differences, self._against_image)

    @property
    def page_numbers(self) -> Ints:
        return self._differences.pages.numbers + self._index.first_page

    @cached_property
    def figures_key(self) -> Hashable:
        """Return a key that processes share if they differ only in the values they wrote."""
        differences, table = self._differences, self._table
        if differences.load is not None:
            return self
        words, pages, rows = differences.words, differences.pages, table.rows_of(self._number)
        columns = (
            *(self._totals.figures, words.addresses, words.masks),
            *(pages.numbers, pages.private, pages.swapped, differences.zygotes_pages),
            *(table.causes.codes[rows], table.runtime_owned[rows]),
        )
        unknown = (counts is None for counts in differences.page_counts.values())
        return table, differences.relocation.begins, *unknown, *(each.tobytes() for each in columns)


def _census(
    index: ImageIndex,
    differences: ImageDifferences,
    table: MeasuredChanges,
    number: int,
    known: dict[tuple[object, ...], Census],
) -> Census:
    """Siblings with the same dirty pages, objects and methods share one."""
    pages = differences.pages
    objects, methods = (table.owner_rows(number, kind) for kind in (IN_OBJECT, IN_METHOD))
    key = (pages.are_dirty, pages.numbers.tobytes(), objects.tobytes(), methods.tobytes())
    if key not in known:
        false_dirty = partial(_false_dirty, index, differences, table, number)
        known[key] = Census(index.population, objects, false_dirty)
    return known[key]


def _false_dirty(
    index: ImageIndex, differences: ImageDifferences, table: MeasuredChanges, number: int, kind: int
) -> Ints | None:
    """The rows of the unchanged objects, or methods, on a process's dirty pages."""
    if not differences.pages.are_dirty:
        return None
    spread = index.objects if kind == IN_OBJECT else index.methods
    touching = spread.on_pages(differences.pages.numbers)
    changed = rows_of(touching, table.owner_rows(number, kind))
    return np.delete(touching, changed[changed >= 0])


def _list_pages(
    index: ImageIndex, differences: ImageDifferences, against_image: bool
) -> list[DirtyPage]:
    pages, are_dirty, private, swapped = differences.pages
    addresses, words = index.table.addresses[pages], differences.words
    bytes_before = np.append(0, np.cumsum(words.byte_counts()))
    firsts, stops = (
        words.addresses.searchsorted(addresses + at) for at in (0, index.table.page_size)
    )
    # Relocating or inflating an image copies every page, so no object is to blame.
    is_compressed = index.image.components[0].is_compressed
    has_suspects = not (against_image and (differences.relocation.moves_anything or is_compressed))
    listed = []
    for page, address, live, section, count, is_private, is_swapped in zip(
        pages.tolist(),
        addresses.tolist(),
        differences.relocation.to_live(addresses).tolist(),
        index.page_sections[pages].tolist(),
        (bytes_before[stops] - bytes_before[firsts]).tolist(),
        private.tolist(),
        swapped.tolist(),
        strict=True,
    ):
        state = "differing" if not are_dirty else "dirty" if count else "false_dirty"
        component, section_name = index.section_components[section], index.section_names[section]
        place = (page + index.first_page, live, component, section_name)
        entry = DirtyPage(*place, state, count, is_private, is_swapped)
        if has_suspects and not count and page not in differences.zygotes_pages:
            entry.suspects = index.suspects.among(index.objects.on_page(page), live - address)
        listed.append(entry)
    return listed
