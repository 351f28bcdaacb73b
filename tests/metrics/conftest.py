from functools import cache

import pytest

from pytest_imgdiag.metrics.measuring.measure import measure
from tests.support.bundled import BUNDLED, bundled_snapshot
from tests.support.data_folder import data_folder_or_skip
from tests.support.recordings import recorded_snapshot


@pytest.fixture(scope="session")
def recorded():
    """``recorded("14/b-zygote")`` is that scenario's report. Only BUNDLED needs no test data."""

    @cache
    def report(scenario):
        if scenario == BUNDLED:
            return measure(bundled_snapshot())
        return measure(recorded_snapshot(data_folder_or_skip(), f"recordings-{scenario}"))

    return report
