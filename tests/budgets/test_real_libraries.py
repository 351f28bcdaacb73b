"""The main job on real code: `budgets init` on Guava, Gson and Joda-Time, and then plain pytest."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_imgdiag import check, load_snapshot, load_thresholds, measure, save_snapshot
from tests.support.command import imgdiag
from tests.support.libraries import APPS, JARS, REGRESSIONS, Libraries

HEALTHY = ("same", "added", "busy")


@pytest.fixture(scope="module")
def folder(art14, tmp_path_factory):
    """A project with a file from three runs, and a snapshot of each healthy and regressed build."""
    if not all(jar.exists() for jar in JARS):
        pytest.skip("needs libguava-java, libgoogle-gson-java and libjoda-time-java")
    folder = tmp_path_factory.mktemp("libraries")
    libraries = Libraries(art14, folder / "built")
    base, oops = libraries.image("base"), libraries.image("oops", with_oops=True)
    runs = dict.fromkeys(("0", "1", "2", "same"), (base,))
    runs |= {"added": (oops,), "busy": (base, "-Dwork=8")}
    runs |= {name: (oops, f"-Doops={name}") for name in REGRESSIONS}

    def capture(name):
        save_snapshot(libraries.capture(*runs[name]), folder / f"{name}.imgsnap")

    with ThreadPoolExecutor(len(runs)) as pool:
        list(pool.map(capture, runs))
    (folder / "thresholds").mkdir()
    first = (f"--snapshot={number}.imgsnap" for number in range(3))
    assert imgdiag("budgets", "init", *first, "-o", "thresholds/a.yaml", cwd=folder).returncode == 0
    return folder


def run_pytest(folder, name):
    command = [sys.executable, "-m", "pytest", "-q", f"--imgdiag-snapshot={name}.imgsnap"]
    return subprocess.run([*command, "thresholds"], cwd=folder, capture_output=True, text=True)


def test_healthy_builds_pass_and_each_regression_fails_by_name_in_every_app(folder):
    """It is one test, so that only one worker builds the images."""
    for name in HEALTHY:
        done = run_pytest(folder, name)
        assert done.returncode == 0, done.stdout
    assert run_pytest(folder, "counter").returncode == 1
    thresholds = load_thresholds(folder / "thresholds")
    assert thresholds.min_age == 10
    for name, field in REGRESSIONS.items():
        verdicts = check(measure(load_snapshot(folder / f"{name}.imgsnap")), thresholds)
        failed = {r.name for v in verdicts for r in v.readings if r.outcome == "failed"}
        assert failed >= set(APPS.values()), name
        text = imgdiag("check", "--snapshot", f"{name}.imgsnap", cwd=folder).stdout
        assert field in "\n".join(text.splitlines()[:10])
