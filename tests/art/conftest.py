import pytest

from pytest_imgdiag.art.loading.image_files import open_image


@pytest.fixture(scope="module")
def host_image(art):
    return open_image(art.image)
