import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest

from pytest_imgdiag.snapshot.file import load_snapshot, save_snapshot
from pytest_imgdiag.snapshot.model import Conditions
from pytest_imgdiag.tools.demo import SNAPSHOT
from tests.support.command import imgdiag, imgdiag_json

IMGDIAG = [sys.executable, "-m", "pytest_imgdiag"]


@pytest.fixture(scope="module")
def zygote(art14):
    with art14.zygote("text,known", "text,known,regress") as process:
        process.stop()
        yield process


def test_a_replay_equals_the_live_report(zygote, tmp_path):
    selection = [f"--pid=good={zygote.children[0]}", f"--pid={zygote.children[1]}"]
    assert imgdiag("capture", *selection, "-o", tmp_path / "x.imgsnap").returncode == 0
    live = imgdiag_json("report", *selection)["processes"]
    replayed = imgdiag_json("report", "--snapshot", tmp_path / "x.imgsnap")["processes"]
    for process in [*live, *replayed]:
        del process["age_seconds"]
    assert replayed == live
    assert live[0]["name"] == "good"


def test_a_failed_capture_keeps_the_earlier_snapshot(tmp_path):
    (tmp_path / "x.imgsnap").write_text("earlier")
    assert imgdiag("capture", "--pid=4194304", "-o", tmp_path / "x.imgsnap").returncode == 3
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_several_snapshots_give_one_report_and_cannot_be_captured_as_one(tmp_path):
    (tmp_path / "other.imgsnap").symlink_to(SNAPSHOT)
    sources = ["--snapshot", SNAPSHOT, "--snapshot", tmp_path / "other.imgsnap"]
    report = imgdiag_json("report", *sources, "--name", "good")
    assert [(p["target"], p["name"]) for p in report["processes"]] == [(0, "good"), (1, "good")]
    done = imgdiag("capture", *sources, "-o", tmp_path / "both.imgsnap")
    assert done.returncode == 2
    assert "one device or snapshot" in done.stderr


def test_detail_and_zygotes_add_to_the_report():
    plain = imgdiag_json("report", "--snapshot", SNAPSHOT)
    full = imgdiag_json("report", "--snapshot", SNAPSHOT, "--detail", "--zygotes")
    assert len(full["processes"][0]["classes"]) > len(plain["processes"][0]["classes"])
    assert not plain.get("zygotes")
    assert [zygote["against"] for zygote in full["zygotes"]] == ["image"]


def test_a_replay_warns_that_it_cannot_pause(tmp_path):
    snapshot = replace(load_snapshot(SNAPSHOT), conditions=Conditions(paused=False))
    save_snapshot(snapshot, path := tmp_path / "running.imgsnap")
    done = imgdiag("report", "--snapshot", path, "--pause", "--min-age=0.01", "--format=csv")
    assert done.returncode == 0
    assert "warning: --pause has no effect" in done.stderr


@pytest.mark.parametrize("wait", ["--min-age=3600", "--gc", "--settle"])
def test_a_snapshot_that_lacks_a_wait_is_an_error(wait):
    done = imgdiag("report", "--snapshot", SNAPSHOT, wait)
    assert (done.returncode, f"capture it again with {wait}" in done.stderr) == (3, True)


def test_a_json_report_loads_no_library_that_it_does_not_need(zygote):
    verbose = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = imgdiag("report", "--pid", zygote.children[0], "--format", "json", env=verbose)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in loaded
    unwanted = {"pytest", "pluggy", "yaml", "rich", "jinja2", "adbutils"}
    assert not loaded & unwanted


def test_a_closed_pipe_ends_quietly_and_not_as_over_budget():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*IMGDIAG, "report", "--snapshot", SNAPSHOT]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_full_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*IMGDIAG, "demo"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("imgdiag: error: cannot write to standard output")
    assert done.stderr.count("\n") == 1


def test_ctrl_c_ends_with_130(tmp_path):
    os.mkfifo(tmp_path / "slow")
    with subprocess.Popen(
        [*IMGDIAG, "report", "--snapshot", tmp_path / "slow"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        with open(tmp_path / "slow", "wb"):
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"imgdiag: interrupted\n", 130)


def test_a_long_capture_shows_progress_on_a_terminal(zygote, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\ndef pytest_imgdiag_target(): time.sleep(1)",
    )
    terminal, stderr = pty.openpty()
    done = subprocess.run(
        [*IMGDIAG, "report", f"--children-of={zygote.pid}", "--plugin=slow", "--format=json"],
        stdout=subprocess.PIPE,
        stderr=stderr,
        cwd=tmp_path,
        env={**os.environ, "TERM": "xterm"},
    )
    os.close(stderr)
    shown = b""
    with open(terminal, "rb", buffering=0) as stream, suppress(OSError):
        while chunk := stream.read(4096):
            shown += chunk
    assert done.stdout.startswith(b'{"schema"')
    assert b"Reading processes" in shown
    assert shown.count(b"\x1b[?25l") == shown.count(b"\x1b[?25h"), "the cursor stays hidden"


def test_upstreams_flags_give_upstreams_layout(zygote, art14, tmp_path):
    child = zygote.children[1]
    done = imgdiag(
        f"--image-diff-pid={child}",
        f"--zygote-diff-pid={zygote.pid}",
        "--dump-dirty-objects",
        f"--boot-image={art14.root}/framework/boot.art:{art14.root}/framework/boot-fixture.art",
        *("--instruction-set=x86_64", "--runtime-arg", "-Xgc:CC"),
        f"--output={tmp_path / 'out.txt'}",
    )
    assert (done.returncode, done.stdout) == (0, "")
    lines = (tmp_path / "out.txt").read_text().splitlines()
    assert any("Private dirty object: Lfixture/Counters;" in line for line in lines)
    same = imgdiag("report", "--pid", child, "--format", "upstream").stdout.splitlines()
    assert [x for x in lines if "pages are" in x] == [x for x in same if "pages are" in x] != []


def test_without_a_zygote_pid_upstreams_flags_measure_against_the_image(zygote):
    child = zygote.children[0]
    expected = imgdiag("report", "--pid", child, "--against=image", "--format=upstream").stdout
    assert imgdiag(f"--image-diff-pid={child}").stdout == expected != ""
    done = imgdiag(f"--image-diff-pid={child}", "--instruction-set=arm64")
    assert (done.returncode, done.stdout) == (2, "")
    assert "x86_64" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Usage:"),
        (["--zygote-diff-pid=1"], "--image-diff-pid"),
        (["--image-diff-pid=-1"], "--image-diff-pid"),
        (["--image-diff-pid=1", "--runtime-arg=gc"], "--runtime-arg takes"),
        (["--output=x", "demo"], "cannot go before"),
        (["report"], "no process is selected"),
    ],
)
def test_bad_usage_is_2(arguments, message):
    done = imgdiag(*arguments)
    assert done.returncode == 2
    assert message in done.stderr


def test_a_dash_sends_the_snapshot_to_standard_output(tmp_path):
    words = [*IMGDIAG, "capture", "--snapshot", SNAPSHOT, "-o"]
    done = subprocess.run([*words, "-"], cwd=tmp_path, capture_output=True, check=True)
    assert not list(tmp_path.iterdir())
    subprocess.run([*words, "file"], cwd=tmp_path, check=True)
    assert done.stdout == (tmp_path / "file").read_bytes()


def test_a_snapshot_is_kept_off_a_terminal():
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal:
        words = [*IMGDIAG, "capture", "--snapshot", SNAPSHOT, "-o", "-"]
        done = subprocess.run(words, stdout=terminal, stderr=subprocess.PIPE, text=True, timeout=60)
    assert done.returncode == 2
    assert "redirect standard output" in done.stderr
