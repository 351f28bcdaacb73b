"""States that cannot be had on demand, made by editing recordings of real processes."""

import json
import re
import struct
from dataclasses import replace

import numpy as np
import pytest

from pytest_imgdiag.capture import waiting
from pytest_imgdiag.capture.capturer import Capturer
from pytest_imgdiag.capture.targets.base import Fault, ReadBlocks, ReadFailure
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.selection import Selection
from tests.capture.helpers import all_pages, capture, pids, private_dirty
from tests.support.recordings import FORKED, PAGE, RecordedTarget, recorded_snapshot, stat_line

DENIED = ReadFailure(Fault.DENIED, "maps")
ALL = Selection(all_processes=True)


class Target(RecordedTarget):
    """A recording that can change while it is read."""

    def __init__(self, test_data, scenario="recordings-14/b-zygote"):
        super().__init__(test_data, scenario)
        self.changes = {}

    def path(self, role, name):
        return f"/proc/{self.pids[role]}/{name}"

    def entries(self, role):
        """The page map of boot.art, to edit."""
        return np.frombuffer(
            next(iter(self.blocks[self.path(role, "pagemap")].values())), np.uint64
        )

    def memory(self, role):
        return next(iter(self.blocks[self.path(role, "mem")].values()))

    def compact_memory(self):
        for role in self.pids:
            entries = self.entries(role)
            entries[pagemap.is_present(entries)] += np.uint64(1 << 40)

    def after_content(self, role, change):
        self.changes[self.path(role, "mem")] = change

    def serve(self, request):
        result = super().serve(request)
        if isinstance(request, ReadBlocks) and request.block_size == PAGE:
            self.changes.pop(request.path, lambda: None)()
        return result

    def add(self, other):
        self.files |= other.files
        self.blocks |= other.blocks

    def traffic(self):
        results = [result for batch in self.log for _, result in batch]
        return len(self.log), sum(len(result) for result in results if isinstance(result, bytes))


@pytest.fixture
def target(test_data):
    return Target(test_data)


def recorded_pages(target, role, mapped):
    files = (target.folder / role / f"{part.name}.mem" for part in mapped.image.components)
    return np.frombuffer(b"".join(file.read_bytes() for file in files), np.uint8).reshape(-1, PAGE)


@pytest.mark.parametrize("release", [10, 14])
def test_every_recording_is_captured_byte_for_byte(release, test_data):
    scenarios = sorted(test_data.glob(f"recordings-{release}/*/scenario.json"))
    assert len(scenarios) > 10
    for file in scenarios:
        scenario = str(file.parent.relative_to(test_data))
        target = Target(test_data, scenario)
        for process in recorded_snapshot(test_data, scenario).processes:
            images = [(process.name, each) for each in (process.boot_image, *process.app_images)]
            images += [("zygote", process.zygote.boot_image)] if process.zygote else []
            for role, mapped in images:
                assert np.array_equal(all_pages(mapped), recorded_pages(target, role, mapped))
                assert mapped.image.warnings == []


def test_all_page_maps_are_read_before_any_page(target):
    capture(target.selection, target)
    blocks = [r for batch in target.log for r, _ in batch if isinstance(r, ReadBlocks)]
    blocks = [request for request in blocks if request.path.startswith("/proc/")]
    first_page = next(row for row, request in enumerate(blocks) if request.block_size == PAGE)
    whole = {r.path for r in blocks[:first_page] if sum(count for _, count in r.runs) == 810}
    assert whole == {target.path(role, "pagemap") for role in target.pids}


@pytest.mark.parametrize("scenario", ["b-zygote", "c-lz4-zygote"])
@pytest.mark.parametrize("further", ["child1", "child2"])
def test_the_cost_of_a_further_child(scenario, further, test_data):
    costs = []
    for roles in (["child3"], ["child3", further]):
        target = Target(test_data, f"recordings-14/{scenario}")
        capture(pids(*map(target.pids.get, roles)), target, other_spaces=False)
        costs.append(target.traffic())
    expected = json.loads((target.folder / "expected.json").read_text())[further]
    dirty_bytes = PAGE * sum(component["dirty_pages"] for component in expected.values())
    assert costs[1][0] == costs[0][0]
    assert costs[1][1] - costs[0][1] < 1.5 * dirty_bytes + 810 * 8


def test_images_are_kept_between_captures(target):
    capturer = Capturer(target)
    first, second = (capturer.capture(target.selection).processes[0] for _ in range(2))
    assert first.boot_image.table is second.boot_image.table


def test_progress_ends_at_its_total(target):
    calls = []
    capture(target.selection, target, progress=lambda *call: calls.append(call))
    assert calls == [(1, 4), (4, 4)]


def test_all_takes_the_children_of_every_zygote(target, test_data):
    other = Target(test_data, "recordings-14/c-lz4-zygote")
    target.add(other)
    target.add(Target(test_data, "recordings-14/a-plain"))
    target.files[target.path("child3", "cmdline")] = b"webview_zygote\0\0"
    target.files["/proc/9/stat"] = stat_line(9, target.pids["zygote"])
    target.files["/proc/9/maps"] = b"7f0000000000-7f0000001000 r-xp 00000000 fe:00 1 /bin/sh\n"
    snapshot = capture(ALL, target)
    expected = {target.pids[role]: target.pids["zygote"] for role in ("child1", "child2")}
    expected |= {other.pids[f"child{n}"]: other.pids["zygote"] for n in (1, 2, 3)}
    assert {process.pid: process.zygote.pid for process in snapshot.processes} == expected
    assert snapshot.gone == []


def test_all_without_a_zygote_is_an_error(test_data):
    with pytest.raises(MeasurementError, match="found no child of a zygote"):
        capture(ALL, Target(test_data, "recordings-14/a-plain"))


def test_names(target):
    target.files[target.path("child1", "cmdline")] = b"com.app[1]:ui $(x)\0arg"

    def named(*names):
        return [process.pid for process in capture(Selection(names=names), target).processes]

    assert named("com.app[1]*") == [target.pids["child1"]]
    assert named("dalvikvm") == [target.pids["child2"], target.pids["child3"]]
    with pytest.raises(MeasurementError, match=r"found no ART process named com\.app\?"):
        named("dalvikvm", "com.app?1]*")


def test_a_reused_pid_is_gone(target):
    pid = target.pids["child2"]
    reused = {
        f"/proc/{pid}/stat": stat_line(pid, target.pids["zygote"], flags=FORKED, start_time=9)
    }
    target.after_content("child2", lambda: target.files.update(reused))
    snapshot = capture(ALL, target)
    assert len(snapshot.processes) == 2
    assert [(g.pid, g.reason) for g in snapshot.gone] == [
        (pid, "has exited, and its pid was reused")
    ]


def test_a_short_read_of_a_running_process_fails_the_sweep(target):
    target.blocks[target.path("child2", "mem")].clear()
    with pytest.raises(MeasurementError, match="is running but cannot be read: short read"):
        capture(ALL, target)


def test_an_unreadable_child_is_listed_as_gone(target):
    target.files[target.path("child2", "maps")] = DENIED
    (gone,) = capture(ALL, target).gone
    assert (gone.pid, "permission denied" in gone.reason) == (target.pids["child2"], True)


@pytest.mark.parametrize("sweep", [False, True])
def test_an_unreadable_zygote_is_never_a_change_of_reference(target, sweep):
    target.files[target.path("zygote", "maps")] = DENIED
    with pytest.raises(MeasurementError, match=r"against its zygote: .* permission denied"):
        capture(ALL if sweep else target.selection, target)


def test_a_zygote_that_exits_in_mid_read(target):
    target.after_content("zygote", lambda: target.files.pop(target.path("zygote", "stat")))
    with pytest.raises(MeasurementError, match=r"against its zygote: .* has exited"):
        capture(ALL, target)


def test_an_unreadable_shell_above_a_lone_process(test_data):
    target = Target(test_data, "recordings-14/a-plain")
    target.files[target.path("main", "stat")] = stat_line(target.pids["main"], 9)
    target.files |= {"/proc/9/stat": stat_line(9, 0, stack=0), "/proc/9/maps": DENIED}
    (process,) = capture(target.selection, target).processes
    assert (process.zygote, process.warnings) == (None, [])


def shared_page(target):
    return int(np.flatnonzero(target.entries("child1") == target.entries("zygote"))[5])


def test_a_zygotes_page_that_changes_frame_is_read_again(target):
    page = shared_page(target)

    def write():
        target.memory("zygote")[page * PAGE] ^= 1
        target.entries("zygote")[page] += np.uint64(1)

    target.after_content("zygote", write)
    (child,) = capture(pids(target.pids["child1"]), target).processes
    assert all_pages(child.zygote.boot_image)[page, 0] == target.memory("zygote")[page * PAGE]
    assert all_pages(child.boot_image)[page, 0] == target.memory("child1")[page * PAGE]


@pytest.mark.parametrize("moments", [["zygote"], ["zygote", "child1"], ["zygote", "child3"]])
def test_shared_pages_that_the_kernel_moves_are_neither_dirty_nor_kept(target, moments):
    def figures():
        snapshot = capture(target.selection, target)
        kept = [process.boot_image.pages.tolist() for process in snapshot.processes]
        return kept, [process.totals for process in measure(snapshot).processes]

    expected = figures()
    for role in moments:
        target.after_content(role, target.compact_memory)
    assert figures() == expected


@pytest.mark.parametrize(("zygote_slot", "is_read"), [(7, False), (8, True), (None, True)])
def test_a_swapped_page_is_read_unless_it_shares_the_zygotes_slot(target, zygote_slot, is_read):
    page = shared_page(target)
    target.entries("child1")[page] = pagemap.SWAPPED | np.uint64(7)
    if zygote_slot:
        target.entries("zygote")[page] = pagemap.SWAPPED | np.uint64(zygote_slot)

    def swap_in():
        target.entries("child1")[page] = pagemap.PRESENT | np.uint64(99)

    target.after_content("child1", swap_in)
    mapped = capture(pids(target.pids["child1"]), target).processes[0].boot_image
    assert (page in mapped.pages) == is_read
    assert pagemap.is_swapped(mapped.pagemap)[page]


@pytest.mark.parametrize("has_kpagecount", [True, False])
def test_before_linux_4_2(target, has_kpagecount, test_data):
    expected = recorded_snapshot(test_data, "recordings-14/b-zygote").processes[1].boot_image
    target.info = replace(target.info, kernel="3.18.71-g1234")
    counts = {}
    for name, content in zip(
        target.scenario["mappings"],
        target.blocks[target.path("child2", "pagemap")].values(),
        strict=True,
    ):
        entries = np.frombuffer(content, np.uint64)
        recorded = np.fromfile(target.folder / f"child2/{name}.kpagecount", np.uint64)
        for frame, count in zip(
            (entries & pagemap.LOCATION).tolist(), recorded.tolist(), strict=True
        ):
            counts[8 * frame] = struct.pack("<Q", count)
        entries |= pagemap.EXCLUSIVE
    if has_kpagecount:
        target.blocks["/proc/kpagecount"] = counts
    mapped = capture(pids(target.pids["child2"]), target).processes[0].boot_image
    assert mapped.knows_exclusive == has_kpagecount
    if has_kpagecount:
        assert np.array_equal(private_dirty(mapped), private_dirty(expected))


def test_huge_pages_give_no_count_of_private_pages(test_data):
    def private_pages():
        report = measure(capture(pids(target.pids["child1"], target.pids["child2"]), target))
        return [process.totals["private_dirty_pages"] for process in report.processes]

    target = Target(test_data, "recordings-14/b-zygote-norelocate")
    first, second = private_pages()
    assert min(first, second) > 0
    target.entries("child1")[:512] = np.arange(1024, 1536, dtype=np.uint64) | pagemap.PRESENT
    assert private_pages() == [None, second]


def test_pages_that_never_settle(target, monkeypatch):
    monkeypatch.setattr(waiting, "SETTLE_TIMEOUT_SECONDS", 0.05)

    def dirty_or_clean(seconds):
        target.entries("child1")[page] ^= np.uint64(1)

    page = shared_page(target)
    monkeypatch.setattr(waiting.time, "sleep", dirty_or_clean)
    with pytest.raises(MeasurementError, match="did not hold still"):
        capture(target.selection, target, settle=True)


@pytest.mark.parametrize(
    "library", [b"", b"7e0000000000-7e0000001000 r-xp 00000000 fe:00 5 /libapp.so\n"]
)
def test_whole_maps_are_fetched_only_for_an_unexplained_pointer(target, library, test_data):
    mapped = recorded_snapshot(test_data, "recordings-14/b-zygote").processes[0].boot_image
    slot = int(mapped.image.methods[0]) + mapped.image.method_layout["data_"] - mapped.image.begin
    if library:
        struct.pack_into("<Q", target.memory("child1"), slot, 0xB4007E0000000010)
    target.entries("child1")[slot // PAGE] += np.uint64(1)
    target.files[target.path("child1", "maps")] += (
        library + b"7e0000001000-7e0000002000 r-xp 00000000 fe:00 6 /libother.so\n"
    )
    (child,) = capture(pids(target.pids["child1"]), target).processes
    names = {mapping.name for mapping in child.mappings}
    assert names == {"/memfd:jit-cache", *(["/libapp.so", "/libother.so"] if library else [])}
    assert {"libart.so", "boot.oat", "core-oj.jar"} <= {
        mapping.name.rpartition("/")[2] for mapping in child.zygote.mappings
    }


@pytest.mark.parametrize(
    "style",
    ["[anon:dalvik-/system/framework/{}]", "/dev/ashmem/dalvik-/system/framework/{} (deleted)"],
)
def test_compressed_images_as_devices_name_them(style, test_data):
    target = Target(test_data, "recordings-14/c-lz4-zygote")
    inode = 0 if style.startswith("[") else 77
    named = "".join(
        f"{at['start']:08x}-{at['start'] + at['size']:08x} rw-p 00000000 00:00 "
        f"{inode} {style.format(name)}\n"
        for name, at in target.scenario["mappings"].items()
    )
    starts = tuple(b"%x-" % at["start"] for at in target.scenario["mappings"].values())
    for role in target.pids:
        lines = target.files[target.path(role, "maps")].splitlines(keepends=True)
        lines = [x for x in lines if not x.startswith(starts)] + named.encode().splitlines(
            keepends=True
        )
        target.files[target.path(role, "maps")] = b"".join(
            sorted(lines, key=lambda x: (x.index(b"-"), x))
        )
    for process in capture(target.selection, target).processes:
        mapped = process.boot_image
        assert np.array_equal(all_pages(mapped), recorded_pages(target, process.name, mapped))
        assert (len(mapped.pages) < 40, mapped.image.warnings) == (True, [])


@pytest.mark.parametrize("fault", ["missing", "damaged", "header", "unmapped"])
def test_an_app_image_that_cannot_be_read_is_a_warning(fault, test_data):
    target = Target(test_data, "recordings-14/i-app-image")
    memory = target.blocks[target.path("main", "mem")][
        target.scenario["mappings"]["workload.art"]["start"]
    ]
    if fault == "header":
        memory[8:100] = bytes(92)
    elif fault == "unmapped":
        del memory[PAGE:]
    else:
        path = "/opt/host-art/framework/app/oat/x86_64/workload.art"
        target.files[path] = None if fault == "missing" else target.read_build_file(path)[:5000]
    (process,) = capture(target.selection, target).processes
    assert process.app_images == []
    (warning,) = process.warnings
    assert warning.startswith("an app image was left out")
    assert "workload.art" in warning


@pytest.mark.parametrize(
    "mapping",
    [
        b"00004000 fe:00 77 /data/app/a/base.x86_64.sdm",
        b"00000000 00:00 0 [anon:dalvik-/data/app/a/base.x86_64.sdm!/primary.art]",
    ],
    ids=["mapped", "inflated"],
)
def test_an_app_image_in_an_sdm_archive_is_left_out_as_such(mapping, test_data):
    target = Target(test_data, "recordings-14/i-app-image")
    maps = target.path("main", "maps")
    edited = re.sub(rb"rw-p 00000000 .*workload\.art", b"rw-p " + mapping, target.files[maps])
    target.files[maps] = re.sub(rb"/\S+workload\.art", b"/data/app/a/base.x86_64.sdm", edited)
    (process,) = capture(target.selection, target).processes
    (warning,) = process.warnings
    assert "lies in the .sdm archive" in warning
    assert capture(target.selection, target, app_images=False).processes[0].warnings == []


def test_a_missing_app_image_is_not_sought_beside_the_boot_image(test_data):
    target = Target(test_data, "recordings-14/i-app-image")
    target.files["/opt/host-art/framework/app/oat/x86_64/workload.art"] = None
    target.build_files_under = lambda folder: pytest.fail(f"{folder} was listed")
    assert capture(target.selection, target).processes[0].app_images == []


def test_pages_that_move_between_paused_groups_stay_shared(target, monkeypatch):
    def dirty_pages(snapshot):
        return [process.totals["dirty_pages"] for process in measure(snapshot).processes]

    expected = dirty_pages(capture(target.selection, target))
    monkeypatch.setattr("pytest_imgdiag.capture.capturer.MAX_PAUSED_PROCESSES", 1)
    calls = []

    def after_the_zygote(done, total):
        calls.append((done, total))
        if done == 1:
            target.compact_memory()

    snapshot = capture(target.selection, target, pause=True, progress=after_the_zygote)
    assert dirty_pages(snapshot) == expected
    assert calls == [(1, 4), (2, 4), (3, 4), (4, 4)]
