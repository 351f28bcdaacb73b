"""The snapshots of each released format. They also supply a real image without the shared data."""

import mmap
from pathlib import Path

import pytest

from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.snapshot.archive import FORMAT_VERSION
from pytest_imgdiag.snapshot.file import load_snapshot
from tests.capture.helpers import capture, pids, private_dirty
from tests.capture.puppet import puppet

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_format_still_opens(version):
    report = measure(load_snapshot(FIXTURES / f"format-{version}.imgsnap")).to_json()
    (process,) = report["processes"]
    assert (process["name"], process["against"]) == ("known", "zygote")
    changes = {c["field"]: c["after"] for each in process["objects"] for c in each["changes"]}
    assert (changes["fixture.Counters.hits"], changes["fixture.Mutable.i"]) == (1001, -11)


@pytest.mark.skipif(mmap.PAGESIZE != 4096, reason="the image is aligned for pages of 4 KiB")
def test_a_real_child_of_a_process_that_maps_the_image(tmp_path):
    image = load_snapshot(FIXTURES / "format-1.imgsnap").processes[0].boot_image.image
    with puppet() as zygote:
        for part in image.components:
            (tmp_path / part.name).write_bytes(part.file)
            zygote.call("map_file", part.begin, part.header.image_size, str(tmp_path / part.name))
        written, restored = image.begin + 3 * 4096, image.begin + 7 * 4096
        child = zygote.fork(f"write({written}, b'dirt'), write({restored}, read({restored}, 4))")
        (process,) = capture(pids(child)).processes
    mapped = process.boot_image
    assert (process.zygote.pid, mapped.image.id) == (zygote.pid, image.id)
    assert private_dirty(mapped).nonzero()[0].tolist() == [3, 7]
    assert mapped.content[0, :4].tobytes() == b"dirt"
