"""``imgdiag doctor``. Without a selection it sweeps, so it runs only inside the sandbox."""

import filecmp
import itertools
import json
import shutil

import numpy as np
import pytest

from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.metrics.names import PROCESS_METRICS
from pytest_imgdiag.snapshot.pagemap import EXCLUSIVE, SWAPPED
from pytest_imgdiag.tools.doctor.checks import render_text
from pytest_imgdiag.tools.doctor.diagnosis import diagnose
from pytest_imgdiag.tools.doctor.smaps import count_pages
from pytest_imgdiag.workflows.targets import TargetOptions
from tests.adb.sandbox import FINGERPRINT
from tests.budgets.reports import DEMO
from tests.support.command import imgdiag

ALONE = ["unshare", "--pid", "--fork", "--mount-proc"]


def doctor(*flags, prefix=()):
    """The exit status, the only target, and its checks by name."""
    done = imgdiag("doctor", *flags, "--format=json", prefix=prefix)
    (target,) = json.loads(done.stdout)["targets"]
    return done.returncode, target, {check["name"]: check for check in target["checks"]}


def test_without_a_server_nothing_can_be_measured():
    status, target, checks = doctor("--adb")
    assert (status, target["can_measure"], target["measurable"]) == (3, False, [])
    assert checks["target"]["status"] == "failed"
    assert "adb start-server" in checks["target"]["detail"]


def test_a_damaged_snapshot_is_a_bad_file(tmp_path):
    (tmp_path / "f.imgsnap").write_text("no snapshot")
    assert imgdiag("doctor", "--snapshot", tmp_path / "f.imgsnap").returncode == 2


def test_without_any_art_process_nothing_can_be_measured(sandbox):
    done = imgdiag("doctor", prefix=ALONE)
    assert done.returncode == 3
    assert "give --adb for a device" in done.stdout
    assert done.stdout.endswith("Nothing can be measured.\n")


def test_a_lone_process_is_found(sandbox, art14):
    # The workload dies with the namespace, whose first process becomes the doctor.
    script = 'exec 3< <("$0" idle </dev/null); grep -q READY <&3; exec "$@"'
    status, _, checks = doctor(
        prefix=[*ALONE, "bash", "-c", script, art14.root / "bin/run-workload"]
    )
    assert status == 0
    assert checks["processes"]["detail"] == "1 ART process, 0 zygotes"
    assert checks["capture"]["detail"].endswith("against the image")


def test_a_healthy_device(sandbox, magisk, still_zygote):
    status, target, checks = doctor("--serial", magisk)
    assert (status, target["measurable"], target["unavailable"]) == (0, list(PROCESS_METRICS), {})
    assert {check["status"] for check in checks.values()} == {"ok"}
    assert FINGERPRINT in checks["target"]["detail"]
    assert "su -c" in checks["root"]["detail"]
    assert "log and toast off" in checks["root"]["detail"]
    assert checks["processes"]["detail"] == "3 ART processes, 1 zygote"
    assert checks["capture"]["detail"].endswith(f"({still_zygote.children[0]}) against the zygote")


def test_one_device_without_root_fails_a_lab(sandbox, android, still_zygote):
    unrooted = sandbox.android_device(as_root=False)
    done = imgdiag("doctor", "--serial", android, "--serial", unrooted)
    assert done.returncode == 3
    healthy, failing = done.stdout.split(f"\n{unrooted}\n")
    assert "Every metric can be measured." in healthy
    assert "adb root" in failing


def test_hidden_frame_numbers_limit_the_metrics(sandbox, still_zygote):
    prefix = [*sandbox.prefix, "setpriv", "--bounding-set=-sys_admin"]
    flag = f"--pid={still_zygote.children[1]}"
    status, target, checks = doctor(flag, prefix=prefix)
    assert (status, checks["frame numbers"]["status"]) == (0, "limited")
    assert "CAP_SYS_ADMIN" in target["unavailable"]["dirty_pages"]
    assert {"dirty_objects", "private_dirty_pages"} <= set(target["measurable"])
    assert "dirty_pages" not in target["measurable"]
    assert "Cannot be measured" in imgdiag("doctor", flag, prefix=prefix).stdout


def test_a_process_that_is_not_art(sandbox, sleeper):
    status, _, checks = doctor(f"--pid={sleeper}", prefix=sandbox.prefix)
    assert (status, checks["capture"]["status"]) == (3, "failed")
    assert f"process {sleeper} " in checks["capture"]["detail"]


def test_a_snapshot(sandbox, android, still_zygote, tmp_path):
    imgdiag("capture", "--serial", android, "--all", "-o", tmp_path / "f.imgsnap")
    status, _, checks = doctor("--snapshot", tmp_path / "f.imgsnap")
    assert status == 0
    assert FINGERPRINT in checks["target"]["detail"]


def test_the_trial_agrees_with_smaps(sandbox, android, still_zygote):
    pid = still_zygote.children[1]
    done = imgdiag("report", "--serial", android, f"--pid={pid}", "--format=json")
    private = json.loads(done.stdout)["processes"][0]["totals"]["private_dirty_pages"]
    _, _, checks = doctor("--serial", android, f"--pid={pid}")
    assert checks["smaps"]["status"] == "ok"
    assert f"{private} private (smaps: {private})" in checks["smaps"]["detail"]


@pytest.mark.parametrize("migrates_in", [None, 0, 2])
def test_a_page_map_that_is_wrong_fails_the_cross_check(art14, running, monkeypatch, migrates_in):
    serve, trials = LocalTarget._serve, itertools.count()

    def count_with_a_migrating_page(target, process):
        if next(trials) == migrates_in:
            # While the kernel moves a page, its entry is that of a swapped one.
            process.boot_image.pagemap[0] = SWAPPED
        return count_pages(target, process)

    def without_exclusive_bits(target, requests):
        return [
            (np.frombuffer(reply, np.uint64) & ~EXCLUSIVE).tobytes()
            if request.path.endswith("/pagemap")
            else reply
            for request, reply in zip(requests, serve(target, requests), strict=True)
        ]

    monkeypatch.setattr(LocalTarget, "_serve", without_exclusive_bits)
    monkeypatch.setattr(f"{diagnose.__module__}.count_pages", count_with_a_migrating_page)
    (pid,) = running(art14.zygote("known")).children
    (diagnosis,) = diagnose(TargetOptions(pids=((pid, None),), pause=True))
    (check,) = [check for check in diagnosis.checks if check.name == "smaps"]
    assert check.status == "failed"
    assert ", 0 private (smaps: " in check.detail
    assert render_text([diagnosis]).endswith("before you trust it: smaps.")


def test_a_saved_report_has_commands_and_mappings(sandbox, android, still_zygote, tmp_path):
    assert doctor("--serial", android, "--save", tmp_path / "bug.json")[0] == 0
    text = (tmp_path / "bug.json").read_text()
    saved = json.loads(text)
    assert saved["versions"]["numpy"] == np.__version__
    reads = [each for each in saved["commands"] if "/mem " in each["command"]]
    assert {(each["status"], each["error"]) for each in reads} == {(0, None)}
    assert all(each["seconds"] > 0 for each in reads)
    # The image was read, and neither its strings nor its bulk are in the file.
    assert sum(each["output_bytes"] for each in reads) > 5 * len(text)
    assert "java.lang" not in text
    zygote, child = saved["mappings"][android]["processes"]
    assert (zygote["pid"], child["pid"]) == (still_zygote.pid, still_zygote.children[0])
    assert any(line.endswith("/boot.oat") for line in child["maps"])


def test_a_failed_run_is_saved_too(sandbox, android, sleeper, tmp_path):
    path = tmp_path / "bug.json"
    assert doctor("--serial", android, f"--pid={sleeper}", "--save", path)[0] == 3
    (process,) = json.loads(path.read_text())["mappings"][android]["processes"]
    assert any("[stack]" in line for line in process["maps"])

    unrooted = sandbox.android_device(as_root=False)
    assert doctor("--serial", unrooted, "--save", path)[0] == 3
    saved = json.loads(path.read_text())
    assert "no usable root" in saved["mappings"][unrooted]["error"]
    assert (saved["commands"][-1]["status"], "su" in saved["commands"][-1]["error"]) == (127, True)


def test_saving_replaces_no_input(tmp_path):
    path = shutil.copy(DEMO, tmp_path)
    assert imgdiag("doctor", "--snapshot", path, "--save", path).returncode == 2
    assert filecmp.cmp(path, DEMO, shallow=False)


@pytest.mark.parametrize(
    ("plain", "flag", "is_named"),
    [("", "", False), ("true", "", True), ("", "true", True), ("false", "true", False)],
)
def test_a_device_that_profiles_the_boot_class_path_is_named(
    sandbox, still_zygote, plain, flag, is_named
):
    getprop = f"case $1 in dalvik.vm.prof*) echo {plain};; persist.*prof*) echo {flag};; esac"
    checks = doctor("--serial", sandbox.android_device(getprop=getprop))[2]
    assert ("profiling" in checks) == is_named
