import threading

import pytest

from pytest_imgdiag.cores import on_two_cores


@pytest.mark.parametrize("count", [0, 1, 4, 9])
def test_results_come_in_the_order_of_the_items(count):
    assert on_two_cores(str, range(count)) == list(map(str, range(count)))


def test_two_items_are_worked_on_at_once():
    meeting = threading.Barrier(2, timeout=30)
    assert sorted(on_two_cores(lambda _: meeting.wait(), range(4))) == [0, 0, 1, 1]


@pytest.mark.parametrize("items", [[0, 1, 1, 1], [1, 1, 1, 0]])
def test_a_failure_on_either_core_reaches_the_caller(items):
    with pytest.raises(ZeroDivisionError):
        on_two_cores(lambda item: 1 / item, items)
