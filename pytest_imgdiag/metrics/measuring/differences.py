"""Compares one mapped image with one reference. The result keeps no page's content."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.loading.relocation import Relocation
from pytest_imgdiag.columns import NO_INTS, Flags, Ints, distinct, rows_of
from pytest_imgdiag.metrics.measuring.causes import CAUSES
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.measuring.load_rewrites import rewritten_at_load
from pytest_imgdiag.metrics.measuring.method_causes import (
    MemberChanges,
    has_file_value,
    member_changes,
)
from pytest_imgdiag.metrics.measuring.native_pointers import NativePointers
from pytest_imgdiag.metrics.measuring.pages import (
    DifferingWords,
    PageDiff,
    PageStates,
    compare_with_earlier,
    compare_with_file,
    compare_with_zygote,
    page_states,
)
from pytest_imgdiag.metrics.names import BEFORE, Cause, Metrics
from pytest_imgdiag.snapshot.model import MappedImage


class ListedPages(NamedTuple):
    """The dirty pages or, where those are not known, the differing ones."""

    numbers: Ints
    are_dirty: bool
    private: Flags
    swapped: Flags


@dataclass(eq=False)
class ImageDifferences:
    relocation: Relocation
    pointers: NativePointers
    words: DifferingWords
    # For each changed member of a method, in address order: an index into ``CAUSES``.
    method_causes: Ints
    method_has_file_value: Flags
    load: Metrics | None
    pages: ListedPages
    unlisted_pages: dict[str, Ints]
    # By metric and then by section. None where the page maps do not tell.
    page_counts: dict[str, Ints | None]
    maybe_private_pages: int | None
    was_read_before: bool
    # The table's pages on which every change is known to be the zygote's.
    zygotes_pages: Ints = field(default_factory=lambda: NO_INTS)
    # With a captured heap: what lies at each address that a changed reference now holds.
    heap_notes: dict[int, str] = field(default_factory=dict)


def compare(
    index: ImageIndex,
    mapped: MappedImage,
    relocation: Relocation,
    pointers: NativePointers,
    against: str,
    reference: MappedImage | None,
) -> ImageDifferences:
    """Compare a process's image with a reference, which is ``None`` for the image file."""
    diff, load = None, None
    if reference is None:
        diff = compare_with_file(index, mapped, relocation)
    elif reference is not mapped.base:
        diff = compare_with_earlier(index, mapped, relocation, reference)
    words = diff.differing_words() if diff else DifferingWords.of(mapped.changed_words())
    causes, as_in_file = NO_INTS, np.zeros(0, np.bool_)
    differs = _pages_of(index, words)
    if len(of_methods := np.flatnonzero(differs & index.has_methods)) or reference is None:
        diff = diff or compare_with_zygote(index, mapped, relocation, of_methods)
        differing = words.byte_addresses()
        members = member_changes(diff, differing, pointers, against_image=reference is None)
        is_kept = members.causes != CAUSES.index(Cause.LOAD)
        causes, as_in_file = members.causes[is_kept], has_file_value(diff, members)[is_kept]
        if reference is None:
            is_load, load = _loaders_bytes(diff, differing, members)
            words = words.without(is_load)
            differs = _pages_of(index, words)
    states = page_states(mapped, reference, differs, is_own_past=against == BEFORE)
    return ImageDifferences(
        relocation,
        pointers,
        words,
        causes,
        as_in_file,
        load,
        _listed_pages(states),
        _unlisted_pages(states),
        _page_counts(index, states),
        None if states.maybe_private is None else int(np.count_nonzero(states.maybe_private)),
        states.was_read_before,
    )


def _pages_of(index: ImageIndex, words: DifferingWords) -> Flags:
    differs = np.zeros(len(index.table), np.bool_)
    differs[index.table.pages_at(words.addresses)] = True
    return differs


def _loaders_bytes(
    diff: PageDiff, differing: Ints, members: MemberChanges
) -> tuple[Flags, Metrics]:
    """Tell which of the differing addresses the loader wrote, and return their metrics."""
    index = diff.index
    member_is_load = members.causes == CAUSES.index(Cause.LOAD)
    member_rows = members.rows_holding(differing)
    is_load: Flags = member_rows >= 0
    is_load[is_load] = member_is_load[member_rows[is_load]]
    elsewhere = differing[member_rows < 0]
    loaded_elsewhere = rewritten_at_load(diff, elsewhere)
    is_load[member_rows < 0] = loaded_elsewhere

    pages = index.table.pages_at(differing)
    touched = distinct(pages[is_load])
    object_rows = index.image.objects.rows_holding(elsewhere[loaded_elsewhere])
    return is_load, {
        "dirty_objects": len(distinct(object_rows[object_rows >= 0])),
        "differing_bytes": int(is_load.sum()),
        "touched_pages": len(touched),
        "sole_pages": int((rows_of(pages[~is_load], touched) < 0).sum()),
        "dirty_methods": len(distinct(members.method_rows[member_is_load])),
    }


def _listed_pages(states: PageStates) -> ListedPages:
    pages = np.flatnonzero(states.differing if states.dirty is None else states.dirty)
    private, swapped = (
        np.zeros(len(pages), np.bool_) if flags is None else flags[pages]
        for flags in (states.private, states.swapped)
    )
    return ListedPages(pages, states.dirty is not None, private, swapped)


def _unlisted_pages(states: PageStates) -> dict[str, Ints]:
    if states.dirty is None and states.private_dirty is not None:
        return {"private_dirty": np.flatnonzero(states.private_dirty & ~states.differing)}
    return {} if states.uncertain is None else {"uncertain": np.flatnonzero(states.uncertain)}


def _page_counts(index: ImageIndex, states: PageStates) -> dict[str, Ints | None]:
    by_metric = {
        "dirty_pages": states.dirty,
        "false_dirty_pages": None if states.dirty is None else states.dirty & ~states.differing,
        "uncertain_pages": states.uncertain,
        "private_dirty_pages": states.private_dirty,
        "private_pages": states.private,
        "swapped_pages": states.swapped,
        "differing_pages": states.differing,
    }
    count = len(index.section_names)
    return {
        metric: None if flags is None else np.bincount(index.page_sections[flags], minlength=count)
        for metric, flags in by_metric.items()
    }
