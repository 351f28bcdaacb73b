"""Firmware trees as vendors lay them out, and as dumps leave them incomplete."""

import os
import shutil
import struct

import pytest

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.errors import BadFileError
from tests.support.command import imgdiag_json


@pytest.mark.parametrize(
    ("name", "system", "place"),
    [
        ("14-gsi_uq1a-arm64", "system", "product/app/A/oat/arm64/A.art"),
        ("14-gsi_uq1a-arm64", "system/system", "system_ext/priv-app/A/oat/arm64/A.art"),
        ("12-bonito-arm64", "system_a/system", "product_a/app/A/oat/arm64/A.art"),
        ("12-bonito-arm64", "system", "mnt/expand/1/app/~~a/b-c/oat/arm64/base.art"),
        ("12-bonito-arm64", "system", "vendor/framework/oat/arm64/A.art"),
        ("12-bonito-arm64", "system", "my_product/app/A/oat/arm64/A.art"),
        ("12-bonito-arm64", "system", "system/product/priv-app/A/oat/arm64/A.art"),
        ("12-bonito-arm64", "system", "data/app/~~a/b-c/oat/arm64/base.art"),
        ("12-bonito-arm64", "system", "data/dalvik-cache/arm64/product@app@A@A.apk@classes.art"),
    ],
)
def test_an_app_image_on_any_partition_finds_the_boot_image(
    test_data, tmp_path, name, system, place
):
    original = test_data / "firmware" / name / "system"
    shutil.copytree(original, tmp_path / system, copy_function=os.symlink)
    services = original / "framework/oat/arm64/services.art"
    (tmp_path / place).parent.mkdir(parents=True)
    shutil.copy(services, tmp_path / place)
    found, expected = open_image(tmp_path / place), open_image(services)
    assert (found.id, found.boot.id) == (expected.id, expected.boot.id)
    assert found.boot.dex_names.keys() == expected.boot.dex_names.keys()


def test_a_dex_whose_location_is_in_a_missing_component_gets_placeholders(art14, tmp_path):
    ignored = shutil.ignore_patterns("lz4", "app", "*.oat")
    tree = shutil.copytree(art14.root / "framework", tmp_path / "framework", ignore=ignored)
    whole = open_image(tree)
    (cache,) = (each for each in whole.dex_caches if each.location.endswith("fixture.jar"))
    string = whole.class_root("java.lang.String")
    word = whole.memory.word
    slot = next(at for at in (cache.address + 8, cache.address + 12) if word(word(at)) == string)
    with open(cache.component.path, "r+b") as file:
        file.seek(slot - cache.component.begin)
        file.write(struct.pack("<I", whole.begin - 4096))

    found = imgdiag_json("inspect", tree)
    assert found["totals"]["classes"] == len(whole.class_addresses)
    assert found["missing"] == ["boot-fixture.art"]
    assert "missing dex file (that of boot-fixture.art)" in found["warnings"][0]
    assert any(".boot-fixture-art.type" in name for name in open_image(tree).classes.by_name)


def test_an_app_without_its_boot_image_says_what_to_give(art14, tmp_path):
    app = shutil.copytree(art14.root / "framework/app", tmp_path / "app")
    with pytest.raises(BadFileError, match=r"give its file, such as .*workload\.art"):
        open_image(app)
    with pytest.raises(BadFileError, match="give --sysroot"):
        open_image(app / "oat/x86_64/workload.art")
