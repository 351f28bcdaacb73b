"""The reader, on what real simpleperfs wrote."""

import struct
from contextlib import suppress
from random import Random

import pytest

from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.capture.tracing.perf_data import read_perf_data
from pytest_imgdiag.capture.tracing.symbols import Symbolizer
from pytest_imgdiag.errors import MeasurementError
from tests.support.bundled import bundled_image
from tests.support.tracing import recorded_output, recorded_pids

NEW, OLD = "simpleperf-15", "simpleperf-12"
LOCK_WORD, WIDE_ARRAY_DATA = 4, 16
DATA_SECTION = 40


def address_of(path):
    return ImagePaths(bundled_image()).resolve(path)


def fault_at(recording, pid, address):
    (fault,) = (each for each in recording.faults[pid] if each.address == address)
    return fault


def with_records(data, *records):
    """The file with further records at its start, and its sections moved to fit."""
    added = b"".join(struct.pack("<IHH", kind, 0, 8 + len(body)) + body for kind, body in records)
    start, size = struct.unpack_from("<2Q", data, DATA_SECTION)
    edited = bytearray(data[:start] + added + data[start:])
    struct.pack_into("<Q", edited, DATA_SECTION + 8, size + len(added))
    for row in range(int.from_bytes(data[72:104], "little").bit_count()):
        at = start + size + len(added) + 16 * row
        struct.pack_into("<Q", edited, at, struct.unpack_from("<Q", edited, at)[0] + len(added))
    return bytes(edited)


def test_writes_lead_to_their_java_methods():
    recording = read_perf_data(recorded_output(NEW))
    _, known, more = recorded_pids(NEW)
    element = address_of("fixture.Table.RESTORED") + WIDE_ARRAY_DATA + 8 * 1024
    names = [frame.name for frame in fault_at(recording, known, element).stack if frame.is_java]
    assert names == ["Tasks.known", "Tasks.run", "Tasks.runAll", "Zygote.spawn", "Zygote.main"]
    lock = fault_at(recording, more, address_of("java.lang.Math") + LOCK_WORD)
    assert next(frame.name for frame in lock.stack if frame.is_java) == "More.main"
    assert (lock.stack[0].is_java, lock.stack[0].file.rpartition("/")[2]) == (False, "libart.so")


@pytest.mark.parametrize("name", [NEW, OLD])
def test_each_release_gives_forks_threads_and_native_names(name):
    recording = read_perf_data(recorded_output(name))
    zygote, *children = recorded_pids(name)
    assert {pid: fork.parent for pid, fork in recording.forks.items()} == dict.fromkeys(
        children, zygote
    )
    assert recording.lost_samples == 0
    faults = recording.faults[children[0]]
    assert len(faults) == len({fault.address >> 12 for fault in faults}) == 21
    assert faults[0].thread == "Signal Catcher"
    named = [[frame.name for frame in fault.stack if frame.name][:2] for fault in faults]
    assert ["art::Monitor::MonitorEnter", "art::ObjectTryLock"] in named


def test_losses_in_the_kernel_and_in_simpleperf_add_up():
    data = recorded_output(NEW).replace(b"userspace_lost_samples=0", b"userspace_lost_samples=4")
    lost = [(2, struct.pack("<2Q", 1, count) + bytes(32)) for count in (3, 10)]
    repeated = (13, struct.pack("<Q", 13) + bytes(32))
    assert read_perf_data(with_records(data, *lost)).lost_samples == 17
    assert read_perf_data(with_records(data, *lost, repeated)).lost_samples == 17


def test_a_later_mapping_replaces_only_what_it_covers():
    symbolizer = Symbolizer({})
    symbolizer.map(1, 0x1000, 0x3000, 0, 0, "wide")
    symbolizer.fork(1, 2)
    symbolizer.map(2, 0x2000, 0x1000, 0, 0, "narrow")
    addresses = [0xFFF, 0x1FFF, 0x2000, 0x2FFF, 0x3000, 0x4000]
    files = {pid: [frame.file for frame in symbolizer.stack(pid, addresses)] for pid in (1, 2)}
    assert files[1] == ["", "wide", "wide", "wide", "wide", ""]
    assert files[2] == ["", "wide", "narrow", "narrow", "wide", ""]


@pytest.mark.parametrize("name", [NEW, OLD])
def test_output_that_is_cut_short_is_refused(name):
    data = recorded_output(name)
    for size in [0, 8, 103, *range(104, len(data), 997), len(data) - 1]:
        with pytest.raises(MeasurementError, match="the recorder's output is damaged"):
            read_perf_data(data[:size])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"usage: simpleperf" + data, "no perf.data"),
        (lambda data: data.replace(b" address;", b" pointer;"), "has no address"),
        (lambda data: with_records(data, (9, bytes(8))), "buffer"),
        (lambda data: with_records(data, (3, b"\1" * 48)), "not found"),
    ],
)
def test_damage_is_named(damage, cause):
    with pytest.raises(MeasurementError, match=cause):
        read_perf_data(damage(recorded_output(NEW)))


@pytest.mark.parametrize("name", [NEW, OLD])
def test_no_changed_byte_gives_another_error(name):
    original, refused = recorded_output(name), 60
    for seed in range(60):
        random, data = Random(seed), bytearray(original)
        for _ in range(20):
            data[random.randrange(len(data))] = random.choice([0, 1, 0x80, 0xFF])
        with suppress(MeasurementError):
            read_perf_data(bytes(data))
            refused -= 1
    assert 0 < refused < 60
