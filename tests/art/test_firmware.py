import json

import pytest

from pytest_imgdiag.art.component import read_component
from pytest_imgdiag.art.fields import UNNAMED
from pytest_imgdiag.art.loading.app_image import open_app_image
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.loading.pointer_slots import pointer_slots
from pytest_imgdiag.art.loading.relocation import Relocation
from pytest_imgdiag.art.references import reference_slots
from tests.support.command import imgdiag, imgdiag_json
from tests.support.firmware import ALL_SETS


@pytest.fixture(scope="module", params=ALL_SETS)
def tree(request, test_data):
    return test_data / "firmware" / request.param


def test_inspect_reproduces_the_expected_counts(tree):
    expected = json.loads((tree / "expected.json").read_text())
    found = imgdiag_json("inspect", tree)
    assert found["image_version"] == expected["image_version"]
    assert found["pointer_size"] == expected["pointer_size"]
    assert found["components"].keys() == expected["components"].keys()
    for name, counts in expected["components"].items():
        assert {key: found["components"][name][key] for key in counts} == counts


def test_a_missing_dex_gives_distinct_placeholders_and_a_warning(test_data):
    tree = test_data / "firmware/13-vos_e-arm64"
    image = open_image(tree)
    names = image.classes.by_name
    assert len(names) == len(image.class_addresses)
    assert "com.android.okhttp.HttpUrl" in names
    assert any(name.startswith(f"{UNNAMED}.framework-classes2.type") for name in names)
    done = imgdiag("inspect", tree)
    assert done.returncode == 0
    assert "core-oj.jar, framework.jar" in done.stderr


def test_a_missing_component_is_named_in_a_warning(test_data):
    done = imgdiag("inspect", test_data / "firmware/16-nuwa-arm64")
    assert "missing image component boot-framework.art" in done.stderr


@pytest.mark.parametrize(
    ("name", "fixed_size"), [("7.1-smelt-arm", 128), ("15-gsi_bp11-arm64", 120)]
)
def test_the_class_layout_is_read_from_the_image(test_data, name, fixed_size):
    assert open_image(test_data / "firmware" / name).layout.fixed_size == fixed_size


def test_the_app_images_of_the_sets_open_on_their_boot_image(tree):
    for path in tree.glob("system/**/oat/*/*.art"):
        app = open_image(path)
        targets = app.memory.words(reference_slots(app).slots)
        own = targets[targets >= app.begin]
        assert len(own)
        assert (app.objects.rows_at(own) >= 0).all()


def test_an_app_image_written_against_a_relocated_boot_image_opens(art14):
    path = art14.root / "framework/app/oat/x86_64/workload.art"
    app = open_image(path)
    begins = [part.begin + 0x123000 for part in (*app.boot.components, *app.components)]
    size = app.components[0].header.image_size
    content = Relocation(app, begins).apply(pointer_slots(app))[:size].tobytes()

    moved = open_app_image(read_component(str(path), content + path.read_bytes()[size:]), app.boot)

    assert moved.begin == app.begin + 0x123000
    assert moved.objects.sizes.tolist() == app.objects.sizes.tolist()
    assert moved.classes.name(int(moved.objects.classes[0])) == "java.lang.DexCache"
