"""Measure, write the list, rebuild the image with the real dex2oat, and measure again."""

import os
import time
from dataclasses import dataclass
from itertools import pairwise

import pytest

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.packing.bins import Bins
from tests.support.command import imgdiag, imgdiag_json

CHILDREN = ("idle", "ordinary", "text,known")
# Long enough for the daemons to start, and well before their first timer.
AGE_SECONDS = 0.3


@dataclass
class Round:
    snapshot: object
    summary: dict
    image: object

    @property
    def pages(self):
        return self.summary["dirty_pages"]

    @property
    def paths(self):
        return {entry["path"] for entry in self.summary["entries"]}


@pytest.fixture(scope="module", autouse=True)
def _needs_frame_numbers():
    if os.geteuid() != 0:
        pytest.skip("dirty pages against a zygote need root")


def measure(art, children, folder, *options, image=""):
    """Capture the children and write their list, as ``folder/list``."""
    folder.mkdir(exist_ok=True)
    snapshot = folder / "children.imgsnap"
    # The first child of ART 10 has up to seven more pages by chance, so it is not measured.
    unmeasured = ["idle"] if art.release == 10 else []
    with art.zygote(*unmeasured, *children, image=image) as zygote:
        time.sleep(AGE_SECONDS)
        zygote.stop()
        pids = [f"--pid={pid}" for pid in zygote.children[len(unmeasured) :]]
        done = imgdiag("capture", *pids, "-o", snapshot)
        assert done.returncode == 0, done.stderr
    options = (*options, "--base-image", art.image) if image else options
    summary = imgdiag_json("dirty-list", "--snapshot", snapshot, "-o", folder / "list", *options)
    return Round(snapshot, summary, image)


def rebuild(art, children, dirty_list, folder):
    art.run("make-boot-image", folder / "image", f"--dirty-image-objects={dirty_list}")
    return measure(art, children, folder, image=folder / "image")


def assert_predicted(before, after):
    predicted = before.summary["predicted_dirty_pages"]
    assert predicted["low"] <= after.pages <= predicted["high"]
    assert predicted["high"] - predicted["low"] <= before.pages / 3


def loop(art, folder):
    rounds = [measure(art, CHILDREN, folder / "0")]
    for number in (1, 2):
        rounds.append(rebuild(art, CHILDREN, rounds[-1].summary["file"], folder / str(number)))
    return rounds


@pytest.fixture(scope="module")
def loop14(art14, tmp_path_factory):
    return loop(art14, tmp_path_factory.mktemp("loop14"))


@pytest.fixture(scope="module")
def loop10(art10, tmp_path_factory):
    return loop(art10, tmp_path_factory.mktemp("loop10"))


@pytest.fixture(params=["loop14", "loop10"])
def rounds(request):
    return request.getfixturevalue(request.param)


def test_the_sum_falls_into_the_predicted_range(rounds):
    start, first, second = rounds
    assert first.pages < start.pages
    assert_predicted(start, first)
    assert_predicted(first, second)


def test_the_second_list_loses_nothing(rounds):
    start, first, second = rounds
    assert first.paths >= start.paths
    # Equal runs differ by up to a page a process.
    assert second.pages <= first.pages + len(CHILDREN)
    assert second.pages < start.pages


def test_dex2oat_moves_every_listed_object_and_no_other(art14, art10, loop14, loop10):
    for art, rounds in ((art14, loop14), (art10, loop10)):
        for listed, rebuilt in pairwise(rounds):
            bins = Bins(ImagePaths(open_image(rebuilt.image, art.root)))
            moved = bins.image.objects.addresses[bins.is_listed].tolist()
            assert set(map(bins.paths.path, moved)) == listed.paths


def test_art_14_ends_with_no_more_than_upstreams_mended_list(art14, loop14, test_data, tmp_path):
    mended = test_data / "recordings-14/f-listed-offsets/dirty-image-objects"
    upstream = rebuild(art14, CHILDREN, mended, tmp_path)
    assert loop14[1].pages <= upstream.pages
    assert loop14[2].pages <= upstream.pages


def test_suspects_give_back_false_dirty_pages(art14, loop14, tmp_path):
    start, without, _ = loop14
    summary = imgdiag_json(
        "dirty-list", "--snapshot", start.snapshot, "--add-suspects", "-o", tmp_path / "list"
    )
    rebuilt = rebuild(art14, CHILDREN, tmp_path / "list", tmp_path)
    assert rebuilt.pages < without.pages
    assert_predicted(Round(start.snapshot, summary, ""), rebuilt)
    # They change no byte, and are no longer on a false-dirty page: only the image remembers them.
    assert "kept" in {entry["reason"] for entry in rebuilt.summary["entries"]}


@pytest.mark.parametrize(
    ("runtime", "children"),
    [("art14", ["text,known,regress"]), ("art14", ["reflect", "threads"]), ("art10", ["slots"])],
)
def test_the_range_holds_for_other_workloads(request, runtime, children, tmp_path):
    art = request.getfixturevalue(runtime)
    start = measure(art, children, tmp_path / "0")
    rebuilt = rebuild(art, children, start.summary["file"], tmp_path / "1")
    assert rebuilt.pages < start.pages
    assert_predicted(start, rebuilt)
