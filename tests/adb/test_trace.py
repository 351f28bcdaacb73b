"""Tracing over adb. Linux's perf stands in for the device's simpleperf, unless that is replayed."""

import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from pytest_imgdiag import MeasurementError, attach
from pytest_imgdiag.capture.targets.adb import script
from pytest_imgdiag.capture.tracing import kernel_settings
from tests.adb.sandbox import wait_until
from tests.support.command import INTERRUPTIBLE, imgdiag
from tests.support.host_art import ArtProcess
from tests.support.kernel_settings import ORIGINAL, Settings
from tests.support.tracing import (
    RECORDED_FLAGS,
    RECORDED_TASKS,
    assert_explains_art_10,
    assert_explains_known_and_sync12,
    assert_names_each_lock,
    java_names,
    replaying_simpleperf,
    trace_children,
    writer_at,
)

SU = 'exec $AS_ROOT sh -c "$2" </dev/null'


def tools(folder, **others):
    """What Android 12 has besides the stock commands, and this machine's way to mount tracefs."""
    scripts = {name: f'exec $BUSYBOX {name} "$@"' for name in ("mkdir", "rm", "sleep", "uname")}
    scripts |= {name: f'exec {shutil.which(name)} "$@"' for name in ("mount", "true")}
    scripts["unshare"] = f'TMPDIR={folder} exec {shutil.which("unshare")} "$@"'
    return scripts | others


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("device")


@pytest.fixture(scope="module")
def phone(idle_sandbox, scratch):
    """With mksh, and an su that passes no input on."""
    perf = f'exec {shutil.which("perf")} "$@"'
    su = f'[ "$1" = -c ] || exit 1; {SU}'
    return idle_sandbox.android_device(as_root=False, **tools(scratch, su=su, perf=perf))


@contextmanager
def started(sandbox, art, *flags, image="", classpath=""):
    command = [f"ART_IMAGE={image}", f"ART_CLASSPATH={classpath}", art.root / "bin/run-zygote"]
    with sandbox.process("env", *command, *flags) as (
        pid,
        process,
    ):
        running = ArtProcess(process)
        running.pid = pid
        yield running


@pytest.fixture
def zygote(sandbox, apps14):
    with started(sandbox, apps14.art, *RECORDED_FLAGS, classpath=apps14.jar) as running:
        yield running


def recorders(sandbox):
    return sandbox.pids_running(b"page_fault_user")


@pytest.mark.parametrize("device", ["debian", "phone"])
def test_the_zygote_is_found_and_every_page_explained(request, sandbox, zygote, scratch, device):
    serial = request.getfixturevalue(device)
    with attach(serial=serial, name="dalvikvm") as target, target.trace() as traced:
        for tasks in RECORDED_TASKS:
            zygote.fork(tasks)
    assert_explains_known_and_sync12(traced.report.to_json())
    (warning,) = traced.report.warnings
    assert f"(pid {zygote.children[0]}) is left out: it was forked before the trace" in warning
    assert not (recorders(sandbox))
    assert not (any(scratch.iterdir()))


def test_each_lock_that_dirties_a_page_is_named(sandbox, phone, apps14):
    files = {"image": apps14.image, "classpath": apps14.jar}
    with started(sandbox, apps14.art, "-Doops=sync12", "idle", **files) as zygote:
        assert_names_each_lock(trace_children(zygote, "idle", "More", serial=phone))


def test_on_art_10_the_rest_are_the_zygotes(sandbox, phone, art10):
    with started(sandbox, art10, "idle") as zygote:
        traced = trace_children(zygote, "idle", "text,known", serial=phone)
    assert_explains_art_10(traced.report.to_json())


def test_the_devices_own_simpleperf_is_used(sandbox, zygote, scratch, tmp_path):
    simpleperf = f'exec {replaying_simpleperf(tmp_path)} "$@"'
    serial = sandbox.android_device(**tools(scratch, simpleperf=simpleperf))
    with attach(serial=serial, all_processes=True) as target, target.trace() as traced:
        for tasks in RECORDED_TASKS:
            zygote.fork(tasks)
    more = traced.report.to_json()["processes"][1]
    assert java_names(writer_at(more, "java.lang.Math"))[0] == "More.main"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_on_the_device(sandbox, phone, zygote, scratch, tmp_path, ending):
    flags = ["--serial", phone, "--all", "--seconds=60", "-o", tmp_path / "app.imgsnap"]
    with subprocess.Popen(
        [*INTERRUPTIBLE, "-m", "pytest_imgdiag", "trace", *flags], stderr=subprocess.PIPE
    ) as tracing:
        assert tracing.stderr.readline() == b"Tracing for 60 s\n"
        assert recorders(sandbox)
        assert any(scratch.iterdir())
        tracing.send_signal(ending)
    assert tracing.returncode == (130 if ending == signal.SIGINT else -ending)
    assert ending == signal.SIGKILL or not any(scratch.iterdir())
    wait_until(lambda: not (recorders(sandbox) or any(scratch.iterdir())))


def test_a_lease_that_lapses_ends_the_recorder_and_the_trace(
    sandbox, phone, zygote, scratch, monkeypatch
):
    def fork_and_fall_silent():
        zygote.fork("idle")
        with monkeypatch.context() as silent_link:
            silent_link.setattr(script.lease.ShellStream, "write", lambda *_: None)
            wait_until(lambda: not any(scratch.iterdir()))

    monkeypatch.setattr(script, "LEASE_SECONDS", 2)
    with (
        attach(serial=phone, children_of=zygote.pid) as target,
        pytest.raises(MeasurementError, match="was lost"),
        target.trace(),
    ):
        fork_and_fall_silent()


def test_a_device_puts_its_settings_back_when_the_link_is_lost(
    sandbox, zygote, scratch, tmp_path, monkeypatch
):
    def fall_silent():
        zygote.fork("idle")
        assert settings.values()["perf_event_paranoid"] == "-1"
        with monkeypatch.context() as silent_link:
            silent_link.setattr(script.lease.ShellStream, "write", lambda *_: None)
            wait_until(lambda: settings.values() == ORIGINAL)

    settings = Settings(tmp_path)
    settings.changing(replaying_simpleperf(tmp_path))
    programs = {name: f'exec {tmp_path}/{name} "$@"' for name in ("getprop", "setprop")}
    programs["simpleperf"] = f'exec {tmp_path}/changing-simpleperf "$@"'
    serial = sandbox.android_device(**tools(scratch, **programs))
    monkeypatch.setattr(kernel_settings, "SYSCTL_FOLDER", str(tmp_path))
    monkeypatch.setattr(script, "LEASE_SECONDS", 2)
    with (
        attach(serial=serial, children_of=zygote.pid) as target,
        pytest.raises(MeasurementError, match="was lost"),
        target.trace(),
    ):
        fall_silent()


def test_a_device_without_a_recorder_says_so(sandbox, zygote, scratch, tmp_path):
    flags = ["--serial", sandbox.android_device(**tools(scratch)), "--all"]
    done = imgdiag("trace", *flags, "--seconds=1", "-o", tmp_path / "app.imgsnap")
    assert (done.returncode, "it has no recorder" in done.stderr) == (3, True)
    done = imgdiag("doctor", *flags)
    assert (done.returncode, "it has no recorder" in done.stdout) == (0, True)
