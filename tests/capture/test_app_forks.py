"""The gate on real ART, after an app has left a daemon and zombies behind."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.capture.helpers import ROOT

# When this ends, so does all in its PID namespace.
GATE = """
import json, sys
from pathlib import Path
from tests.capture.puppet import stat_of, wait_until
from tests.support.command import imgdiag, imgdiag_json
from tests.support.host_art import HostArt

def zombies_of(app):
    stats = (stat_of(int(folder.name)) for folder in Path("/proc").glob("[0-9]*"))
    return [stat for stat in stats if stat.parent == app and stat.has_exited]

art, jar, rules = HostArt(sys.argv[1]), *sys.argv[2:]
with art.zygote("text,known", classpath=jar) as zygote:
    imgdiag("budgets", "init", "--all", "-o", rules)
    app = zygote.fork("text,known,Forks")
    wait_until(lambda: len(zombies_of(app)) == 2)
    report = imgdiag_json("report", "--all")
    statuses = [imgdiag("check", "--all", "--thresholds", rules).returncode]
    zygote.fork("text,known,regress")
    statuses.append(imgdiag("check", "--all", "--thresholds", rules).returncode)
    print(json.dumps([zygote.pid, report, statuses]))
"""


def test_an_apps_forks_neither_stop_the_gate_nor_hide_a_regression(art14, tmp_path):
    namespace = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if subprocess.run([*namespace, "true"], capture_output=True).returncode:
        pytest.skip("a sweep needs a PID namespace of its own")
    jar = tmp_path / "forks.jar"
    art14.run("make-dex", jar, Path(__file__).parent / "java/Forks.java")
    gate = [sys.executable, "-c", GATE, art14.root, jar, tmp_path / "rules.yaml"]
    zygote, report, statuses = json.loads(subprocess.check_output([*namespace, *gate], cwd=ROOT))

    assert statuses == [0, 1]
    assert report["gone"] == []
    # Two apps, the helper and the daemon.
    assert [each["zygote_pid"] for each in report["processes"]] == [zygote] * 4
    assert ["orphaned" in str(each["warnings"]) for each in report["processes"]].count(True) == 1
