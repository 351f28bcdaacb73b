import json

import numpy as np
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


@pytest.fixture(scope="module")
def image(tree):
    return open_image(tree)


def test_inspect_reproduces_the_expected_counts(tree):
    expected = json.loads((tree / "expected.json").read_text())
    found = imgdiag_json("inspect", tree)
    assert found["image_version"] == expected["image_version"]
    assert found["pointer_size"] == expected["pointer_size"]
    assert found["components"].keys() == expected["components"].keys()
    for name, counts in expected["components"].items():
        assert {key: found["components"][name][key] for key in counts} == counts


def test_each_computed_size_rounds_to_the_gap_in_the_bitmap(image):
    objects = image.objects
    known = ~objects.class_is_missing
    sizes = image.size_rules.sizes(objects.addresses[known], objects.classes[known])
    ends = objects.addresses[known] + (sizes + 7) // 8 * 8
    section_ends = [part.section_range("Objects")[1] for part in image.components]
    assert np.isin(ends, [*objects.addresses, *section_ends]).all()
    assert known.mean() > 0.99


def test_every_reference_lands_on_an_object_or_in_a_missing_component(image):
    targets = image.memory.words(reference_slots(image).slots)
    strays = targets[(targets != 0) & (image.objects.rows_at(targets) < 0)]
    assert not image.memory.holds(strays).any()
    assert image.missing_components or not len(strays)


def test_relocation_misses_no_pointer_and_moves_nothing_else(image):
    slots = pointer_slots(image)
    end = max(part.header.fields["oat_file_end"] for part in image.components)
    values = image.memory.words(slots.exact)
    assert ((values == 0) | ((values >= image.begin) & (values <= end))).all()

    # What still looks like an address must be Java data: a character, a hash or a number.
    words = image.memory.data.view(np.uint32)
    lookalikes = np.flatnonzero((words >= image.begin) & (words < end)) * 4 + image.begin
    lookalikes = lookalikes[~np.isin(lookalikes, np.concatenate(slots))]
    rows = image.objects.rows_holding(lookalikes)
    outside = lookalikes[rows < 0]
    # A checksum in a header can be any number.
    assert all(at - image.component_at(at).begin < 256 for at in outside.tolist())
    is_string = image.objects.classes[rows] == image.class_root("java.lang.String")
    for at, row in zip(
        *(column[(rows >= 0) & ~is_string] for column in (lookalikes, rows)), strict=True
    ):
        address = int(image.objects.addresses[row])
        field = image.classes.field_at(address, int(at) - address)
        assert not field.is_reference
        assert not _is_native_pointer(image, field, int(at))


def _is_native_pointer(image, field, slot):
    """Java keeps one in a long, or in an array of pointer-sized elements."""
    value = image.memory.word(slot)
    is_small_long = field.size == 8 and not image.memory.word(slot + 4)
    is_element = field.element is not None and field.size == image.pointer_size == 4
    return (is_small_long or is_element) and (value in image.methods or value in image.fields)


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


def test_discovered_offsets_carry_the_names_that_the_dex_gives(test_data):
    image = open_image(test_data / "firmware/9-hoki-arm")
    fields = image.classes.declared_fields(image.class_root("java.lang.Class"))
    assert {f.name: f.offset for f in fields if not f.is_static} == image.layout.offsets


def test_fields_without_a_dex_keep_their_size_and_kind(test_data):
    tree = test_data / "firmware/9-hoki-arm"
    named, unnamed = open_image(tree), open_image(tree)
    unnamed.dex_names.clear()
    real, inferred = (
        [
            f
            for klass in image.class_addresses.tolist()
            for f in image.classes.declared_fields(klass)
        ]
        for image in (named, unnamed)
    )
    pairs = list(zip(real, inferred, strict=True))
    assert all((a.offset, a.is_reference) == (b.offset, b.is_reference) for a, b in pairs)
    # Only the dex can tell a small field from the padding after it.
    assert all(a.size <= b.size for a, b in pairs)
    assert sum(a.size != b.size for a, b in pairs) < len(pairs) / 100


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
