"""Gates as many processes as a device has, and ten times that, on a device's image."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import (
    IMGDIAG,
    MEGABYTE,
    Command,
    Cost,
    Result,
    cost,
    device_firmware,
    side_by_side,
    time_ratio,
)
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.metrics.catalog import is_placeholder
from tests.support.mapped_image import mapped_zygote

PROCESSES, RULES, DIRTY_PAGES, GROWTH = 200, 1000, 75, 10
_PAGE = 4096

_READ_AND_COMPARE = """
import json, os, sys
ranges, zygote, *children = json.loads(sys.argv[1])
def read(pid, buffers):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for (begin, _), buffer in zip(ranges, buffers):
            os.preadv(memory.fileno(), [buffer], begin)
    return buffers
reference, scratch = ([bytearray(size) for _, size in ranges] for _ in range(2))
read(zygote, reference)
assert not any(read(pid, scratch) == reference for pid in children)
"""


def results() -> Iterator[Result]:
    tree = device_firmware()
    image = open_image(tree)
    chooser, slots = random.Random(0), _one_field_per_page(image)
    with tempfile.TemporaryDirectory() as name, mapped_zygote(image, name) as zygote:
        folder = Path(name)
        target = ("--children-of", zygote.pid, "--sysroot", tree)

        def fork(count: int) -> list[int]:
            writes = (chooser.sample(slots, DIRTY_PAGES) for _ in range(count))
            return [zygote.fork(dict.fromkeys(w, chooser.randbytes(4))) for w in writes]

        def gate(rules: int) -> list[Command]:
            return [(*IMGDIAG, "check", *target, "--thresholds", _thresholds(image, rules, folder))]

        children = fork(PROCESSES)
        ranges = [(part.begin + zygote.delta, part.header.image_size) for part in image.components]
        plan = json.dumps([ranges, zygote.pid, *children])
        loop = [(sys.executable, "-c", _READ_AND_COMPARE, plan)]
        ours, reading, many_rules = side_by_side(gate(RULES), loop, gate(GROWTH * RULES), runs=3)
        work = f"{PROCESSES} processes and {RULES:,} rules"
        yield time_ratio(f"{work}, against reading and comparing each image", ours, reading, 1)
        yield Result(f"{work}, memory", ours.peak_bytes / MEGABYTE, 500, "MB")
        snapshot = folder / "device.imgsnap"
        cost((*IMGDIAG, "capture", *target, "-o", snapshot))
        yield Result(
            f"{PROCESSES} processes, snapshot", snapshot.stat().st_size / MEGABYTE, 30, "MB"
        )

        yield from _growth(f"{GROWTH * RULES:,} rules", many_rules, ours)
        fork((GROWTH - 1) * PROCESSES)
        yield from _growth(f"{GROWTH * PROCESSES:,} processes", cost(*gate(RULES)), ours)
        both = cost(*gate(GROWTH * RULES))
        yield from _growth(
            f"{GROWTH * PROCESSES:,} processes and {GROWTH * RULES:,} rules", both, ours
        )


def _growth(work: str, large: Cost, small: Cost) -> Iterator[Result]:
    yield time_ratio(f"{work}, time against the above", large, small, GROWTH)
    ratio, basis = large.peak_bytes / small.peak_bytes, f"{large.peak_bytes / MEGABYTE:.0f} MB"
    yield Result(f"{work}, memory against the above", ratio, GROWTH, "times", basis)


def _one_field_per_page(image: Image) -> list[int]:
    """The address of an int field, static or not, on each page that has one."""
    classes, slots = image.classes, {}
    for address, klass in zip(
        image.objects.addresses.tolist(), image.objects.classes.tolist(), strict=True
    ):
        if address // _PAGE not in slots:
            is_class = classes.name(klass) == "java.lang.Class"
            fields = classes.static_fields(address) if is_class else classes.instance_fields(klass)
            for slot in (address + f.offset for f in fields if f.type == "I" and f.offset >= 8):
                slots.setdefault(slot // _PAGE, slot)
    return list(slots.values())


def _thresholds(image: Image, count: int, folder: Path) -> Path:
    """Rules on classes and fields chosen at random, with limits that every process meets."""
    classes = image.classes
    names = [("classes", name) for name in sorted(classes.by_name)] + [
        ("fields", field.qualified_name)
        for klass in classes.by_name.values()
        for field in classes.declared_fields(klass)
    ]
    # The set lacks its largest dex files, so it has too few names for one rule each.
    subjects = [
        (section, name, metric)
        for section, name in names
        if not is_placeholder(name)
        for metric in ("dirty_objects", "touched_pages", "sole_pages")
    ]
    rules: dict[str, dict[str, dict[str, int]]] = {"classes": {}, "fields": {}}
    for section, name, metric in random.Random(count).sample(subjects, count):
        rules[section].setdefault(name, {})[metric] = DIRTY_PAGES
    path = folder / f"{count}.yaml"
    path.write_text(json.dumps(rules, indent=1))
    return path
