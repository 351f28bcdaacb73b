"""Real ART, traced by Linux's perf."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_imgdiag import MeasurementError, UsageError, attach
from pytest_imgdiag.snapshot.trace import trace_of
from tests.adb.sandbox import wait_until
from tests.support.command import INTERRUPTIBLE, imgdiag, imgdiag_json
from tests.support.released import SNAPSHOT
from tests.support.tracing import (
    RECORDED_TASKS,
    assert_explains_art_10,
    assert_explains_known_and_sync12,
    assert_names_each_lock,
    trace_children,
    writer_at,
)

pytestmark = pytest.mark.usefixtures("as_root")


@pytest.fixture(scope="module")
def zygote(apps14):
    with apps14.zygote("-Doops=sync12", "idle") as running:
        yield running


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The folder in which the recorder keeps its file."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def forking(zygote, folder):
    """A command that has the zygote fork a child, and waits until that has done its work."""
    done = folder / "done"
    script = f"echo idle >/proc/{zygote.pid}/fd/0; until [ -e {done} ]; do sleep 0.02; done"
    return ["sh", "-c", script], done


def recorders_of(zygote):
    found = subprocess.run(["pgrep", "-f", f"record .* -t {zygote.pid} "], capture_output=True)
    return found.stdout.split()


def test_on_art_14_every_dirty_page_has_exactly_one_writer(zygote, scratch):
    traced = trace_children(zygote, *RECORDED_TASKS)
    assert [process.pid for process in traced.report.processes] == zygote.children[-2:]
    assert_explains_known_and_sync12(traced.report.to_json())
    for captured, process in zip(traced.snapshot.processes, traced.report.processes, strict=True):
        own = [write.address >> 12 for write in trace_of(captured).writes if not write.by_zygote]
        assert own == sorted(
            p.address >> 12 for p in process.runtime.pages if p.writer.by != "zygote"
        )
        assert all(0 < page.writer.seconds_since_fork < 60 for page in process.pages)
    assert not any(scratch.iterdir())


def test_each_lock_that_dirties_a_page_is_named(zygote):
    traced = trace_children(zygote, "idle", "More")
    assert_names_each_lock(traced)


def test_on_art_10_the_rest_are_the_zygotes(art10, running):
    report = trace_children(running(art10.zygote("idle")), "idle", "text,known").report.to_json()
    assert_explains_art_10(report)


def test_the_command_stores_the_trace_of_new_processes(zygote, tmp_path):
    older, output = list(zygote.children), tmp_path / "app.imgsnap"
    # As with `capture`, the same command can be run again.
    shutil.copyfile(SNAPSHOT, output)
    command, done = forking(zygote, tmp_path)
    flags = [f"--children-of={zygote.pid}", "-o", output]
    with subprocess.Popen(
        [sys.executable, "-m", "pytest_imgdiag", "trace", *flags, "--", *command]
    ) as tracing:
        zygote.wait_for_child()
        done.touch()
    assert tracing.returncode == 0
    (process,) = imgdiag_json("report", "--snapshot", output)["processes"]
    assert [*older, process["pid"]] == zygote.children
    assert process["trace"] == {"recorder": "perf", "lost_samples": 0}
    # ART starts both threads after the fork, and either may be the first to lock that class.
    assert writer_at(process, "java.lang.Thread")["thread"] in ("Signal Catcher", "Metrics Backgro")


def test_a_dash_sends_only_the_snapshot_to_standard_output(zygote, tmp_path):
    command, done = forking(zygote, tmp_path)
    noisy = ["sh", "-c", 'echo Starting; exec "$@"', "sh", *command]
    words = ["-m", "pytest_imgdiag", "trace", f"--children-of={zygote.pid}", "-o", "-", "--"]
    with (
        open(tmp_path / "app.imgsnap", "wb") as output,
        subprocess.Popen([sys.executable, *words, *noisy], stdout=output, cwd=tmp_path),
    ):
        zygote.wait_for_child()
        done.touch()
    assert not (tmp_path / "-").exists()
    (process,) = imgdiag_json("report", "--snapshot", output.name)["processes"]
    assert process["pid"] == zygote.children[-1]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_when_the_command_is_ended(zygote, scratch, tmp_path, ending):
    mounts, output = Path("/proc/mounts").read_text().count("tracefs"), tmp_path / "app.imgsnap"
    flags = [f"--children-of={zygote.pid}", "--seconds=60", "-o", output]
    with subprocess.Popen(
        [*INTERRUPTIBLE, "-m", "pytest_imgdiag", "trace", *flags],
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as tracing:
        assert tracing.stderr.readline() == b"Tracing for 60 s\n"
        assert any(scratch.iterdir())
        assert recorders_of(zygote)
        os.killpg(tracing.pid, ending)
    if ending == signal.SIGKILL:
        wait_until(lambda: not (any(scratch.iterdir()) or recorders_of(zygote)))
    assert tracing.returncode == (130 if ending == signal.SIGINT else -ending)
    assert not (any(scratch.iterdir()))
    assert not (recorders_of(zygote))
    assert not (output.exists())
    assert Path("/proc/mounts").read_text().count("tracefs") == mounts


def test_a_recorder_that_stops_early_gives_no_trace(zygote, scratch):
    def fork_and_stop_perf():
        zygote.fork("idle")
        processes = (Path(f"/proc/{int(pid)}") for pid in recorders_of(zygote))
        (perf,) = (each for each in processes if (each / "comm").read_text() == "perf\n")
        os.kill(int(perf.name), signal.SIGTERM)
        wait_until(lambda: not perf.exists())

    with (
        attach(children_of=zygote.pid) as target,
        pytest.raises(MeasurementError, match=r"perf (failed|stopped before the end)"),
        target.trace(),
    ):
        fork_and_stop_perf()
    assert not any(scratch.iterdir())


def test_a_block_that_raises_keeps_its_error_and_leaves_nothing(zygote, scratch):
    with attach(children_of=zygote.pid) as target:
        with pytest.raises(KeyError, match="own"), target.trace() as traced:
            raise KeyError("own")
        assert not any(scratch.iterdir())
        assert not recorders_of(zygote)
        with pytest.raises(UsageError, match="without an error"):
            target.report(traced.snapshot)


def test_a_recorder_that_sees_no_write_says_so(zygote, tmp_path, monkeypatch):
    deaf = tmp_path / "perf"
    words = 'for w; do shift; case $w in address*) w="address == 1";; esac; set -- "$@" "$w"; done'
    deaf.write_text(f'#!/bin/sh\n{words}\nexec {shutil.which("perf")} "$@"')
    deaf.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    process = trace_children(zygote, "known").report.process()
    assert {page.writer.by for page in process.pages} == {None}
    assert "no write of its own" in process.warnings[0]


def test_a_recorder_that_misses_many_writes_says_so(zygote, tmp_path, monkeypatch):
    assert trace_children(zygote, "ordinary").report.process().warnings == []
    half_deaf = tmp_path / "perf"
    words = 'for w; do shift; case $w in address*) w="$w && address & 4096";; esac'
    half_deaf.write_text(
        f'#!/bin/sh\n{words}; set -- "$@" "$w"; done\nexec {shutil.which("perf")} "$@"'
    )
    half_deaf.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    process = trace_children(zygote, "ordinary").report.process()
    unseen = sum(page.writer.by is None for page in process.pages if page.state == "dirty")
    assert "process" in {page.writer.by for page in process.pages}
    assert f"no write to {unseen} of its changed pages" in process.warnings[0]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--", "true"], 3, "sees only what a zygote forks meanwhile"),
        (["--", "false"], 3, "false failed with status 1"),
        (["--", "no-such-program"], 2, "no such program"),
        ([], 2, "give a command"),
        (["--seconds=nan"], 2, "--seconds takes a number"),
        (["--simpleperf=/no/such", "--seconds=1"], 3, "/no/such is no simpleperf"),
        (["--pid=1", "--seconds=1"], 2, "have no --pid"),
    ],
)
def test_a_trace_of_nothing_writes_nothing(zygote, scratch, tmp_path, arguments, status, message):
    output = tmp_path / "app.imgsnap"
    done = imgdiag("trace", f"--children-of={zygote.pid}", "-o", output, *arguments)
    assert (done.returncode, output.exists(), any(scratch.iterdir())) == (status, False, False)
    assert message in done.stderr


def test_a_recorder_that_cannot_attach_is_quoted(zygote, scratch, tmp_path):
    program = tmp_path / "simple perf"
    program.write_text("#!/bin/sh\n[ $1 = help ] && exec echo --tp-filter\necho no way >&2; exit 1")
    program.chmod(0o755)
    with pytest.raises(MeasurementError, match=f"attach to process {zygote.pid}\n  no way"):
        trace_children(zygote, simpleperf=program)
    assert not any(scratch.iterdir())


def test_an_old_simpleperf_is_refused(zygote):
    with pytest.raises(MeasurementError, match="too old to filter"):
        trace_children(zygote, simpleperf=shutil.which("true"))


def test_a_snapshot_cannot_be_traced():
    with pytest.raises(UsageError, match="needs a live zygote"), attach(snapshot=SNAPSHOT).trace():
        pass


def test_the_doctor_says_what_tracing_gives_or_lacks(zygote):
    def tracing(*flags):
        (target,) = imgdiag_json("doctor", f"--pid={zygote.children[0]}", *flags)["targets"]
        return target["can_trace"], target["tracing"]["detail"]

    can_trace, detail = tracing()
    assert can_trace
    assert "for Java stacks" in detail
    can_trace, detail = tracing("--simpleperf=/no/such")
    assert not can_trace
    assert "/no/such is no simpleperf" in detail
