"""Real ART processes, measured through the real adb server and adbd."""

import json
import os
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from pytest_imgdiag import load_snapshot, measure
from pytest_imgdiag.snapshot.spaces import RUNTIME_SPACES
from tests.adb.sandbox import FINGERPRINT
from tests.support.command import imgdiag, imgdiag_json
from tests.support.residency import without_eviction

PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")


def pid_flags(pids):
    return [f"--pid={pid}" for pid in pids]


def measurements(report):
    """Without what differs between any two captures."""
    processes = json.loads(json.dumps(report["processes"]))
    for process in processes:
        del process["age_seconds"]
        # A sweep of many does not split the rest of a process by kind.
        rest = [name for name in process["spaces"] if name not in RUNTIME_SPACES]
        process["rest"] = sum(process["spaces"].pop(name)["private_dirty_pages"] for name in rest)
        # Clean pages are private or not according to who else maps the file.
        for metrics in (process["totals"], *process["components"].values()):
            del metrics["private_pages"]
    return report["images"], processes


def is_reading_pages(link):
    return b"/mem " in link.sent and link.received > 3 * PAGE_SIZE


@pytest.fixture(scope="module")
def local_report(idle_sandbox, still_zygote):
    flags = pid_flags([still_zygote.pid, *still_zygote.children])
    # Reading a page can make it resident, so the first capture is unlike all later ones.
    imgdiag_json("report", *flags, prefix=idle_sandbox.prefix)
    return imgdiag_json("report", *flags, prefix=idle_sandbox.prefix)


@pytest.fixture(scope="module")
def running_zygote(idle_sandbox, art10):
    with idle_sandbox.zygote(art10, "ordinary") as zygote:
        yield zygote


def test_the_report_equals_the_local_one(serial, still_zygote, local_report):
    flags = pid_flags([still_zygote.pid, *still_zygote.children])
    report = imgdiag_json("report", "--serial", serial, *flags)
    assert all(process["totals"]["dirty_objects"] for process in report["processes"])
    assert measurements(report) == measurements(local_report)
    assert report["target"]["page_size"] == local_report["target"]["page_size"]


@pytest.mark.parametrize("selection", [["--all"], ["--name", "*dalvikvm*"]], ids=["all", "name"])
def test_a_sweep_measures_each_child_against_its_own_zygote(
    sandbox, android, still_zygote, running_zygote, selection
):
    report = imgdiag_json("report", "--serial", android, *selection)
    versions = {
        process["pid"]: report["images"][process["image"]]["image_version"]
        for process in report["processes"]
        if process["against"] == "zygote"
    }
    expected = dict.fromkeys(still_zygote.children, "108") | {running_zygote.children[0]: "074"}
    assert versions == expected
    assert report["target"]["fingerprint"] == FINGERPRINT
    assert report["gone"] == []


def test_a_process_name_stays_text(sandbox, magisk, tmp_path):
    name = f'it\'s "$(echo>{tmp_path}/ran)"'
    with sandbox.process("bash", "-c", 'exec -a "$0" sleep 600', name) as (pid, _):
        done = imgdiag("report", "--serial", magisk, "--name", name)
    # It is found by that name, and then refused for being no ART process.
    assert done.returncode == 3
    assert f"named {name} to measure: process {pid} " in done.stderr
    assert not (tmp_path / "ran").exists()


def test_an_image_path_stays_text(sandbox, magisk, art14, tmp_path):
    text = f'it\'s "$(echo>{tmp_path}/ran)" `echo>{tmp_path}/ran`'
    shutil.copytree(art14.image.parent, tmp_path / text / "x86_64")
    with sandbox.zygote(art14, "text,known", image=tmp_path / text) as zygote:
        flags = [f"--children-of={zygote.pid}", "--pause"]
        report = imgdiag_json("report", "--serial", magisk, *flags)
    assert text in json.dumps(report["images"]).replace('\\"', '"')
    assert "fixture.Counters.hits" in report["processes"][0]["fields"]
    assert not (tmp_path / "ran").exists()


def test_a_further_process_costs_little_traffic(sandbox, relay, debian, still_zygote, tmp_path):
    def capture(pids):
        relay.links.clear()
        done = imgdiag(
            "capture", "--serial", debian, *pid_flags(pids), "-o", tmp_path / "f.imgsnap"
        )
        assert done.returncode == 0, done.stderr
        return len(relay.links), relay.traffic

    # The idle child is among the others: with the fewest pages, it has the least room.
    *others, first = still_zygote.children
    capture([first])  # Fills the cache.
    trips, traffic = capture([first])
    for further in others:
        more_trips, more_traffic = capture([first, further])
        snapshot = load_snapshot(tmp_path / "f.imgsnap")
        dirty_bytes = measure(snapshot).process(further).totals["runtime_dirty_bytes"]
        # It is read before and after the pages, each time in one run across the components.
        mapped = snapshot.processes[1].boot_image
        page_map_bytes = 8 * ((mapped.begins[-1] - mapped.begins[0]) // PAGE_SIZE)
        page_map_bytes += 8 * mapped.table.counts[-1]
        # The other spaces are scattered, and dd reads across the gaps between near ones.
        pages = np.sort(snapshot.processes[1].zygote_spaces.page_addresses) // PAGE_SIZE
        page_map_bytes += 8 * sum(step if step <= 4096 else 1 for step in np.diff(pages))
        smaps = (sandbox.proc(further) / "smaps").read_text().splitlines(keepends=True)
        smaps_bytes = sum(len(line) for line in smaps if "-" in line or "Private_Dirty" in line)
        print(f"{more_trips} round trips, {more_traffic:,} bytes; without it {trips}, {traffic:,}")
        assert not any(b"sync:" in link.sent for link in relay.links)
        assert more_trips - trips <= 2
        assert (
            dirty_bytes
            < more_traffic - traffic
            <= dirty_bytes + 2 * page_map_bytes + smaps_bytes + 4096
        )


def test_a_dropped_link_is_retried(relay, debian, still_zygote, local_report):
    cuts = []

    def cut_twice(link):
        if is_reading_pages(link) and len(cuts) < 2:
            cuts.append(link)
            return relay.CUT
        return None

    relay.fault = cut_twice
    flags = pid_flags([still_zygote.pid, *still_zygote.children])
    report = imgdiag_json("report", "--serial", debian, *flags)
    assert len(cuts) == 2
    assert measurements(report) == measurements(local_report)


def test_a_capture_can_wait_collect_and_pause(sandbox, magisk, running_zygote):
    flags = [*pid_flags(running_zygote.children), "--min-age=0.1", "--gc", "--pause"]
    conditions = imgdiag_json("report", "--serial", magisk, *flags)["conditions"]
    assert conditions["paused"]
    assert conditions["collected_garbage"]
    assert not any(map(sandbox.is_stopped, [running_zygote.pid, *running_zygote.children]))


def test_a_capture_can_settle(sandbox, android, still_zygote):
    flags = [*pid_flags(still_zygote.children[-1:]), "--settle"]
    assert imgdiag_json("report", "--serial", android, *flags)["conditions"]["settled"]


def test_the_heap_equals_the_local_one(sandbox, android, still_zygote):
    arguments = ["heap", "histogram", *pid_flags(still_zygote.children[-1:])]
    # The first read makes pages resident.
    local = [imgdiag_json(*arguments, prefix=sandbox.prefix) for _ in range(2)][-1]
    assert imgdiag_json(*arguments, "--serial", android) == local


def test_the_dex_pages_equal_the_local_ones(sandbox, android, still_zygote):
    child = still_zygote.children[-1]
    arguments = ["dex", "resident", f"--pid={child}"]

    def read_both():
        local = imgdiag_json(*arguments, prefix=sandbox.prefix)
        return local, imgdiag_json(*arguments, "--serial", android)

    (local, over_adb), _ = without_eviction(sandbox.proc(child), read_both)
    assert over_adb == local
    assert any(dex["resident_pages"] for dex in local["processes"][0]["dex_files"])


def test_the_deadline_covers_all_the_commands_of_a_capture(debian, relay, still_zygote):
    def delay_each_command(link):
        if not link.received:
            relay.closed.wait(0.4)

    relay.fault = delay_each_command
    done = imgdiag("report", "--serial", debian, *pid_flags(still_zygote.children), "--timeout=3")
    assert done.returncode == 3
    assert "too slow for the limit of 3 s" in done.stderr


@pytest.fixture
def failed_capture(sandbox, running_zygote, tmp_path):
    """The message of a paused capture that must fail and leave nothing behind."""

    def capture(serial):
        (tmp_path / "f.imgsnap").write_text("earlier")
        flags = ["--serial", serial, *pid_flags(running_zygote.children), "--pause", "--timeout=8"]
        done = imgdiag("capture", *flags, "-o", tmp_path / "f.imgsnap", timeout=60)
        assert done.returncode == 3, done.stderr
        assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
        assert not any(map(sandbox.is_stopped, [running_zygote.pid, *running_zygote.children]))
        return done.stderr

    return capture


@pytest.mark.parametrize(
    ("fault", "expected"),
    [("cut", "lost the connection to"), ("stall", "stalled"), ("trickle", "too slow")],
)
def test_a_link_that_fails_mid_stream(
    sandbox, relay, android, running_zygote, failed_capture, fault, expected
):
    def once_paused(link):
        is_due = is_reading_pages(link) and sandbox.is_stopped(running_zygote.children[0])
        return fault if is_due else None

    relay.fault = once_paused
    message = failed_capture(android)
    assert expected in message
    assert f"device {android}" in message


@pytest.mark.parametrize("file", ["mem", "pagemap"])
def test_a_short_read(sandbox, failed_capture, file):
    dd = f'case $1 in */{file}) $BUSYBOX dd "$@" | $BUSYBOX head -c 7;; *) $BUSYBOX dd "$@";; esac'
    assert "short read" in failed_capture(sandbox.android_device(dd=dd))


def test_pytest_gates_a_lab_of_two_devices(sandbox, debian, magisk, still_zygote, pytester):
    pytester.makefile(".yaml", budget="version: 1\ntotals: {dirty_pages: 500, dirty_objects: 1}")
    result = pytester.runpytest_subprocess(
        f"--imgdiag-serial={debian}",
        f"--imgdiag-serial={magisk}",
        f"--imgdiag-children-of={still_zygote.pid}",
        "--imgdiag-thresholds=budget.yaml",
        "--junitxml=junit.xml",
        "--numprocesses=2",
    )
    result.assert_outcomes(passed=2, failed=2)
    junit = ElementTree.parse(pytester.path / "junit.xml")
    assert all(
        "dirty_objects" in case.get("name") for case in junit.findall(".//testcase[failure]")
    )
