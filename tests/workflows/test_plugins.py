"""The command line loads the same hooks as pytest."""

import os

import pytest

from pytest_imgdiag.workflows.demo import SNAPSHOT
from tests.support.command import imgdiag, imgdiag_json

METRIC = "def pytest_imgdiag_metrics(process): return {'name_length': len(process.name)}\n"
REPORT = ("report", "--snapshot", SNAPSHOT, "--name", "good")


def test_an_installed_plugin_is_loaded_and_one_without_our_hooks_is_not(tmp_path):
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/__init__.py").touch()
    (tmp_path / "ours/hooks.py").write_text(f"import pytest\n@pytest.hookimpl\n{METRIC}")
    (tmp_path / "theirs.py").write_text("raise SystemExit('imported')")
    (tmp_path / "ours-1.0.dist-info").mkdir()
    (tmp_path / "ours-1.0.dist-info/entry_points.txt").write_text(
        "[console_scripts]\nx = y:z\n\n[pytest11]\na = ours.hooks\nb = theirs\nc = removed.plugin\n"
    )
    report = imgdiag_json(*REPORT, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert report["processes"][0]["totals"]["name_length"] == 4


def test_a_named_plugins_metric_can_be_limited(tmp_path):
    (tmp_path / "mine.py").write_text(METRIC)
    (tmp_path / "t.yaml").write_text("totals: {name_length: 4}")
    arguments = ("check", "--snapshot", SNAPSHOT, "--thresholds", "t.yaml")
    done = imgdiag(*arguments, "--plugin", "mine", cwd=tmp_path)
    assert done.returncode == 1
    assert "name_length[totals]: 9 is over" in done.stdout
    assert imgdiag(*arguments, cwd=tmp_path).returncode == 2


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
