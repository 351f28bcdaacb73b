"""Opens the object graph of an image, a dump, a snapshot or a live process."""

import os
from dataclasses import replace
from functools import partial

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.files import StrPath, read_file, read_start
from pytest_imgdiag.heap.explorer import Heap
from pytest_imgdiag.heap.hprof import dump_file
from pytest_imgdiag.heap.hprof.graph import HprofGraph
from pytest_imgdiag.snapshot.model import Snapshot
from pytest_imgdiag.snapshot.selection import NamedPid, Selection, select_from
from pytest_imgdiag.text import printable
from pytest_imgdiag.workflows.targets import TargetOptions

_MAX_PROCESSES_LISTED = 8
_KINDS = {dump_file.MAGIC: "hprof", b"art\n": "image", b"imgsnap": "snapshot"}


def load_heap(
    source: StrPath | Snapshot, *, pid: int | None = None, sysroot: StrPath | None = None
) -> Heap:
    """Open an HPROF dump, an image, a snapshot file or a ``Snapshot``.

    ``pid`` picks one of a snapshot's processes. ``sysroot`` is where else to find an image's jars.
    """
    if isinstance(source, str | os.PathLike):
        kind = _kind_of(source)
        if kind != "snapshot":
            return _hprof_heap(source) if kind == "hprof" else _image_heap(source, sysroot)
        source = _load_snapshot(source)
    pids = () if pid is None else (NamedPid(pid),)
    return _process_heap(select_from(source, Selection(pids=pids)), None)


def open_heap(target: TargetOptions, hprof: StrPath | None) -> Heap:
    """The one source that the flags name. A live process is captured with its heap."""
    if hprof is not None:
        if target.is_given or target.image:
            raise UsageError("--hprof cannot be combined with a process or an image")
        return _hprof_heap(hprof)
    if target.is_given:
        # Local, since a dump is not captured.
        from pytest_imgdiag.workflows.attachment import take_snapshot

        return _process_heap(take_snapshot(replace(target, heap=True)), target.against)
    if target.image is None:
        raise UsageError("nothing to look at; give --pid, --name, --snapshot, --image or --hprof")
    return _image_heap(target.image, target.sysroot)


def open_baseline(path: StrPath, target: TargetOptions) -> Heap:
    """A file to compare with. Of a snapshot's processes, the target's own selection picks one."""
    if _kind_of(path) != "snapshot":
        return load_heap(path, sysroot=target.sysroot)
    snapshot = _load_snapshot(path)
    if len(snapshot.processes) > 1:
        pids = tuple(NamedPid(*pid) for pid in target.pids)
        snapshot = select_from(snapshot, Selection(pids=pids, names=target.names))
    return _process_heap(snapshot, None)


def _kind_of(path: StrPath) -> str:
    """Tell a file's kind by its content, or else by its suffix.

    The suffix lets the right reader explain what is wrong with a damaged file.
    """
    if not os.path.isfile(path):
        return "image"
    start = read_start(path)
    for magic, kind in _KINDS.items():
        if start.startswith(magic):
            return kind
    return "hprof" if ".hprof" in os.path.basename(path) else "snapshot"


def _hprof_heap(path: StrPath) -> Heap:
    name = os.fspath(path)
    check_start = partial(dump_file.check_start, name=name)
    data = read_file(path, limit=dump_file.MAX_FILE_SIZE, check_start=check_start)
    return Heap(HprofGraph(data, name))


def _load_snapshot(path: StrPath) -> Snapshot:
    from pytest_imgdiag.snapshot.file import load_snapshot  # Local, since a dump is no archive.

    return load_snapshot(path)


def _image_heap(path: StrPath, sysroot: StrPath | None) -> Heap:
    # Local, since a dump needs no image reader.
    from pytest_imgdiag.art.loading.image_files import open_image
    from pytest_imgdiag.heap.art_graph import image_graph

    return Heap(image_graph(open_image(path, sysroot), os.fspath(path)))


def _process_heap(snapshot: Snapshot, against: str | None) -> Heap:
    from pytest_imgdiag.heap.art_graph import process_graph  # Local, as for an image.

    process, *others = snapshot.processes
    if others:
        listed = snapshot.processes[:_MAX_PROCESSES_LISTED]
        raise UsageError(
            f"this needs one process, but {len(snapshot.processes)} are selected; choose by pid: "
            + ", ".join(f"{each.pid} ({printable(each.name)})" for each in listed)
        )

    def find_dirty() -> list[int]:
        # Local, since only some questions ask what is dirty.
        from pytest_imgdiag.metrics.measuring.measure import measure

        without_heap = replace(snapshot, processes=[replace(process, extras={})])
        (report,) = measure(without_heap, against).processes
        parts = (report, *report.app_images.values())
        return [dirty.address for part in parts for dirty in part.objects]

    graph = process_graph(process)
    graph.warnings[:0] = [*snapshot.warnings, *process.warnings]
    return Heap(graph, find_dirty)
