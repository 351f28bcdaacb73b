"""Git's conflict markers are named in every text file that users keep in Git."""

import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from pytest_imgdiag.cli.main import main
from pytest_imgdiag.errors import MergeConflictError
from pytest_imgdiag.files import read_file
from tests.dex.builders import tiny_dex
from tests.support.released import SNAPSHOT

RUN = "history/1/local/x86_64/run.json"


def merged(start):
    """Return what Git leaves when two branches each add a line after ``start``."""
    for name in ("ours", "base", "theirs"):
        Path(name).write_text(f"{start}# {name}\n")
    git = ["git", "merge-file", "-p", "--diff3"]
    return subprocess.run([*git, "ours", "base", "theirs"], capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "start", "command"),
    [
        ("t.yaml", "new: {dirty_objects: 0}\n", "budgets lint t.yaml"),
        ("base.yaml", "new: {dirty_objects: 0}\n", "check --thresholds app.yaml --snapshot s"),
        (RUN, "{\n", "history --history history"),
        ("a.json", "", "compare a.json a.json"),
        ("hot.txt", "LA;\n", "dex layout app.dex --profile hot.txt"),
        ("deny.txt", "a.B\n", "advise --snapshot s --denylist deny.txt"),
        ("list.txt", "La/B;\n", "dirty-list --lint list.txt"),
    ],
)
def test_each_kind_of_file_has_its_conflict_named(name, start, command):
    Path(RUN).parent.mkdir(parents=True)
    Path("s").symlink_to(SNAPSHOT)
    Path("app.dex").write_bytes(tiny_dex())
    Path("app.yaml").write_text("extend: base.yaml\n")
    Path(name).write_text(merged(start))
    done = CliRunner().invoke(main, command.split())
    assert done.exit_code == 2
    assert f"{name}:{len(start.splitlines()) + 1}: " in done.stderr
    assert "merge conflict" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("marker", "<|=>")
def test_any_one_marker_that_was_left_is_found(marker, newline, encoding):
    (left,) = (line for line in merged("").splitlines() if line.startswith(marker))
    Path("file").write_text(f"a\nb\n{left}\nc\n", encoding, newline=newline)
    with pytest.raises(MergeConflictError, match=r"^file:3: "):
        read_file("file", limit=999)


@pytest.mark.parametrize(
    "content", [b"# =======\n", b"reason: |\n  <<<<<<< HEAD\n", b"<<: *a\n", b"dex\0\n=======\n"]
)
def test_what_only_resembles_a_marker_is_read(content):
    Path("file").write_bytes(content)
    assert read_file("file", limit=999) == content


def test_a_file_in_conflict_is_safe_from_being_replaced():
    Path("t.yaml").write_text(text := merged(""))
    done = CliRunner().invoke(main, ["report", "--snapshot", str(SNAPSHOT), "-o", "t.yaml"])
    assert (done.exit_code, Path("t.yaml").read_text()) == (2, text)
