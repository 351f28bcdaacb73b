"""SIGTERM and SIGHUP end a run as cleanly as Ctrl-C does."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.released import SNAPSHOT

# The signal arrives while the hidden draft exists, and once more while that is being removed.
SIGNALLED_IN_A_WRITE = """
import os, pathlib, signal
from pytest_imgdiag.cli.start import run
unlink = pathlib.Path.unlink
os.fsync = lambda _: signal.raise_signal({0})
pathlib.Path.unlink = lambda *a, **k: (signal.raise_signal({0}), unlink(*a, **k))
run()
"""
SIGNALLED_IN_A_TEST = """
import pathlib, signal, pytest

@pytest.fixture(scope="session")
def app():
    yield
    pathlib.Path("stopped").touch()

def test_a(app):
    signal.raise_signal({0})
"""
STOPS_ITS_HELPER = """
import multiprocessing, time

def test_a():
    context = multiprocessing.get_context("fork")
    started = context.Event()
    helper = context.Process(target=lambda: (started.set(), time.sleep(60)))
    helper.start()
    started.wait()
    helper.terminate()
    helper.join()
    assert helper.exitcode == -15
"""
each_signal = pytest.mark.parametrize("number", [signal.SIGTERM.value, signal.SIGHUP.value])


def python(*arguments, cwd, signals="--default-signal=TERM,HUP"):
    command = ["env", signals, sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd).returncode


def capture(number, **options):
    script = SIGNALLED_IN_A_WRITE.format(number)
    return python("-c", script, "capture", "--snapshot", SNAPSHOT, "-o", "out", **options)


def run_pytest(folder, test):
    (folder / "test_a.py").write_text(test)
    (folder / "thresholds").mkdir()
    (folder / "thresholds/app.yaml").write_text("totals: {dirty_pages: 9000}")
    flags = (f"--imgdiag-snapshot={SNAPSHOT}", "--imgdiag-json=out.json")
    return python("-m", "pytest", *flags, cwd=folder)


@each_signal
def test_the_command_line_leaves_no_part_of_a_snapshot(number, tmp_path):
    assert (capture(number, cwd=tmp_path), os.listdir(tmp_path)) == (128 + number, [])


def test_a_signal_that_nohup_ignores_stays_ignored(tmp_path):
    status = capture(signal.SIGHUP.value, cwd=tmp_path, signals="--ignore-signal=HUP")
    assert (status, os.listdir(tmp_path)) == (0, ["out"])


@each_signal
def test_pytest_tears_its_fixtures_down_and_reports_no_pass(number, tmp_path):
    assert run_pytest(tmp_path, SIGNALLED_IN_A_TEST.format(number)) == pytest.ExitCode.INTERRUPTED
    assert (tmp_path / "stopped").exists()
    verdicts = json.loads((tmp_path / "out.json").read_text())["verdicts"]
    assert [verdict["outcome"] for verdict in verdicts] == ["error"]


def test_a_child_that_a_test_forks_still_dies_of_the_signal(tmp_path):
    assert run_pytest(tmp_path, STOPS_ITS_HELPER) == pytest.ExitCode.OK
