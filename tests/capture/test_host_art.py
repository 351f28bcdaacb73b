"""Live processes of the real runtimes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pytest_imgdiag.capture import waiting
from pytest_imgdiag.capture.targets.base import ReadBlocks
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.file import load_snapshot, save_snapshot
from pytest_imgdiag.snapshot.selection import NamedPid, Selection, select_from
from tests.capture.helpers import ROOT, all_pages, capture, live_pages, pids, private_dirty
from tests.capture.puppet import kill, stat_of
from tests.support.command import imgdiag
from tests.support.phone import rename
from tests.support.smaps import read_smaps


@pytest.fixture(scope="module", params=["", "lz4"])
def stopped(art, request):
    with art.zygote("idle", "text,known", image=request.param) as zygote:
        zygote.stop()
        yield zygote


def smaps_private_dirty(pid, mapped):
    return sum(
        entry.private_dirty_bytes
        for entry in read_smaps(Path(f"/proc/{pid}"))
        if any(int(begin) in entry.addresses for begin in mapped.begins)
    )


def test_every_byte_is_known_from_few_pages(stopped):
    snapshot = capture(Selection(children_of=(stopped.pid,)))
    assert [process.pid for process in snapshot.processes] == sorted(stopped.children)
    zygote = snapshot.processes[0].zygote
    assert (zygote.pid, zygote.boot_image.image.warnings) == (stopped.pid, [])
    for process in (zygote, *snapshot.processes):
        mapped = process.boot_image
        assert np.array_equal(all_pages(mapped), live_pages(process.pid, mapped))
    assert all(0 < len(process.boot_image.pages) < 100 for process in snapshot.processes)


def test_capturing_copies_no_page(stopped):
    first = capture(pids(*stopped.children))
    second = capture(pids(*stopped.children))
    for before, after in zip(first.processes, second.processes, strict=True):
        pages = private_dirty(before.boot_image)
        assert np.array_equal(pages, private_dirty(after.boot_image))
        assert 0 < pages.sum() * 4096 == smaps_private_dirty(before.pid, before.boot_image)
        copied = [pagemap.is_copied(each.boot_image.pagemap) for each in (before, after)]
        assert np.array_equal(*copied)


def test_without_frame_numbers_every_difference_is_found(stopped, tmp_path):
    path = tmp_path / "blind.imgsnap"
    program = (
        "from tests.capture.helpers import *\n"
        "from pytest_imgdiag.snapshot.file import save_snapshot\n"
        f"save_snapshot(capture(pids({stopped.children[1]})), {str(path)!r})"
    )
    blind = ["setpriv", "--bounding-set=-sys_admin"] if os.geteuid() == 0 else []
    subprocess.run([*blind, sys.executable, "-c", program], check=True, cwd=ROOT)
    (process,) = load_snapshot(path).processes
    mapped = process.boot_image
    assert not pagemap.has_frames(mapped.pagemap)
    assert np.array_equal(all_pages(mapped), live_pages(process.pid, mapped))
    assert 0 < len(mapped.pages) < 100


def test_a_replay_gives_the_live_report(stopped, tmp_path):
    snapshot = capture(pids(*stopped.children))
    save_snapshot(snapshot, tmp_path / "two.imgsnap")
    assert (tmp_path / "two.imgsnap").stat().st_size < 2 << 20
    replayed = load_snapshot(tmp_path / "two.imgsnap")
    assert measure(replayed).to_json() == measure(snapshot).to_json()
    zygote = pids(stopped.pid)
    live, replayed = (select_from(each, zygote) for each in (snapshot, replayed))
    assert measure(replayed).processes[0].totals == measure(live).processes[0].totals


def test_a_zygote_selected_with_its_child_is_read_once(stopped):
    selection = Selection((NamedPid(stopped.pid, "mother"), NamedPid(stopped.children[0])))
    zygote, child = capture(selection).processes
    assert (zygote.name, zygote.zygote, Path(child.name).name) == ("mother", None, "dalvikvm")
    assert zygote.boot_image is child.zygote.boot_image


def test_a_named_zygote_must_map_the_same_image(stopped, art, running):
    first, _ = stopped.children
    (process,) = capture(pids(first, zygote_pid=stopped.pid)).processes
    assert process.zygote.pid == stopped.pid
    assert np.array_equal(all_pages(process.boot_image), live_pages(first, process.boot_image))
    stranger = running(art.workload("idle"))
    with pytest.raises(MeasurementError, match="does not map the same image at the same address"):
        capture(pids(first, zygote_pid=stranger.pid))
    with pytest.raises(MeasurementError, match="has no ART boot image"):
        capture(pids(first, zygote_pid=os.getpid()))


def test_a_sibling_named_as_the_zygote_is_an_error(stopped):
    first, second = stopped.children
    swept = Selection(children_of=(stopped.pid,), zygote_pid=second)
    for selection in (pids(first, zygote_pid=second), swept):
        with pytest.raises(MeasurementError, match=f"{second} is its sibling.* {stopped.pid}$"):
            capture(selection)


def test_a_runtime_with_no_image_is_an_error_and_no_stranger(art, running, tmp_path):
    healthy, imageless = running(art.zygote("idle")), running(art.zygote("idle", image=tmp_path))
    for pid in (imageless.pid, *imageless.children):
        with pytest.raises(MeasurementError, match="runs ART with no boot image"):
            capture(pids(pid))
    with pytest.raises(MeasurementError, match="runs ART with no boot image"):
        capture(Selection(children_of=(imageless.pid,)))
    name = f"imageless{os.getpid()}"
    for pid in (*healthy.children, *imageless.children):
        rename(pid, name)
    snapshot = capture(Selection(names=(name,)))
    assert [each.pid for each in snapshot.processes] == healthy.children
    assert [(gone.pid, gone.has_ended) for gone in snapshot.gone] == [(*imageless.children, False)]
    (tmp_path / "t.yaml").write_text("totals: {dirty_pages: 500}")
    assert imgdiag("check", "--name", name, "--thresholds", tmp_path / "t.yaml").returncode == 3


class Killer(LocalTarget):
    """Kills a process between its page map and its content."""

    def __init__(self, victim):
        self.victim = victim

    def read(self, requests):
        if any(
            isinstance(r, ReadBlocks) and r.path == f"/proc/{self.victim}/mem" for r in requests
        ):
            kill(self.victim)
        return super().read(requests)


def test_an_exit_in_mid_read(art14, running):
    zygote = running(art14.zygote("idle", "idle", "idle"))
    first, second, third = zygote.children
    snapshot = capture(Selection(children_of=(zygote.pid,)), Killer(first))
    assert {process.pid for process in snapshot.processes} == {second, third}
    assert [(gone.pid, gone.has_ended) for gone in snapshot.gone] == [(first, True)]
    with pytest.raises(MeasurementError, match=f"process {second} has exited while it was read"):
        capture(pids(second, third), Killer(second))


class Watcher(LocalTarget):
    def __init__(self, watched):
        self.watched = watched
        self.states = set()
        self.signals = []

    def read(self, requests):
        if any(request.path == f"/proc/{self.watched[-1]}/mem" for request in requests):
            self.states |= {stat_of(pid).state for pid in self.watched}
        return super().read(requests)

    def signal(self, pids, name):
        self.signals.append((name, sorted(pids)))
        super().signal(pids, name)


def test_pause_age_and_settle(art14, running, monkeypatch):
    monkeypatch.setattr(waiting, "SETTLE_QUIET_SECONDS", 0.1)
    zygote = running(art14.zygote("idle"))
    target = Watcher([zygote.pid, *zygote.children])
    snapshot = capture(pids(*zygote.children), target, pause=True, min_age=0.7, settle=True)
    assert target.states == {"T"}
    assert not any(stat_of(pid).is_stopped for pid in target.watched)
    assert snapshot.processes[0].age_seconds >= 0.7
    conditions = snapshot.conditions
    assert (conditions.paused, conditions.min_age_seconds, conditions.settled) == (True, 0.7, True)


def test_the_oom_score_adj_and_the_min_age_reach_every_stored_form(art14, running, tmp_path):
    zygote = running(art14.zygote("idle", "idle"))
    Path(f"/proc/{zygote.children[1]}/oom_score_adj").write_text("1000")
    expected = [int(Path(f"/proc/{pid}/oom_score_adj").read_text()) for pid in zygote.children]
    snapshot = capture(pids(*zygote.children), min_age=0.1)
    assert [process.oom_score_adj for process in snapshot.processes] == expected
    # Only a privileged user can lower it, as Android does for a persistent process.
    snapshot.processes[0].oom_score_adj = -800
    save_snapshot(snapshot, tmp_path / "saved")
    report = measure(load_snapshot(tmp_path / "saved"))
    for each in (report, report_from_json(report.to_json(), "saved")):
        assert [process.oom_score_adj for process in each.processes] == [-800, 1000]
        assert each.conditions.min_age_seconds == 0.1


def test_gc_signals_the_child_and_never_its_zygote(art, running):
    zygote = running(art.zygote("text"))
    (child,) = zygote.children
    target, before = Watcher([child]), stat_of(child).activity
    snapshot = capture(pids(zygote.pid, child), target, gc=True)
    assert target.signals == [("USR1", [child])]
    assert stat_of(child).activity > before + 20
    assert snapshot.conditions.collected_garbage
    assert [len(process.warnings) for process in snapshot.processes] == [1, 0]


def test_an_app_image(art14, running):
    jar = art14.root / "framework/app/workload.jar"
    command = ["setpriv", "--pdeathsig", "KILL", art14.root / "bin/dalvikvm", "-cp", jar]
    process = running(
        subprocess.Popen(
            [*command, "Workload", "known"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
    )
    try:
        assert any(line.startswith(b"READY") for line in process.stdout)
        (captured,) = capture(pids(process.pid)).processes
        (app,) = captured.app_images
        assert (app.image.components[0].name, app.image.warnings) == ("workload.art", [])
        assert np.array_equal(all_pages(app), live_pages(process.pid, app))
    finally:
        process.kill()


SWEEP = """
import sys
from tests.capture.helpers import *
from tests.capture.puppet import puppet
from tests.support.host_art import HostArt

new, old = map(HostArt, sys.argv[1:])
with new.zygote("idle", "idle") as a, old.zygote("idle") as b, new.workload("idle") as lone:
    with puppet() as other:
        other.fork()
        expected = {child: zygote.pid for zygote in (a, b) for child in zygote.children}
        for selection, more in (
            (Selection(all_processes=True), {}),
            (Selection(names=("dalvik*",)), {lone.pid: None}),
        ):
            snapshot = capture(selection)
            found = {p.pid: p.zygote and p.zygote.pid for p in snapshot.processes}
            assert (found, snapshot.gone, snapshot.warnings) == (expected | more, [], []), found
"""


def test_sweeps_of_a_machine_with_two_zygotes(art14, art10):
    namespace = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if subprocess.run([*namespace, "true"], capture_output=True).returncode:
        pytest.skip("a sweep needs a PID namespace of its own")
    subprocess.run(
        [*namespace, sys.executable, "-c", SWEEP, art14.root, art10.root], check=True, cwd=ROOT
    )
