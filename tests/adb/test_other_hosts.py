"""What a Windows host would do, as far as Linux can simulate it."""

import json
import ntpath
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from pytest_imgdiag import files
from pytest_imgdiag.art.loading import file_source
from tests.support.command import imgdiag_json


def without_posix(*arguments):
    command = [sys.executable, "-m", "tests.support.without_posix", *map(str, arguments)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_device_is_captured_and_replayed(sandbox, android, still_zygote, art14, tmp_path):
    path, flags = tmp_path / "f.imgsnap", ["--serial", android, "--all"]
    without_posix("capture", *flags, "--pause", "--sysroot", art14.root, "-o", path)
    replayed = json.loads(without_posix("report", "--snapshot", path, "--format=json"))
    objects = [process["objects"] for process in imgdiag_json("report", *flags)["processes"]]
    assert [process["objects"] for process in replayed["processes"]] == objects


def test_a_first_run_leads_to_a_gate(sandbox, android, still_zygote, tmp_path):
    path, flags = tmp_path / "device.yaml", ["--serial", android, "--all"]
    without_posix("doctor", *flags, "--save", tmp_path / "bug.json")
    assert json.loads((tmp_path / "bug.json").read_text())["commands"]
    without_posix("budgets", "init", *flags, "-o", path)
    assert " passed" in without_posix("check", *flags, "--thresholds", path)


def test_an_image_is_inspected(art14):
    inspected = without_posix("inspect", art14.image, "--format=json")
    assert json.loads(inspected) == imgdiag_json("inspect", art14.image)


def test_a_tree_with_backslashes_is_spelled_like_a_devices(monkeypatch):
    def walk(top, **_):
        return [(rf"{top}\system\framework", [], ["core.jar"])]

    path = SimpleNamespace(**{**vars(ntpath), "isfile": bool, "isdir": bool})
    windows = SimpleNamespace(**{**vars(os), "sep": "\\", "path": path, "walk": walk})
    for module in (files, file_source):
        monkeypatch.setattr(module, "os", windows)
    assert list(file_source.host_tree(r"C:\out").paths) == ["C:/out/system/framework/core.jar"]
