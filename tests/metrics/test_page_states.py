import numpy as np
import pytest

from pytest_imgdiag.metrics.measuring.pages import page_states
from pytest_imgdiag.snapshot.model import MappedImage, Sharing

PRESENT, SWAPPED, FILE, ALONE = 1 << 63, 1 << 62, 1 << 61, 1 << 56


def page(entry, zygote=None, sharing=Sharing.UNCHECKED):
    """An image of one page."""
    base = None if zygote is None else page(zygote)
    mapped = MappedImage([None], (), np.array([entry], np.uint64), None, None, base)
    mapped.sharing[0] = sharing
    return mapped


def states(mapped, past=None, *, differs=False):
    return page_states(mapped, past or mapped.base, np.array([differs]), is_own_past=bool(past))


def verdict(found):
    assert not (found.dirty[0] and found.uncertain[0])
    return "dirty" if found.dirty[0] else "uncertain" if found.uncertain[0] else "clean"


@pytest.mark.parametrize(
    ("child", "zygote", "differs", "expected"),
    [
        (PRESENT | 5, PRESENT | 5, False, "clean"),
        (PRESENT | ALONE | 6, PRESENT | 5, False, "dirty"),
        (PRESENT | 6, PRESENT | 5, True, "dirty"),
        (PRESENT | ALONE | 6, 0, True, "dirty"),
        (PRESENT | FILE | ALONE | 6, PRESENT | 5, True, "clean"),
        (0, PRESENT | 5, True, "clean"),
        (SWAPPED | 5, SWAPPED | 5, False, "clean"),
        (SWAPPED | 6, SWAPPED | 5, False, "dirty"),
        (SWAPPED | 5, PRESENT | 5, True, "dirty"),
        (SWAPPED | 5, PRESENT | 5, False, "uncertain"),
        (SWAPPED | 5, PRESENT | FILE | 5, False, "dirty"),
        (PRESENT | 5, SWAPPED | 5, False, "uncertain"),
        (PRESENT | ALONE | 5, SWAPPED | 5, False, "uncertain"),
        (PRESENT | ALONE | 5, SWAPPED | 5, True, "dirty"),
    ],
)
def test_a_pages_state_against_the_zygote(child, zygote, differs, expected):
    assert verdict(states(page(child, zygote), differs=differs)) == expected


@pytest.mark.parametrize(
    ("child", "zygote"), [(SWAPPED | 5, PRESENT | 5), (PRESENT | ALONE | 5, SWAPPED | 5)]
)
@pytest.mark.parametrize(
    ("sharing", "expected"),
    [
        (Sharing.UNCHECKED, ("uncertain", False, True)),
        (Sharing.WITH_ZYGOTE, ("clean", False, False)),
        (Sharing.WITH_OTHERS, ("dirty", False, False)),
        (Sharing.ALONE, ("dirty", True, False)),
    ],
)
def test_what_was_seen_after_swapping_in_decides(child, zygote, sharing, expected):
    found = states(page(child, zygote, sharing))
    assert (verdict(found), found.private_dirty[0], found.maybe_private[0]) == expected


def test_a_page_in_the_zygotes_slot_cannot_be_private():
    assert not states(page(SWAPPED | 5, SWAPPED | 5)).maybe_private[0]


def test_without_frame_numbers_dirty_is_unknown_but_private_dirty_is_not():
    found = states(page(PRESENT | ALONE, PRESENT))
    assert (found.dirty, found.uncertain, found.private_dirty.tolist()) == (None, None, [True])


def test_a_clean_file_page_with_one_user_is_not_private_dirty():
    found = states(page(PRESENT | FILE | ALONE | 5, 0))
    assert (found.private[0], found.private_dirty[0]) == (True, False)


SHARED, OWN = page(PRESENT | 5, PRESENT | 5), page(PRESENT | ALONE | 6, PRESENT | 5)
READ_BACK = page(PRESENT | ALONE | 7, SWAPPED | 5, Sharing.WITH_ZYGOTE)
OWN_IN_SWAP = page(SWAPPED | 8, PRESENT | 5, Sharing.ALONE)


@pytest.mark.parametrize(
    ("past", "now", "differs", "expected"),
    [
        (page(PRESENT | 5), page(PRESENT | ALONE | 6), False, "dirty"),
        (page(PRESENT | ALONE | 5), page(PRESENT | ALONE | 6), False, "clean"),
        (SHARED, READ_BACK, False, "clean"),
        (SHARED, OWN_IN_SWAP, False, "dirty"),
        (READ_BACK, OWN, False, "dirty"),
        (OWN_IN_SWAP, OWN, True, "clean"),
        (SHARED, page(SWAPPED | 8, PRESENT | 5), False, "uncertain"),
        (page(PRESENT | ALONE | 7, SWAPPED | 5), OWN, False, "uncertain"),
        (page(PRESENT | 9, PRESENT | 5), OWN_IN_SWAP, False, "uncertain"),
        (page(SWAPPED | 8, SWAPPED | 8), OWN_IN_SWAP, True, "dirty"),
    ],
)
def test_against_its_own_past_only_a_newly_copied_page_is_dirty(past, now, differs, expected):
    assert verdict(states(now, past, differs=differs)) == expected
