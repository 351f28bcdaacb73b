import copy
import zlib
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.snapshot import archive
from pytest_imgdiag.snapshot.archive import ArchiveReader, ArchiveWriter
from pytest_imgdiag.snapshot.file import load_snapshot, save_snapshot
from pytest_imgdiag.snapshot.model import Conditions, GoneProcess
from tests.capture.helpers import all_pages
from tests.support.bundled import bundled_snapshot
from tests.support.recordings import recorded_snapshot


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("snapshots")


@pytest.fixture(scope="module")
def snapshot():
    return bundled_snapshot()


@pytest.fixture(scope="module")
def saved(snapshot, folder):
    save_snapshot(snapshot, folder / "saved.imgsnap")
    return folder / "saved.imgsnap"


@pytest.fixture
def small(tmp_path):
    writer = ArchiveWriter()
    writer.save({"member": writer.add(bytes(5000))}, tmp_path / "small.imgsnap")
    return tmp_path / "small.imgsnap"


def assert_equal(process, other):
    for name in ("pid", "name", "age_seconds", "start_time", "mappings", "warnings", "extras"):
        assert getattr(process, name) == getattr(other, name)
    images = ([each.boot_image, *each.app_images] for each in (process, other))
    for mine, theirs in zip(*images, strict=True):
        assert (mine.image.id, mine.begins) == (theirs.image.id, theirs.begins)
        assert mine.image.dex_names.keys() == theirs.image.dex_names.keys()
        assert np.array_equal(mine.pagemap, theirs.pagemap)
        assert np.array_equal(all_pages(mine), all_pages(theirs))
    if process.zygote or other.zygote:
        assert_equal(process.zygote, other.zygote)


@pytest.mark.parametrize("scenario", ["recordings-10/c-lz4-zygote", "recordings-14/i-app-image"])
def test_round_trip(scenario, test_data, tmp_path):
    original = replace(
        recorded_snapshot(test_data, scenario),
        gone=[GoneProcess(5, "\udcff\0", "has exited")],
        conditions=Conditions(True, 1.5, False, True),
        warnings=["a warning"],
    )
    save_snapshot(original, tmp_path / "s")
    loaded = load_snapshot(tmp_path / "s")
    for name in ("target", "captured_at", "gone", "conditions", "warnings"):
        assert getattr(loaded, name) == getattr(original, name)
    for process, other in zip(original.processes, loaded.processes, strict=True):
        assert_equal(process, other)
    assert len({(each.zygote, each.boot_image.table) for each in loaded.processes}) == 1


@settings(max_examples=4)
@given(st.sets(st.integers(0, 809), max_size=5), st.text(), st.dictionaries(st.text(), st.binary()))
def test_any_pages_names_and_extras_come_back(snapshot, folder, pages, name, extras):
    child = snapshot.processes[0]
    content = np.random.default_rng(len(name)).integers(0, 256, (len(pages), 4096), np.uint8)
    mapped = replace(child.boot_image, pages=np.array(sorted(pages), np.int64), held=content)
    child = replace(child, name=name, extras=extras, boot_image=mapped)
    save_snapshot(replace(snapshot, processes=[child]), folder / "any")
    assert_equal(child, *load_snapshot(folder / "any").processes)


def test_a_further_child_costs_only_its_differences(snapshot, saved, tmp_path):
    save_snapshot(replace(snapshot, processes=snapshot.processes[:1]), tmp_path / "one")
    assert 0 < saved.stat().st_size - (tmp_path / "one").stat().st_size < 10_000


def test_any_flipped_missing_or_added_byte_is_refused(small):
    data = small.read_bytes()
    assert ArchiveReader(small).manifest() == {"member": 1}
    for at in range(len(data)):
        flipped = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        for damaged in (flipped, data[:at], data[:at] + data[at + 1 :], data + b"\0"):
            small.write_bytes(damaged)
            with pytest.raises(BadFileError, match=r"small\.imgsnap"):
                ArchiveReader(small)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-9], "is truncated"),
        (lambda data: b"", "is not a snapshot"),
        (lambda data: b"\x80\x04pickle" + data, "is not a snapshot"),
        (lambda data: data[:8] + b"\2" + data[9:], "has snapshot format 2.*upgrade"),
        (lambda data: data, "manifest is invalid"),
    ],
)
def test_messages(small, change, message):
    small.write_bytes(change(small.read_bytes()))
    with pytest.raises(BadFileError, match=message):
        load_snapshot(small)


def test_a_member_inflates_no_further_than_it_says(small, monkeypatch):
    bomb = zlib.compress(bytes(1 << 20))
    monkeypatch.setattr(archive.zlib, "compress", lambda *_: bomb)
    ArchiveWriter().save({}, small)
    with pytest.raises(BadFileError, match="member 0 has the wrong size"):
        load_snapshot(small)


def test_the_content_limit_counts_each_use_of_a_member(small, monkeypatch):
    monkeypatch.setattr(archive, "MAX_CONTENT_SIZE", 9000)
    reader = ArchiveReader(small)
    assert reader.member(1) == bytes(5000)
    with pytest.raises(BadFileError, match="past a limit"):
        reader.member(1)
    monkeypatch.setattr(archive, "MAX_CONTENT_SIZE", 4000)
    with pytest.raises(BadFileError, match="past a limit"):
        ArchiveReader(small)


def test_a_snapshot_past_the_limits_leaves_the_old_file(snapshot, small, monkeypatch):
    before = small.read_bytes()
    monkeypatch.setattr(archive, "MAX_CONTENT_SIZE", 1 << 20)
    with pytest.raises(BadFileError, match="past the limits"):
        save_snapshot(snapshot, small)
    assert small.read_bytes() == before


def places(value, path=()):
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from places(item, (*path, key))
    elif isinstance(value, list) and value:
        yield from places(value[-1], (*path, len(value) - 1))


def with_manifest(saved, path, change):
    """Rewrite a file with a valid checksum, as only a hostile or faulty writer would."""
    reader, writer = ArchiveReader(saved), ArchiveWriter()
    manifest = reader.manifest()
    writer._members = [archive._MEMBER.pack(len(s), n) + s for s, n in reader._members[1:]]
    change(manifest)
    writer.save(manifest, path)
    return path


@given(st.data())
def test_any_manifest_loads_or_is_refused(saved, folder, data):
    def change(manifest):
        *parents, last = data.draw(st.sampled_from(list(places(manifest))[1:]))
        for key in parents:
            manifest = manifest[key]
        values = [None, -1, 0, 1, 5, 2**70, 1.5, float("nan"), "x", [], {}, [0, 0], True]
        manifest[last] = copy.copy(data.draw(st.sampled_from(values)))

    with suppress(BadFileError):
        loaded = load_snapshot(with_manifest(saved, folder / "hostile", change))
        assert all(len(all_pages(each.boot_image)) for each in loaded.processes)


def test_unknown_keys_are_passed_over(saved, tmp_path):
    def extend(manifest):
        for entry in (manifest, manifest["target"], manifest["processes"][0]):
            entry["later"] = 1

    assert len(load_snapshot(with_manifest(saved, tmp_path / "later", extend)).processes) == 2
