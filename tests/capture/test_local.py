"""Real /proc, with no ART and no shared data."""

import mmap
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from pytest_imgdiag.capture.targets.base import Fault, ReadBlocks, ReadFile, ReadLines
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.errors import BadFileError, MeasurementError, UsageError
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.selection import Selection
from tests.capture.helpers import ROOT, capture, pids
from tests.capture.puppet import kill, puppet, stat_of, wait_until

PAGE = mmap.PAGESIZE
ADDRESS = 0x70000000


@pytest.fixture
def process():
    with puppet() as started:
        started.call("map_memory", ADDRESS, 4 * PAGE)
        started.call("write", ADDRESS, b"\r\n" * PAGE)
        yield started


def entries_of(pid):
    (data,) = LocalTarget().read([ReadBlocks(f"/proc/{pid}/pagemap", 8, [(ADDRESS // PAGE, 4)])])
    return np.frombuffer(data, np.uint64)


def test_reading_memory_unshares_no_page(process):
    child = process.fork(f"write({ADDRESS + PAGE}, b'x')")
    before = entries_of(child)
    (data,) = LocalTarget().read([ReadBlocks(f"/proc/{child}/mem", PAGE, [(ADDRESS // PAGE, 2)])])
    assert data == b"\r\n" * (PAGE // 2) + b"x\n" + b"\r\n" * (PAGE // 2 - 1)
    for entries in (before, entries_of(child)):
        assert pagemap.is_copied(entries).tolist() == [True, True, False, False]
        assert pagemap.is_private(entries).tolist() == [False, True, False, False]


def test_failures_are_told_apart(process):
    past_the_end = ReadBlocks(f"/proc/{process.pid}/mem", PAGE, [(ADDRESS // PAGE, 5)])
    results = LocalTarget().read([past_the_end, ReadFile("/proc/0/maps")])
    assert [result.fault for result in results] == [Fault.SHORT, Fault.NOT_FOUND]


def test_lines_come_once_and_in_order(tmp_path):
    (tmp_path / "text").write_bytes(b"a b\nc\nb\na")
    requests = [ReadLines(str(tmp_path / "text"), needles) for needles in (("b", "a"), ("z",))]
    assert LocalTarget().read(requests) == [b"a b\nb\na", b""]


def test_only_regular_files_are_build_files(tmp_path):
    os.mkfifo(tmp_path / "boot.art")
    paths = (str(tmp_path / "boot.art"), str(tmp_path), "nul\0.jar")
    assert [LocalTarget().read_build_file(path) for path in paths] == [None] * 3


def test_no_such_pid():
    with pytest.raises(MeasurementError, match="process 4999999 does not exist on this machine"):
        capture(pids(4999999))
    with pytest.raises(MeasurementError, match="process 4999999 does not exist"):
        capture(Selection(children_of=(4999999,)))


def test_no_art_image_and_the_search_creates_no_page(process):
    with pytest.raises(MeasurementError, match=f"process {process.pid} has no ART boot image"):
        capture(pids(process.pid))
    assert pagemap.is_populated(entries_of(process.pid)).tolist() == [True, True, False, False]


def test_a_zombie(process):
    child = process.fork()
    kill(child)
    with pytest.raises(MeasurementError, match=f"process {child} has exited"):
        capture(pids(child))


def test_no_permission(process):
    process.call("libc.prctl", 4, 0)  # PR_SET_DUMPABLE
    unprivileged = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    program = f"from tests.capture.helpers import *; capture(pids({process.pid}))"
    done = subprocess.run(
        [*unprivileged, sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT
    )
    assert f"process {process.pid} cannot be read: permission denied" in done.stderr


def test_an_image_too_old_to_read_is_refused_by_its_release(process):
    process.call("write", ADDRESS, b"art\n017\0")
    with pytest.raises(MeasurementError, match="image version 017, from Android 6"):
        capture(pids(process.pid))


def test_empty_selections(process):
    process.fork()
    with pytest.raises(MeasurementError, match=f"found no ART child of process {process.pid}"):
        capture(Selection(children_of=(process.pid,)))
    with pytest.raises(UsageError, match="no process is selected"):
        capture(Selection())


@pytest.mark.parametrize("option", ["sysroot", "image"])
def test_a_misspelt_place_is_refused_at_once(option, tmp_path):
    with pytest.raises(BadFileError, match="nowhere"):
        capture(pids(4999999), **{option: tmp_path / "nowhere"})


def test_a_pause_ends_with_its_block_and_leaves_the_stopped_stopped(process):
    stopped = process.fork()
    os.kill(stopped, signal.SIGSTOP)
    wait_until(lambda: stat_of(stopped).is_stopped)

    def interrupted():
        with LocalTarget().paused([process.pid, stopped, 4999999, os.getpid()]):
            assert stat_of(process.pid).is_stopped
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert not stat_of(process.pid).is_stopped
    assert stat_of(stopped).is_stopped


def test_a_pause_ends_when_the_pauser_and_its_group_are_killed(process):
    program = (
        "from pytest_imgdiag.capture.targets.local import LocalTarget\n"
        f"with LocalTarget().paused([{process.pid}]): input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, start_new_session=True
    ) as pauser:
        wait_until(lambda: stat_of(process.pid).is_stopped)
        os.killpg(pauser.pid, signal.SIGKILL)
    wait_until(lambda: not stat_of(process.pid).is_stopped)
    assert process.call("int", "7") == "7"
