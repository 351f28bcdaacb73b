"""Which pages are dirty, from the page maps of a process and its reference."""

from dataclasses import dataclass

import numpy as np

from pytest_imgdiag.capture.pagemap import (
    has_frames,
    is_copied,
    is_private,
    is_swapped,
    same_location,
)
from pytest_imgdiag.capture.snapshot import MappedImage
from pytest_imgdiag.columns import Flags


@dataclass
class PageStates:
    """One flag per page. ``None`` where the page maps do not tell."""

    differing: Flags
    dirty: Flags | None
    uncertain: Flags | None
    private: Flags | None
    private_dirty: Flags | None
    swapped: Flags


def page_states(
    mapped: MappedImage, reference: MappedImage | None, differing: Flags, *, is_own_past: bool
) -> PageStates:
    """``reference`` is the zygote, or with ``is_own_past`` the process earlier, or ``None``."""
    entries = mapped.pagemap
    copied, swapped = is_copied(entries), is_swapped(entries)
    private = is_private(entries) if mapped.knows_exclusive else None
    private_dirty = None if private is None else private & copied
    if reference is None:
        return PageStates(differing, copied, np.zeros_like(copied), private, private_dirty, swapped)
    others = reference.pagemap
    if not (has_frames(entries) and has_frames(others)):
        return PageStates(differing, None, None, private, private_dirty, swapped)

    moved = copied & ~same_location(entries, others)
    if is_own_past:
        # A page that was the process's own already costs nothing more in a new frame.
        moved &= ~(is_copied(others) & is_private(others))
    # A shared page that only one side has swapped back in has a frame here and a slot there.
    uncertain = moved & is_copied(others) & (swapped != is_swapped(others)) & ~differing
    if private is not None:
        uncertain &= ~private
    return PageStates(differing, moved & ~uncertain, uncertain, private, private_dirty, swapped)
