"""Captures on a kernel that copies each page that is read, simulated over the real runtimes."""

import os
import struct
from pathlib import Path

import pytest

from pytest_imgdiag import load_snapshot, measure
from pytest_imgdiag.art.loading.file_source import plain_name
from pytest_imgdiag.capture.discovery import mapped_headers
from pytest_imgdiag.capture.discovery.header_search import find_headers, image_name, is_image_file
from pytest_imgdiag.capture.discovery.mapped_headers import headers_of_mapped_files
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.capture.targets.procfs import parse_maps
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics.measuring.totals import READ_BEFORE
from pytest_imgdiag.metrics.names import COPY_METRICS, TOTAL_METRICS
from pytest_imgdiag.metrics.to_json import process_json
from tests.capture.helpers import capture, pids
from tests.support.bundled import bundled_snapshot
from tests.support.command import imgdiag, imgdiag_json
from tests.support.copying_reads import build_copying_reads

PAGE = 4096
MARKS = 2


# The marks that a capture leaves must also work where only anonymous pages are copied.
either_kernel = pytest.mark.parametrize("kernel", ["anonymous pages", "all pages"], indirect=True)


@pytest.fixture(scope="module")
def kernel(request, tmp_path_factory):
    """The start of a command line that runs on such a kernel."""
    file_pages = getattr(request, "param", "all pages") == "all pages"
    library = build_copying_reads(tmp_path_factory.mktemp("kernel"), file_pages=file_pages)
    return ["env", f"LD_PRELOAD={library}"]


@pytest.fixture
def family(art14, running):
    """A zygote whose first two children are never selected."""
    zygote = running(art14.zygote("idle", "idle", "ordinary", "text,known"))
    zygote.stop()
    return zygote


def frames(pid):
    """By address, the frame of every anonymous page of a process."""
    found = {}
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as entries:
        for each in parse_maps(Path(f"/proc/{pid}/maps").read_bytes()):
            size = (each.end - each.start) // PAGE * 8
            data = os.pread(entries.fileno(), size, each.start // PAGE * 8)
            for row, (entry,) in enumerate(struct.iter_unpack("Q", data)):
                if entry >> 61 == 0b100:
                    found[each.start + row * PAGE] = entry & (1 << 55) - 1
    return found


def shared(pid, other):
    """The addresses at which two processes have one anonymous page. Page moves do not alter it."""
    return {address for _ in range(2) for address, _ in frames(pid).items() & frames(other).items()}


def flags(*numbers):
    return [f"--pid={pid}" for pid in numbers]


def findings(process):
    """A report's JSON, without what depends on the moment or on other users of the files."""
    document = process_json(process, detail=False)
    totals = {name: process.totals[name] for name in TOTAL_METRICS if name != "private_pages"}
    return totals, document["pages"], *writes(process)


def writes(process):
    document = process_json(process, detail=False)
    return document["objects"], document["methods"]


def saved(kernel, path, *arguments):
    done = imgdiag("capture", *arguments, "-o", path, prefix=kernel)
    assert done.returncode == 0, done.stderr
    return load_snapshot(path)


@either_kernel
def test_the_first_capture_is_exact_and_the_second_counts_no_pages(kernel, family, tmp_path):
    idle, other_idle, *selected = family.children
    truth = measure(capture(pids(*selected))).processes
    dirty = {page.address for process in truth for page in process.pages}
    before = {pid: shared(pid, family.pid) for pid in family.children}
    siblings = shared(idle, other_idle)

    first = measure(saved(kernel, tmp_path / "1.imgsnap", *flags(*selected), "--pause"))
    assert list(map(findings, first.processes)) == list(map(findings, truth))
    assert first.zygotes == []
    assert "this kernel" in first.processes[0].unavailable["runtime_dirty_pages"]
    for pid in family.children:
        assert len(before[pid] - shared(pid, family.pid) - dirty) <= MARKS
    assert shared(idle, other_idle) == siblings

    second = measure(saved(kernel, tmp_path / "2.imgsnap", *flags(*family.children)))
    for process in second.processes:
        assert {process.totals[name] for name in COPY_METRICS} == {None}
        assert process.unavailable["dirty_pages"] == READ_BEFORE
        assert {each.private_dirty_pages for each in process.spaces.values()} == {None}
    for process, true in zip(second.processes[2:], truth, strict=True):
        assert writes(process) == writes(true)


def test_a_page_that_siblings_share_is_read_from_one_of_them(kernel, art14, running, tmp_path):
    zygote = running(art14.zygote("text,known", *["idle"] * 4))
    zygote.stop()
    busy, *idle = zygote.children
    truth = measure(capture(pids(*idle))).processes
    saved(kernel, tmp_path / "1.imgsnap", *flags(busy))
    before = shared(idle[1], idle[-1])
    report = measure(saved(kernel, tmp_path / "2.imgsnap", *flags(*idle)))
    assert shared(idle[1], idle[-1]) == before
    assert list(map(writes, report.processes)) == list(map(writes, truth))


def test_a_child_that_is_forked_after_a_capture_is_exact(kernel, art14, running, tmp_path):
    zygote = running(art14.zygote("text,known"))
    (old,) = zygote.children
    saved(kernel, tmp_path / "1.imgsnap", *flags(old), "--pause")
    new = zygote.fork("ordinary")
    zygote.stop()
    (truth,) = measure(capture(pids(new))).processes
    earlier, later = measure(saved(kernel, tmp_path / "2.imgsnap", *flags(old, new))).processes
    assert earlier.totals["dirty_pages"] is None
    assert findings(later) == findings(truth)


@either_kernel
def test_a_zygote_is_read_whole_only_on_request(kernel, family, tmp_path):
    child = family.children[-1]
    truth = measure(capture(pids(family.pid, child)), "image").processes
    whole = saved(kernel, tmp_path / "1.imgsnap", *flags(family.pid, child))
    assert list(map(findings, measure(whole, "image").processes)) == list(map(findings, truth))
    (again,) = measure(saved(kernel, tmp_path / "2.imgsnap", *flags(family.pid))).processes
    assert again.totals["private_dirty_pages"] is None


def test_a_capture_against_the_image_reads_what_that_needs(kernel, family, tmp_path):
    child = family.children[-1]
    truth = measure(capture(pids(child)), "image").process()
    snapshot = saved(kernel, tmp_path / "1.imgsnap", *flags(child), "--against=image")
    assert findings(measure(snapshot, "image").process()) == findings(truth)


def test_an_app_image_is_found_and_exact(kernel, art14, running, tmp_path):
    process = running(art14.program("-cp", art14.root / "framework/app/workload.jar", "Workload"))
    process.stop()
    (truth,) = measure(capture(pids(process.pid))).process().app_images.values()
    report = measure(saved(kernel, tmp_path / "1.imgsnap", *flags(process.pid)))
    assert list(map(findings, report.process().app_images.values())) == [findings(truth)]


def test_what_was_not_read_is_never_judged(kernel, family, tmp_path):
    path = tmp_path / "1.imgsnap"
    snapshot = saved(kernel, path, *flags(family.children[-1]))
    with pytest.raises(MeasurementError, match="--against image"):
        measure(snapshot, "image")
    (tmp_path / "t.yaml").write_text("version: 1\nzygote:\n  totals: {dirty_objects: 1000000}\n")
    done = imgdiag("check", "--snapshot", path, "--thresholds", tmp_path / "t.yaml")
    assert done.returncode == 3, done.stderr


def test_writes_between_two_captures_are_found(kernel, family, tmp_path):
    child = family.children[0]
    mapped = capture(pids(child)).processes[0].boot_image
    page = next(p for p in range(10, 100) if mapped.shares_with_zygote()[p])
    before = saved(kernel, tmp_path / "1.imgsnap", *flags(child))
    with open(f"/proc/{child}/mem", "r+b", buffering=0) as memory:
        address = int(mapped.page_addresses[page]) + 4
        byte = os.pread(memory.fileno(), 1, address)[0]
        os.pwrite(memory.fileno(), bytes([byte ^ 1]), address)
    after = saved(kernel, tmp_path / "2.imgsnap", *flags(child))
    (process,) = measure(after, before=before).processes
    assert (process.totals["differing_bytes"], process.totals["dirty_pages"]) == (1, None)


def test_doctor_says_what_holds_and_unshares_nothing(kernel, family):
    def check(prefix):
        (target,) = imgdiag_json("doctor", *flags(family.children[-1]), prefix=prefix)["targets"]
        checks = {each["name"]: each["status"] for each in target["checks"]}
        return checks["reads"], checks["smaps"], target["unavailable"].get("dirty_pages")

    before = shared(family.children[0], family.pid)
    assert check([]) == ("ok", "ok", None)
    assert check(kernel) == ("limited", "ok", None)
    assert shared(family.children[0], family.pid) == before
    imgdiag_json("report", *flags(family.children[-1]), prefix=kernel)
    assert check(kernel) == ("limited", "ok", READ_BEFORE)


def test_what_would_unshare_everything_is_refused(kernel, family, tmp_path):
    before = shared(family.children[0], family.pid)
    command = ["capture", *flags(family.children[0]), "-o", tmp_path / "f.imgsnap"]
    blind = ["setpriv", "--bounding-set=-sys_admin", *kernel]
    for done in (imgdiag(*command, "--heap", prefix=kernel), imgdiag(*command, prefix=blind)):
        assert (done.returncode, "copies each page" in done.stderr) == (3, True)
    assert shared(family.children[0], family.pid) == before


@pytest.mark.parametrize("image", ["", "lz4"])
def test_the_files_tell_where_the_headers_are(art, image):
    def places(find):
        headers, faults = find(LocalTarget(), process.pid, mappings)
        return [(each.address, each.mapping, each.header.fields) for each in headers], faults

    with art.workload("idle", image=image) as process:
        mappings = parse_maps(Path(f"/proc/{process.pid}/maps").read_bytes())
        assert places(headers_of_mapped_files) == places(find_headers)


def test_a_phones_maps_tell_where_each_image_lies(test_data):
    """The files are not at hand, so any header stands in for theirs."""
    header = bundled_snapshot().processes[0].boot_image.image.components[0].header
    for path in (test_data / "samples/maps").iterdir():
        mappings = parse_maps(path.read_bytes())
        files = {each.name: each for each in mappings if is_image_file(each)}
        assert files
        for name, file in files.items():
            found = mapped_headers._placed(header, file, mappings)
            own = [m for m in mappings if plain_name(image_name(m) or "") == plain_name(name)]
            assert found.address == min(m.start for m in own if m.permissions == "rw-p")
