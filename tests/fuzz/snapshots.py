"""Edits the manifest and members of a snapshot and packs them again, to get past its checksum."""

import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.heap.explorer import as_rows
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.snapshot import archive
from pytest_imgdiag.snapshot.dex_pages import dex_pages_of
from pytest_imgdiag.snapshot.file import load_snapshot, save_snapshot
from pytest_imgdiag.snapshot.heap import MAIN, Area, CapturedHeap, HeapClass
from pytest_imgdiag.snapshot.model import HEAP_EXTRA
from pytest_imgdiag.snapshot.trace import TRACE_EXTRA, Frame, Trace, TracedWrite
from pytest_imgdiag.workflows.heap import load_heap
from tests.fuzz.documents import FORMATS
from tests.fuzz.harness import edit_json, edit_word, editing
from tests.fuzz.heaps import explore
from tests.support.recordings import recorded_snapshot
from tests.support.released import SNAPSHOT

_HEAP_BEGIN = 0x12C00000


class _Unpacked(NamedTuple):
    # The first is the manifest.
    members: list[bytes]
    packed: list[bytes]


def snapshot(scratch, test_data):
    path = scratch / "fuzzed.imgsnap"
    originals = [load_snapshot(SNAPSHOT), _with_extras(load_snapshot(SNAPSHOT))]
    if test_data:
        with_app = recorded_snapshot(test_data, "recordings-14/i-app-image")
        originals.append(replace(with_app, processes=with_app.processes[:1]))

    def run(original, edits):
        _repack(original, edits, path)
        loaded = load_snapshot(path)
        random = edits[0] if edits else None
        if HEAP_EXTRA in loaded.processes[0].extras and (not random or random.random() < 0.5):
            dex_pages_of(loaded.processes[0])
            heap = load_heap(loaded)
            explore(heap, range(len(as_rows(heap).graph))[:2])
        else:
            report = measure(loaded, random and random.choice([None, None, "image"]))
            render(random.choice([*FORMATS, "upstream"]) if random else "text", [report])

    return editing([_unpack(original, path) for original in originals], run)


def _with_extras(snapshot):
    """Adds a trace, dex pages, and a heap of one page with copies of the image's first objects."""
    (process,) = snapshot.processes
    mapped = process.boot_image
    first = len(mapped.image.components[0].header.raw)
    content = mapped.read_pages(np.arange(2)).ravel()[first:][:4096].reshape(1, -1)
    area = Area(MAIN, "main space", _HEAP_BEGIN, _HEAP_BEGIN + 4096)
    classes = {_HEAP_BEGIN: HeapClass("a.B", (Field("a.B", "c", "I", 8, False),))}
    heap = CapturedHeap([area], np.array([_HEAP_BEGIN]), content, classes)
    process.extras[HEAP_EXTRA] = heap.to_bytes()
    dex_pages = {"version": 1, "warnings": [], "dex_files": [["a", "b", [["CodeItem", 1, "01"]]]]}
    process.extras["dex_pages"] = json.dumps(dex_pages).encode()
    stack = (Frame("a.B.c", "base.apk", True), Frame(None, "libart.so", False))
    addresses = range(mapped.begins[0] + 300, mapped.begins[0] + len(mapped.table) * 4096, 4100)
    writes = [TracedWrite(address, False, "main", 0.5, stack) for address in addresses]
    process.extras[TRACE_EXTRA] = Trace("simpleperf", 1, True, writes).to_bytes()
    return snapshot


def _unpack(snapshot, path):
    save_snapshot(snapshot, path)
    reader = archive.ArchiveReader(path)
    members = [reader.member(number) for number in range(len(reader._members))]
    return _Unpacked(members, list(map(archive._packed, members)))


def _repack(original, edits, path):
    manifest = json.loads(original.members[0])
    writer = archive.ArchiveWriter()
    writer._members = original.packed[1:]
    extras = [number for each in manifest["processes"] for number in each["extras"].values()]
    for random in edits:
        if random.random() < 0.5:
            edit_json(manifest, random)
            continue
        number = random.choice(random.choice([extras, None]) or range(1, len(original.members)))
        member = bytearray(original.members[number])
        # Headers come first, and a word among a process's pages is one of very many.
        reach = min(len(member), random.choice([64, 512, len(member)]))
        for _ in range(1 + reach // 4096 * random.randrange(2)):
            edit_word(member, random.randrange(reach or 1) & ~3, random)
        writer._members[number - 1] = archive._packed(member)
    writer.save(manifest, path)
