"""The x86-64 emulator's 16 KiB pages: real processes, with page maps as that kernel gives them."""

import numpy as np
import pytest

from pytest_imgdiag import load_snapshot, measure, save_snapshot
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.capture.heap.reader import add_heap
from pytest_imgdiag.capture.targets.base import ReadBlocks, ReadLines
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.model import TargetInfo
from tests.capture.helpers import capture, pids
from tests.support.mapped_image import mapped_zygote
from tests.support.planted_writes import int_fields, writes

PAGE, PARTS = 16 << 10, 4


class EarlyKernel(LocalTarget):
    """Its page maps stay in 4 KiB units."""

    info = TargetInfo("emulator-5554", PAGE, "6.6.30", abi="x86_64")


class LaterKernel(EarlyKernel):
    """It merges four entries and keeps only these bits, so a swapped page looks absent."""

    kept = pagemap.PRESENT | pagemap.FILE_BACKED | pagemap.EXCLUSIVE

    def __init__(self, has_swapped):
        self._has_swapped = has_swapped
        self._pages_read = set()

    def _serve(self, requests):
        return [self._serve_one(request) for request in requests]

    def _serve_one(self, request):
        folder, _, name = request.path.rpartition("/")
        if isinstance(request, ReadLines) and request.containing == ("VmSwap:",):
            return b"VmSwap:\t%8d kB\n" % (4096 * self._has_swapped)
        if not isinstance(request, ReadBlocks):
            return super()._serve([request])[0]
        blocks = [n for first, count in request.runs for n in range(first, first + count)]
        if name == "mem":
            self._pages_read.update((folder, n * request.block_size // PAGE) for n in blocks)
            return super()._serve([request])[0]
        (parts,) = super()._serve([request._replace(block_size=PARTS * request.block_size)])
        merged = np.bitwise_or.reduce(np.frombuffer(parts, np.uint64).reshape(-1, PARTS), axis=1)
        if self._has_swapped:
            merged[[(folder, n) not in self._pages_read for n in blocks]] = 0
        return (merged & self.kept).tobytes()


@pytest.fixture(scope="module")
def child(test_data, tmp_path_factory):
    """The pid of a child, and the offsets of the objects that it wrote to."""
    image = open_image(test_data / "firmware/16-nuwa-arm64")
    fields = int_fields(image, 0, 10)
    with mapped_zygote(image, tmp_path_factory.mktemp("mapped"), page_size=PAGE) as zygote:
        yield zygote.fork(writes(fields)), {offset for offset, _ in fields.values()}


@pytest.mark.parametrize("has_swapped", [False, True])
def test_every_write_is_found_and_no_page_is_counted(child, has_swapped, tmp_path):
    pid, written = child
    save_snapshot(capture(pids(pid), LaterKernel(has_swapped)), tmp_path / "a.imgsnap")
    report = measure(load_snapshot(tmp_path / "a.imgsnap"))
    (process,) = report.processes
    assert {dirty.image_offset for dirty in process.objects} == written
    assert any("only emulates its page size" in warning for warning in report.warnings)
    for each in (process, *report.zygotes):
        for metric in ("dirty_pages", "private_dirty_pages", "swapped_pages"):
            assert each.totals[metric] is None
            assert "only emulates its page size" in each.unavailable[metric]


def test_a_kernel_with_page_maps_in_small_units_is_refused(child):
    with pytest.raises(MeasurementError, match="keeps its page maps in 4 KiB units"):
        capture(pids(child[0]), EarlyKernel())


def test_a_heap_with_hidden_pages_is_refused(art14, running):
    (process,) = capture(pids(running(art14.workload("idle")).pid)).processes
    with pytest.raises(MeasurementError, match="turn swap off to capture its heap"):
        add_heap(LaterKernel(has_swapped=True), process)
