import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_imgdiag.packing.ordering import Span, best_order, page_copies, single_group
from pytest_imgdiag.packing.prediction import predict

PAGE = 4096


def whole(number, size, mask):
    return single_group(number, size, [Span(0, size - 1, mask)])


def cost(objects, start=0, **options):
    return page_copies(best_order(objects, start, PAGE, **options), start, PAGE)


def upstreams_order(objects):
    """create_dirty_image_objects.py: from the mask with the fewest bits to each nearest next."""
    masks = sorted({group.mask for group in objects}, key=int.bit_count)
    order = [masks.pop(0)]
    while masks:
        last = order[-1]
        order.append(max(masks, key=lambda m: (m & last).bit_count() / (m | last).bit_count()))
        masks.remove(order[-1])
    return sorted(objects, key=lambda group: order.index(group.mask))


def test_each_process_gets_its_own_page():
    objects = [whole(n, 512, 1 << n % 4) for n in range(32)]
    assert page_copies(objects, 0, PAGE) == 16
    assert cost(objects) == 4


def test_a_group_of_many_processes_is_kept_off_a_page_boundary():
    objects = [*(whole(n, 1000, 0b1) for n in range(4)), whole(4, 1000, 0b11111111)]
    assert page_copies(upstreams_order(objects), 0, PAGE) == 16
    assert cost(objects) == 9


def test_a_large_array_costs_only_the_pages_written():
    array = single_group(0, 10 * PAGE, [Span(0, 255, 0b11)])
    groups = best_order([array, whole(1, 64, 0b11)], 256, PAGE)
    assert [group.objects for group in groups] == [(1,), (0,)]
    assert page_copies(groups, 256, PAGE) == 2


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_device_costs_less_than_in_upstreams_order(seed):
    chance = random.Random(seed)
    # Libraries, each used by some processes, which dirty most of its objects.
    libraries = [[p for p in range(60) if chance.random() < 0.9**n] or [0] for n in range(30)]
    objects = []
    for number in range(400):
        users = chance.choice(libraries)
        mask = sum(1 << p for p in users if p == users[0] or chance.random() < 0.9)
        objects.append(whole(number, chance.choice((16, 24, 40, 240, 400, 960)), mask))
    assert cost(objects, 256) < page_copies(upstreams_order(objects), 256, PAGE)


@given(
    st.lists(st.tuples(st.integers(1, 700), st.integers(0, 15)), max_size=9), st.integers(0, 600)
)
def test_any_objects_are_all_kept_and_cost_no_more_than_at_present(shapes, start):
    objects = [whole(n, 8 * size, mask) for n, (size, mask) in enumerate(shapes)]
    groups = best_order(objects, 8 * start, PAGE, is_present_order=True)
    assert sorted(n for group in groups for n in group.objects) == list(range(len(shapes)))
    assert page_copies(groups, 8 * start, PAGE) <= page_copies(objects, 8 * start, PAGE)


def test_the_range_holds_the_trials_and_a_margin_for_noise():
    prediction = predict(np.repeat([40, 41, 42], 50), starting_pages=100, processes=2)
    assert (prediction.low, prediction.high, prediction.confidence) == (35, 47, 1)


def test_a_traced_range_begins_at_the_best_trial():
    trials = np.repeat([25, 29, 33, 37], [4, 60, 32, 4])
    prediction = predict(trials, starting_pages=67, processes=2, is_traced=True)
    assert (prediction.low, prediction.high, prediction.confidence) == (25, 33, 0.96)


def test_a_range_cut_to_a_third_says_how_many_trials_it_holds():
    prediction = predict(np.repeat([2, 7, 8, 9], 25), starting_pages=6, processes=1)
    assert (prediction.low, prediction.high, prediction.confidence) == (7, 9, 0.75)
