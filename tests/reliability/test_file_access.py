"""Who may read and write a file after the product has written it."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from click.testing import CliRunner

from pytest_imgdiag import BadFileError, load_snapshot, save_snapshot
from pytest_imgdiag.cli.main import main
from pytest_imgdiag.files import replacing, write_file, write_files
from tests.support.command import imgdiag
from tests.support.released import SNAPSHOT

NOBODY = 65534
LOOSE = "totals: {dirty_pages: 9000, dirty_objects: 0}\n"
REWRITES = [
    "budgets accept old.yaml --reason wanted",
    "budgets tighten old.yaml",
    "budgets init --force -o old.yaml",
]
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.yaml").write_text(LOOSE)
    usual = os.umask(0o022)
    yield
    os.umask(usual)


def run(line):
    return CliRunner().invoke(main, [*line.split(), "--snapshot", str(SNAPSHOT)])


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize(
    ("command", "mode"),
    [
        ("capture", 0o600),
        ("heap object java.util.Locale.US", 0o600),
        ("heap path java.util.Locale.US", 0o600),
        ("heap refs --limit 1", 0o600),
        ("heap histogram --strings", 0o600),
        ("report", 0o644),
    ],
)
def test_only_the_owner_reads_what_holds_memory(command, mode):
    assert run(f"{command} -o out").exit_code == 0
    assert mode_of("out") == mode


def test_a_snapshot_does_not_inherit_an_open_mode():
    shutil.copy(SNAPSHOT, "old.imgsnap")
    os.chmod("old.imgsnap", 0o644)
    save_snapshot(load_snapshot(SNAPSHOT), "old.imgsnap")
    assert mode_of("old.imgsnap") == 0o600


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
def test_a_snapshot_that_the_shell_redirects_is_private_too(output):
    redirected = ["sh", "-c", '"$@" > out', "sh"]
    done = imgdiag("capture", "--snapshot", SNAPSHOT, "-o", output, prefix=redirected)
    assert (done.returncode, mode_of("out")) == (0, 0o600)


def test_the_draft_of_a_private_file_is_private_from_the_start():
    with replacing("out", private=True):
        assert [mode_of(draft) for draft in Path().glob(".*")] == [0o600]


@pytest.mark.parametrize("line", REWRITES)
def test_a_read_only_file_is_refused(line):
    os.chmod("old.yaml", 0o444)
    done = run(line)
    assert (done.exit_code, Path("old.yaml").read_text()) == (2, LOOSE)
    assert "read-only" in done.stderr


def test_a_read_only_result_is_not_removed_either():
    run("check --thresholds old.yaml --junit out.xml")
    os.chmod("out.xml", 0o444)
    assert run("check --thresholds old.yaml --junit out.xml").exit_code == 2
    assert mode_of("out.xml") == 0o444


def test_one_read_only_file_keeps_the_others_from_changing():
    Path("other.yaml").touch(0o444)
    with pytest.raises(BadFileError, match="read-only"):
        write_files({Path("old.yaml"): b"new", Path("other.yaml"): b"new"})
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "old.yaml": LOOSE,
        "other.yaml": "",
    }


@as_root
@pytest.mark.parametrize("line", REWRITES)
def test_a_replaced_file_keeps_its_owner_group_and_mode(line):
    os.chown("old.yaml", NOBODY, NOBODY - 1)
    os.chmod("old.yaml", 0o660)
    run(line)
    new = os.stat("old.yaml")
    assert Path("old.yaml").read_text() != LOOSE
    assert (new.st_uid, new.st_gid, mode_of("old.yaml")) == (NOBODY, NOBODY - 1, 0o660)


@as_root
def test_a_file_whose_owner_cannot_be_kept_stays():
    os.chown("old.yaml", NOBODY, NOBODY)
    without_chown = ["setpriv", "--bounding-set=-chown", "--inh-caps=-chown"]
    done = imgdiag("budgets", "tighten", "old.yaml", "--snapshot", SNAPSHOT, prefix=without_chown)
    assert (done.returncode, Path("old.yaml").read_text()) == (2, LOOSE)
    assert os.listdir() == ["old.yaml"]


@as_root
def test_memory_is_not_handed_to_whoever_took_its_name_in_a_shared_folder():
    os.chmod(".", 0o1777)
    os.chown("old.yaml", NOBODY, NOBODY)
    with pytest.raises(BadFileError, match="another user"):
        write_file("old.yaml", "secret", private=True)
    assert Path("old.yaml").read_text() == LOOSE
