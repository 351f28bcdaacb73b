"""A sweep of as many scattered pages as a phone has, counted at the device."""

import random

import pytest

from tests.adb.sandbox import TAKES_READER, wait_until
from tests.adb.test_capture import measurements, pid_flags
from tests.adb.test_cost import idle_sandbox, last_pid  # noqa: F401 - a sandbox of its own
from tests.support.command import imgdiag, imgdiag_json
from tests.support.scattering import copy_pages, inherited_pages

CHILDREN, RUNS = 200, 480
MAX_PROCESSES_PER_CHILD = 15


def scatter(proc, zygote, children):
    """Copy ``RUNS`` separate pages of the boot image and the zygote's heap in each child."""
    pages, chooser = inherited_pages(proc, zygote), random.Random(0)
    for pid in children:
        copy_pages(proc, pid, chooser.sample(pages, RUNS))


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
