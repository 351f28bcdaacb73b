from types import SimpleNamespace

import numpy as np
import pytest

from pytest_imgdiag.metrics.measuring.pages import page_states

PRESENT, SWAPPED, FILE, ALONE = 1 << 63, 1 << 62, 1 << 61, 1 << 56


def states(child, reference, *, differs=False, is_own_past=False):
    mapped, other = (
        SimpleNamespace(pagemap=np.array([entry], np.uint64), knows_exclusive=True)
        for entry in (child, reference)
    )
    return page_states(mapped, other, np.array([differs]), is_own_past=is_own_past)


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
        (PRESENT | ALONE | 5, SWAPPED | 5, False, "dirty"),
    ],
)
def test_a_pages_state_against_the_zygote(child, zygote, differs, expected):
    found = states(child, zygote, differs=differs)
    assert (found.dirty[0], found.uncertain[0]) == (expected == "dirty", expected == "uncertain")


def test_without_frame_numbers_dirty_is_unknown_but_private_dirty_is_not():
    found = states(PRESENT | ALONE, PRESENT)
    assert (found.dirty, found.uncertain, found.private_dirty.tolist()) == (None, None, [True])


def test_a_clean_file_page_with_one_user_is_not_private_dirty():
    found = states(PRESENT | FILE | ALONE | 5, 0)
    assert (found.private[0], found.private_dirty[0]) == (True, False)


def test_against_its_own_past_only_a_newly_copied_page_is_dirty():
    assert states(PRESENT | ALONE | 6, PRESENT | 5, is_own_past=True).dirty[0]
    assert not states(PRESENT | ALONE | 6, PRESENT | ALONE | 5, is_own_past=True).dirty[0]
