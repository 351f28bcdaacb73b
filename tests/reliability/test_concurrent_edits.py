"""A run that rewrites a threshold file keeps what another has changed meanwhile."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from pytest_imgdiag.files import locked, write_file
from tests.support.released import SNAPSHOT

FIRST = "totals:\n  dirty_pages: 9000\n  dirty_objects: 0\n"
# The other run adds a rule, which moves every line.
CHANGED = f"fields:\n  fixture.Counters.regressed: {{dirty_objects: 0}}\n{FIRST}"
TARGET = f"--snapshot={SNAPSHOT}"


def waits_for_a_lock(pid):
    lines = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
    return any("->" in words and str(pid) in words for words in lines)


@pytest.mark.parametrize(
    "command",
    [
        ["pytest_imgdiag", "budgets", "accept", TARGET, "--reason=wanted"],
        ["pytest_imgdiag", "budgets", "tighten", TARGET],
        ["pytest", f"--imgdiag-snapshot={SNAPSHOT}", "--imgdiag-update"],
    ],
    ids=["accept", "tighten", "update"],
)
def test_a_run_waits_its_turn_and_edits_the_latest_text(command, tmp_path):
    file = tmp_path / "thresholds/app.yaml"
    write_file(file, FIRST)
    with locked([file]):
        run = subprocess.Popen([sys.executable, "-m", *command], cwd=tmp_path)
        while run.poll() is None and not waits_for_a_lock(run.pid):
            time.sleep(0.01)
        assert file.read_text() == FIRST
        write_file(file, CHANGED)
    run.wait()
    final, changed = yaml.safe_load(file.read_text()), yaml.safe_load(CHANGED)
    assert final.get("fields") == changed["fields"]
    assert final != changed
    assert os.listdir(file.parent) == [file.name]
