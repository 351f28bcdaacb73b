"""A file from ``budgets init --all`` on a device whose processes come and go."""

import json
import subprocess
import sys
from pathlib import Path

from pytest_imgdiag import load_thresholds
from tests.budgets.living_device import CHILDREN, REPLACED, SWEEPS

# So that a sweep meets only the test's own processes, and all die with it.
ALONE = ["setpriv", "--pdeathsig=KILL", "unshare", "--pid", "--kill-child", "--mount-proc"]


def test_every_healthy_sweep_passes_and_every_regression_fails(art14, phone_jar, tmp_path):
    script = [sys.executable, "-m", "tests.budgets.living_device", art14.root, phone_jar, tmp_path]
    done = subprocess.run(
        [*ALONE, *script], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    *sweeps, without_system_server = list(map(json.loads, done.stdout.splitlines()))
    assert len(sweeps) == SWEEPS
    for healthy, planted_in, regressed in sweeps:
        assert (healthy["errors"], healthy["failed"], healthy["unnamed"]) == ([], [], [])
        assert healthy["gone"] == REPLACED
        assert (regressed["errors"], regressed["failed"]) == ([], [planted_in])
        assert regressed["measured"] >= CHILDREN
    assert without_system_server["errors"] == ["runtime_dirty_pages[totals@system_server]"]
    (file,) = load_thresholds(tmp_path / "device.yaml").files
    assert "com.debuggable" in file.known_processes
    assert "usap64" not in file.known_processes
