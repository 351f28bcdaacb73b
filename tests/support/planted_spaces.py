"""Classes that a zygote preloads and its children write to, in the boot image or out of it."""

import subprocess
from dataclasses import replace

from pytest_imgdiag import measure
from tests.support.apps import JAVA

WARM = "--warm=preload,collections,plant.Warm"
# What the task plant.Write changes: the path, the field or element, and the cause.
WRITES = {
    ("plant.State", "hits", "static_write"),
    ("plant.State", "total", "static_write"),
    ("plant.State", "last", "static_write"),
    ("plant.State.WRITTEN", "count", "instance_write"),
    ("plant.State.WRITTEN", "ref", "instance_write"),
    ("plant.State.WRITTEN.cells", "[5]", "array_write"),
    ("plant.State.MAP.table[2].value", "stamp", "instance_write"),
    ("plant.State.BIG", "[5000]", "array_write"),
    ("plant.State.REFS", "[3000]", "array_write"),
    ("plant.State.HASHED", "shadow$_monitor_", "identity_hash"),
    ("plant.State.INFLATED", "shadow$_monitor_", "lock"),
    ("plant.Late", "status", "class_init"),
    ("plant.Late", "value", "class_init"),
}


def build_plant(art, folder):
    art.run("make-dex", folder / "plant.jar", *sorted(JAVA.glob("plant/*.java")))
    flush(folder)
    return folder / "plant.jar"


def flush(folder):
    """Until a file is on the disk, smaps counts its pages as dirty."""
    subprocess.run(["sync", *(path for path in folder.rglob("*") if path.is_file())], check=True)


def named_writes(process):
    """Those in any space, in the form of ``WRITES``."""
    return {
        (dirty.path, _field(change), change.cause)
        for dirty in process.runtime.objects
        for change in dirty.changes
    }


def _field(change):
    return change.field.rpartition(".")[2] if change.index is None else f"[{change.index}]"


def as_app(planted, task):
    """The report of one child, under a name that all have in common."""
    (process,) = (each for each in planted.snapshot.processes if each.name == task)
    return measure(replace(planted.snapshot, processes=[replace(process, name="app")]))


def without_spaces(snapshot):
    """As the first release would have captured the children of one zygote."""
    lacking = {"zygote_spaces": None, "other_pages": {}, "private_dirty_pages": None}
    zygote = replace(snapshot.processes[0].zygote, **lacking)
    processes = [replace(each, zygote=zygote, **lacking) for each in snapshot.processes]
    return replace(snapshot, processes=processes)
