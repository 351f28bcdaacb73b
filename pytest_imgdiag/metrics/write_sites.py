"""Says what each change was written to, in names that a rebuild keeps, and who is behind it."""

from enum import IntEnum
from typing import NamedTuple

from pytest_imgdiag.art.collections import STRIPED_COUNTER
from pytest_imgdiag.metrics.catalog import Catalog
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, DirtyPage, Effect
from pytest_imgdiag.metrics.names import PROCESS, Cause
from pytest_imgdiag.metrics.process_report import ProcessReport, Write
from pytest_imgdiag.text import counted

DEX_CACHE = "java.lang.DexCache"
_ARTS_CAUSES = (Cause.GC, Cause.DEX_CACHE, Cause.METHOD_LINKING)
# The collector marks objects in their lock words, on its own thread or on one that asks for it.
_COLLECTOR_THREAD, _COLLECTOR_FRAMES = "HeapTaskDaemon", "art::gc::collector::"

# A thread draws a seed from these classes' statics once it has met another at a concurrent map or
# counter. Their initialisers read the clock, so those objects are never in an image.
_SEEDERS = (STRIPED_COUNTER, ".ThreadLocalRandom")


class Origin(IntEnum):
    """Who is behind a write, which decides whether an accepted list has to name it."""

    # The process's own code, which does the same in every run.
    CODE = 0
    # A lock, which leaves a change only while it is held or once threads have met at it.
    LOCK = 1
    # ART, at times of its own choosing: the JIT, the collector, DexCaches and other tables.
    CHANCE = 2
    # ART's daemons or the zygote, whatever the process does.
    RUNTIME = 3


class Site(NamedTuple):
    """What was written. All the elements of an array have one site."""

    origin: Origin
    cause: str
    # The object's class, or the class that declares the method.
    class_name: str
    # The object's shortest path. A method has none, nor has an object that no class reaches.
    path: str | None = None
    # The field's name without its class.
    field: str = ""
    # A static field that code can write at any time. A final one is part of its class's
    # initialisation, which alone sets it.
    is_static_variable: bool = False
    # The path of the array or collection that the object is or lies below.
    collection: str | None = None
    method: str | None = None


def site_of(catalog: Catalog, owner: DirtyObject | DirtyMethod, change: Change) -> Site:
    """Return the site of a change. It reads no value, so it holds for the same change elsewhere."""
    if isinstance(owner, DirtyMethod):
        origin = Origin.CODE if change.cause == Cause.CLASS_INIT else Origin.CHANCE
        if change.runtime_owned or change.zygote_moved:
            origin = Origin.RUNTIME
        return Site(origin, change.cause, owner.declaring_class, method=owner.name)
    address = catalog.image.begin + owner.image_offset
    if change.runtime_owned:
        origin = Origin.RUNTIME
    elif change.cause in _ARTS_CAUSES or owner.class_name == DEX_CACHE:
        origin = Origin.CHANCE
    elif change.cause == Cause.LOCK or catalog.collections.is_synchronizer(address):
        origin = Origin.LOCK
    elif owner.represents is None and (owner.holder.class_name or "").endswith(_SEEDERS):
        origin = Origin.CHANCE
    else:
        origin = Origin.CODE
    collection = catalog.collections.path_around(address) if owner.path else None
    field = change.field.rpartition(".")[2]
    is_variable = change.static and change.offset not in catalog.final_statics(address)
    return Site(origin, change.cause, owner.class_name, owner.path, field, is_variable, collection)


def traced_write(process: ProcessReport, page: DirtyPage) -> Write | None:
    """Return the lock, or the value put back, with which the process's own code dirtied a page."""
    writer = page.writer
    if writer is None or writer.by != PROCESS or writer.image_offset is None:
        return None
    if not (writer.class_name and writer.field and writer.address):
        return None
    frames = (frame.name or "" for frame in writer.stack)
    if writer.thread == _COLLECTOR_THREAD or any(_COLLECTOR_FRAMES in name for name in frames):
        return None
    address = process.image_begin + writer.image_offset
    offset = writer.address - address
    if writer.field.endswith(".shadow$_monitor_"):
        cause = Cause.LOCK
    elif writer.effect == Effect.CHANGED:
        return None
    elif writer.index is not None:
        cause = Cause.ARRAY_WRITE
    else:
        cause = Cause.STATIC_WRITE if writer.represents else Cause.INSTANCE_WRITE
    change = Change(writer.field, "", None, None, cause.value, offset, [], page.page, writer.index)
    # A writer does not tell its object's size, so this object ends with the byte that was written.
    place = (address, writer.image_offset, page.component, offset + 1, writer.path)
    owner = DirtyObject(
        writer.class_name, *place, [change], writer.represents, holder=writer.holder
    )
    return owner, change


def is_traced_in_full(process: ProcessReport) -> bool:
    """Tell whether a trace saw every first write, and where in its page it was."""
    if process.trace is None or missed_by_trace(process):
        return False
    return all(p.writer.address is not None for p in process.pages if p.writer and p.writer.by)


def missed_by_trace(process: ProcessReport) -> str | None:
    """Say why the process may have written a page for which its trace has no such write."""
    if process.trace is None:
        return None
    if process.trace.lost_samples:
        return f"{process.trace.recorder} lost {counted(process.trace.lost_samples, 'sample')}"
    if process.pages and not any(map(has_own_writer, process.pages)):
        return f"{process.trace.recorder} recorded no write of the process"
    return None


def has_own_writer(page: DirtyPage) -> bool:
    return page.writer is not None and page.writer.by == PROCESS
