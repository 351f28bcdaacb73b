"""Real zygotes, whose children write to classes in the boot image and out of it."""

import json
from dataclasses import replace
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import pytest_imgdiag
from pytest_imgdiag import load_snapshot, measure, save_snapshot
from pytest_imgdiag.advice.actions import ActionKind
from pytest_imgdiag.advice.worth import advise
from pytest_imgdiag.capture.spaces import reader
from pytest_imgdiag.capture.targets.base import Fault, ReadBlocks, ReadFailure
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.model import Conditions
from pytest_imgdiag.snapshot.selection import Selection
from pytest_imgdiag.tools.doctor.spaces import check_spaces
from tests.capture.helpers import capture, pids
from tests.metrics.test_columns import plain_sums
from tests.support.command import imgdiag_json
from tests.support.planted_spaces import WRITES, named_writes
from tests.support.smaps import read_smaps

SCHEMA = json.loads(
    (Path(pytest_imgdiag.__file__).parent / "schemas/report.schema.json").read_text()
)
THREE = ("boot_image", "zygote_heap", "linear_alloc")


def private_dirty_pages(pid):
    return sum(entry.private_dirty_bytes for entry in read_smaps(Path(f"/proc/{pid}"))) // 4096


def test_every_planted_write_is_named(planted):
    assert named_writes(planted.report.process("Write")) >= WRITES
    assert not WRITES & named_writes(planted.report.process("Nothing"))


@pytest.mark.parametrize("zygote", ["in_heap", "in_heap_of_10"])
def test_a_compiled_method_is_named_in_linear_alloc(zygote, request):
    process = request.getfixturevalue(zygote).report.process("Jit")
    (hot,) = (m for m in process.runtime.methods if m.name == "int plant.State.hot(int)")
    assert (hot.component, hot.holder.jar) == ("linear_alloc", "plant.jar")
    assert hot.changes[-1].cause == "jit"
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        memory.seek(hot.address + hot.changes[-1].offset)
        assert hex(int.from_bytes(memory.read(8), "little")) == hot.changes[-1].after


def test_the_spaces_add_up_to_the_kernels_count(planted):
    for process in [*planted.report.processes, *planted.report.zygotes]:
        own = sum(space.private_dirty_pages for space in process.spaces.values())
        assert own == private_dirty_pages(process.pid)
        assert {"native_heap", "libraries", "stacks"} <= process.spaces.keys()
        pages = sum(process.spaces[name].dirty_pages for name in THREE)
        assert process.totals["runtime_dirty_pages"] == pages
        assert process.totals["dirty_pages"] == process.spaces["boot_image"].dirty_pages


def test_a_large_sweep_reads_only_the_kernels_sums(in_heap, monkeypatch):
    monkeypatch.setattr(reader, "MAX_SPLIT_PROCESSES", 2)
    for process in measure(capture(Selection(children_of=(in_heap.zygote.pid,)))).processes:
        assert list(process.spaces) == [*THREE, "other"]
        own = sum(space.private_dirty_pages for space in process.spaces.values())
        assert own == private_dirty_pages(process.pid)


def test_a_write_costs_the_same_pages_in_the_image_and_out_of_it(planted):
    spread, nothing = (planted.report.process(n).totals for n in ("Spread", "Nothing"))
    assert abs(spread["runtime_dirty_pages"] - nothing["runtime_dirty_pages"] - 22) <= 3


def test_pages_that_were_only_read_are_not_dirty(in_heap):
    written = {page.page for page in in_heap.report.process("Spread").runtime.pages}
    written -= {page.page for page in in_heap.report.process("Nothing").runtime.pages}
    assert len(written) >= 21
    assert len(written & {page.page for page in in_heap.report.process("Read").runtime.pages}) <= 1


def test_the_heaps_dirty_pages_are_those_of_a_plain_reading(planted):
    for process in planted.snapshot.processes:
        table = process.zygote_spaces.table
        expected = set()
        for address in table.live_addresses.tolist():
            own, zygotes = (_entry(pid, address) for pid in (process.pid, planted.zygote.pid))
            if own >> 63 and (own ^ zygotes) % 2**55 and not _is_zero_page(own % 2**55):
                expected.add(address)
        pages = planted.report.process(process.pid).runtime.pages
        assert {page.address for page in pages if page.component in THREE} == expected


def _entry(pid, address):
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as file:
        file.seek(address // 4096 * 8)
        return int.from_bytes(file.read(8), "little")


def _is_zero_page(frame):
    with open("/proc/kpageflags", "rb", buffering=0) as file:
        file.seek(frame * 8)
        return int.from_bytes(file.read(8), "little") >> 24 & 1


def test_the_boot_images_rows_and_paths_are_the_same_in_both_views(in_image):
    for process in in_image.report.processes:
        runtime = process.runtime
        assert runtime.objects[: len(process.objects)] == process.objects
        catalog = in_image.report.zygote_images[runtime.image].catalog
        assert all(catalog.paths.path(dirty.address) == dirty.path for dirty in process.objects)
        for name, figures in runtime.fields.items():
            plain = plain_sums(runtime, runtime.writes_by_field[name])
            assert plain == {metric: figures[metric] for metric in plain}
        sizes = runtime.changes.sums_of_objects(["dirty_object_bytes"])
        assert sizes == [{"dirty_object_bytes": dirty.size} for dirty in runtime.objects]


def test_an_idle_child_has_hardly_a_write_of_its_own_in_the_heap(planted):
    objects = planted.report.process("Nothing").runtime.objects
    own = {o.path or o.class_name for o in objects if o.component in THREE and not o.runtime_owned}
    assert own <= {"Workload", "java.lang.String"}


def test_a_snapshot_and_a_json_report_keep_everything(in_heap, tmp_path):
    save_snapshot(in_heap.snapshot, tmp_path / "a.imgsnap")
    document = in_heap.report.to_json()
    assert json.loads(render("json", [measure(load_snapshot(tmp_path / "a.imgsnap"))])) == document
    jsonschema.validate(document, SCHEMA)
    assert report_from_json(document, "a.json").to_json() == document
    (write,) = (each for each in document["processes"] if each["name"] == "Write")
    assert "plant.State.WRITTEN" in write["spaces"]["zygote_heap"]["holders"]
    assert "plant.Late" in write["spaces"]["linear_alloc"]["holders"]


def test_no_report_quotes_a_string_of_the_zygotes_heap(in_heap, tmp_path):
    process = next(each for each in in_heap.snapshot.processes if each.name == "Write")
    image = in_heap.report.zygote_images[in_heap.report.process("Write").runtime.image].catalog
    state, key = map(image.paths.resolve, ("plant.State", "plant.State.MAP.table[2].key"))
    (last,) = (f for f in image.image.classes.static_fields(state) if f.name == "last")
    mapped = replace(process.zygote_spaces, held=process.zygote_spaces.content.copy())
    (page,) = mapped.table.pages_at(np.array([state + last.offset]))
    mapped.content.view("<u4")[
        mapped.pages.searchsorted(page), (state + last.offset) % 4096 // 4
    ] = key
    report = measure(replace(in_heap.snapshot, processes=[replace(process, zygote_spaces=mapped)]))
    ((_, change),) = report.process().runtime.writes_by_field["plant.State.last"]
    assert change.after_note == "java.lang.String at plant.State.MAP.table[2].key"


def test_without_frame_numbers_the_writes_are_named_and_no_page_is_counted(in_heap):
    class Unprivileged(LocalTarget):
        def read(self, requests):
            return [
                (np.frombuffer(result, np.uint64) & ~pagemap.LOCATION).tobytes()
                if request.path.endswith("pagemap")
                else result
                for request, result in zip(requests, super().read(requests), strict=True)
            ]

    exact = in_heap.report.process("Write")
    process = measure(capture(pids(exact.pid), Unprivileged())).process()
    assert named_writes(process) >= WRITES
    assert process.totals["runtime_dirty_pages"] is None
    assert "CAP_SYS_ADMIN" in process.unavailable["runtime_dirty_pages"]
    for name in THREE:
        assert process.spaces[name][:2] == (None, exact.spaces[name].private_dirty_pages)


@pytest.mark.parametrize("who", ["child", "zygote"])
def test_a_space_that_cannot_be_read_costs_nothing_else(in_heap, who):
    exact = in_heap.report.process("Write")
    pid = exact.pid if who == "child" else in_heap.zygote.pid
    first, end = (
        at // 4096 for at in in_heap.snapshot.processes[0].zygote_spaces.table.bounds.zygote_space
    )

    def is_refused(request):
        is_memory = isinstance(request, ReadBlocks) and request.path == f"/proc/{pid}/mem"
        return is_memory and any(first <= at < end for at, _ in request.runs)

    class Failing(LocalTarget):
        def read(self, requests):
            return [
                ReadFailure(Fault.SHORT, "unmapped") if is_refused(request) else result
                for request, result in zip(requests, super().read(requests), strict=True)
            ]

    process = measure(capture(pids(exact.pid), Failing())).process()
    assert process.totals == exact.totals | {
        "runtime_dirty_pages": None,
        "runtime_dirty_bytes": None,
    }
    assert process.spaces["zygote_heap"] == (None, None, process.unavailable["runtime_dirty_pages"])
    assert process.runtime is None


def test_a_pause_in_groups_gives_the_same_figures(in_heap, monkeypatch):
    monkeypatch.setattr("pytest_imgdiag.capture.capturer.MAX_PAUSED_PROCESSES", 2)
    report = measure(capture(Selection(children_of=(in_heap.zygote.pid,)), pause=True))
    assert [p.spaces for p in report.processes] == [p.spaces for p in in_heap.report.processes]


def test_the_devices_total_has_each_zygote_once(in_heap):
    report = in_heap.report
    children = sum(process.totals["runtime_dirty_pages"] for process in report.processes)
    expected = children + report.zygotes[0].totals["runtime_dirty_pages"]
    everyone = measure(capture(pids(in_heap.zygote.pid, *in_heap.zygote.children)))
    for each in (report, everyone):
        assert each.to_json()["device_wide"]["pages_with_zygotes"] == expected


def test_the_doctor_adds_the_spaces_up(in_heap):
    (check,) = check_spaces(in_heap.snapshot, in_heap.report)
    assert check.status == "ok"
    first, *others = in_heap.snapshot.processes
    wrong = replace(first, private_dirty_pages=first.private_dirty_pages - 1)
    for is_paused, status in ((True, "failed"), (False, "limited")):
        conditions = Conditions(paused=is_paused)
        snapshot = replace(in_heap.snapshot, processes=[wrong, *others], conditions=conditions)
        assert [check.status for check in check_spaces(snapshot, in_heap.report)] == [status]
    (target,) = imgdiag_json("doctor", "--pid", first.pid)["targets"]
    assert {check["name"]: check["status"] for check in target["checks"]}["spaces"] == "ok"
    assert "runtime_dirty_pages" in target["measurable"]


def test_advice_covers_the_zygotes_heap(in_heap):
    advice = advise([in_heap.report])
    saved = {action.holder.name: action.saved_bytes for action in advice.actions}
    assert saved["plant.State.BIG"] >= 14 * 4096
    assert advice.not_preloaded["plant.Late"] == "is not on the boot class path"
    assert not [line for line in advice.lines(ActionKind.COMPILE) if "plant/" in line]
    assert not [name for name in saved if name.startswith("java.lang.System.out")]


def test_advice_to_preload_allows_for_the_objects_that_the_zygote_would_make(in_image):
    advice = advise([in_image.report])
    # Late's initialiser makes no object, and Cache's makes a map.
    allowed = {action.holder.name: action.zygote_heap_bytes for action in advice.actions}
    assert (allowed["plant.Late"], allowed["plant.Cache"]) == (0, 4096)
