import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.host_art import HostArt

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder of real runtimes, recordings, firmware and samples."""
    folder = os.environ.get("IMGDIAG_TEST_DATA")
    if not folder:
        pytest.skip("IMGDIAG_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def art14(test_data):
    return HostArt(test_data / "host-art-14")


@pytest.fixture(scope="session")
def art10(test_data):
    return HostArt(test_data / "host-art-10")


@pytest.fixture(scope="session", params=["art14", "art10"])
def art(request):
    """Each host runtime in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def running():
    """``running(art.zygote(...))`` keeps a process alive until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context
