"""Reports through a shipped device's own shell and tools, which cannot be committed.

DEVICE is a command that serves them through a confined adbd until its input ends. It prints the
nsenter line that leads to its adb server. docs/support.md says more.
"""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager

import pytest

from pytest_imgdiag.art.loading.image_files import open_image
from tests.adb.test_capture import measurements, pid_flags
from tests.support.command import imgdiag_json
from tests.support.host_art import ArtProcess
from tests.support.mapped_image import MappedZygote, mapper_arguments

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
HIGH_ADDRESS = 0xE000_0000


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
