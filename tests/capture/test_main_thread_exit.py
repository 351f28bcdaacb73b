"""A process whose main thread has exited looks like a zombie in /proc, and still runs."""

import os
import shutil
import signal

import pytest

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot.selection import Selection
from tests.capture.helpers import all_pages, capture, pids
from tests.capture.puppet import kill, puppet, stat_of, wait_until
from tests.capture.test_mapping_styles import DELTA, Rig


def fork_writer(rig):
    """A child that writes ``dirt`` to the image, and whose main thread ends on SIGUSR2."""
    address = rig.image.components[0].end + DELTA - 4
    return rig.process.fork(f"write({address}, b'dirt'), end_main_thread_on_sigusr2()")


def end_main_thread(pid):
    os.kill(pid, signal.SIGUSR2)
    wait_until(lambda: stat_of(pid).state == "Z")


@pytest.fixture
def rig(art14, running, tmp_path):
    shutil.copytree(art14.image.parent, tmp_path / "x86_64")
    rig = Rig(running(puppet()), open_image(tmp_path / "x86_64/boot.art"), tmp_path)
    rig.map_files()
    return rig


@pytest.mark.parametrize("options", [{}, {"pause": True}, {"dex_pages": True}])
def test_it_is_captured_as_it_was_before(rig, options):
    child, sibling = fork_writer(rig), rig.process.fork()
    (before,) = capture(pids(child)).processes
    end_main_thread(child)
    snapshot = capture(Selection(children_of=(rig.pid,)), **options)
    assert ([each.pid for each in snapshot.processes], snapshot.gone) == ([child, sibling], [])
    after = snapshot.processes[0]
    assert (after.name, after.start_time) == (before.name, before.start_time)
    assert after.zygote.pid == rig.pid
    assert after.boot_image.content.tobytes() == before.boot_image.content.tobytes()
    assert b"dirt" in after.boot_image.content.tobytes()


def test_a_zygote_without_its_main_thread_or_its_files(rig, tmp_path):
    child = fork_writer(rig)
    (before,) = capture(pids(child)).processes
    rig.process.call("end_main_thread_on_sigusr2")
    end_main_thread(rig.pid)
    shutil.rmtree(tmp_path / "x86_64")
    (after,) = capture(pids(child)).processes
    assert (all_pages(after.zygote.boot_image) == all_pages(before.zygote.boot_image)).all()


@pytest.mark.parametrize("moment", ["cmdline", "mem"])
def test_a_main_thread_that_exits_in_mid_capture_is_no_exit(rig, moment):
    child, sibling = fork_writer(rig), rig.process.fork()

    class Ending(LocalTarget):
        def read(self, requests):
            paths = [request.path for request in requests]
            if f"/proc/{child}/{moment}" in paths and stat_of(child).state != "Z":
                end_main_thread(child)
            return super().read(requests)

    sweep = Selection(children_of=(rig.pid,))
    if moment == "mem":
        with pytest.raises(MeasurementError, match=f"{child} is running but cannot be read"):
            capture(sweep, Ending())
    else:
        first, second = capture(sweep, Ending()).processes
        assert (first.pid, second.pid, first.name) == (child, sibling, second.name)


def test_it_has_exited_once_its_last_thread_has(rig):
    child = fork_writer(rig)
    end_main_thread(child)
    kill(child)
    with pytest.raises(MeasurementError, match=f"process {child} has exited"):
        capture(pids(child))
