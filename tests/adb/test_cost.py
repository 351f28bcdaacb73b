"""What a sweep costs a device, counted there."""

import os
import random
import re
import sys
import zipfile
from collections import defaultdict

import pytest

from pytest_imgdiag import attach
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.capture.capturer import MAX_PAUSED_PROCESSES
from pytest_imgdiag.capture.targets.adb import AdbTarget
from pytest_imgdiag.capture.targets.adb.parallel_reads import MAX_LANES
from pytest_imgdiag.capture.targets.base import ReadBlocks
from tests.adb.debian_packages import unpacked_packages
from tests.adb.sandbox import Sandbox, wait_until
from tests.support.command import imgdiag
from tests.support.mapped_image import MappedZygote, mapper_arguments

CHILDREN, DIRTY_PAGES = 200, 75
PAGE, DELTA = 4096, 0x234000
ASSET_SIZE = 8 << 20


@pytest.fixture(scope="module")
def idle_sandbox(idle_sandbox):
    """One of its own, where nothing else takes pids and they do not wrap around."""
    with Sandbox(unpacked_packages()) as sandbox:
        sandbox.start()
        yield sandbox


@pytest.fixture(scope="module")
def crowd(idle_sandbox, art14, tmp_path_factory):
    """A zygote's pid, and its children's. No dirty page has a dirty neighbour."""
    image, rng = open_image(art14.image), random.Random(0)
    objects = (part.section_range("Objects") for part in image.components)
    pages = [page for begin, end in objects for page in range(begin // PAGE + 1, end // PAGE, 2)]
    arguments = mapper_arguments(image, tmp_path_factory.mktemp("crowd"), DELTA)
    with idle_sandbox.process(sys.executable, *arguments) as (pid, process):
        assert process.stdout.readline() == "ready\n"
        zygote = MappedZygote(process, DELTA)
        children = [
            zygote.fork({page * PAGE + 4: b"\x01" for page in rng.sample(pages, DIRTY_PAGES)})
            for _ in range(CHILDREN)
        ]
        yield pid, children


@pytest.fixture(scope="module")
def quick_device(idle_sandbox):
    """Each command is one program, with no script around it."""
    return idle_sandbox.android_device(dd=None)


@pytest.fixture
def logging_device(sandbox, tmp_path):
    """A device, and a function that gives the arguments of each sha1sum and cat so far."""
    log = tmp_path / "commands"
    log.touch()
    scripts = {
        name: f'echo {name} "$@" >>{log}; exec $BUSYBOX {name} "$@"' for name in ("sha1sum", "cat")
    }
    return sandbox.android_device(**scripts), lambda: log.read_text().splitlines()


def last_pid(sandbox):
    """Every process and thread that starts in the sandbox takes the next number."""
    with sandbox.process("sleep", "60") as (pid, _):
        return pid


def test_a_paused_sweep(sandbox, relay, quick_device, crowd):
    zygote, children = crowd
    attach(children[0], serial=quick_device).capture()  # Fills the cache.
    target = AdbTarget(quick_device)
    assert target.info
    # A round trip itself takes numbers, for its shell and adbd's threads.
    earlier_pid, first_pid = last_pid(sandbox), last_pid(sandbox)
    pids_per_look = first_pid - earlier_pid
    target.run_script("true")
    pids_per_trip = last_pid(sandbox) - first_pid - pids_per_look
    read_while_stopped = defaultdict(set)

    def note_who_is_stopped(link):
        pids = set(map(int, re.findall(rb"/proc/(\d+)/mem 4096 ", link.sent)))
        # The probe of the kernel reads a shell of its own.
        if link not in seen and not pids.isdisjoint([zygote, *children]):
            seen.add(link)
            stopped = frozenset(filter(sandbox.is_stopped, [zygote, *children]))
            read_while_stopped[stopped].update(pids)

    seen, first_pid = set(), last_pid(sandbox)
    relay.links.clear()
    relay.fault = note_who_is_stopped
    snapshot = attach(children_of=zygote, serial=quick_device, pause=True).capture()
    trips = sum(b"shell,v2:" in link.sent for link in relay.links)
    commands = last_pid(sandbox) - first_pid - pids_per_look - trips * pids_per_trip
    print(f"{commands} commands, {len(relay.links)} round trips of {pids_per_trip} pids each")
    assert [len(each.boot_image.pages) for each in snapshot.processes] == [DIRTY_PAGES] * CHILDREN
    for process in snapshot.processes[-MAX_LANES:]:
        assert process.oom_score_adj == int(
            (sandbox.proc(process.pid) / "oom_score_adj").read_text()
        )
        mapped = process.boot_image
        with open(sandbox.proc(process.pid) / "mem", "rb", buffering=0) as memory:
            for address, page in zip(
                mapped.table.addresses[mapped.pages], mapped.content, strict=True
            ):
                assert os.pread(memory.fileno(), PAGE, address + DELTA) == page.tobytes()
    assert CHILDREN * DIRTY_PAGES < commands <= CHILDREN * (DIRTY_PAGES + 7)
    # A group of paused processes takes about ten, and one more if a process is slow to stop.
    assert len(relay.links) < 12 * (CHILDREN // MAX_PAUSED_PROCESSES + 2)
    assert len(seen) > 2 * len(read_while_stopped), "a group's processes are read side by side"
    # Each was stopped in one group alone, while only that group's memory was read.
    assert all(stopped == read for stopped, read in read_while_stopped.items())
    assert sorted(pid for group in read_while_stopped for pid in group) == [zygote, *children]
    assert max(map(len, read_while_stopped)) == MAX_PAUSED_PROCESSES


def test_each_file_is_hashed_once_and_in_a_batch(
    sandbox, relay, logging_device, test_data, tmp_path
):
    serial, commands = logging_device
    image = open_image(test_data / "firmware/16-nuwa-arm64")
    with sandbox.process(sys.executable, *mapper_arguments(image, tmp_path, DELTA)) as (pid, pipes):
        assert pipes.stdout.readline() == "ready\n"
        attach(pid, serial=serial).capture()
        earlier = len(commands())
        relay.links.clear()
        (process,) = attach(pid, serial=serial).capture().processes
    hashed = [line for line in commands()[earlier:] if line.startswith("sha1sum")]
    print(f"{len(hashed)} hashes, {len(relay.links)} round trips")
    assert process.boot_image.image.dex_names.keys() == image.dex_names.keys()
    assert len(hashed) == len(set(hashed)) > len(image.components)
    assert len(relay.links) < 40


@pytest.fixture(scope="module")
def app(idle_sandbox, art14, tmp_path_factory):
    """The pid of a process whose app image takes its names from a large archive."""
    jar = tmp_path_factory.mktemp("app") / "large.jar"
    with zipfile.ZipFile(art14.root / "framework/app/workload.jar") as source:
        dex = source.read("classes.dex")
    with zipfile.ZipFile(jar, "w") as archive:
        entry = zipfile.ZipInfo("classes.dex")
        # ART uses a dex in place, and leaves it out of the vdex, only if it is aligned.
        entry.extra = bytes(7)
        archive.writestr(entry, dex)
        archive.writestr("assets/video", random.Random(0).randbytes(ASSET_SIZE))
    art14.run("make-app-image", jar)
    command = [art14.root / "bin/dalvikvm", "-cp", jar, "Workload", "known"]
    with idle_sandbox.process(*command) as (pid, process):
        assert any(line.startswith("READY") for line in process.stdout)
        # Otherwise its daemons dirty further pages between two captures.
        idle_sandbox.signal("STOP", pid)
        wait_until(lambda: idle_sandbox.is_stopped(pid))
        yield pid


def test_an_app_images_names_cost_only_the_dex_tables(sandbox, relay, quick_device, app):
    def capture(**flags):
        relay.links.clear()
        (process,) = attach(app, serial=quick_device, **flags).capture().processes
        assert process.warnings == []
        return process.app_images, relay.traffic, b"".join(link.sent for link in relay.links)

    capture(no_app_images=True)  # Fills the cache.
    none, least, sent = capture(no_app_images=True)
    assert none == []
    assert b"large." not in sent
    trips = len(relay.links)
    (cold,), cold_traffic, sent = capture()
    (warm,), warm_traffic, _ = capture()
    print(f"+{len(relay.links) - trips} round trips, +{cold_traffic - least:,} bytes cold")
    assert re.search(rb"b \S+/large.jar ", sent)
    assert not re.search(rb"(sha1sum|cat) -- \S+/large.jar", sent)
    assert warm_traffic < cold_traffic < least + ASSET_SIZE / 20
    for mapped in (cold, warm):
        (names,) = mapped.image.dex_names.values()
        assert "LWorkload;" in map(names.type_descriptor, range(names.type_count))


def test_doctor_reads_no_app_image(sandbox, relay, quick_device, app):
    assert imgdiag("doctor", f"--serial={quick_device}", f"--pid={app}").returncode == 0
    assert relay.links
    assert not any(b"large." in link.sent for link in relay.links)


def test_toyboxs_dd_is_preferred(sandbox, tmp_path):
    """The other one of a 32-bit Android 7.1 or 8.0 cannot seek to 2 GiB."""
    serial = sandbox.android_device(dd="exit 1", toybox='exec $BUSYBOX "$@"')
    (tmp_path / "file").write_bytes(b"abcdef")
    assert AdbTarget(serial).read([ReadBlocks(str(tmp_path / "file"), 2, [(1, 1)])]) == [b"cd"]
