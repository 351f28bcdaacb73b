"""Real processes that map real images in each way that ART, or a test rig, does."""

import os
import shutil

import numpy as np
import pytest

from pytest_imgdiag.art.header import BITMAP
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.columns import round_up
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.file import load_snapshot, save_snapshot
from pytest_imgdiag.snapshot.selection import Selection
from tests.capture.helpers import all_pages, capture, live_pages, pids
from tests.capture.puppet import puppet, stat_of
from tests.support.firmware import ALL_SETS

DELTA = 0x234000
PAGE = 4096


class Rig:
    """Only the headers are relocated, since capturing looks at nothing else."""

    def __init__(self, process, image, folder):
        self.process, self.image, self.folder = process, image, folder
        self.pid = process.pid

    def map_files(self):
        for part in self.image.components:
            self.process.call("map_file", part.begin + DELTA, part.header.image_size, part.path)
            self.process.call("write", part.begin + DELTA, part.header.relocated(DELTA).raw)

    def map_each(self):
        for part in self.image.components:
            self.process.call("map_memory", part.begin + DELTA, part.header.image_size)
        self._load()

    def map_as_one(self, before=0):
        size = self.image.components[-1].end - self.image.begin
        self.process.call("map_memory", self.image.begin + DELTA - before, size + before)
        self._load()

    def map_bitmaps(self, components=None):
        for part in components or self.image.components:
            size = part.header.sections[BITMAP].size
            self.process.call("map_file", 0, size, part.path, part.header.file_size - size)

    def _load(self):
        for part in self.image.components:
            content = self.image.memory.read(part.begin, part.header.image_size)
            (self.folder / "content").write_bytes(content)
            self.process.call("load", part.begin + DELTA, str(self.folder / "content"))
            self.process.call("write", part.begin + DELTA, part.header.relocated(DELTA).raw)

    def check(self, **options):
        """Capture a child that writes to each component, and compare it with the processes."""
        writes = [f"write({part.end + DELTA - 4}, b'dirt')" for part in self.image.components]
        (child,) = capture(pids(self.process.fork(",".join(writes))), **options).processes
        assert child.zygote.pid == self.pid
        assert child.boot_image.begins == tuple(p.begin + DELTA for p in self.image.components)
        assert len(child.boot_image.pages) == len(writes)
        for process in (child, child.zygote):
            mapped = process.boot_image
            assert np.array_equal(all_pages(mapped), live_pages(process.pid, mapped))
        return child


class WithoutMapFiles(LocalTarget):
    """As for any user but root."""

    def read_build_file(self, path):
        return None if "/map_files/" in path else super().read_build_file(path)


@pytest.fixture
def rig(running, tmp_path):
    return lambda path: Rig(running(puppet()), open_image(path), tmp_path)


@pytest.fixture
def copy(art14, tmp_path):
    """A copy of a runtime's image that a test may damage."""
    folder = tmp_path / "framework"
    shutil.copytree(art14.root / "framework", folder, ignore=shutil.ignore_patterns("lz4", "app"))
    return folder / "x86_64"


@pytest.mark.parametrize("name", ALL_SETS)
def test_each_release_in_one_mapping_with_holes(name, rig, test_data):
    mapped = rig(test_data / "firmware" / name)
    mapped.map_as_one()
    mapped.map_bitmaps()
    image = mapped.check().boot_image.image
    assert (image.id, image.abi) == (mapped.image.id, mapped.image.abi)
    assert image.dex_names.keys() == mapped.image.dex_names.keys()


@pytest.mark.parametrize("option", ["sysroot", "image"])
@pytest.mark.parametrize("style", ["map_each", "map_as_one"])
def test_files_that_no_mapping_names(style, option, rig, test_data):
    tree = test_data / "firmware/11-wasp-arm"
    mapped = rig(tree)
    getattr(mapped, style)()
    with pytest.raises(MeasurementError, match=r"cannot find the file of the image at .*--sysroot"):
        mapped.check()
    place = tree if option == "sysroot" else mapped.image.components[0].path
    image = mapped.check(**{option: place}).boot_image.image
    assert (image.id, image.dex_names.keys()) == (mapped.image.id, mapped.image.dex_names.keys())


def test_an_image_inside_a_larger_mapping_with_one_bitmap(rig, art14):
    mapped = rig(art14.image)
    mapped.map_as_one(before=5 * PAGE)
    mapped.map_bitmaps(mapped.image.components[:1])
    assert mapped.check().boot_image.image.id == mapped.image.id


def test_of_mapped_files_only_copied_pages_are_kept(rig, art14):
    mapped = rig(art14.image)
    mapped.map_files()
    zygote = mapped.check().zygote.boot_image
    assert zygote.pages.tolist() == zygote.table.firsts.tolist()


def test_the_dalvik_cache(rig, copy):
    for path in list(copy.iterdir()):
        path.rename(path.with_name(f"system@framework@{path.name}"))
    mapped = rig(copy)
    mapped.map_files()
    image = mapped.check().boot_image.image
    assert (image.components[0].name, image.warnings) == ("boot.art", [])


@pytest.mark.parametrize("in_child_only", [False, True])
def test_methods_replaced_by_the_jit_zygotes_memfd(in_child_only, rig, art14):
    mapped = rig(art14.image)
    mapped.map_files()
    first = round_up(mapped.image.components[0].section_range("ArtMethods")[0] + DELTA, PAGE)
    replace = f"map_memfd({first}, '/boot-image-methods.art', b'jit!' + read({first + 4}, 8188))"
    if not in_child_only:
        mapped.process.call("eval", replace)
    (child,) = capture(pids(mapped.process.fork(replace if in_child_only else "0"))).processes
    assert bool(len(child.boot_image.pages)) == in_child_only
    for process in (child, child.zygote):
        assert np.array_equal(
            all_pages(process.boot_image), live_pages(process.pid, process.boot_image)
        )
    assert b"jit!" in all_pages(child.boot_image).tobytes()


def test_an_untouched_anonymous_page_is_not_created(rig, art14):
    mapped = rig(art14.image)
    mapped.map_each()
    mapped.map_bitmaps()
    mapped.process.call("map_memory", mapped.image.begin + DELTA + 9 * PAGE, PAGE)
    for _ in range(2):
        image = capture(pids(mapped.pid)).processes[0].boot_image
        assert not pagemap.is_populated(image.pagemap)[9]
        assert not all_pages(image)[9].any()


def test_a_replaced_file(rig, copy, test_data):
    mapped = rig(copy)
    mapped.map_files()
    (copy / "boot.art").unlink()
    shutil.copy(test_data / "recordings-14/f-listed-classes/image/boot.art", copy)
    with pytest.raises(MeasurementError, match=f"{copy}/boot.art is from another build"):
        capture(pids(mapped.pid), WithoutMapFiles())
    if os.geteuid() == 0:
        assert mapped.check().boot_image.image.id == mapped.image.id


def test_a_sysroot_of_another_build(rig, art14, art10):
    mapped = rig(art14.image)
    mapped.map_each()
    with pytest.raises(MeasurementError, match=r"host-art-10/.*boot\.art is from another build"):
        mapped.check(sysroot=art10.root)


@pytest.mark.parametrize("style", ["map_files", "map_each"])
def test_a_component_whose_file_cannot_be_had(style, rig, copy, tmp_path):
    mapped = rig(copy)
    getattr(mapped, style)()
    mapped.map_bitmaps()
    (copy / "boot-fixture.art").unlink()
    child = mapped.check(target=WithoutMapFiles())
    image = child.boot_image.image
    assert image.missing_components == (str(copy / "boot-fixture.art"),)
    assert image.components[-1].header.raw == mapped.image.components[-1].header.raw
    save_snapshot(capture(pids(child.pid), WithoutMapFiles()), tmp_path / "s")
    (replayed,) = load_snapshot(tmp_path / "s").processes
    assert np.array_equal(all_pages(replayed.boot_image), all_pages(child.boot_image))


def test_a_child_whose_zygote_has_died(rig, art14):
    mapped = rig(art14.image)
    mapped.map_files()
    child = mapped.process.fork()
    mapped.process.process.kill()
    mapped.process.process.wait()
    with pytest.raises(MeasurementError, match="cannot be measured against its zygote"):
        capture(pids(child))
    (process,) = capture(pids(child), needs_zygote=False).processes
    assert (process.zygote, len(process.warnings)) == (None, 1)


def test_a_fork_that_maps_an_image_by_itself_is_a_lone_process(running, art14):
    parent = running(puppet())
    parts = open_image(art14.image).components
    child = parent.fork(",".join(f"map_file{p.begin, p.header.image_size, p.path}" for p in parts))
    (process,) = capture(Selection(children_of=(parent.pid,))).processes
    assert (process.pid, process.zygote, process.warnings) == (child, None, [])


def test_gc_does_not_signal_a_process_that_it_would_kill(rig, art14):
    mapped = rig(art14.image)
    mapped.map_files()
    child = mapped.process.fork()
    snapshot = capture(pids(child), gc=True)
    assert not stat_of(child).has_exited
    assert not snapshot.conditions.collected_garbage
    assert "no garbage was collected" in snapshot.processes[0].warnings[0]
