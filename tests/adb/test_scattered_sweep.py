"""A sweep of as many scattered pages as a phone has, counted at the device."""

import os
import random

import pytest

from pytest_imgdiag.capture.targets.procfs import parse_maps
from tests.adb.sandbox import TAKES_READER, wait_until
from tests.adb.test_capture import measurements, pid_flags
from tests.adb.test_cost import idle_sandbox, last_pid  # noqa: F401 - a sandbox of its own
from tests.support.command import imgdiag, imgdiag_json

CHILDREN, RUNS, PAGE = 200, 480, 4096
MAX_PROCESSES_PER_CHILD = 15


def scatter(proc, zygote, children):
    """Copy ``RUNS`` separate pages of the boot image and the zygote's heap in each child."""
    mappings = parse_maps((proc / f"{zygote}/maps").read_bytes())
    with open(proc / f"{zygote}/pagemap", "rb", buffering=0) as entries:
        pages = [
            page
            for each in mappings
            if each.permissions == "rw-p" and each.end <= 1 << 32
            if not each.inode or each.name.endswith(".art")
            for page in range(each.start // PAGE, each.end // PAGE)
            if page % 2 and os.pread(entries.fileno(), 8, 8 * page)[7] >> 7
        ]
    chooser = random.Random(0)
    for pid in children:
        with open(proc / f"{pid}/mem", "r+b", buffering=0) as memory:
            for page in chooser.sample(pages, RUNS):
                os.pwrite(memory.fileno(), os.pread(memory.fileno(), 1, page * PAGE), page * PAGE)


@pytest.fixture(scope="module")
def crowd(idle_sandbox, art14):  # noqa: F811
    with idle_sandbox.zygote(art14, *["idle"] * CHILDREN) as zygote:
        pids = [zygote.pid, *zygote.children]
        idle_sandbox.signal("STOP", *pids)
        try:
            wait_until(lambda: all(map(idle_sandbox.is_stopped, pids)))
            scatter(idle_sandbox.proc(), zygote.pid, zygote.children)
            yield zygote
        finally:
            idle_sandbox.signal("KILL", *zygote.children)


def test_a_child_costs_the_device_few_processes(sandbox, crowd, tmp_path):
    serial = sandbox.android_device(**TAKES_READER)
    first_pid = last_pid(sandbox)
    flags = ["--serial", serial, f"--children-of={crowd.pid}"]
    done = imgdiag("capture", *flags, "-o", tmp_path / "f.imgsnap", timeout=300)
    # These include each round trip's shell and adbd's threads.
    started = last_pid(sandbox) - first_pid
    print(f"{started / CHILDREN:.1f} processes and threads a child")
    assert done.returncode == 0, done.stderr
    assert 0 < started <= MAX_PROCESSES_PER_CHILD * CHILDREN

    some = pid_flags(crowd.children[:: CHILDREN - 1])
    swept = imgdiag_json("report", "--snapshot", tmp_path / "f.imgsnap", *some)
    through_dd = imgdiag_json("report", "--serial", sandbox.android_device(dd=None), *some)
    local = imgdiag_json("report", *some, prefix=sandbox.prefix)
    assert measurements(swept) == measurements(through_dd) == measurements(local)
