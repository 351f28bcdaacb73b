"""What a trace leaves behind: no changed kernel setting, and no running command."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.adb.sandbox import wait_until
from tests.support.command import INTERRUPTIBLE
from tests.support.kernel_settings import ORIGINAL, Settings
from tests.support.tracing import RECORDED_TASKS, recorded_zygote, replaying_simpleperf

pytestmark = pytest.mark.usefixtures("as_root")
ENDINGS = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]


@pytest.fixture
def zygote(apps14):
    with recorded_zygote(apps14) as running:
        yield running


@pytest.fixture
def settings(tmp_path):
    return Settings(tmp_path)


def start_trace(zygote, folder, *arguments, prefix=()):
    words = ["trace", f"--children-of={zygote.pid}", "-o", folder / "app.imgsnap", *arguments]
    return subprocess.Popen(
        [*prefix, *INTERRUPTIBLE, "-m", "pytest_imgdiag", *words],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def start_changing_trace(zygote, settings):
    """Return the running `trace`, whose command ends when it is sent a line."""
    program = settings.changing(replaying_simpleperf(settings.folder))
    arguments = [f"--simpleperf={program}", "--", "sh", "-c", "echo running; read -r _"]
    tracing = start_trace(zygote, settings.folder, *arguments, prefix=settings.in_place)
    assert tracing.stdout.readline() == "running\n"
    assert all(value != ORIGINAL[name] for name, value in settings.values().items())
    return tracing


def finish(tracing, zygote):
    for tasks in RECORDED_TASKS:
        zygote.fork(tasks)
    _, errors = tracing.communicate("\n")
    assert tracing.returncode == 0, errors
    return errors


def test_the_settings_are_put_back(zygote, settings):
    with start_changing_trace(zygote, settings) as tracing:
        assert "put back" not in finish(tracing, zygote)
    assert settings.values() == ORIGINAL


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_settings_are_put_back_when_the_trace_is_ended(zygote, settings, ending):
    with start_changing_trace(zygote, settings) as tracing:
        tracing.send_signal(ending)
        tracing.wait()
    wait_until(lambda: settings.values() == ORIGINAL)


def test_a_setting_that_someone_else_tightened_stays(zygote, settings):
    with start_changing_trace(zygote, settings) as tracing:
        (settings.folder / "perf_event_paranoid").write_text("4")
        finish(tracing, zygote)
    assert settings.values() == {**ORIGINAL, "perf_event_paranoid": "4"}


def test_a_value_that_cannot_be_put_back_is_named(zygote, settings):
    with start_changing_trace(zygote, settings) as tracing:
        (settings.folder / "setprop").write_text("#!/bin/sh\nexit 1\n")
        assert "security.perf_harden=1" in finish(tracing, zygote)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_command_and_its_children_end_with_the_trace(zygote, tmp_path, ending):
    script = "sleep 60 & echo $$ $!; wait"
    with start_trace(zygote, tmp_path, "--", "sh", "-c", script) as tracing:
        pids = tracing.stdout.readline().split()
        assert list(map(is_running, pids)) == [True, True]
        tracing.send_signal(ending)
    wait_until(lambda: not any(map(is_running, pids)))


def test_a_command_ends_with_a_trace_that_is_killed_as_it_starts(zygote, tmp_path):
    script = "echo $$; kill -s KILL $PPID; exec sleep 60"
    # On one core the command runs before its parent goes on.
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with start_trace(zygote, tmp_path, "--", "sh", "-c", script, prefix=one_core) as tracing:
        pid = int(tracing.stdout.readline())
    wait_until(lambda: not is_running(pid))


def test_what_ignores_sigterm_and_has_outlived_the_command_ends_too(zygote, tmp_path):
    script = "trap '' TERM; sleep 60 & echo $!"
    with start_trace(zygote, tmp_path, "--seconds=60", "--", "sh", "-c", script) as tracing:
        pid = int(tracing.stdout.readline())
        assert tracing.stderr.readline() == "Tracing for 60 s\n"
        assert is_running(pid)
        tracing.kill()
    wait_until(lambda: not is_running(pid))


def test_what_the_command_started_outlives_a_trace_that_succeeds(zygote, tmp_path):
    script = "sleep 60 >/dev/null 2>&1 & echo $!; read -r _"
    with start_trace(zygote, tmp_path, "--", "sh", "-c", script) as tracing:
        pid = int(tracing.stdout.readline())
        finish(tracing, zygote)
    assert is_running(pid)
    os.kill(pid, signal.SIGKILL)
