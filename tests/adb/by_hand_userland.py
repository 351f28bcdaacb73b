"""Reports through a shipped device's own shell and tools, which cannot be committed.

DEVICE is a command that serves them through a confined adbd until its input ends. It prints the
nsenter line that leads to its adb server. docs/reference/support.md says more.
"""

import os
import random
import shlex
import subprocess
import sys
from contextlib import contextmanager

import pytest

from pytest_imgdiag.art.loading.image_files import open_image
from tests.adb.test_capture import measurements, pid_flags
from tests.support.command import imgdiag_json
from tests.support.host_art import ArtProcess
from tests.support.mapped_image import DELTA, MappedZygote, mapper_arguments

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
HIGH_ADDRESS = 0xE000_0000
PAGE, SCATTERED_CHILDREN = 4096, 40
# It prints the ticks that adbd and all that it started have spent on one capture.
COUNTS_DEVICE_CPU = """
import sys
from pytest_imgdiag import attach
from pytest_imgdiag.capture.targets.adb import AdbTarget, reader
def ticks():
    stat = AdbTarget().run_script("cat /proc/$PPID/stat").stdout
    return sum(map(int, stat.rpartition(b")")[2].split()[11:15]))
way, zygote, sysroot = sys.argv[1:]
if way == "dd":
    reader._PROGRAMS.clear()
before = ticks()
with attach(adb=True, children_of=int(zygote), sysroot=sysroot) as target:
    target.capture()
print(ticks() - before)
"""


@pytest.fixture(scope="module")
def prefix():
    # The device has a network of its own, where the usual port is its server's.
    usual_port = ["env", "-u", "ANDROID_ADB_SERVER_PORT"]
    with subprocess.Popen([*usual_port, *shlex.split(os.environ["DEVICE"])], **PIPES) as device:
        line = device.stdout.readline()
        assert line.startswith("nsenter ")
        nsenter = [word.replace("$PWD", os.getcwd()) for word in shlex.split(line, comments=True)]
        yield [*nsenter, *usual_port]


@contextmanager
def started(prefix, *command):
    """The command dies with nsenter."""
    with subprocess.Popen(
        [*prefix, "setpriv", "--pdeathsig", "KILL", *command], **PIPES
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def same_report(prefix, pids):
    def report(*flags):
        return imgdiag_json("report", *pid_flags(pids), *flags, prefix=prefix, timeout=900)

    # Reading a page can make it resident, so the first capture is unlike all later ones.
    report()
    over_adb = report("--adb", "--pause")
    assert measurements(over_adb) == measurements(report())
    print(over_adb["target"]["fingerprint"])
    return over_adb


def test_real_art(prefix, art14):
    with started(prefix, art14.root / "bin/run-zygote", "text,known") as process:
        (child,) = same_report(prefix, ArtProcess(process).children)["processes"]
    assert "fixture.Counters.hits" in child["fields"]


def test_an_image_above_2_gib(prefix, art14, tmp_path):
    image = open_image(art14.image)
    delta = HIGH_ADDRESS - image.begin
    with started(prefix, sys.executable, *mapper_arguments(image, tmp_path, delta)) as process:
        assert process.stdout.readline() == "ready\n"
        writes = {address + 4: b"\x01" for address in image.class_addresses[[0, -1]]}
        (child,) = same_report(prefix, [MappedZygote(process, delta).fork(writes)])["processes"]
    assert child["totals"]["dirty_objects"] == 2


def test_the_reader_takes_a_twentieth_of_the_cpu_that_dd_does(prefix, test_data, tmp_path):
    """Only for a device whose programs run natively, with a root adbd."""
    tree = test_data / "firmware/15-gsi_bp11-arm64"
    image, chooser = open_image(tree), random.Random(0)
    objects = (part.section_range("Objects") for part in image.components)
    pages = [page for begin, end in objects for page in range(begin // PAGE + 1, end // PAGE)]
    with started(prefix, sys.executable, *mapper_arguments(image, tmp_path, DELTA)) as process:
        assert process.stdout.readline() == "ready\n"
        zygote = MappedZygote(process, DELTA)
        for _ in range(SCATTERED_CHILDREN):
            dirty = chooser.sample(pages, chooser.randint(200, 1000))
            child = zygote.fork({page * PAGE + 4: b"\x01" for page in dirty})
        status = subprocess.check_output([*prefix, "cat", f"/proc/{child}/stat"])
        parent = status.rpartition(b")")[2].split()[1].decode()

        def seconds(way):
            command = [*prefix, sys.executable, "-c", COUNTS_DEVICE_CPU, way, parent, tree]
            return int(subprocess.check_output(command)) / 100

        seconds("reader")  # Fills the cache.
        by_reader, by_dd = [seconds("reader") for _ in range(3)], seconds("dd")
    print(f"device CPU: {by_reader} s with the reader, {by_dd} s with dd")
    assert max(by_reader) <= by_dd / 20


def test_the_probe_of_the_kernel_gets_an_answer(prefix):
    """Without one the version would decide, and that is made to say the opposite."""
    program = """
from pytest_imgdiag.capture.targets import adb, copy_probe
copy_probe._FIRST_KERNEL_WITHOUT_THE_COMMIT = (1000, 0)
target = adb.AdbTarget()
print(target.copies_what_is_read(), target.why_no_reader())
"""
    assert subprocess.check_output([*prefix, sys.executable, "-c", program]) == b"False None\n"
