"""A real process maps a real image, relocated, and makes writes that must come back."""

import mmap
import os

import pytest

from pytest_imgdiag.art.fields import UNNAMED
from pytest_imgdiag.art.loading.image_files import open_image
from tests.support.bundled import BUNDLED, write_bundled_image
from tests.support.command import imgdiag_json
from tests.support.firmware import SINCE_ANDROID_10
from tests.support.mapped_image import mapped_zygote
from tests.support.planted_writes import VALUE, found, int_fields, writes


@pytest.fixture(params=[BUNDLED, *SINCE_ANDROID_10])
def tree(request, tmp_path):
    if request.param != BUNDLED:
        return request.getfixturevalue("test_data") / "firmware" / request.param
    if os.geteuid() != 0 or mmap.PAGESIZE != 4096:
        pytest.skip("needs root, and pages of 4 KiB")
    return write_bundled_image(tmp_path / "framework")


def test_planted_writes_come_back_and_nothing_else(tree, tmp_path):
    image = open_image(tree)
    early, own, late = (int_fields(image, seed, 40) for seed in range(3))
    own = {slot: own[slot] for slot in own.keys() - early.keys()}
    late = {slot: late[slot] for slot in late.keys() - early.keys() - own.keys()}
    with mapped_zygote(image, tmp_path, delta=-0x7C4000) as zygote:
        zygote.write(writes(early))
        pid = zygote.fork(writes(own))
        zygote.write(writes(late))
        report = imgdiag_json("report", "--pid", pid, "--zygotes", "--sysroot", tree)

    (child,), (parent,) = report["processes"], report["zygotes"]
    assert found(parent) == sorted((early | late).values())
    assert parent["causes"]["load"]["differing_bytes"] == 0
    assert found(child) == sorted((own | late).values())
    for dirty in child["objects"]:
        for change in dirty["changes"]:
            by_zygote = image.begin + dirty["image_offset"] + change["offset"] in late
            assert change["zygote_moved"] == by_zygote
            assert change["before" if by_zygote else "after"] == VALUE
    assert any(UNNAMED in field for field in child["fields"])
    assert any("core-oj.jar" in warning for warning in report["warnings"])
