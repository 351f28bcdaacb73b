"""Adds to the reports of the boot image what their processes have dirtied besides."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import NO_INTS, Flags, Ints, distinct, rows_of
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.change_table import IN_METHOD
from pytest_imgdiag.metrics.measuring.attribution import Pairing, attribute
from pytest_imgdiag.metrics.measuring.debuggable import is_debuggable, own_interpreting
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.measuring.pages import page_states
from pytest_imgdiag.metrics.measuring.space_index import SpaceIndex
from pytest_imgdiag.metrics.measuring.totals import READ_BEFORE
from pytest_imgdiag.metrics.measuring.writers import add_writers
from pytest_imgdiag.metrics.names import BEFORE, IMAGE, ZYGOTE
from pytest_imgdiag.metrics.process_report import ProcessReport, SpaceFigures
from pytest_imgdiag.metrics.report import ImageInfo
from pytest_imgdiag.metrics.runtime import (
    NO_ZYGOTE,
    NOT_CAPTURED,
    add_runtime_totals,
    figures_of,
    join_spaces,
)
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.model import CapturedProcess, MappedImage
from pytest_imgdiag.snapshot.spaces import BOOT_IMAGE, ZYGOTE_SPACES, SpaceTable
from pytest_imgdiag.snapshot.trace import trace_of

_OTHER_BOUNDS = "the two snapshots do not have the same parts of the zygote's heap and LinearAlloc"


class Measured(NamedTuple):
    """A process, its report of the boot image, and its earlier self if that is the reference."""

    process: CapturedProcess
    report: ProcessReport
    earlier: CapturedProcess | None


def add_spaces(
    measured: Sequence[Measured], boot_index: Callable[[MappedImage], ImageIndex]
) -> dict[str, ImageInfo]:
    """Complete the reports, and return the description of each zygote's spaces."""
    faults = {each.report: _fault(each) for each in measured}
    families = grouped(
        ((each.process.zygote, each.report.against), each)
        for each in measured
        if not faults[each.report] and each.report.against != IMAGE
    )
    indexes: dict[CapturedProcess, SpaceIndex] = {}
    named: dict[ProcessReport, ProcessReport] = {}
    for (zygote, against), family in families.items():
        assert zygote
        reports = [each.report for each in family]
        try:
            if zygote not in indexes:
                indexes[zygote] = SpaceIndex(zygote, boot_index(zygote.boot_image))
            named.update(zip(reports, _attribute(indexes[zygote], against, family), strict=True))
        except BadFileError as error:
            faults |= dict.fromkeys(reports, f"the zygote's heap cannot be walked: {error}")
    for process, report, _ in measured:
        report.spaces = {
            BOOT_IMAGE: figures_of(report.totals, report.unavailable),
            **_zygote_spaces(process, report, named.get(report), faults[report]),
            **{name: figures_of(a.totals, a.unavailable) for name, a in report.app_images.items()},
            **_other_spaces(process),
        }
        add_runtime_totals(report, process.boot_image.table.page_size)
        if report in named:
            assert process.zygote
            warnings = indexes[process.zygote].image.warnings
            report.warnings += [w for w in warnings if w not in process.boot_image.image.warnings]
    join_spaces(named)
    return {index.image.id: index.info for index in indexes.values()}


def copied_pages(zygote: CapturedProcess) -> int | None:
    """Return the pages of all three spaces that a zygote has made, and so holds for the device."""
    if not zygote.zygote_spaces:
        return None
    (boot, _), (others, _) = map(_states, (zygote.boot_image, zygote.zygote_spaces))
    return None if boot is None or others is None else int(boot.sum() + others.sum())


def _other_spaces(process: CapturedProcess) -> dict[str, SpaceFigures]:
    if process.boot_image.was_read_before:
        return dict.fromkeys(process.other_pages, SpaceFigures(None, None, READ_BEFORE))
    return {name: SpaceFigures(pages, pages) for name, pages in process.other_pages.items()}


def _fault(measured: Measured) -> str | None:
    process, report, earlier = measured
    if not (mapped := process.zygote_spaces):
        return process.zygote_spaces_fault or (NOT_CAPTURED if process.zygote else NO_ZYGOTE)
    if report.against != IMAGE and not process.zygote:
        return NO_ZYGOTE
    if earlier and not (past := earlier.zygote_spaces):
        return earlier.zygote_spaces_fault or NOT_CAPTURED
    if earlier and past and not np.array_equal(past.page_addresses, mapped.page_addresses):
        return _OTHER_BOUNDS
    return None


def _attribute(index: SpaceIndex, against: str, family: list[Measured]) -> list[ProcessReport]:
    left_behind = _frames_left_behind([each.process for each in family])
    pairings = []
    for process, _, earlier in family:
        mapped = process.zygote_spaces
        assert mapped
        reference = earlier.zygote_spaces if earlier else mapped.base
        unwritten = NO_INTS if against == BEFORE else _unwritten_pages(process, left_behind)
        pairings.append(Pairing(process, mapped, reference, unwritten))
    # Damage shows here, and not in the middle of some later output.
    index.paths.unreached_rows()
    reports = attribute(index, against, pairings)
    for (process, boot, _), pairing, report in zip(family, pairings, reports, strict=True):
        if is_debuggable(boot):
            own_interpreting(report.changes.table, report.changes.rows(IN_METHOD, IN_METHOD))
        if against == ZYGOTE and pairing.reference and (trace := trace_of(process)):
            add_writers(report, trace, index, pairing.mapped, pairing.reference)
    return reports


def _frames(process: CapturedProcess) -> tuple[Ints, Ints]:
    """Return the pages that a child does not share with its zygote, and the frame of each."""
    mapped = process.zygote_spaces
    assert mapped
    assert process.zygote
    entries = mapped.pagemap[mapped.pages]
    is_known = pagemap.is_present(entries) & pagemap.has(entries, pagemap.LOCATION)
    is_known &= ~pagemap.is_private(entries) & (process.parent_pid == process.zygote.pid)
    return mapped.pages[is_known], (entries[is_known] & pagemap.LOCATION).astype(np.int64)


def _frames_left_behind(family: list[CapturedProcess]) -> Ints:
    """Return the frames that several children of one zygote have.

    Two children of a zygote have one frame only if both still have it from their forks.
    """
    frames = np.sort(np.concatenate([_frames(process)[1] for process in family]))
    return distinct(frames[1:][frames[1:] == frames[:-1]])


def _unwritten_pages(process: CapturedProcess, left_behind: Ints) -> Ints:
    """Return the dirty pages that the zygote has provably written, and the child has not."""
    pages, frames = _frames(process)
    found = pages[rows_of(left_behind, frames) >= 0]
    if (trace := trace_of(process)) and not trace.lost_samples and process.zygote_spaces:
        size = process.zygote_spaces.table.page_size
        written = [each.address // size for each in trace.writes if each.by_zygote]
        if len(written) < len(trace.writes):
            is_zygotes = np.isin(process.zygote_spaces.page_addresses // size, written)
            found = np.append(found, np.flatnonzero(is_zygotes))
    return distinct(found)


def _zygote_spaces(
    process: CapturedProcess, report: ProcessReport, named: ProcessReport | None, fault: str | None
) -> dict[str, SpaceFigures]:
    if named:
        parts = named.components.items()
        return {name: figures_of(part.totals, named.unavailable) for name, part in parts}
    if fault:
        return dict.fromkeys(ZYGOTE_SPACES, SpaceFigures(None, None, fault))
    # Against the image every page counts that is no file's, and there is no write to name.
    mapped = process.zygote_spaces
    assert mapped
    assert isinstance(mapped.table, SpaceTable)
    figures = {}
    for name in ZYGOTE_SPACES:
        pages = mapped.table.pages_of(name)
        dirty, private = (None if f is None else int(f[pages].sum()) for f in _states(mapped))
        totals = {"dirty_pages": dirty, "private_dirty_pages": private}
        figures[name] = figures_of(totals, report.unavailable)
    return figures


def _states(mapped: MappedImage) -> tuple[Flags | None, Flags | None]:
    """Return which pages are no file's, and which of them are private."""
    states = page_states(mapped, None, np.zeros(len(mapped.table), np.bool_), is_own_past=False)
    return states.dirty, states.private_dirty
