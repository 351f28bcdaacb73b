"""Real ART, swapped out to zram and frozen as Android does with cached apps."""

from types import SimpleNamespace

import pytest

from pytest_imgdiag import check, load_snapshot, load_thresholds, measure, save_snapshot
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.capture.capturer import Capturer
from pytest_imgdiag.capture.options import CaptureOptions
from pytest_imgdiag.capture.targets.adb import AdbTarget
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.selection import NamedPid, Selection
from tests.adb.sandbox import wait_until
from tests.support.guests.cgroups import Cgroup, swap_everything_in

PAGE = 4096
# These say where the pages are, and not what they cost.
VOLATILE = ("private_pages", "swapped_pages")


@pytest.fixture(scope="module")
def stopped_device(booted_amd64, art14):
    """A zygote and two apps. They are stopped, so that only a test changes their pages."""
    guest, zygotes, apps = (
        booted_amd64,
        Cgroup(booted_amd64, "zygote"),
        Cgroup(booted_amd64, "apps"),
    )
    with guest.zygote(art14, "idle", cgroup=zygotes) as zygote:
        apps.add(zygote.pid)
        pids = {"idle": zygote.fork("idle"), "busy": zygote.fork("text,known")}
        zygotes.add(zygote.pid)
        guest.shell(f"kill -s STOP {zygote.pid} {' '.join(map(str, zygote.children))}")
        yield SimpleNamespace(
            zygotes=zygotes, apps=apps, pids=pids, capturer=Capturer(AdbTarget(guest.serial))
        )


@pytest.fixture
def device(amd64, stopped_device):
    swap_everything_in(amd64)
    return stopped_device


def capture(device, *names, **options):
    selection = Selection(tuple(NamedPid(device.pids[name], name) for name in names or device.pids))
    return device.capturer.capture(selection, CaptureOptions(**options))


def figures(processes, leaving_out=VOLATILE):
    return [
        (
            {metric: n for metric, n in process.totals.items() if metric not in leaving_out},
            [(page.page, page.state) for page in process.pages],
        )
        for process in processes
    ]


def budgets(report, folder):
    """What `init` writes, then page limits that are just met, and just missed."""
    texts = [draft_thresholds([report])]
    for less in (0, 1):
        limits = {
            process.name: {
                "totals": {
                    metric: process.totals[metric] - less
                    for metric in ("dirty_pages", "private_dirty_pages")
                }
            }
            for process in report.processes
        }
        texts.append(f"version: 1\nagainst: zygote\nprocesses: {limits}")
    for number, text in enumerate(texts):
        (folder / f"{number}.yaml").write_text(text)
    return [load_thresholds(folder / f"{number}.yaml") for number in range(len(texts))]


def outcomes(report, files):
    return [{verdict.outcome.value for verdict in check(report, file)} for file in files]


def swapped_pages(process):
    return int(pagemap.is_swapped(process.boot_image.pagemap).sum())


def read_back(guest, process, count):
    first = process.boot_image.begins[0] // PAGE
    guest.shell(f"dd if=/proc/{process.pid}/mem of=/dev/null bs={PAGE} skip={first} count={count}")


def rewrite_a_byte(guest, process, page):
    """The page is copied, and its content stays."""
    memory, address = f"/proc/{process.pid}/mem", process.boot_image.begins[0] + page * PAGE
    guest.shell(
        f"dd if={memory} of={memory} bs=1 skip={address} seek={address} count=1 conv=notrunc"
    )


def assert_agree(snapshots, expected, folder):
    """Each snapshot, as stored, has the figures and the verdicts of the expected report."""
    files = budgets(expected, folder)
    for snapshot in snapshots:
        save_snapshot(snapshot, folder / "stored.imgsnap")
        report = measure(load_snapshot(folder / "stored.imgsnap"))
        assert figures(report.processes) == figures(expected.processes)
        assert figures(report.zygotes) == figures(expected.zygotes)
        assert outcomes(report, files) == [{"passed"}, {"passed"}, {"failed"}]


@pytest.mark.parametrize("groups", [["apps"], ["zygotes"], ["apps", "zygotes"]], ids="+".join)
def test_swapping_out_changes_no_figure_and_no_verdict(device, groups, tmp_path):
    expected = measure(capture(device))
    assert expected.process("busy").totals["false_dirty_pages"] > 0
    for group in groups:
        getattr(device, group).swap_out()
    snapshots = [capture(device), capture(device)]
    assert_agree(snapshots, expected, tmp_path)
    _, busy = snapshots[0].processes
    assert (swapped_pages(busy.zygote) > 500) == ("zygotes" in groups)
    own = [page.page for page in expected.process("busy").pages if page.private]
    assert (pagemap.is_swapped(busy.boot_image.pagemap[own]).mean() > 0.5) == ("apps" in groups)


def test_pages_that_an_app_only_read_back_are_not_dirty(amd64, device, tmp_path):
    unswapped = capture(device)
    device.apps.swap_out()
    device.zygotes.swap_out()
    read_back(amd64, unswapped.processes[0], 120)
    snapshots = [capture(device), capture(device)]
    assert_agree(snapshots, measure(unswapped), tmp_path)
    idle, _ = snapshots[0].processes
    assert pagemap.is_private(idle.boot_image.pagemap).sum() >= 100


def test_swapping_during_the_capture_turns_no_failure_into_a_pass(amd64, device, tmp_path):
    """How much stays hidden is a matter of timing, but it is never too little."""
    expected = measure(capture(device))
    with device.apps.swapping_out(), device.zygotes.swapping_out():
        report = measure(capture(device))
    for now, then in zip(report.processes, expected.processes, strict=True):
        for metric, hidden in (
            ("dirty_pages", now.totals["uncertain_pages"]),
            ("private_dirty_pages", now.maybe_private_pages),
        ):
            assert then.totals[metric] <= now.totals[metric] + hidden
        assert now.totals["differing_bytes"] == then.totals["differing_bytes"]
    *_, just_missed = outcomes(report, budgets(expected, tmp_path))
    assert "passed" not in just_missed


def test_an_app_that_is_captured_alone_after_its_zygote_came_back(device):
    """Its sibling keeps its pages in swap, so only the private count may be higher."""
    expected = measure(capture(device, "busy"))
    device.apps.swap_out()
    device.zygotes.swap_out()
    capture(device, "idle")
    snapshot = capture(device, "busy")
    (busy,) = snapshot.processes
    assert swapped_pages(busy) > 500
    assert swapped_pages(busy.zygote) == 0
    report, leaving_out = (
        measure(snapshot),
        (*VOLATILE, "private_dirty_pages", "private_dirty_bytes"),
    )
    assert figures(report.processes, leaving_out) == figures(expected.processes, leaving_out)
    now, then = report.processes[0].totals, expected.processes[0].totals
    assert then["private_dirty_pages"] <= now["private_dirty_pages"] <= now["dirty_pages"]


def test_against_an_earlier_capture_only_a_write_counts(amd64, device):
    device.apps.swap_out()
    device.zygotes.swap_out()
    before = capture(device, "idle")
    (idle,) = before.processes
    page = int(idle.boot_image.shares_with_zygote().nonzero()[0][50])
    rewrite_a_byte(amd64, idle, page)
    device.apps.swap_out()
    device.zygotes.swap_out()
    (since,) = measure(capture(device, "idle"), before=before).processes
    assert [(each.page, each.state) for each in since.pages] == [(page, "false_dirty")]
    assert since.totals["uncertain_pages"] == 0


def collect_garbage(guest, pid):
    """Let a stopped app run one collection, with no capture to swap its pages in."""
    is_taken = f"grep -q '^ShdPnd:.0*$' /proc/{pid}/status"
    is_busy = f"grep -q '^State:.[RD]' /proc/{pid}/task/*/status"
    guest.shell(
        f"kill -s USR1 {pid}; kill -s CONT {pid}; "
        f"until {is_taken} && ! {is_busy} && sleep 0.3 && ! {is_busy}; do sleep 0.1; done; "
        f"kill -s STOP {pid}"
    )


def test_a_collection_dirties_no_page_that_it_only_reads(amd64, device, tmp_path):
    device.apps.swap_out()
    device.zygotes.swap_out()
    collect_garbage(amd64, device.pids["idle"])
    snapshots = [capture(device), capture(device)]
    # A collection does write to a few pages, so the truth is only known afterwards.
    swap_everything_in(amd64)
    expected = measure(capture(device))
    assert_agree(snapshots, expected, tmp_path)
    looks_own = pagemap.is_private(snapshots[0].processes[0].boot_image.pagemap).sum()
    assert looks_own > 2 * expected.process("idle").totals["dirty_pages"]


@pytest.fixture
def frozen_idle(amd64, device):
    """The idle app is frozen, and the busy one runs."""
    cached, pids = Cgroup(amd64, "cached"), " ".join(map(str, device.pids.values()))
    cached.add(device.pids["idle"])
    amd64.shell(f"kill -s CONT {pids}")
    yield cached
    amd64.shell(f"kill -s STOP {pids}")
    device.apps.add(device.pids["idle"])


def test_gc_says_that_a_frozen_app_did_not_collect(device, frozen_idle):
    with frozen_idle.frozen():
        both, alone = capture(device, gc=True), capture(device, "idle", gc=True)
    idle, busy = both.processes
    assert ["frozen" in warning for warning in idle.warnings] == [True]
    assert busy.warnings == []
    assert both.conditions.collected_garbage
    assert not alone.conditions.collected_garbage
    thawed = capture(device, "idle", gc=True)
    assert (thawed.conditions.collected_garbage, thawed.processes[0].warnings) == (True, [])


def test_pause_leaves_a_frozen_app_frozen_and_able_to_run(amd64, device, frozen_idle):
    status = f"/proc/{device.pids['idle']}/status"
    with frozen_idle.frozen():
        expected = measure(capture(device, "idle"))
        paused = capture(device, "idle", pause=True)
        assert frozen_idle.is_frozen()
    assert paused.conditions.paused
    assert figures(measure(paused).processes) == figures(expected.processes)
    wait_until(lambda: "ShdPnd:\t0000000000000000" in amd64.shell(f"cat {status}"))
    assert "State:\tT" not in amd64.shell(f"cat {status}")
