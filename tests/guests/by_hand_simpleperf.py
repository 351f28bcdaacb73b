"""A real simpleperf, which CI cannot have. pytest collects this file only when it is named.

docs/reference/support.md has the command, and says what the three variables hold.
"""

import os

import pytest

from tests.guests.test_trace import trace_planted_writes
from tests.support.tracing import (
    RECORDED_TASKS,
    assert_explains_known_and_sync12,
    java_names,
    trace_children,
    writer_at,
)

IN_GUEST = "/tools/simpleperf"


@pytest.fixture(scope="module")
def image(art14, tmp_path_factory):
    """With what a device's build has, and simpleperf needs to unwind boot code."""
    folder = tmp_path_factory.mktemp("image")
    art14.run("make-boot-image", folder, "--generate-mini-debug-info")
    return folder


def assert_leads_to_tasks(process):
    assert {page["writer"]["by"] for page in process["pages"]} == {"process"}
    assert java_names(writer_at(process, "fixture.Table.RESTORED"))[0] == "Tasks.known"
    assert java_names(writer_at(process, "java.nio.charset.Charset.cache2"))[:4] == [
        *("java.nio.charset.Charset.lookup2", "java.nio.charset.Charset.lookup"),
        *("java.lang.String.getBytes", "Tasks.text"),
    ]


def test_on_host_art(apps14, image):
    with apps14.art.zygote("-Doops=sync12", "idle", image=image, classpath=apps14.jar) as zygote:
        simpleperf = os.environ["CONFINED_SIMPLEPERF"]
        report = trace_children(zygote, *RECORDED_TASKS, simpleperf=simpleperf).report.to_json()
    assert_explains_known_and_sync12(report)
    known, more = report["processes"]
    assert_leads_to_tasks(known)
    assert java_names(writer_at(more, "java.lang.Math"))[0] == "More.main"


def test_in_the_amd64_guest(amd64, art14, image):
    amd64.push(os.environ["SIMPLEPERF_X86_64"], IN_GUEST)
    amd64.push(f"{image}/.", image)
    with amd64.zygote(art14, "idle", image=image) as zygote:
        report = trace_children(zygote, "text,known", adb=True).report.to_json()
    assert_leads_to_tasks(*report["processes"])


def test_in_the_arm64_guest(arm64, firmware16, tmp_path):
    arm64.push(os.environ["SIMPLEPERF_ARM64"], IN_GUEST)
    for writer in trace_planted_writes(arm64, firmware16, tmp_path):
        # Debian strips libffi, and its exported function leaves no frame on arm64.
        assert any("/libffi.so" in frame["file"] for frame in writer["stack"][:3])
        assert {"_PyObject_MakeTpCall", "Py_BytesMain"} <= {
            each["name"] for each in writer["stack"]
        }
