"""Dex files in each of their containers, and profiles."""

import struct
import zipfile
import zlib

from pytest_imgdiag.dex.containers import read_dex_files, read_vdex_checksums
from pytest_imgdiag.dex.field_accesses import find_accesses
from pytest_imgdiag.dex.layout.analysis import analyze_layout
from pytest_imgdiag.dex.names import DexNames
from pytest_imgdiag.tools.dex.documents import analysis_document
from pytest_imgdiag.tools.dex.gnuplot import render_gnuplot
from pytest_imgdiag.tools.dex.text import render_analysis
from tests.dex.builders import android_7_oat, dex_container, jar, profile_010, tiny_dex, vdex_027
from tests.fuzz.harness import Harness, samples, written

_CHECKSUM = zlib.crc32(tiny_dex())
_STORED_FIELDS = ["Greeter.cöunt", "A.sB", "A.mS", "A.sI", "A.sO"]
_RULES = b"""# a comment
LGreeter;
HSPLGreeter;->greet(I)V+Ljava/lang/Object;
{app}SPLGr**;->gr?et(*)**
LGreeter;->*
java.lang.Object
[[I
"""


def dex(scratch, test_data):
    seeds = [
        tiny_dex(),
        dex_container(),
        jar({"classes.dex": tiny_dex()}),
        jar({"classes.dex": tiny_dex(), "classes2.dex": tiny_dex()}, zipfile.ZIP_STORED),
        android_7_oat(tiny_dex(), 1),
        *samples(test_data, "samples/dex/*/*.dex"),
    ]
    return Harness(seeds, lambda data: _read_container(scratch, data))


def vdex(scratch, test_data):
    def run(data):
        read_vdex_checksums(data, "vdex")
        if read_dex_files(data, "vdex"):
            _read_container(scratch, data)

    size = len(tiny_dex())
    seeds = [
        vdex_027(tiny_dex(), 1),
        struct.pack("<8s5I", b"vdex010", 1, size, 0, 0, 1) + tiny_dex(),
        struct.pack("<8s4s9I", b"vdex021", b"002", 1, 0, 0, 0, 1, size, 0, 0, 0) + tiny_dex(),
        *samples(test_data, "firmware/9-*/system/framework/boot*.vdex"),
    ]
    return Harness(seeds, run)


def profile(scratch, test_data):
    """The body of a profile before version 015 is given inflated, to get past zlib's checksum."""
    apply = _applier(scratch)

    def run(data):
        if data[4:7] in (b"009", b"010"):
            packed = zlib.compress(data[9:])
            data = data[:9] + struct.pack("<2I", len(data[9:]), len(packed)) + packed
        apply(data)

    old = profile_010([("app.dex", _CHECKSUM)])
    old = old[:9] + zlib.decompress(old[17:])
    archived = jar({"primary.prof": _profile_015()}, zipfile.ZIP_STORED)
    return Harness([old, old.replace(b"010", b"009"), _profile_015(), archived], run, 512)


def text_profile(scratch, test_data):
    return Harness([_RULES, b"\xef\xbb\xbfGreeter\r\n"], _applier(scratch), 512)


def _profile_015():
    """Its sections are not deflated, and its method has an inline cache."""
    method = struct.pack("<4HBH", 1, 0, 1, 0, 1, 1)
    sections = {
        0: struct.pack("<H3IH7s", 1, _CHECKSUM, 4, 1, 7, b"app.dex"),
        2: struct.pack("<3H", 0, 1, 1),
        3: struct.pack("<HI", 0, len(method)) + method,
    }
    table, body = b"", b""
    for kind, content in sections.items():
        table += struct.pack("<4I", kind, 12 + 16 * len(sections) + len(body), len(content), 0)
        body += content
    return struct.pack("<8sI", b"pro\x00015", len(sections)) + table + body


def _applier(scratch):
    app = written(scratch / "app.dex", tiny_dex())
    return lambda data: render_analysis(analyze_layout(app, written(scratch / "profile", data)))


def _read_container(scratch, data):
    path = written(scratch / "container", data)
    find_accesses(read_dex_files(data, "container"), _STORED_FIELDS, lambda *_: None)
    analysis = analyze_layout(path)
    render_analysis(analysis)
    analysis_document(analysis, with_marks=True)
    for each in analysis.dex_files:
        render_gnuplot(each.pages.layout, each.dex.name, "layout.png")
        DexNames.from_bytes(each.dex.names.to_bytes(), "names")
    analyze_layout(path, written(scratch / "profile", b"L**;\nHSPL**;->**(**)**"))
