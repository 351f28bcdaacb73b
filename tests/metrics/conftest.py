from functools import cache

import pytest

from pytest_imgdiag.metrics.measuring.measure import measure
from tests.support.recordings import recorded_snapshot


@pytest.fixture(scope="session")
def recorded(test_data):
    """``recorded("14/b-zygote")`` is that scenario's report."""
    return cache(lambda scenario: measure(recorded_snapshot(test_data, f"recordings-{scenario}")))
