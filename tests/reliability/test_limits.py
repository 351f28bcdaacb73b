"""Input past a limit is refused by the command line, in far less memory than it asks for."""

import os
import resource
import struct
import zlib
from dataclasses import replace

import pytest

from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.snapshot.file import load_snapshot, save_snapshot
from tests.dex.builders import jar, tiny_dex
from tests.support.command import imgdiag
from tests.support.released import SNAPSHOT

MEMORY = 600 << 20
BOMB_SIZE = 1 << 30
RULE = "totals: {dirty_pages: 1}\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def bomb():
    """A zlib stream of ``BOMB_SIZE`` zeros, made by repeating one block. It has no end."""
    deflater = zlib.compressobj()
    first, later = (
        deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
    )
    return first + later * ((BOMB_SIZE >> 20) - 1)


def refusal(*arguments, status=2):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))

    done = imgdiag(*arguments, preexec_fn=limit_memory)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr


@pytest.mark.parametrize(("stated", "cause"), [(BOMB_SIZE, "past a limit"), (9, "wrong size")])
def test_a_snapshot_that_is_a_bomb(tmp_path, bomb, stated, cause):
    body = struct.pack("<2I", len(bomb), stated) + bomb
    header = struct.pack("<8s2IQ", b"imgsnap\n", 1, zlib.crc32(body), len(body))
    (tmp_path / "a.imgsnap").write_bytes(header + body)
    assert cause in refusal("report", "--snapshot", "a.imgsnap")


@pytest.mark.parametrize(("stated", "cause"), [(BOMB_SIZE, "past the limit"), (9, "stated 9")])
def test_a_jar_that_is_a_bomb(tmp_path, bomb, stated, cause):
    data = bytearray(jar({"classes.dex": bomb[2:]}, compression=0))
    entry = data.rindex(b"PK\1\2")
    struct.pack_into("<H", data, entry + 10, zlib.DEFLATED)
    struct.pack_into("<I", data, entry + 24, stated)
    (tmp_path / "a.jar").write_bytes(data)
    assert cause in refusal("dex", "sections", "a.jar")


@pytest.mark.parametrize(("stated", "cause"), [(BOMB_SIZE, "past the limit"), (9, "stated 9")])
def test_a_profile_that_is_a_bomb(tmp_path, bomb, stated, cause):
    (tmp_path / "a.dex").write_bytes(tiny_dex())
    header = struct.pack("<8sB2I", b"pro\x00010", 1, stated, len(bomb))
    (tmp_path / "a.prof").write_bytes(header + bomb)
    assert cause in refusal("dex", "layout", "a.dex", "--profile", "a.prof", "-o", "a.json")


def test_an_image_that_claims_gigabytes(tmp_path):
    part = load_snapshot(SNAPSHOT).processes[0].boot_image.image.components[0]
    at = 8 + 4 * part.header.format.leading_fields.index("image_size")
    file = bytearray(part.file)
    struct.pack_into("<I", file, at, BOMB_SIZE)
    (tmp_path / "boot.art").write_bytes(file)
    assert "past the limit" in refusal("inspect", "boot.art")


@pytest.mark.parametrize(
    "arguments",
    [
        ("report", "--snapshot"),
        ("inspect",),
        ("dex", "sections"),
        ("heap", "histogram", "--hprof"),
        ("budgets", "lint"),
        ("dirty-list", "--lint"),
        ("compare", "huge"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_huge_file_is_not_read(tmp_path, arguments):
    (tmp_path / "huge").touch()
    os.truncate("huge", 32 << 30)
    assert "huge is larger than the limit" in refusal(*arguments, "huge")


def test_a_file_within_the_limits_but_not_the_memory_is_not_over_budget(tmp_path):
    (tmp_path / "large").write_bytes(b"imgsnap\n")
    os.truncate("large", 2 * MEMORY)
    assert "out of memory" in refusal("report", "--snapshot", "large", status=3)


def alias_bomb(form):
    levels = (f"a{n + 1}: &a{n + 1} {form.format(', '.join([f'*a{n}'] * 9))}\n" for n in range(20))
    return "a0: &a0 {x: y}\n" + "".join(levels)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([alias_bomb("[{}]")], "counting aliases"),
        ([alias_bomb("{{<<: [{}]}}")], "counting aliases"),
        (["totals: &a {dirty_pages: *a}"], "alias of no anchor"),
        (["[" * 500 + "]" * 500], "levels deep"),
        (["extend: 1.yaml\n" + RULE, "extend: ./0.yaml\n"], "cycle"),
        ([f"extend: {n + 1}.yaml\n{RULE}" for n in range(30)], "deeper than the limit"),
        ([f"extend: [{'1.yaml,' * 101}]", RULE], "more than the limit of 100 files"),
    ],
    ids=["aliases", "merges", "own-alias", "nesting", "extend-cycle", "extend-chain", "bases"],
)
def test_a_threshold_file_without_end(tmp_path, files, cause):
    for number, text in enumerate(files):
        (tmp_path / f"{number}.yaml").write_text(text)
    assert cause in refusal("check", "--snapshot", SNAPSHOT, "--thresholds", "0.yaml")


def test_json_nested_without_end(tmp_path):
    run = tmp_path / "history/1/device/abi/run.json"
    run.parent.mkdir(parents=True)
    run.write_text("[" * 1_000_000)
    assert "run.json is not a run" in refusal("history", "--history", "history")
    assert "run.json is neither" in refusal("compare", run, run)


def test_no_path_in_an_archive_or_a_name_leads_out_of_its_folder(tmp_path):
    work = tmp_path / "a/b/work"
    work.mkdir(parents=True)
    escapes = {"../out.dex": b"x", "../../classes2.dex": b"x", f"{tmp_path}/out.dex": b"x"}
    (work / "a.jar").write_bytes(jar({"classes.dex": tiny_dex(), **escapes}))
    snapshot = load_snapshot(SNAPSHOT)
    snapshot.target = replace(snapshot.target, name="../../out")
    save_snapshot(snapshot, work / "a.imgsnap")
    for arguments in (
        ("dex", "layout", "a.jar", "-o", "a.gnuplot"),
        ("record", "--snapshot", "a.imgsnap", "--release", "..", "--history", "history"),
    ):
        assert imgdiag(*arguments, cwd=work).returncode == 0
    (run,) = (work / "history").glob("*/*/*/*.json")
    written = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {work / "a.jar", work / "a.imgsnap", work / "a.gnuplot", run}
    assert [(r.release, r.device) for r in load_history(work / "history").runs] == [
        ("..", "../../out")
    ]
