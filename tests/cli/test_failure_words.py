"""What a failure says in each format, and the command that it offers."""

import html
import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from pytest_imgdiag.tools.demo import ACCEPTED, TRACED
from tests.support.command import imgdiag

FILE, RECORDING = "it's $HOME; a.yaml", "red run.imgsnap"
TARGET = ("--snapshot", RECORDING, "--thresholds", FILE)
NEW, OLD = "fixture.Table.BIG had 16 elements written", "fixture.Counters.hits"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    shutil.copy(ACCEPTED, FILE)
    shutil.copy(TRACED, RECORDING)
    return tmp_path


def from_pytest(*flags):
    flags += (f"--imgdiag-snapshot={RECORDING}", f"--imgdiag-thresholds={FILE}")
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *flags]
    return subprocess.run(command, capture_output=True, text=True).stdout


def failure(form, folder, detail=False):
    if form == "pytest":
        return from_pytest(*["-vv"] * detail)
    flags = ["--junit", "out.xml"] if form == "junit" else ["--format", form]
    done = imgdiag("check", *TARGET, *flags, *["--detail"] * detail)
    assert done.returncode == 1
    if form == "json":
        return "\n".join(each["details"] for each in json.loads(done.stdout)["verdicts"])
    text = (folder / "out.xml").read_text() if form == "junit" else done.stdout
    if form == "html":
        text = re.sub(r"(?s)<script.*?</script>", "", text)
    return html.unescape(text)


@pytest.mark.parametrize("form", ["text", "pytest", "markdown", "junit", "html", "json"])
def test_a_failure_has_what_is_new_and_only_counts_the_accepted(form, folder):
    text = failure(form, folder)
    assert text.index(NEW) < text.index("in Tasks.regress")
    if form in ("text", "markdown", "html"):
        assert text.count(NEW) == text.count("to accept: ") == 1
    else:
        assert text.index("in Tasks.regress") < text.index("writes are accepted")
    assert "to accept: imgdiag budgets accept " in text
    assert OLD not in text
    assert "shadow$_monitor_" not in text


@pytest.mark.parametrize("form", ["text", "pytest", "markdown", "junit", "json"])
def test_the_detailed_view_has_every_word(form, folder):
    text = failure(form, folder, detail=True)
    assert text.index(NEW) < text.index("[15872]: 0 -> 16") < text.index(OLD)
    assert "shadow$_monitor_" in text
    assert "more like it" not in text


@pytest.mark.parametrize("form", ["text", "pytest"])
def test_a_shell_can_run_the_command_that_is_offered(form, folder):
    (arguments,) = set(re.findall("to accept: imgdiag (.*)", failure(form, folder)))
    command = f"{shlex.quote(sys.executable)} -m pytest_imgdiag {arguments}"
    subprocess.run(["sh", "-c", command], check=True)
    assert imgdiag("check", *TARGET).returncode == 0


@pytest.mark.parametrize("in_ci", ["", "true"])
@pytest.mark.parametrize("workers", [0, 2])
def test_pytests_summary_ends_with_the_culprits_of_all_its_failures(in_ci, workers, monkeypatch):
    monkeypatch.setenv("CI", in_ci)
    summary = from_pytest(f"-n{workers}").rpartition("= imgdiag =")[2]
    assert summary.count(NEW) == 1
    assert summary.index(NEW) < summary.index("FAILED dirty_objects[new]")
