"""Gates children of host ART 14 that are as dirty as a phone's apps."""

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

CHILDREN, COMMON_OBJECTS, OWN_OBJECTS, PAGES = 200, 1500, 1000, 355

# Every rule has something to add up in every child, and every child meets it.
THRESHOLDS = """
totals: {dirty_pages: 400, dirty_objects: 2000, differing_bytes: 10000}
all_processes: {dirty_pages: 100000}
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
        take_hashes(zygote)
        with attach(children_of=zygote.pid) as target:
            totals = [process.totals for process in target.report().processes]
        pages, objects = (
            statistics.median(each[metric] or 0 for each in totals)
            for metric in ("dirty_pages", "dirty_objects")
        )
        plain, drafted = Path(folder, "plain.yaml"), Path(folder, "drafted.yaml")
        plain.write_text(THRESHOLDS)
        children = ("--children-of", zygote.pid)
        cost((*IMGDIAG, "budgets", "init", *children, "-o", drafted))
        checks = ([(*IMGDIAG, "check", *children, "--thresholds", f)] for f in (plain, drafted))
        upstream = upstream_on_each_child(art, zygote)
        by_plain, by_drafted, yardstick = side_by_side(*checks, upstream, runs=3)
    work = f"{CHILDREN} children with {objects:,.0f} dirty objects on {pages:.0f} pages"
    yield time_ratio(f"{work}, against upstream's imgdiag on each", by_plain, yardstick, 1 / 6)
    yield Result(f"{work}, memory", by_plain.peak_bytes / MEGABYTE, 400, "MB")
    yield time_ratio("the same with a file from budgets init", by_drafted, yardstick, 1 / 5)
    yield Result("the same, memory", by_drafted.peak_bytes / MEGABYTE, 400, "MB")


def take_hashes(zygote: ArtProcess) -> None:
    """Give each stopped child its own choice of the objects that they all draw from."""
    with attach(zygote.pid) as target:
        mapped = target.capture().processes[0].boot_image
    chooser, addresses = random.Random(0), mapped.image.objects.addresses
    pages = mapped.table.pages_at(addresses).tolist()
    chosen = set(chooser.sample(sorted(set(pages)), PAGES))
    live = (addresses + mapped.begins[0] - mapped.image.begin).tolist()
    on_chosen = [address for address, page in zip(live, pages, strict=True) if page in chosen]
    common = chooser.sample(on_chosen, COMMON_OBJECTS)
    for pid in zygote.children:
        writes = identity_hashes(chooser.sample(common, OWN_OBJECTS), chooser)
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            for address, word in writes.items():
                os.pwrite(memory.fileno(), word, address)
