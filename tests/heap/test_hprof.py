import gzip
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_imgdiag import BadFileError, Heap, Visit
from pytest_imgdiag.heap.explorer import as_rows
from pytest_imgdiag.heap.hprof.graph import HprofGraph
from pytest_imgdiag.heap.hprof.records import LANE_BYTES
from pytest_imgdiag.tools.heap.documents import object_json, path_json
from pytest_imgdiag.tools.heap.histogram import HistogramOptions, histogram_document
from tests.heap.dumps import Dump, record
from tests.support.command import imgdiag


def small_dump():
    dump = Dump()
    text = dump.add_instance(dump.add_class("java/lang/String", ["value"]), dump.add_bytes(b"abc"))
    ring = dump.add_ring(dump.add_class("a/Node", ["next"]), 3)
    dump.add_class("a/Holder", statics={"all": dump.add_array(ring, 0, text)})
    dump.add_root(0x01, ring, bytes(8))
    return dump.to_bytes(records_per_segment=4)


def explore(data):
    heap = Heap(HprofGraph(data, "x.hprof"))
    histogram_document(as_rows(heap), HistogramOptions(by_length=True, strings=True, with_map=True))
    heap.follow_references(lambda reference: Visit.FOLLOW)
    for row in range(min(len(as_rows(heap).graph), 20)):
        object_json(as_rows(heap), row, 10)
        path_json(as_rows(heap), row, 10)


def test_a_dump_cut_anywhere_is_truncated():
    data = small_dump()
    explore(data)
    for size in range(len(data)):
        with pytest.raises(BadFileError, match=r"x\.hprof is truncated"):
            HprofGraph(data[:size], "x.hprof")


def test_a_truncated_android_dump_gets_a_clear_error(test_data, tmp_path):
    data = (test_data / "samples/hprof/ahat-test-dump.hprof").read_bytes()
    (tmp_path / "cut.hprof").write_bytes(data[: len(data) // 2])
    done = imgdiag("heap", "histogram", "--hprof", tmp_path / "cut.hprof")
    assert (done.returncode, done.stdout) == (2, "")
    assert "cut.hprof is truncated" in done.stderr


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"PK\3\4", "not an HPROF heap dump but a zip archive"),
        (b"plain text", "not an HPROF heap dump$"),
        (small_dump() * 2, "several heap dumps"),
        (gzip.compress(small_dump(), mtime=0), "gunzip"),
        (small_dump() + small_dump()[31:], "several heap dumps"),
    ],
    ids=["zip", "text", "joined", "gzip", "two"],
)
def test_other_files_are_named_for_what_they_are(data, message):
    with pytest.raises(BadFileError, match=message):
        HprofGraph(data, "x.hprof")


@pytest.mark.parametrize("tag", [0x0C, 0x1C])
def test_a_dump_that_was_flushed_in_parts_is_one_dump(tag):
    dump = Dump()
    item = dump.add_instance(dump.add_class("a/Item"))
    parts = [record(tag, each) + record(0x2C, b"") for each in dump.heap]
    graph = HprofGraph(b"".join([dump.to_bytes()[:31], *dump.outer, *parts]), "x.hprof")
    assert (len(graph), graph.label(graph.row_at(item))) == (5, "a.Item")


def test_a_second_dump_is_told_although_its_classes_have_moved():
    dump = Dump()
    first = dump.to_bytes()
    dump.heap.clear()
    dump.add_class("java/lang/Object", parent=0)
    with pytest.raises(BadFileError, match="several heap dumps"):
        HprofGraph(first + dump.to_bytes()[31:], "x.hprof")


@pytest.mark.parametrize("repeated", [-4, -3, -2, -1], ids=["class", "instance", "array", "bytes"])
def test_an_object_that_is_recorded_twice_counts_once(repeated):
    dump = Dump()
    dump.add_array(dump.add_instance(dump.add_class("a/Item")))
    dump.add_bytes(b"abc")
    once = HprofGraph(dump.to_bytes(), "x.hprof")
    dump.heap.append(dump.heap[repeated])
    twice = HprofGraph(dump.to_bytes(), "x.hprof")
    assert len(twice) == 7
    assert histogram_document(as_rows(Heap(twice)), HistogramOptions()) == histogram_document(
        as_rows(Heap(once)), HistogramOptions()
    )


@pytest.mark.parametrize("live", [0, 1])
@pytest.mark.parametrize("is_root_itself", [True, False])
def test_a_class_name_means_the_living_class_and_not_its_unloaded_twin(live, is_root_itself):
    dump = Dump()
    item = dump.add_instance(dump.add_class("a/Item"))
    twins = [dump.add_class("a/Registry", statics={"ITEM": item * (n == live)}) for n in (0, 1)]
    dump.add_root(0x05, twins[live] if is_root_itself else dump.add_array(twins[live]))
    heap = Heap(HprofGraph(dump.to_bytes(), "x.hprof"))
    assert heap.find("a.Registry.ITEM").address == item
    assert heap.path(item) == "a.Registry.ITEM"
    assert heap.path(twins[1 - live]) == hex(twins[1 - live])


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(small_dump()) - 1), st.integers(0, 255)), max_size=3))
def test_damage_gives_a_result_or_the_projects_error(changes):
    data = bytearray(small_dump())
    for position, byte in changes:
        data[position] = byte
    try:
        explore(bytes(data))
    except BadFileError as error:
        message = str(error)
    else:
        message = "x.hprof is fine"
    assert message.startswith("x.hprof ")


@pytest.mark.parametrize("records_per_segment", [7, 3000, 1 << 30])
def test_the_scan_is_not_fooled_by_arrays_that_hold_records(records_per_segment):
    dump, choose = Dump(), random.Random(1)
    klass, expected = dump.add_class("a/Node", ["next"]), []
    dump.add_instance(klass, 0)
    decoy = dump.heap[-1]
    for number in range(20_000):
        if number % 400 == 0:
            expected.append(dump.add_bytes(decoy * choose.randrange(3 * LANE_BYTES // len(decoy))))
            expected.append(dump.add_class(f"a/C{number}", statics={"s": 0x2121212121212121}))
        expected.append(dump.add_instance(klass, choose.getrandbits(64)))
        if number % 5 == 0:
            dump.add_root(0xFF, expected[-1])
    graph = HprofGraph(dump.to_bytes(records_per_segment), "x.hprof")
    assert graph.addresses[5:].tolist() == expected


def test_damage_deep_in_a_long_segment_is_found():
    dump = Dump()
    dump.add_ring(dump.add_class("a/Node", ["next"]), 30_000)
    data = bytearray(dump.to_bytes())
    position = len(data) - 9 - 33 * 12_345
    data[position] = 0x77
    with pytest.raises(BadFileError, match=f"record at byte {position:,} is of no known kind"):
        HprofGraph(bytes(data), "x.hprof")


def test_arts_made_up_arrays_are_part_of_their_owners(test_data):
    path = test_data / "samples/hprof/ahat-test-dump.hprof"
    graph = HprofGraph(path.read_bytes(), path.name)
    addresses, sizes = graph.addresses[graph.address_order], graph.sizes[graph.address_order]
    assert (addresses % 8 == 0).all()
    assert (np.diff(addresses) >= sizes[:-1]).all()
    strings = {graph.string(row) for row in np.flatnonzero(graph.is_instance("java.lang.String"))}
    assert {"hello, world", "Sigma (\u01a9) is not ASCII"} <= strings


def test_a_small_dump_cannot_inherit_fields_without_end():
    dump = Dump()
    wide = dump.add_class("Wide", ["field"] * 10_000)
    for number in range(2000):
        dump.add_class(f"Heir{number}", parent=wide)
    with pytest.raises(BadFileError, match="past the limit of 20,000,000 fields"):
        HprofGraph(dump.to_bytes(), "a.hprof")
