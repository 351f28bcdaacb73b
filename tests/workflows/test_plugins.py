"""The command line loads the same hooks as pytest."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_imgdiag.tools.demo import SNAPSHOT
from tests.support.command import imgdiag, imgdiag_json

METRIC = "def pytest_imgdiag_metrics(process): return {'name_length': len(process.name)}\n"
REPORT = ("report", "--snapshot", SNAPSHOT, "--name", "good")


def test_a_plugin_that_is_only_for_pytest_is_not_imported(tmp_path):
    environment = install(tmp_path, "ours.entry", "raise SystemExit('imported')", "pytest11")
    assert "name_length" not in imgdiag_json(*REPORT, env=environment)["processes"][0]["totals"]


def test_a_named_plugins_metric_can_be_limited(tmp_path):
    (tmp_path / "mine.py").write_text(METRIC)
    (tmp_path / "t.yaml").write_text("totals: {name_length: 4}")
    arguments = ("check", "--snapshot", SNAPSHOT, "--thresholds", "t.yaml")
    done = imgdiag(*arguments, "--plugin", "mine", cwd=tmp_path)
    assert done.returncode == 1
    assert "name_length[totals]: 9 is over" in done.stdout
    assert imgdiag(*arguments, cwd=tmp_path).returncode == 2


def test_a_named_plugin_is_taken_from_the_current_folder_first(tmp_path):
    (tmp_path / "installed").mkdir()
    (tmp_path / "installed/conftest.py").touch()
    (tmp_path / "conftest.py").write_text(METRIC)
    path = os.pathsep.join([str(tmp_path / "installed"), *filter(None, sys.path)])
    # Not python -m, which puts the current folder first by itself.
    script = Path(sys.executable).with_name("imgdiag")
    printed = subprocess.check_output(
        [script, *REPORT, "--plugin=conftest", "--format=metrics"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path},
    )
    assert b'"processes.good.name_length": 4' in printed


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("import absent", 2, "cannot import the plugin mine"),
        ("", 2, "has no function named pytest_imgdiag_*"),
        ("def pytest_imgdiag_reprot(report): pass", 2, "pytest_imgdiag_reprot"),
        ("def pytest_imgdiag_report(config): pass", 2, "config"),
        ("def pytest_imgdiag_report(): 1 / 0", 3, "mine.py:1"),
    ],
)
def test_a_faulty_plugin_is_named(tmp_path, source, status, message):
    (tmp_path / "mine.py").write_text(source)
    done = imgdiag(*REPORT, "--plugin", "mine", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def install(folder, entry, source, group="pytest_imgdiag"):
    (folder / "ours").mkdir()
    (folder / "ours/__init__.py").touch()
    (folder / "ours/entry.py").write_text(source)
    (folder / "ours/between.py").write_text("from ours.hooks import *\nfrom .entry import *")
    (folder / "ours/hooks.py").write_text(
        f"{METRIC}class Plugin:\n    def pytest_imgdiag_metrics(self): return {{'name_length': 4}}"
    )
    (folder / "ours-1.0.dist-info").mkdir()
    (folder / "ours-1.0.dist-info/METADATA").write_text("Name: ours\nVersion: 1.0\n")
    (folder / "ours-1.0.dist-info/entry_points.txt").write_text(f"[{group}]\nours = {entry}\n")
    return {**os.environ, "PYTHONPATH": str(folder)}


@pytest.mark.parametrize(
    ("entry", "source"),
    [
        ("ours.entry", "from .hooks import *"),
        ("ours.entry [extra]", "from .between import *"),
        ("ours.entry", "pytest_plugins = ['pytester', 'ours.hooks']"),
        ("ours.entry:plugin", "from .hooks import Plugin\nplugin = Plugin()"),
        (
            "ours.entry",
            "import pytest\n@pytest.hookimpl(specname='pytest_imgdiag_metrics')\n"
            "def pytest_length(): return {'name_length': 4}",
        ),
    ],
)
def test_an_installed_plugin_is_loaded_however_it_comes_by_its_hooks(tmp_path, entry, source):
    report = imgdiag_json(*REPORT, env=install(tmp_path, entry, source))
    assert report["processes"][0]["totals"]["name_length"] == 4


def test_hooks_that_only_pytest_can_add_are_an_error(tmp_path):
    source = f"class Late:\n    {METRIC}def pytest_configure(config): pass"
    done = imgdiag(*REPORT, env=install(tmp_path, "ours.entry", source))
    assert done.returncode == 2
    assert "ours.entry" in done.stderr


def test_no_output_replaces_a_plugin(tmp_path):
    (tmp_path / "mine.py").write_text(METRIC)
    assert imgdiag(*REPORT, "--plugin", "mine", "-o", "mine.py", cwd=tmp_path).returncode == 2
    assert (tmp_path / "mine.py").read_text() == METRIC


@pytest.mark.parametrize(
    ("value", "status", "message"),
    [
        ("len(report.zygotes)", 0, "2 passed"),
        ("7", 1, "7 is over"),
        ("{'good': 1, 'regressed': 1}[process.name]", 3, "KeyError"),
    ],
)
def test_a_plugins_metric_is_measured_for_zygotes_too(tmp_path, value, status, message):
    hook = f"def pytest_imgdiag_metrics(process, report): return {{'mine': {value}}}"
    (tmp_path / "mine.py").write_text(hook)
    (tmp_path / "t.yaml").write_text("totals: {mine: 9}\nzygote: {totals: {mine: 1}}")
    target = ("--snapshot", SNAPSHOT, "--plugin", "mine")
    done = imgdiag("check", *target, "--thresholds", "t.yaml", cwd=tmp_path)
    assert done.returncode == status
    assert message in done.stdout
    assert imgdiag("report", *target, "--zygotes", cwd=tmp_path).returncode == 0
