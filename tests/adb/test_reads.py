"""Reading files and memory through the real adb server and adbd."""

import os
import platform
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_imgdiag.capture.targets.adb import AdbTarget, file_cache
from pytest_imgdiag.capture.targets.adb.batch import MAX_SCRIPT_SIZE
from pytest_imgdiag.capture.targets.base import Fault, ReadBlocks, ReadFailure, ReadFile, ReadLines
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot.model import TargetInfo
from tests.adb.sandbox import FINGERPRINT

CONTENT = b"\x00\n\r\n\xff" + random.Random(0).randbytes(1 << 20)
PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
HOLDS_A_PAGE = """
import ctypes, mmap, sys
page = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
page.write(b"\\r\\n" * (mmap.PAGESIZE // 2))
print(ctypes.addressof(ctypes.c_char.from_buffer(page)), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    return str(tmp_path / "file")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IMGDIAG_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def blocks(size, runs):
    return b"".join(CONTENT[first * size : (first + count) * size] for first, count in runs)


def test_bytes_arrive_unchanged(serial, file):
    runs = [(0, 1), (3, 0), (7, 1000), (4096, 256), (2, 130)]
    answers = AdbTarget(serial).read(
        [ReadFile(file), ReadBlocks(file, 8, runs), ReadBlocks(file, 4096, [(200, 3), (0, 1)])]
    )
    assert answers == [CONTENT, blocks(8, runs), blocks(4096, [(200, 3), (0, 1)])]


def test_near_runs_share_one_dd(sandbox, file, tmp_path):
    serial = sandbox.android_device(dd=f'echo "$@" >>{tmp_path}/log; exec $BUSYBOX dd "$@"')
    runs = [(10, 2), (13, 1), (78, 2), (145, 1), (144, 3)]
    assert AdbTarget(serial).read([ReadBlocks(file, 8, runs)]) == [blocks(8, runs)]
    operands = [line.split()[-2:] for line in (tmp_path / "log").read_text().splitlines()]
    assert operands == [["skip=10", "count=70"], ["skip=145", "count=1"], ["skip=144", "count=3"]]


def test_memory_beyond_32_bits_is_read(serial, sandbox):
    with sandbox.process(sys.executable, "-c", HOLDS_A_PAGE) as (pid, process):
        page = int(process.stdout.readline()) // PAGE_SIZE
        entry, content, unmapped = AdbTarget(serial).read(
            [
                ReadBlocks(f"/proc/{pid}/pagemap", 8, [(page, 1)]),
                ReadBlocks(f"/proc/{pid}/mem", PAGE_SIZE, [(page, 1)]),
                ReadBlocks(f"/proc/{pid}/mem", PAGE_SIZE, [(page, 1), (1, 1), (page, 1)]),
            ]
        )
    assert page > 1 << 32
    assert int.from_bytes(entry, "little") >> 63
    assert content == b"\r\n" * (PAGE_SIZE // 2)
    assert unmapped.fault is Fault.SHORT


def test_a_failure_is_never_data_and_spoils_no_other_request(serial, file):
    denied = "/proc/sys/vm/drop_caches"  # Not even root may read it.
    *failures, lines, no_lines, no_patterns, nothing = AdbTarget(serial).read(
        [
            ReadFile("/proc/999999/maps"),
            ReadLines("/proc/999999/maps", ("x",)),
            ReadBlocks("/proc/999999/mem", 8, [(0, 1)]),
            ReadFile(denied),
            ReadLines(denied, ("x",)),
            ReadBlocks(denied, 8, [(0, 1)]),
            ReadBlocks(file, 4096, [(255, 2)]),
            ReadLines("/proc/1/status", ("Tgid:\t", "PPid", ".*")),
            ReadLines("/proc/1/status", ("absent",)),
            ReadLines("/proc/1/status", ()),
            ReadBlocks(file, 8, []),
        ]
    )
    expected = [*[Fault.NOT_FOUND] * 3, *[Fault.DENIED] * 3, Fault.SHORT]
    assert [failure.fault for failure in failures] == expected
    assert failures[-1].detail == f"{file}: got 4,101 of 8,192 bytes"
    assert (lines, no_lines, no_patterns, nothing) == (b"Tgid:\t1\nPPid:\t0\n", b"", b"", b"")


def test_names_and_paths_stay_text(serial, tmp_path, cache):
    folder = tmp_path / "names"
    folder.mkdir()
    run = "echo>" + str(tmp_path / "ran")
    names = ["a b", "it's", '"q"', "*", "-n", "a\\c", "a\nb", "é\udcff", "$k", f"$({run})"]
    names += [f"`{run}`", f"';{run};'", f'";{run};"']
    target = AdbTarget(serial)
    for name in names:
        path, content = folder / name, os.fsencode(f"name: <{name}>\n")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        *answers, missing = target.read(
            [
                ReadFile(str(path)),
                ReadLines(str(path), tuple(name.split("\n"))),
                ReadBlocks(str(path), 8, [(0, 1)]),
                ReadFile(f"{path}.missing"),
            ]
        )
        assert answers == [content, content, content[:8]], name
        assert isinstance(missing, ReadFailure)
        assert target.read_build_file(str(path)) == content
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("path", ["/a\0b", "/\ud800", "/a" * 40000], ids=["nul", "utf-16", "long"])
def test_a_path_that_no_file_can_have_is_not_found(sandbox, android, path):
    target = AdbTarget(android)
    missing, found = target.read([ReadFile(path), ReadFile("/proc/1/comm")])
    assert (missing.fault, found) == (Fault.NOT_FOUND, b"sh\n")
    assert target.read_build_file(path) is None


def test_a_tree_lists_the_same_build_files_as_locally(serial, test_data):
    tree = str(max((test_data / "firmware").glob("*/system")))
    assert AdbTarget(serial).build_files_under(tree) == LocalTarget().build_files_under(tree) != []


def test_a_shell_that_reads_its_own_command_keeps_its_framing(sandbox, android):
    table = AdbTarget(android).read_process_table()
    assert table.startswith(b"1 (sh) ")
    newest = max(int(line.split()[0]) for line in table.splitlines())
    commands = AdbTarget(android).read([ReadFile(f"/proc/{newest + n}/cmdline") for n in range(20)])
    assert any(b"LC_ALL" in command for command in commands if isinstance(command, bytes))


def test_many_requests_share_few_short_commands(relay, debian, file):
    target = AdbTarget(debian)
    assert target.why_no_reader() is None
    relay.links.clear()
    long_path = file.replace("/file", "/." * 500 + "/file")
    runs = [(2 * n, 1) for n in range(120)]
    requests = [ReadBlocks(file, 4096, runs), *[ReadBlocks(long_path, 4096, [(1, 1)])] * 20]
    answers = target.read(requests)
    assert answers == [blocks(4096, runs), *[blocks(4096, [(1, 1)])] * 20]
    assert len(relay.links) == 2
    assert max(len(link.sent) for link in relay.links) < MAX_SCRIPT_SIZE + 1024
    assert sum(link.received for link in relay.links) < 1.01 * sum(map(len, answers))


def test_a_read_larger_than_one_reply_is_joined(sandbox, debian, tmp_path):
    (tmp_path / "large").write_bytes(CONTENT * 41)
    request = ReadBlocks(str(tmp_path / "large"), 1 << 16, [(1, 640)])
    assert AdbTarget(debian).read([request]) == [(CONTENT * 41)[1 << 16 : 641 << 16]]


def test_facts_come_from_the_target(sandbox, debian, android, monkeypatch):
    kernel = platform.release()
    assert AdbTarget(debian).info == TargetInfo(debian, PAGE_SIZE, kernel, None, platform.machine())
    monkeypatch.setenv("ANDROID_SERIAL", android)
    assert AdbTarget().info == TargetInfo(android, PAGE_SIZE, kernel, FINGERPRINT, "x86_64")
    assert AdbTarget(sandbox.android_device(getconf="echo 16384")).info.page_size == 16384


def test_a_build_file_is_fetched_once(relay, android, file, cache):
    assert AdbTarget(android).read_build_file(file) == CONTENT
    relay.links.clear()
    assert AdbTarget(android).read_build_file(file) == CONTENT
    assert relay.traffic < 2000
    assert AdbTarget(android).read_build_file(f"{file}.missing") is None


def test_a_damaged_entry_or_a_changed_file_is_fetched_again(sandbox, android, file, cache):
    target = AdbTarget(android)
    target.read_build_file(file)
    (entry,) = cache.glob("*/*")
    entry.write_bytes(CONTENT[:-1] + b"?")
    assert target.read_build_file(file) == entry.read_bytes() == CONTENT
    with open(file, "r+b") as stream:
        stream.write(b"new")
    target.begin_capture()
    assert target.read_build_file(file) == b"new" + CONTENT[3:]


def test_concurrent_runs_share_the_cache(sandbox, android, file, tmp_path, monkeypatch):
    monkeypatch.delenv("IMGDIAG_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with ThreadPoolExecutor(6) as pool:
        contents = set(pool.map(lambda _: AdbTarget(android).read_build_file(file), range(6)))
    assert contents == {CONTENT}
    assert [entry.read_bytes() for entry in tmp_path.glob("pytest-imgdiag/*/*")] == [CONTENT]


def test_a_cache_that_cannot_be_written_is_done_without(sandbox, android, file, monkeypatch):
    monkeypatch.setenv("IMGDIAG_CACHE_DIR", file)
    assert AdbTarget(android).read_build_file(file) == CONTENT


def test_a_build_file_cut_short_is_refused(sandbox, file, cache):
    cutting = sandbox.android_device(cat='$BUSYBOX cat "$@" | $BUSYBOX head -c 1000')
    with pytest.raises(MeasurementError, match="fails its checksum"):
        AdbTarget(cutting).read_build_file(file)
    assert not cache.exists()


def test_a_missing_command_is_not_taken_for_a_process_that_is_gone(sandbox, file):
    with pytest.raises(MeasurementError, match=r"could not run .*127"):
        AdbTarget(sandbox.android_device(dd="exec nothing")).read([ReadBlocks(file, 8, [(0, 1)])])


def test_the_cache_drops_what_was_used_longest_ago(sandbox, android, tmp_path, cache, monkeypatch):
    monkeypatch.setattr(file_cache, "MAX_CACHE_SIZE", 2500)
    target = AdbTarget(android)
    for name in "abac":
        (tmp_path / name).write_text(name * 1000)
        target.read_build_file(str(tmp_path / name))
        for entry in cache.glob("*/*"):
            os.utime(entry, (0, entry.stat().st_mtime - 10))
    assert sorted(entry.read_text()[0] for entry in cache.glob("*/*")) == ["a", "c"]


def test_a_page_map_takes_one_dd_and_may_be_read_to_its_end(sandbox, sleeper, tmp_path):
    serial = sandbox.android_device(dd=f'echo "$@" >>{tmp_path}/log; exec $BUSYBOX dd "$@"')
    first = int((sandbox.proc(sleeper) / "maps").read_text().partition("-")[0], 16) // PAGE_SIZE
    scattered = [(first - 1001, 3), (first, 5), (first + 700, 2)]
    # x86-64 leaves out the last page.
    last = [((1 << 47) // PAGE_SIZE - 301, 300)]
    for runs in (scattered, last):
        (local,) = LocalTarget().read([ReadBlocks(f"{sandbox.proc(sleeper)}/pagemap", 8, runs)])
        assert AdbTarget(serial).read([ReadBlocks(f"/proc/{sleeper}/pagemap", 8, runs)]) == [local]
        if runs is scattered:
            assert any(local)
            assert len((tmp_path / "log").read_text().splitlines()) == 1
