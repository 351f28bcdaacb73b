"""Judges patterns that start with ``*`` and match nothing, on a device's image."""

import json
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.lock_words import identity_hashes
from benchmarks.timing import (
    IMGDIAG,
    Command,
    Result,
    cost,
    device_firmware,
    side_by_side,
    time_ratio,
)
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.metrics.catalog import Catalog
from tests.support.mapped_image import mapped_zygote

RULES, DIRTY_OBJECTS, GROWTH = 1000, 1000, 10
SHAPES = ("*.Missing{}", "*Missing{}*", "*.type{}.*Missing", "*{}*zq*")
# A rule that matches nothing is an error, with this exit status.
_EXPECTING_ERRORS = ("sh", "-c", '"$@"; test $? = 3', "sh")


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        for section, sides in commands(Path(folder)).items():
            exact, patterns, more = side_by_side(*([side] for side in sides), runs=5)
            work = f"{RULES:,} unmatched patterns of {section}"
            yield time_ratio(f"{work}, against exact names", patterns, exact, 2)
            yield time_ratio(f"{GROWTH} times as many, against the above", more, patterns, GROWTH)


def commands(folder: Path) -> dict[str, tuple[Command, Command, Command]]:
    """For each section, the gates of exact names, of patterns and of more patterns."""
    tree, snapshot = device_firmware(), folder / "device.imgsnap"
    image, chooser = open_image(tree), random.Random(0)
    objects = chooser.sample(image.objects.addresses.tolist(), DIRTY_OBJECTS)
    with mapped_zygote(image, folder) as zygote:
        child = zygote.fork(identity_hashes(objects, chooser))
        cost((*IMGDIAG, "capture", "--pid", child, "--sysroot", tree, "-o", snapshot))

    def gate(section: str, kind: str, names: list[str]) -> Command:
        path = folder / f"{section}-{kind}.yaml"
        limits = {name: {"dirty_objects": DIRTY_OBJECTS} for name in names}
        # The image lacks some dex files, and a placeholder needs a file that is for one image.
        path.write_text(json.dumps({"when": {"image_id": image.id}, section: limits}, indent=1))
        return (*IMGDIAG, "check", "--snapshot", snapshot, "--thresholds", path)

    def unmatched(section: str, count: int) -> Command:
        patterns = [SHAPES[number % len(SHAPES)].format(number) for number in range(count)]
        return (*_EXPECTING_ERRORS, *gate(section, str(count), patterns))

    return {
        section: (
            gate(section, "exact", chooser.sample(names, RULES)),
            unmatched(section, RULES),
            unmatched(section, GROWTH * RULES),
        )
        for section, names in _names(image).items()
    }


def _names(image: Image) -> dict[str, list[str]]:
    catalog = Catalog(image, ImagePaths(image))
    paths = catalog.paths.paths_from(image.classes.by_name.values())
    return {
        "classes": list(catalog.class_names),
        "fields": [field for name in catalog.class_names for field in catalog.fields_of(name)],
        "objects": [path for path in paths if path not in catalog.class_names],
    }
