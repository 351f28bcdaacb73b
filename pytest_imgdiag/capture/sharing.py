"""Finds out who shares a page, where swap or migration keeps the page maps from telling.

A shared page goes to swap for all its processes at once, and comes back for each as that one
touches it. Meanwhile one has a frame, which looks exclusive, and the others have a slot. Once both
sides have read it they are in one frame again, so the frames are compared after the content.
The same holds for a shared page that the kernel moves between the reads of the two page maps.
"""

import numpy as np

from pytest_imgdiag.columns import NO_INTS, Flags, Ints
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.model import MappedImage, Sharing
from pytest_imgdiag.snapshot.pagemap import Entries


class SharingCheck:
    """Fills in ``MappedImage.sharing``, for the images of one capture."""

    def __init__(self) -> None:
        # By zygote: for each page, an entry of a child that proved to have the zygote's page.
        self._proven: dict[MappedImage, Entries] = {}

    def mark_proven(self, image: MappedImage) -> None:
        """Mark the pages that a sibling has already shown to be shared with the zygote.

        Siblings have the same slots, so only the first needs its shared pages read.
        """
        if image.base in self._proven:
            is_proven = pagemap.same_location(image.pagemap, self._proven[image.base])
            image.sharing[is_proven] = Sharing.WITH_ZYGOTE

    def record(
        self, image: MappedImage, pages: Ints, entries: Entries, zygote_entries: Entries | None
    ) -> Ints:
        """Take the page maps from after the read. Return the pages that are in swap again."""
        own = entries[pages]
        is_resident = pagemap.is_present(own)
        sharing = np.where(pagemap.is_private(own), Sharing.ALONE, Sharing.WITH_OTHERS)
        if image.base and zygote_entries is not None:
            theirs = zygote_entries[pages]
            is_resident &= ~pagemap.is_swapped(theirs)
            is_shared = pagemap.same_location(own, theirs) & ~differs_from_zygote(image, pages)
            sharing[is_shared] = Sharing.WITH_ZYGOTE
            proven = self._proven.setdefault(image.base, np.zeros_like(entries))
            proven[pages[is_shared]] = image.pagemap[pages[is_shared]]
        image.sharing[pages[is_resident]] = sharing[is_resident]
        return pages[~is_resident]


def pages_in_doubt(image: MappedImage, moved: Flags) -> Ints:
    """``moved`` marks those that changed their frame during the read, here or in the zygote."""
    pages = image.pages[pagemap.is_copied(image.pagemap[image.pages])]
    if any(pagemap.is_swapped(side.pagemap).any() for side in (image, image.base or image)):
        # Each may have been in swap and come back.
        return pages
    pages = pages[moved[pages] | (image.sharing[pages] == Sharing.ALONE.value)]
    return pages[~differs_from_zygote(image, pages)] if image.base and len(pages) else NO_INTS


def mark_reused_frames(child: MappedImage) -> None:
    """A frame that the child alone maps is not the zygote's, though it was a moment earlier."""
    if child.base and child.knows_exclusive:
        looks_alone = pagemap.is_private(child.pagemap) & pagemap.is_copied(child.pagemap)
        child.sharing[looks_alone & child.shares_with_zygote()] = Sharing.ALONE


def mark_zygote_pages(child: MappedImage) -> None:
    """Mark the zygote's pages that this child shares.

    A zygote's page looks exclusive while its children have it in swap.
    """
    if zygote := child.base:
        looks_alone = pagemap.is_private(zygote.pagemap) | (zygote.sharing == Sharing.ALONE.value)
        is_shared = child.shares_with_zygote() & pagemap.is_copied(zygote.pagemap)
        zygote.sharing[is_shared & looks_alone] = Sharing.WITH_OTHERS


def differs_from_zygote(child: MappedImage, pages: Ints) -> Flags:
    assert child.base
    own, theirs = (each.read_pages(pages).view(np.uint64) for each in (child, child.base))
    differs: Flags = (own != theirs).any(axis=1)
    return differs
