"""The reader that is sent to a device: where it runs, and that nothing of it stays."""

import errno
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from pytest_imgdiag.capture.targets.adb import AdbTarget, reader
from pytest_imgdiag.capture.targets.base import ReadBlocks, ReadFile
from tests.adb.sandbox import TAKES_READER, wait_until
from tests.adb.test_doctor import doctor

KEEPER = b"/imgdiag-"
READS_AND_WAITS = """
import sys
from pytest_imgdiag.capture.targets.adb import AdbTarget
target = AdbTarget(sys.argv[1])
print(target.why_no_reader(), flush=True)
sys.stdin.read()
"""
# One page just above 2 GiB and one far above 4 GiB.
HOLDS_HIGH_PAGES = """
import ctypes, mmap, sys
libc = ctypes.CDLL(None)
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
for address in map(int, sys.argv[1:]):
    libc.mmap(address, mmap.PAGESIZE, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x100000, -1, 0)
    ctypes.memmove(address, b"%16x" % address, 16)
print("ready", flush=True)
sys.stdin.read()
"""
HIGH_ADDRESSES = (0xE000_0000, 0x7E_8000_4000)


def check_high_pages(target, pid):
    """The process runs ``HOLDS_HIGH_PAGES``."""
    size = target.info.page_size
    pages = [(address // size, 1) for address in HIGH_ADDRESSES]
    content, entries = target.read(
        [
            ReadBlocks(f"/proc/{pid}/mem", size, pages),
            ReadBlocks(f"/proc/{pid}/pagemap", 8, pages),
        ]
    )
    assert target.why_no_reader() is None
    assert content == b"".join((b"%16x" % at).ljust(size, b"\0") for at in HIGH_ADDRESSES)
    assert [entries[7] >> 7, entries[15] >> 7] == [1, 1]


@pytest.fixture
def device(sandbox, tmp_path):
    """Makes a device that takes the reader, and has no dd unless it is given one."""
    mkdir = f'echo "$3" >>{tmp_path}/folders; exec $BUSYBOX mkdir "$@"'

    def make(**scripts):
        return sandbox.android_device(**TAKES_READER | {"dd": "exit 1", "mkdir": mkdir} | scripts)

    return make


@pytest.fixture
def files_left(tmp_path):
    """Lists the folders that such devices have made and still have, and the files in them."""
    (tmp_path / "folders").touch()

    def find():
        folders = map(Path, (tmp_path / "folders").read_text().splitlines())
        return [path for each in folders if each.exists() for path in (each, *each.iterdir())]

    return find


@pytest.fixture
def keepers(sandbox):
    """Lists the keepers that have started during the test."""
    earlier = set(sandbox.pids_running(KEEPER))
    return lambda: set(sandbox.pids_running(KEEPER)) - earlier


@pytest.mark.parametrize("abi", ["x86", "x86_64"])
def test_memory_above_2_gib_is_read(sandbox, device, abi):
    command = [sys.executable, "-c", HOLDS_HIGH_PAGES, *map(str, HIGH_ADDRESSES)]
    with sandbox.process(*command) as (pid, process):
        assert process.stdout.readline() == "ready\n"
        check_high_pages(AdbTarget(device(getprop=f"echo {abi}")), pid)


def test_the_reader_for_32_bit_arm_reads_memory_above_2_gib(sandbox, tmp_path):
    """A kernel with 16 KiB pages runs no 32-bit program, so the arm64 guest cannot show this."""
    if not shutil.which("qemu-arm"):
        pytest.skip("running the reader for arm needs qemu-user")
    program = tmp_path / "reader"
    program.write_bytes(reader._program_for("armeabi-v7a"))
    program.chmod(0o500)
    command = [sys.executable, "-c", HOLDS_HIGH_PAGES, *map(str, HIGH_ADDRESSES)]
    with sandbox.process(*command) as (pid, process):
        assert process.stdout.readline() == "ready\n"
        runs = ",".join(f"10,{address // 16:x},1" for address in HIGH_ADDRESSES)
        requests = [f"/proc/{pid}/mem", runs, "/proc/0/mem", "", "/proc/1/comm", ""]
        output = subprocess.check_output([*sandbox.prefix, "qemu-arm", program, *requests])
    answers = [(each.output, each.status) for each in reader._answers(output)]
    assert answers == [(b"%16x%16x" % HIGH_ADDRESSES, 0), (b"", errno.ENOENT), (b"sh\n", 0)]


def test_the_folder_is_private_and_is_gone_before_the_first_read(
    device, files_left, keepers, tmp_path
):
    chmod = f'$BUSYBOX stat -c %a "${{2%/*}}" >{tmp_path}/mode; exec $BUSYBOX chmod "$@"'
    with closing(AdbTarget(device(chmod=chmod))) as target:
        assert target.read([ReadBlocks(f"{tmp_path}/mode", 1, [(0, 4)])]) == [b"700\n"]
        assert keepers()
        assert files_left() == []
    wait_until(lambda: not keepers())


@pytest.mark.parametrize("ending", ["exit", "ctrl-c", "killed", "disconnected"])
def test_nothing_stays_when_the_host_ends(sandbox, device, files_left, keepers, ending):
    serial = device()
    command = ["env", "--default-signal=INT", sys.executable, "-c", READS_AND_WAITS, serial]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline() == b"None\n"
        assert keepers()
        if ending == "disconnected":
            sandbox.ask_server(f"host:disconnect:{serial}")
        elif ending == "exit":
            host.stdin.close()
        else:
            host.send_signal(signal.SIGINT if ending == "ctrl-c" else signal.SIGKILL)
        wait_until(lambda: not keepers(), reader.IDLE_SECONDS / 2)
    assert files_left() == []


def test_nothing_stays_when_the_host_is_killed_while_it_sends(
    device, files_left, keepers, tmp_path
):
    chmod = f'until [ -e {tmp_path}/go ]; do sleep 0.05; done; exec $BUSYBOX chmod "$@"'
    with subprocess.Popen([sys.executable, "-c", READS_AND_WAITS, device(chmod=chmod)]) as host:
        wait_until(lambda: len(files_left()) == 2)
        host.kill()
    # By now adbd has hung up on the shell.
    time.sleep(0.3)
    (tmp_path / "go").touch()
    wait_until(lambda: not keepers())
    assert files_left() == []


def test_nothing_stays_when_the_link_goes_silent(relay, device, files_left, keepers, monkeypatch):
    monkeypatch.setattr(reader, "IDLE_SECONDS", 2)
    target = AdbTarget(device())
    assert target.why_no_reader() is None
    relay.stall()
    wait_until(lambda: not keepers())
    assert files_left() == []


def test_a_keeper_that_was_killed_leaves_nothing_and_is_replaced(
    sandbox, device, files_left, keepers
):
    target = AdbTarget(device())
    assert target.why_no_reader() is None
    sandbox.signal("KILL", *keepers())
    wait_until(lambda: not keepers())
    assert files_left() == []
    assert target.read([ReadBlocks("/proc/1/comm", 1, [(0, 2)])]) == [b"sh"]
    assert keepers()


def test_a_keeper_that_is_in_use_stays(device, keepers, monkeypatch):
    monkeypatch.setattr(reader, "IDLE_SECONDS", 3)
    target, seen = AdbTarget(device()), set()
    for _ in range(10):
        assert target.read([ReadFile("/proc/1/comm")]) == [b"sh\n"]
        seen |= keepers()
        time.sleep(0.4)
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("scripts", "reason"),
    [
        ({"mkdir": "echo Read-only file system >&2; exit 1"}, "Read-only file system"),
        ({"chmod": "echo chmod: refused >&2; exit 1"}, "chmod: refused"),
        ({"chmod": "exit 0"}, "Permission denied"),
        ({"printf": '$BUSYBOX printf "$@" | $BUSYBOX head -c 300'}, "does not run"),
        ({"getprop": "echo riscv64"}, "riscv64"),
        ({"getprop": "echo arm64-v8a"}, "does not run"),
    ],
    ids=["read-only", "no chmod", "not executable", "cut short", "no build", "emulated"],
)
def test_dd_serves_where_the_reader_cannot(device, files_left, keepers, scripts, reason):
    target = AdbTarget(device(dd=None, **scripts))
    assert target.read([ReadBlocks("/proc/1/comm", 1, [(0, 2)])]) == [b"sh"]
    assert reason in target.why_no_reader()
    wait_until(lambda: not keepers(), reader.IDLE_SECONDS / 2)
    assert files_left() == []


def test_doctor_says_which_is_in_use(sandbox, android, device, still_zygote):
    for serial, status in ((device(), "ok"), (android, "limited")):
        exit_status, _, checks = doctor("--serial", serial)
        assert (exit_status, checks["reader"]["status"]) == (0, status)
