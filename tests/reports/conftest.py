from functools import cache

import pytest

from pytest_imgdiag.metrics.measuring.measure import measure
from tests.support.recordings import recorded_snapshot


@pytest.fixture(scope="session")
def recorded_report(test_data):
    """``recorded_report("recordings-14/b-zygote")``. Shared between tests: do not change it."""
    return cache(lambda scenario: measure(recorded_snapshot(test_data, scenario)))


@pytest.fixture(scope="session")
def regression(recorded_report):
    """Three children of one zygote, of which child3 ran the task ``regress``."""
    return recorded_report("recordings-14/d-regress-zygote")
