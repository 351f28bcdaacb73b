"""Gates children of host ART 14 that are as dirty as a phone's apps, and as scattered."""

import os
import random
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.host_children import upstream_on_each_child
from benchmarks.lock_words import identity_hashes
from benchmarks.timing import IMGDIAG, MEGABYTE, Result, cost, side_by_side, test_data, time_ratio
from pytest_imgdiag.workflows.attachment import attach
from tests.support.host_art import ArtProcess, HostArt
from tests.support.scattering import copy_pages, inherited_pages

CHILDREN, COMMON_OBJECTS, OWN_OBJECTS = 200, 1500, 1000
FEWEST_PAGES, MOST_PAGES = 200, 1000

# Every rule has something to add up in every child, and every child meets it.
THRESHOLDS = """
totals: {dirty_pages: 800, dirty_objects: 2000, differing_bytes: 10000}
all_processes: {dirty_pages: 200000}
classes:
  java.lang.String: {dirty_objects: 2000, sole_pages: 400}
  "java.util.*": {dirty_objects: 2000, touched_pages: 400}
fields:
  java.lang.Object.shadow$_monitor_: {dirty_objects: 2000, sole_pages: 400}
causes:
  identity_hash: {touched_pages: 400}
"""


def results() -> Iterator[Result]:
    art = HostArt(test_data() / "host-art-14")
    with art.zygote(*["idle"] * CHILDREN) as zygote, tempfile.TemporaryDirectory() as folder:
        zygote.stop()
        make_dirty(zygote)
        with attach(children_of=zygote.pid) as target:
            totals = [process.totals for process in target.report().processes]
        pages, objects = (
            statistics.median(each[metric] or 0 for each in totals)
            for metric in ("runtime_dirty_pages", "dirty_objects")
        )
        plain, drafted = Path(folder, "plain.yaml"), Path(folder, "drafted.yaml")
        plain.write_text(THRESHOLDS)
        children = ("--children-of", zygote.pid)
        init = (*IMGDIAG, "budgets", "init", *children, "--force", "-o", drafted)
        cost(init)
        checks = ([(*IMGDIAG, "check", *children, "--thresholds", f)] for f in (plain, drafted))
        upstream = upstream_on_each_child(art, zygote)
        by_plain, by_drafted, drafting, yardstick = side_by_side(*checks, [init], upstream, runs=5)
    work = f"{CHILDREN} children with {objects:,.0f} dirty objects and {pages:.0f} dirty pages"
    yield time_ratio(f"{work}, against upstream's imgdiag on each", by_plain, yardstick, 1 / 10)
    yield Result("the same, memory", by_plain.peak_bytes / MEGABYTE, 400, "MB")
    yield time_ratio("the same with a file from budgets init", by_drafted, yardstick, 1 / 6)
    yield Result("the same, memory", by_drafted.peak_bytes / MEGABYTE, 500, "MB")
    yield time_ratio("budgets init on them, against that gate", drafting, by_drafted, 2)
    yield Result("the same, memory", drafting.peak_bytes / MEGABYTE, 500, "MB")


def make_dirty(zygote: ArtProcess) -> None:
    """Have each stopped child hash its own choice of some common objects, and copy other pages."""
    with attach(zygote.pid) as target:
        mapped = target.capture().processes[0].boot_image
    chooser, page_size = random.Random(0), mapped.table.page_size
    # No two of these pages are neighbours, so each costs a read of its own.
    apart = inherited_pages(Path("/proc"), zygote.pid)
    live = (mapped.image.objects.addresses + mapped.begins[0] - mapped.image.begin).tolist()
    allowed = set(apart)
    common = chooser.sample([each for each in live if each // page_size in allowed], COMMON_OBJECTS)
    for pid in zygote.children:
        writes = identity_hashes(chooser.sample(common, OWN_OBJECTS), chooser)
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            for address, word in writes.items():
                os.pwrite(memory.fileno(), word, address)
        written = {address // page_size for address in writes}
        others = sorted(allowed - written)
        more = min(chooser.randint(FEWEST_PAGES, MOST_PAGES) - len(written), len(others))
        copy_pages(Path("/proc"), pid, chooser.sample(others, max(more, 0)))
