"""Which pages are dirty, by their page maps, and where their bytes differ from a reference."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.loading.relocation import Relocation
from pytest_imgdiag.columns import Bytes, Column, Flags, Ints
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.snapshot.model import ChangedWords, MappedImage, Sharing
from pytest_imgdiag.snapshot.pagemap import (
    has_frames,
    is_copied,
    is_private,
    is_swapped,
    same_location,
)

# Every field is aligned to its size, and so lies within one word of this many bytes.
WORD = 8
BIT_COUNTS = np.array([mask.bit_count() for mask in range(1 << WORD)])


class DifferingWords(NamedTuple):
    """In the order of their file addresses. A mask has a bit for each byte that differs."""

    addresses: Ints
    masks: Bytes
    before: Column
    after: Column

    @staticmethod
    def of(changed: ChangedWords) -> "DifferingWords":
        addresses, before, after = changed
        masks = np.packbits(before.view(np.uint8) != after.view(np.uint8), bitorder="little")
        return DifferingWords(addresses, masks, before, after)

    def byte_addresses(self) -> Ints:
        bits = np.flatnonzero(np.unpackbits(self.masks, bitorder="little"))
        return self.addresses[bits // WORD] + bits % WORD

    def byte_counts(self) -> Ints:
        counts: Ints = BIT_COUNTS[self.masks]
        return counts

    def without(self, is_dropped: Flags) -> "DifferingWords":
        """Return a copy without some bytes. ``is_dropped`` has a flag for each byte address."""
        bits = np.unpackbits(self.masks, bitorder="little").view(np.bool_)
        bits[np.flatnonzero(bits)[is_dropped]] = False
        masks = np.packbits(bits, bitorder="little")
        rows = np.flatnonzero(masks)
        return DifferingWords(
            self.addresses[rows], masks[rows], self.before[rows], self.after[rows]
        )


@dataclass
class PageDiff:
    """The ``pages`` that differ, with their bytes end to end in ``before`` and ``after``."""

    index: ImageIndex
    mapped: MappedImage
    relocation: Relocation
    pages: Ints
    before: Bytes
    after: Bytes

    def differing_words(self) -> DifferingWords:
        before, after = self.before.view(np.uint64), self.after.view(np.uint64)
        positions = np.flatnonzero(before != after)
        rows, columns = np.divmod(positions, self.page_size // WORD)
        addresses = self.index.table.addresses[self.pages[rows]] + columns * WORD
        return DifferingWords.of(ChangedWords(addresses, before[positions], after[positions]))

    def positions(self, addresses: Ints) -> Ints:
        """Return the positions of file addresses in ``before`` and ``after``.

        The addresses must lie on ``pages``.
        """
        page_addresses = self.index.table.addresses[self.pages]
        rows = page_addresses.searchsorted(addresses, "right") - 1
        return rows * self.page_size + addresses - page_addresses[rows]

    @property
    def page_size(self) -> int:
        return self.index.table.page_size


def compare_with_zygote(
    index: ImageIndex, mapped: MappedImage, relocation: Relocation, pages: Ints
) -> PageDiff:
    """Put together some pages of a child, which itself has only the words that differ."""
    assert mapped.base
    before, after = (side.read_pages(pages).ravel() for side in (mapped.base, mapped))
    return PageDiff(index, mapped, relocation, pages, before, after)


def compare_with_earlier(
    index: ImageIndex, mapped: MappedImage, relocation: Relocation, reference: MappedImage
) -> PageDiff:
    """Compare a process with itself in an earlier snapshot, so no relocation has to be undone."""
    # A page is unknown only while it is the zygote's, so the process has never written it.
    pages = np.flatnonzero(~mapped.unknown_pages())
    if not index.has_files and not mapped.has_emulated_pages:
        # The zygote may have filled a page that its child has never had.
        pages = pages[is_copied(mapped.pagemap[pages])]
    after = mapped.read_pages(pages)
    before = reference.read_pages(pages)
    if mapped.base and (rows := np.flatnonzero(reference.unknown_pages()[pages])).size:
        # These were the zygote's then. One that is still shared in its frame is unwritten too.
        entries = mapped.pagemap[pages[rows]]
        has_stayed = same_location(entries, reference.pagemap[pages[rows]]) & ~is_private(entries)
        before[rows] = mapped.base.read_pages(pages[rows])
        before[rows[has_stayed]] = after[rows[has_stayed]]
    return PageDiff(index, mapped, relocation, pages, before.ravel(), after.ravel())


def compare_with_file(index: ImageIndex, mapped: MappedImage, relocation: Relocation) -> PageDiff:
    """Compare a process with the image files, with each pointer moved as the loader moved it."""
    table = index.table
    pages = np.arange(len(table))
    after = mapped.read_pages(pages)
    expected = index.image.file_memory.data
    if relocation.moves_anything:
        live = np.zeros_like(expected)
        table.as_rows(live)[table.rows(pages)] = after
        expected = relocation.apply(index.pointer_slots, live)
    before = table.as_rows(expected)[table.rows(pages)]
    # A component without a file has nothing to differ from; its metrics are null.
    has_no_file = np.array([part.file is None for part in index.image.components])[table.components]
    before[has_no_file] = after[has_no_file]
    return PageDiff(index, mapped, relocation, pages, before.ravel(), after.ravel())


@dataclass
class PageStates:
    """One flag per page. ``None`` where the page maps do not tell."""

    differing: Flags
    dirty: Flags | None = None
    # Swap has hidden whether these are dirty.
    uncertain: Flags | None = None
    private: Flags | None = None
    private_dirty: Flags | None = None
    # Swap has hidden whether these are private dirty.
    maybe_private: Flags | None = None
    swapped: Flags | None = None
    # An earlier capture has unshared pages, which now look dirty.
    was_read_before: bool = False


def page_states(
    mapped: MappedImage, reference: MappedImage | None, differing: Flags, *, is_own_past: bool
) -> PageStates:
    """Work out the state of each page.

    ``reference`` is the zygote, or with ``is_own_past`` the process earlier, or ``None``.
    """
    states = PageStates(differing)
    if mapped.has_emulated_pages:
        return states
    entries = mapped.pagemap
    copied, states.swapped = is_copied(entries), is_swapped(entries)
    if mapped.was_read_before:
        states.was_read_before = True
        return states
    may_share = _may_share_with_zygote(mapped)
    if reference is mapped.base:
        may_share &= ~differing
    shares = mapped.shares_with_zygote()
    if mapped.knows_exclusive:
        states.private = is_private(entries)
        states.private_dirty = _looks_own(mapped) & ~may_share
        is_unchecked = (mapped.sharing == Sharing.UNCHECKED.value) & ~shares
        states.maybe_private = is_unchecked & (states.swapped | may_share & states.private)
    if reference is None:
        states.dirty, states.uncertain = copied, np.zeros_like(copied)
    elif has_frames(entries) and has_frames(reference.pagemap):
        if is_own_past:
            moved, doubtful = _moved_since(reference, mapped, differing)
        else:
            moved, doubtful = copied & ~shares, may_share
        states.uncertain = moved & doubtful & ~differing
        states.dirty = moved & ~states.uncertain
    return states


def _looks_own(mapped: MappedImage) -> Flags:
    """Copied, and mapped by no other process."""
    is_alone = np.where(
        mapped.sharing == Sharing.UNCHECKED.value,
        is_private(mapped.pagemap),
        mapped.sharing == Sharing.ALONE.value,
    )
    return is_copied(mapped.pagemap) & is_alone


def _may_share_with_zygote(mapped: MappedImage) -> Flags:
    """A shared page that only one side has swapped back in has a frame here and a slot there."""
    entries, others = mapped.pagemap, (mapped.base or mapped).pagemap
    is_split = is_swapped(entries ^ others)
    if is_split.any():
        is_split &= is_copied(entries) & is_copied(others)
    is_unchecked: Flags = mapped.sharing == Sharing.UNCHECKED.value
    return is_split & is_unchecked


def _moved_since(past: MappedImage, now: MappedImage, differing: Flags) -> tuple[Flags, Flags]:
    """The pages that may have been copied in between, and those that swap alone may have moved."""
    swapped = is_swapped(past.pagemap | now.pagemap)
    # A page that came back from swap and was written may return to the slot that it freed.
    has_stayed = same_location(now.pagemap, past.pagemap) & ~(swapped & differing)
    moved = is_copied(now.pagemap) & ~has_stayed
    # A page that was the process's own already costs nothing more in a new frame.
    moved &= ~(_looks_own(past) & ~_may_share_with_zygote(past))
    moved &= differing | ~now.shares_with_zygote()
    doubtful = is_copied(past.pagemap) & swapped | _may_share_with_zygote(past)
    if now.base:
        doubtful &= ~past.shares_with_zygote()
    return moved, doubtful | _may_share_with_zygote(now)
