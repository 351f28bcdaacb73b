"""HPROF dumps, and all that ``imgdiag heap`` does with a heap."""

import json
import struct

from pytest_imgdiag.heap.explorer import Heap, as_rows
from pytest_imgdiag.heap.hprof.graph import HprofGraph
from pytest_imgdiag.tools.heap import documents, text
from pytest_imgdiag.tools.heap.histogram import HistogramOptions, histogram_document
from pytest_imgdiag.tools.heap.references import reference_line, render_dot
from tests.fuzz.harness import Harness
from tests.heap.dumps import Dump, record

_EVERYTHING = HistogramOptions(by_length=True, strings=True, with_map=True, reachable=True)


def hprof(scratch, test_data):
    def run(data):
        heap = Heap(HprofGraph(data, "dump"))
        explore(heap, range(len(as_rows(heap).graph))[-8:])

    return Harness([_jdk_dump(), _android_dump()], run, 2048)


def explore(heap, rows):
    text.render_histogram(histogram_document(as_rows(heap), _EVERYTHING))
    references = []
    heap.follow_references(references.append, limit=50)
    render_dot(references)
    for reference in references:
        reference_line(reference, with_name=True)
    for row in rows:
        for describe, render in (
            (documents.object_json, text.render_object),
            (documents.path_json, text.render_path),
        ):
            document = documents.document(as_rows(heap), **describe(as_rows(heap), row, 10))
            json.dumps(document, allow_nan=False)
            render(document)


def _jdk_dump():
    dump = Dump()
    string = dump.add_class("java/lang/String", ["value"])
    node = dump.add_class("a/Node", ["next"])
    text = dump.add_instance(string, dump.add_bytes(b"text"))
    array = dump.add_array(text, 0, dump.add_ring(node, 2))
    dump.add_class("a/Leaf", ["own"], {"all": array}, parent=node)
    dump.add_root(0xFF, text)
    dump.add_root(0x03, array, struct.pack(">II", 1, 0))
    return dump.to_bytes(records_per_segment=6)


def _android_dump():
    """Ids of 4 bytes, a named heap, a root of ART's own, and a String with primitive fields."""
    names = ("java.lang.Object", "java.lang.Class", "java.lang.String", "value", "count", "app")
    outer = [record(1, struct.pack(">I", n) + name.encode()) for n, name in enumerate(names, 1)]
    outer += [record(2, struct.pack(">4I", n, n << 8, 0, n)) for n in (1, 2, 3)]
    klass = struct.Struct(">B3I20xI3H")
    heap = [
        struct.pack(">B2I", 0xFE, ord("A"), 6),
        klass.pack(0x20, 0x100, 0, 0, 8, 0, 0, 0),
        klass.pack(0x20, 0x200, 0, 0x100, 8, 0, 0, 0),
        klass.pack(0x20, 0x300, 0, 0x100, 16, 0, 0, 2) + struct.pack(">IBIB", 5, 10, 4, 2),
        struct.pack(">B6I", 0x21, 0x400, 0, 0x300, 8, 2, 0x408),
        struct.pack(">B3IB2H", 0x23, 0x408, 0, 2, 5, 104, 105),
        struct.pack(">BI", 0x89, 0x400),
    ]
    header = b"JAVA PROFILE 1.0.3\0" + struct.pack(">IQ", 4, 0)
    return b"".join([header, *outer, record(0x1C, b"".join(heap)), record(0x2C, b"")])
