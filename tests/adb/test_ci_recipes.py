"""The recipes of docs/how-to/ci.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

PAGE = (Path(__file__).parents[2] / "docs/how-to/ci.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def test_each_job_runs_the_script():
    github, gitlab = map(yaml.safe_load, blocks("yaml"))
    (script,) = set(re.findall(r"`(\S+\.sh)`", PAGE))
    (steps,) = (job["steps"] for job in github["jobs"].values())
    assert f"sh {script}" in [step.get("with", {}).get("script") for step in steps]
    assert [job["script"] for job in gitlab.values()] == [[f"sh {script}"]]
    assert f"sh {script}" in re.findall(r"sh '(.*?)'", blocks("groovy")[0])


@pytest.mark.parametrize(("limit", "status"), [(500, 0), (1, 1)])
def test_the_script_gates_a_device(sandbox, android, still_zygote, tmp_path, limit, status):
    (script,) = blocks("sh")
    measuring = script.rpartition("\n\n")[2].replace("--min-age 60", "--min-age 0")
    for tool, module in (("imgdiag", "pytest_imgdiag"), ("pytest", "pytest")):
        measuring = measuring.replace(f".venv/bin/{tool}", f'"$0" -m {module}')
    (tmp_path / "thresholds").mkdir()
    (tmp_path / "thresholds/a.yaml").write_text(f"version: 1\ntotals: {{dirty_pages: {limit}}}")
    done = subprocess.run(
        ["sh", "-euc", measuring, sys.executable],
        cwd=tmp_path,
        env={**os.environ, "ANDROID_SERIAL": android},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    results = sorted(os.listdir(tmp_path / "imgdiag-results"))
    assert results == ["device.imgsnap", "doctor.json", "junit.xml", "report.html"]
