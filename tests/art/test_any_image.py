"""What holds of every image: the bundled one, and each device's."""

import numpy as np
import pytest

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.loading.pointer_slots import pointer_slots
from pytest_imgdiag.art.references import reference_slots
from tests.support.bundled import BUNDLED, bundled_image, open_bundled_image
from tests.support.firmware import ALL_SETS


@pytest.fixture(scope="module", params=[BUNDLED, *ALL_SETS])
def image(request):
    if request.param == BUNDLED:
        return bundled_image()
    return open_image(request.getfixturevalue("test_data") / "firmware" / request.param)


@pytest.fixture(params=[BUNDLED, "9-hoki-arm"])
def open_named(request):
    """Opens afresh an image that has the names of its core library."""
    if request.param == BUNDLED:
        return open_bundled_image
    tree = request.getfixturevalue("test_data") / "firmware" / request.param
    return lambda: open_image(tree)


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
    words = image.file_memory.data.view(np.uint32)
    lookalikes = np.flatnonzero((words >= image.begin) & (words < end)) * 4 + image.begin
    # For this many slots, the default kind takes seconds.
    lookalikes = lookalikes[~np.isin(lookalikes, np.concatenate(slots), kind="table")]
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


def test_discovered_offsets_carry_the_names_that_the_dex_gives(open_named):
    image = open_named()
    fields = image.classes.declared_fields(image.class_root("java.lang.Class"))
    assert {f.name: f.offset for f in fields if not f.is_static} == image.layout.offsets


def test_fields_without_a_dex_keep_their_size_and_kind(open_named):
    named, unnamed = open_named(), open_named()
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
