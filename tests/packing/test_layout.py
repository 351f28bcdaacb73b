"""The model of dex2oat's layout, against images that dex2oat wrote."""

import numpy as np
import pytest

from pytest_imgdiag.packing.bins import Bin, rebuilt_addresses
from pytest_imgdiag.packing.matching import Matcher

CHANCE = np.random.default_rng(0)


def entries(path):
    return [line for line in path.read_text().splitlines() if line and line[0] != "#"]


@pytest.mark.parametrize(
    ("image", "listed", "shifts_offsets"),
    [
        ("host-art-14/framework/x86_64", 0, False),
        ("host-art-10/framework/x86_64", 0, False),
        ("recordings-14/h-cmc-zygote/image", 0, False),
        ("recordings-14/e-slots-binned/image", 16, False),
        ("recordings-10/e-slots-binned/image", 16, True),
        ("recordings-14/f-listed-classes/image", 6, True),
        ("recordings-14/f-listed-offsets/image", 50, True),
    ],
)
def test_the_bins_tell_what_an_image_was_built_with(bins_of, image, listed, shifts_offsets):
    bins = bins_of(image)
    assert bins.is_listed.sum() == listed
    assert bins.has_listed_offsets == shifts_offsets


def test_a_device_image_has_all_its_list_in_the_known_dirty_bins(bins_of, test_data):
    bins = bins_of("firmware/14-gsi_uq1a-arm64")
    shipped = entries(test_data / "firmware/14-gsi_uq1a-arm64/system/etc/dirty-image-objects")
    assert bins.is_listed.sum() == len(shipped)
    assert bins.is_class[bins.is_listed].all()


def test_a_list_of_classes_gives_dex2oats_layout_exactly(base14, bins_of):
    rebuilt = bins_of("recordings-14/f-listed-classes/image")
    back = Matcher(rebuilt.paths, base14.paths)
    listed = rebuilt.image.objects.addresses[rebuilt.is_listed].tolist()
    keys = {base14.image.objects.row_at(back.find(address)): 0 for address in listed}
    addresses = rebuilt_addresses(base14, keys, CHANCE)
    assert np.array_equal(np.sort(addresses), rebuilt.image.objects.addresses)
    forth = Matcher(base14.paths, rebuilt.paths)
    for row in [*keys, *np.flatnonzero(base14.is_class)[::50]]:
        assert forth.find(int(base14.image.objects.addresses[row])) == addresses[row]


def test_sort_keys_order_the_bin_and_all_else_closes_up(base14, bins_of, test_data):
    rebuilt = bins_of("recordings-14/f-listed-offsets/image").image
    image, keys = base14.image, {}
    for line in entries(test_data / "recordings-14/f-listed-offsets/dirty-image-objects"):
        if line.startswith("dirty_obj:"):
            keys[image.objects.row_at(image.begin + int(line.split()[1]))] = int(line.split()[4])
        else:
            keys[image.objects.row_at(image.classes.by_name[line[1:-1].replace("/", ".")])] = 0
    addresses = rebuilt_addresses(base14, keys, CHANCE)
    # Instances of one key may swap places, so only classes and unlisted objects are certain.
    certain = base14.is_class | ~np.isin(np.arange(len(addresses)), list(keys))
    rows = rebuilt.objects.rows_at(addresses[certain])
    assert (rows >= 0).all()
    assert np.array_equal(rebuilt.objects.sizes[rows], image.objects.sizes[certain])


def test_objects_that_are_no_longer_listed_return_to_their_bins(bins_of):
    bins = bins_of("recordings-14/f-listed-offsets/image")
    order = np.argsort(rebuilt_addresses(bins, {}, CHANCE))
    assert (np.diff(bins.components[order] * len(Bin) + bins.natural[order]) >= 0).all()


def test_objects_that_no_class_reaches_are_matched_too(base14, bins_of):
    rebuilt = bins_of("recordings-14/f-listed-offsets/image")
    rows = rebuilt.paths.unreached_rows()
    addresses = rebuilt.image.objects.addresses[rows[rebuilt.natural[rows] < Bin.STRING]].tolist()
    found = list(map(Matcher(rebuilt.paths, base14.paths).find, addresses))
    assert found
    assert None not in found
    assert len(set(found)) == len(found)
