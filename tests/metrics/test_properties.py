import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.metrics.names import RUNTIME_METRICS
from pytest_imgdiag.snapshot.file import load_snapshot, save_snapshot
from tests.support.bundled import BUNDLED, bundled_image
from tests.support.imagined import imagined_snapshot

deltas = st.integers(-1024, 1024).map(lambda pages: pages * 16384)
# Positions in the image, from 0 to 1.
places = st.lists(st.floats(0, 1, exclude_max=True), min_size=1, max_size=60)


@pytest.fixture(scope="module", params=[BUNDLED, "host-art-10", "firmware/16-nuwa-arm64"], ids=str)
def image(request):
    if request.param == BUNDLED:
        return bundled_image()
    return open_image(request.getfixturevalue("test_data") / request.param)


def addresses_at(image, fractions):
    sizes = np.array([component.header.image_size for component in image.components])
    offsets = (np.array(fractions) * sizes.sum()).astype(np.int64)
    rows = np.searchsorted(sizes.cumsum(), offsets, "right")
    begins = np.array([component.begin for component in image.components])
    return set((begins[rows] + offsets - (sizes.cumsum() - sizes)[rows]).tolist())


def page_size_of(image):
    return 4096 if any(component.begin % 16384 for component in image.components) else 16384


@settings(max_examples=5)
@given(deltas)
def test_relocating_and_undoing_it_leaves_no_difference(image, delta):
    (zygote,) = measure(imagined_snapshot(image, [], delta=delta)).zygotes
    assert zygote.totals["differing_bytes"] == zygote.load["differing_bytes"] == 0


@settings(max_examples=12)
@given(deltas, places)
def test_planted_bytes_come_back_exactly_and_the_parts_add_up(image, delta, fractions):
    planted, page_size = addresses_at(image, fractions), page_size_of(image)
    report = measure(imagined_snapshot(image, planted, delta=delta, page_size=page_size))
    process, totals = report.process(), report.process().totals

    attributed = [
        owner.address - delta + offset
        for owner in (*process.objects, *process.methods)
        for change in owner.changes
        for offset in change.differing_offsets
    ]
    in_objects = image.objects.rows_holding(np.array(sorted(planted))) >= 0
    assert len(set(attributed)) == len(attributed)
    assert set(np.array(sorted(planted))[in_objects]) <= set(attributed) <= planted
    assert len(attributed) + sum(t.differing_bytes for t in process.tables) == len(planted)
    assert totals["dirty_bytes"] == page_size * len({at // page_size for at in planted})
    for metric in totals.keys() - {"dirty_density", *RUNTIME_METRICS}:
        assert sum(part.totals[metric] for part in process.components.values()) == totals[metric]
    for metric in ("dirty_objects", "dirty_object_bytes"):
        assert sum(figures[metric] for figures in process.classes.values()) == totals[metric]
    json.dumps(report.to_json(), allow_nan=False)


@settings(max_examples=2)
@given(deltas, places, places)
def test_a_snapshot_round_trip_gives_the_same_report(image, tmp_path_factory, delta, one, other):
    children = (addresses_at(image, one), addresses_at(image, other))
    snapshot = imagined_snapshot(image, *children, delta=delta, page_size=page_size_of(image))
    path = tmp_path_factory.mktemp("round-trip") / "a.imgsnap"
    save_snapshot(snapshot, path)
    assert measure(load_snapshot(path)).to_json(zygotes=True) == measure(snapshot).to_json(
        zygotes=True
    )
