"""One process with 100,000 dirty objects, on a device's image."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.lock_words import identity_hashes
from benchmarks.timing import (
    IMGDIAG,
    IMPORT_NUMPY,
    MEGABYTE,
    Result,
    device_firmware,
    side_by_side,
    time_ratio,
)
from pytest_imgdiag.art.loading.image_files import open_image
from tests.support.mapped_image import mapped_zygote

OBJECTS, GROWTH = 100_000, 10

THRESHOLDS = """
totals: {dirty_pages: 4000, dirty_objects: 100000}
classes:
  java.lang.String: {dirty_objects: 100000, sole_pages: 4000}
fields:
  java.lang.Object.shadow$_monitor_: {dirty_objects: 100000, sole_pages: 4000}
causes:
  identity_hash: {touched_pages: 4000}
"""


def results() -> Iterator[Result]:
    tree = device_firmware()
    image, chooser = open_image(tree), random.Random(0)
    objects = chooser.sample(image.objects.addresses.tolist(), OBJECTS)
    with tempfile.TemporaryDirectory() as folder, mapped_zygote(image, folder) as zygote:
        path = Path(folder, "budgets.yaml")
        path.write_text(THRESHOLDS)
        many, few = (
            ("--pid", zygote.fork(identity_hashes(objects[:count], chooser)), "--sysroot", tree)
            for count in (OBJECTS, OBJECTS // GROWTH)
        )
        for name, command in (("check", ("check", "--thresholds", path)), ("text", ("report",))):
            sides = ([(*IMGDIAG, *command, *target)] for target in (many, few))
            large, small, numpy = side_by_side(*sides, [IMPORT_NUMPY], runs=7)
            work = f"{name} of {OBJECTS:,} dirty objects"
            yield time_ratio(f"{work}, against importing numpy", large, numpy, 5)
            yield time_ratio(f"{work}, against a tenth of them", large, small, GROWTH)
            yield Result(f"{work}, memory", large.peak_bytes / MEGABYTE, 400, "MB")
