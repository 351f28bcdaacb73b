import os

import pytest


@pytest.fixture(scope="session")
def as_root():
    if os.geteuid() != 0:
        pytest.skip("tracing needs root")
