"""The bits of ``/proc/PID/pagemap`` entries (the kernel's Documentation/admin-guide/mm)."""

import numpy as np
from numpy.typing import NDArray

from pytest_imgdiag.columns import Flags

Entries = NDArray[np.uint64]

ENTRY_SIZE = 8
PRESENT = np.uint64(1 << 63)
SWAPPED = np.uint64(1 << 62)
FILE_BACKED = np.uint64(1 << 61)
EXCLUSIVE = np.uint64(1 << 56)
# The frame number of a present page, or the swap slot of a swapped one.
LOCATION = np.uint64((1 << 55) - 1)


def is_present(entries: Entries) -> Flags:
    return has(entries, PRESENT)


def is_swapped(entries: Entries) -> Flags:
    return has(entries, SWAPPED)


def is_populated(entries: Entries) -> Flags:
    """Resident or swapped."""
    return has(entries, PRESENT | SWAPPED)


def is_copied(entries: Entries) -> Flags:
    """Anonymous, whether resident or swapped: no longer the file's page."""
    return has(entries, PRESENT | SWAPPED) & ~has(entries, FILE_BACKED)


def is_private(entries: Entries) -> Flags:
    """Resident and mapped by this process alone."""
    return is_present(entries) & has(entries, EXCLUSIVE)


def has_frames(entries: Entries) -> bool:
    """Tell whether the entries have frame numbers. Without CAP_SYS_ADMIN they all read as 0."""
    return bool(has(entries, LOCATION).any() or not has(entries, PRESENT | SWAPPED).any())


def same_location(entries: Entries, others: Entries) -> Flags:
    """Tell which pairs of pages are in the same frame or swap slot. Hidden frames never are."""
    return ~has(entries ^ others, PRESENT | SWAPPED | LOCATION) & has(entries, LOCATION)


def has(entries: Entries, bits: np.uint64) -> Flags:
    return (entries & bits).astype(np.bool_)
