from functools import cache

import pytest

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.packing.bins import Bins
from pytest_imgdiag.snapshot.file import save_snapshot
from tests.support.bundled import bundled_image
from tests.support.recordings import recorded_snapshot


@pytest.fixture(scope="package")
def bins_of(test_data):
    """The bins of an image of the test data. Its names come from the runtime's jars, if any."""

    @cache
    def bins(path):
        runtime = path.split("/")[0].replace("recordings", "host-art")
        sysroot = None if runtime == "firmware" else test_data / runtime
        return Bins(ImagePaths(open_image(test_data / path, sysroot)))

    return bins


@pytest.fixture(scope="package")
def base14():
    """The image of host-art-14."""
    return Bins(ImagePaths(bundled_image()))


@pytest.fixture(scope="package")
def snapshot_file(test_data, tmp_path_factory):
    @cache
    def saved(scenario):
        path = tmp_path_factory.mktemp("snapshot") / "recording.imgsnap"
        save_snapshot(recorded_snapshot(test_data, scenario), path)
        return path

    return saved
