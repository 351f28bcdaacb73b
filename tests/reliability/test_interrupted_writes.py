"""Whatever stops a write, the old snapshot, history or threshold file stays whole."""

import os
import resource
import signal
import subprocess
import sys
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from pytest_imgdiag.cli.main import main
from tests.support.command import imgdiag
from tests.support.released import SNAPSHOT

# Every new file is longer than this.
ROOM = 20
RECORD = ("record", "--release", "1", "--history", "history", "--replace")
COMMANDS = {
    "capture": ("capture", "-o", "old.imgsnap"),
    "record": RECORD,
    "init": ("budgets", "init", "--force", "-o", "budget.yaml"),
    "tighten": ("budgets", "tighten", "budget.yaml"),
}
# Python ignores SIGXFSZ. By default it ends a process at once, in the middle of the write.
MORTAL = """
import signal
from pytest_imgdiag.cli.start import run
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
run()
"""
# Runs a command in a copy of the folder on a disk with no free block, and brings back the result.
ON_A_FULL_DISK = """
here=$PWD disk=$1; shift
mount -t tmpfs -o size=1m none "$disk" && cp -a . "$disk" && cd "$disk" || exit 99
head -c 2000000 /dev/zero > filler 2> /dev/null
"$@"; status=$?
rm filler && find "$here" -type f -delete && cp -a . "$here" && exit $status
"""


class Write(NamedTuple):
    arguments: list[str]
    old: dict[str, bytes]


@pytest.fixture(params=COMMANDS)
def write(request, tmp_path, monkeypatch):
    """A command that replaces one of the files in the current folder."""
    monkeypatch.chdir(tmp_path)
    # A limit on the size of files would cut Python's own caches short.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    target = ["--snapshot", str(SNAPSHOT)]
    (tmp_path / "old.imgsnap").write_bytes(b"an earlier capture")
    (tmp_path / "budget.yaml").write_text("# Ours.\ntotals: {dirty_pages: 9000}\n")
    if request.param == "record":
        assert CliRunner().invoke(main, [*RECORD, *target]).exit_code == 0
    return Write([*COMMANDS[request.param], *target], files())


def files(*, hidden=True):
    found = {}
    for folder, _, names in os.walk("."):
        for name in (name for name in names if hidden or not name.startswith(".")):
            with open(os.path.join(folder, name), "rb") as stream:
                found[stream.name] = stream.read()
    return found


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, ROOM))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def test_a_full_disk_is_named_and_changes_nothing(write, tmp_path_factory):
    namespace = ["unshare", "--map-root-user", "--mount"]
    disk = tmp_path_factory.mktemp("disk")
    if subprocess.run([*namespace, "mount", "-t", "tmpfs", "none", disk]).returncode:
        pytest.skip("this user cannot mount a tmpfs in a namespace")
    done = imgdiag(*write.arguments, prefix=[*namespace, "sh", "-c", ON_A_FULL_DISK, "sh", disk])
    assert done.returncode == 2
    (error,) = (line for line in done.stderr.splitlines() if "imgdiag: warning: " not in line)
    assert error.startswith("imgdiag: error: cannot write ")
    assert error.endswith(": No space left on device")
    assert files() == write.old


def test_a_death_in_the_middle_of_a_write_changes_nothing_and_hinders_no_later_run(write):
    command = [sys.executable, "-c", MORTAL, *write.arguments]
    done = subprocess.run(command, capture_output=True, preexec_fn=limit_file_size)
    assert done.returncode == -signal.SIGXFSZ
    assert files(hidden=False) == write.old
    assert [len(draft) for name, draft in files().items() if name not in write.old] == [ROOM]
    assert CliRunner().invoke(main, write.arguments).exit_code == 0
    assert files(hidden=False) != write.old


def test_at_every_moment_the_disk_holds_the_old_file_or_the_new_one(write):
    """A kill leaves what the disk holds at that moment, and only a system call changes that."""
    moments = []

    def look(frame, event, function):
        if event == "c_return" and _may_write(function):
            now = files(hidden=False)
            if now not in moments:
                moments.append(now)

    sys.setprofile(look)
    try:
        status = CliRunner().invoke(main, write.arguments).exit_code
    finally:
        sys.setprofile(None)
    new = files()
    assert (status, moments[0], moments[-1]) == (0, write.old, new)
    assert new != write.old
    # A history has both runs for a moment.
    assert moments[1:-1] in ([], [write.old | new])


def _may_write(function):
    names = ("open", "write", "writelines", "flush", "close", "truncate", "fsync", "unlink")
    return function.__name__ in names or function in (os.replace, os.rename, os.remove)
