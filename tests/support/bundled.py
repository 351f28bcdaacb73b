"""The demo's snapshot, which needs no test data.

It holds the boot image of host-art-14 with its names, a zygote, and two children: ``good`` ran the
tasks ``text`` and ``known``, and ``regressed`` ran ``regress`` after them.
"""

from functools import cache

from pytest_imgdiag.snapshot.file import load_snapshot
from pytest_imgdiag.tools.demo import SNAPSHOT

# Stands for this snapshot among the names of recordings, runtimes or firmware sets.
BUNDLED = "bundled"


@cache
def bundled_snapshot():
    """Shared between tests: do not change it."""
    return load_snapshot(SNAPSHOT)


def bundled_image():
    """Shared between tests: do not change it."""
    return bundled_snapshot().processes[0].boot_image.image


def open_bundled_image():
    return load_snapshot(SNAPSHOT).processes[0].boot_image.image


def write_bundled_image(framework):
    """Write the image's files into a new folder. No jar lies beside them, so they lack names."""
    (framework / "x86_64").mkdir(parents=True)
    for component in bundled_image().components:
        (framework / "x86_64" / component.name).write_bytes(component.file)
    return framework
