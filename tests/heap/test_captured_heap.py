"""A heap captured with --heap, against ART's own HPROF dump of the same process."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_imgdiag import BadFileError, check, load_heap, load_snapshot, load_thresholds, measure
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.capture.heap.reader import find_spaces
from pytest_imgdiag.capture.targets.procfs import parse_maps
from pytest_imgdiag.heap.explorer import as_rows
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.heap import captured_heap
from tests.support.command import imgdiag, imgdiag_json
from tests.support.mapped_image import mapped_zygote


def hanging_from(heap, start):
    found = []
    heap.follow_references(found.append, start=start, prune=["java.lang.Class", "*ClassLoader"])
    return found


@pytest.mark.parametrize("start", ["fixture.Counters.last", "fixture.Mutable.WRITTEN", "Known$C"])
def test_what_hangs_from_a_static_equals_the_dump(each_known, start):
    captured = hanging_from(each_known.captured, start)
    assert len(captured) >= 3
    assert captured == hanging_from(each_known.dumped, start)
    assert each_known.captured.warnings == []


def test_the_graph_reaches_app_classes_large_objects_and_proxies(each_known):
    heap = each_known.captured
    assert heap.find("Known.root.foo2").class_name == "Known$B"
    assert heap.find("Known.extras[1]").size == 200_012
    assert (
        as_rows(heap).graph.space_names[
            as_rows(heap).graph.spaces[as_rows(heap).row_of("Known.extras[1]")]
        ]
        == "large-object"
    )
    assert heap.find("Known.extras[3]").class_name.startswith("$Proxy")
    assert heap.find("Known.extras[7]").class_name == "Known$C[][]"
    for source in (heap, each_known.dumped):
        assert (
            as_rows(source).graph.string(as_rows(source).row_of("Known.extras[2]")) == "wide \u20ac"
        )


def test_every_object_that_the_dump_reaches_is_captured(each_known):
    def objects(heap, is_listed):
        return {as_rows(heap).object_in(row) for row in np.flatnonzero(is_listed).tolist()}

    captured, dumped = each_known.captured, each_known.dumped
    # Those that only a stack holds are among them.
    alive = objects(dumped, as_rows(dumped).links.is_reachable)
    assert len(alive) > 20_000
    assert alive - objects(captured, np.ones(len(as_rows(captured).graph))) == set()
    invented = objects(captured, as_rows(captured).links.is_reachable)
    assert invented - objects(dumped, np.ones(len(as_rows(dumped).graph))) == set()


def test_the_report_says_what_a_new_value_is_and_retains(known):
    (process,) = imgdiag_json("report", "--snapshot", known.snapshot)["processes"]
    notes = {c["field"]: c["after_note"] for each in process["objects"] for c in each["changes"]}
    # Object[2] is 20 bytes, int[100] is 412 and "kept" is 24.
    assert notes["fixture.Mutable.ref"] == "java.lang.Object[], 20 B, retains 456 B in 3 objects"


def test_only_the_heap_commands_show_what_a_string_holds(known, tmp_path):
    report = measure(load_snapshot(known.snapshot))
    (tmp_path / "t.yaml").write_text("new: {dirty_objects: 0}\naccepted: []")
    verdicts = check(report, load_thresholds(tmp_path / "t.yaml"), max_culprits=None)
    (change,) = (
        change
        for dirty in report.process().objects
        for change in dirty.changes
        if dirty.path == "fixture.Mutable.WRITTEN.refs"
    )
    assert change.after_note.startswith("java.lang.String, 32 B")
    for output_format in ("text", "json", "markdown", "csv"):
        assert "s3cret" not in render(output_format, [report], verdicts, detail=True)
    shown = imgdiag_json("heap", "object", "--snapshot", known.snapshot, change.after)
    assert shown["string"] == "Bearer s3cret"
    assert "s3cret" not in repr(load_snapshot(known.snapshot))


def test_references_filter_by_dirty_and_clean(known):
    def referees(flag):
        arguments = ("--snapshot", known.snapshot, "--from", "fixture.Mutable", flag)
        listed = imgdiag_json("heap", "refs", *arguments, "--class", "fixture.Mutable")
        return {edge["name"] for edge in listed["references"] if edge["kind"] == "static-field"}

    assert referees("--dirty") == {"WRITTEN"}
    assert len(referees("--clean") - {"WRITTEN"}) == len(referees("--clean")) == 7


def test_a_live_target_is_captured_without_making_pages_present(art14, running):
    process = running(art14.workload("known"))
    process.stop()

    def present_pages():
        with open(f"/proc/{process.pid}/pagemap", "rb") as stream:
            stream.seek(0x12C00000 // 4096 * pagemap.ENTRY_SIZE)
            entries = np.frombuffer(stream.read(1 << 20), np.uint64)
        return np.flatnonzero(pagemap.is_present(entries)).tolist()

    before = present_pages()
    found = imgdiag_json("heap", "object", "--pid", process.pid, "fixture.Counters.last")
    assert (found["class"], found["space"], found["warnings"]) == ("java.lang.Object", "main", [])
    assert present_pages() == before != []


def test_no_dex_is_stored(each_known):
    (process,) = load_snapshot(each_known.snapshot).processes
    assert b"Known$C" in process.extras["heap"]
    assert b"dex\n03" not in process.extras["heap"]
    assert b"cdex001" not in process.extras["heap"]


def test_a_snapshot_without_a_heap_gives_its_image_and_says_so(known):
    snapshot = load_snapshot(known.snapshot)
    snapshot.processes[0].extras.clear()
    heap = load_heap(snapshot)
    assert "without its heap" in heap.warnings[-1]
    assert as_rows(heap).graph.space_names == ["image"]
    assert heap.path("fixture.Cache.MAP.table") == "fixture.Cache.MAP.table"


def test_a_heap_that_moved_during_the_capture_is_reported(known):
    snapshot = load_snapshot(known.snapshot)
    (process,) = snapshot.processes
    heap = captured_heap(process)
    process.extras["heap"] = replace(heap, content=np.zeros_like(heap.content)).to_bytes()
    assert "capture it with --pause" in load_heap(snapshot).warnings[-1]


def test_a_damaged_heap_gives_an_error_or_a_graph(known):
    snapshot = load_snapshot(known.snapshot)
    (process,) = snapshot.processes
    stored = process.extras["heap"]

    @given(st.integers(0, len(stored) - 1), st.binary(min_size=1, max_size=4))
    def decodes_or_refuses(position, junk):
        process.extras["heap"] = stored[:position] + junk + stored[position + len(junk) :]
        try:
            heap = captured_heap(process)
        except BadFileError:
            return
        assert heap.content.shape == (len(heap.pages), 4096)

    decodes_or_refuses()
    process.extras["heap"] = struct.pack("<I", 2) + stored[4:]
    with pytest.raises(BadFileError, match="upgrade"):
        load_heap(snapshot)


def test_several_processes_need_a_choice(art14, running, tmp_path):
    zygote = running(art14.zygote("idle", "known"))
    snapshot = tmp_path / "two.imgsnap"
    imgdiag("capture", "--children-of", zygote.pid, "--heap", "-o", snapshot)
    assert load_snapshot(snapshot).conditions.paused
    done = imgdiag("heap", "histogram", "--snapshot", snapshot)
    assert done.returncode == 2
    assert "choose by pid" in done.stderr
    heap = load_heap(snapshot, pid=zygote.children[1])
    assert heap.find("fixture.Mutable.WRITTEN.ref").class_name == "java.lang.Object"


def test_spaces_are_told_by_name_on_devices(test_data):
    spaces = set()
    for path in sorted(Path(test_data, "samples/maps").iterdir()):
        mappings = parse_maps(path.read_bytes())
        if any("dalvik-main space" in m.name and "w" in m.permissions for m in mappings):
            areas = find_spaces(mappings, [])
            names = {m.name for m in mappings if m.start in {area.begin for area in areas}}
            assert "main" in {area.space for area in areas}, path
            assert not any("bitmap" in name or ".art" in name for name in names)
            spaces |= {area.space for area in areas}
    assert spaces == {"main", "zygote", "non-moving", "large-object"}


def test_a_process_that_has_no_heap_gives_its_image_and_says_so(test_data, running, tmp_path):
    firmware = test_data / "firmware/8.0-fugu-x86"
    image = open_image(firmware)
    process = running(mapped_zygote(image, tmp_path))
    document = imgdiag_json("heap", "histogram", "--pid", process.pid, "--sysroot", firmware)
    assert document["totals"]["count"] == len(image.objects)
    assert any("main space" in warning for warning in document["warnings"])


def test_advice_is_ranked_by_what_only_a_write_keeps_alive(known):
    actions = imgdiag_json("advise", "--snapshot", known.snapshot)["actions"]
    retained = {action["holder"]: action["retained_bytes"] for action in actions}
    # WRITTEN keeps 456 B through ``ref``, and a String of 32 B through ``refs``.
    # Known's own statics hold the 200 kB that hang from ``last``, so only its Object[2] is freed.
    assert (retained["fixture.Mutable.WRITTEN"], retained["fixture.Counters.last"]) == (488, 20)
    worths = [action["saved_bytes"] + action["retained_bytes"] for action in actions]
    assert worths == sorted(worths, reverse=True)
