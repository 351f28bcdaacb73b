"""The probe for a kernel that copies what is read, and a capture there, over adb."""

import shutil
from contextlib import closing

import pytest

from pytest_imgdiag.capture.targets import copy_probe
from pytest_imgdiag.capture.targets.adb import AdbTarget
from tests.adb.test_capture import measurements, pid_flags
from tests.adb.test_doctor import doctor
from tests.support.command import imgdiag_json
from tests.support.copying_reads import build_copying_reads


@pytest.fixture(scope="module")
def copying(idle_sandbox):
    """A device that dd reads, since nothing can be preloaded into the reader."""
    library = build_copying_reads(idle_sandbox.folder)
    return idle_sandbox.android_device(dd=f'LD_PRELOAD={library} exec {shutil.which("dd")} "$@"')


def of_boot_image(report):
    """The zygote's heap cannot be named there, since all of it would have to be read."""
    keys = ("components", "objects", "methods", "pages")
    return [[process[key] for key in keys] for process in measurements(report)[1]]


def test_the_probe_clears_this_kernel_by_a_read(serial, monkeypatch):
    # Without an answer the version would decide, and this makes that say the opposite.
    monkeypatch.setattr(copy_probe, "_FIRST_KERNEL_WITHOUT_THE_COMMIT", (1000, 0))
    with closing(AdbTarget(serial)) as target:
        assert not target.copies_what_is_read()


def test_only_the_first_capture_counts_pages(sandbox, copying, still_zygote):
    pids = pid_flags(still_zygote.children[1:])
    truth = imgdiag_json("report", *pids, prefix=sandbox.prefix)
    assert doctor("--serial", copying)[2]["reads"]["status"] == "limited"
    first, second = (imgdiag_json("report", "--serial", copying, *pids) for _ in range(2))
    assert of_boot_image(first) == of_boot_image(truth)
    assert {each["totals"]["runtime_dirty_pages"] for each in first["processes"]} == {None}
    for process, true in zip(second["processes"], truth["processes"], strict=True):
        assert (process["totals"]["dirty_pages"], process["objects"]) == (None, true["objects"])
