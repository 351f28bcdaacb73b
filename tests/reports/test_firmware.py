"""Every format on a device's image, of which a component and most dex files are missing."""

import re

import pytest

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.objects import LOCK_WORD
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.workflows.attachment import attach
from tests.support.mapped_image import mapped_zygote


@pytest.fixture(scope="module")
def locked_class(test_data, tmp_path_factory):
    tree = test_data / "firmware/16-nuwa-arm64"
    image = open_image(tree)
    with mapped_zygote(image, tmp_path_factory.mktemp("firmware")) as zygote:
        child = zygote.fork({image.class_root("java.lang.String") + LOCK_WORD: b"\1"})
        with attach(child, sysroot=tree) as attachment:
            return attachment.report()


@pytest.mark.parametrize("output_format", ["text", "json", "markdown", "csv", "metrics", "html"])
def test_the_write_is_named(locked_class, output_format):
    assert "java.lang.Object.shadow$_monitor_" in render(output_format, [locked_class], detail=True)


def test_upstreams_layout_is_that_of_android_16(locked_class):
    output = render("upstream", [locked_class])
    assert re.match(r"Number of non-string objects not reached from classes: \d+\n", output)
    assert re.findall("dirty_obj: .*", output) == [
        "dirty_obj: /apex/com.android.art/javalib/core-oj.jar Ljava/lang/String;"
    ]
