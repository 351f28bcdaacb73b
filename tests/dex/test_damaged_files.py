"""Whatever the bytes, the outcome is a result or the package's own error."""

import struct
import zipfile
import zlib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_imgdiag.dex.binary_profile import read_binary_profile
from pytest_imgdiag.dex.containers import read_dex_files
from pytest_imgdiag.dex.layout.analysis import analyze_layout
from pytest_imgdiag.dex.names import DexNames
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.tools.dex.documents import analysis_document
from tests.dex.builders import android_7_oat, dex_container, jar, tiny_dex, vdex_027

pytestmark = pytest.mark.filterwarnings("error")


@st.composite
def damaged(draw, data):
    # Padding is most of these files, so the damage goes near what is not zero.
    places = [at for at in range(len(data)) if any(data[max(at - 3, 0) : at + 1])]
    result = bytearray(data)
    edits = st.tuples(st.sampled_from(places), st.integers(0, 255))
    for at, value in draw(st.lists(edits, min_size=1, max_size=3)):
        result[at] = value
    return bytes(result)


@pytest.mark.parametrize(
    "original",
    [
        tiny_dex(),
        dex_container(),
        jar({"classes.dex": tiny_dex()}),
        jar({"classes.dex": tiny_dex()}, zipfile.ZIP_STORED),
        vdex_027(tiny_dex(), 1),
        android_7_oat(tiny_dex(), 1),
    ],
    ids=["dex", "container", "deflated", "stored", "vdex", "oat"],
)
def test_damaged_dex_files(tmp_path, original):
    @settings(max_examples=60)
    @given(damaged(original))
    def check(data):
        (tmp_path / "f").write_bytes(data)
        with suppress(BadFileError):
            document = analysis_document(analyze_layout(tmp_path / "f"), with_marks=True)
            assert all(dex["size"] <= max(len(data), 5000) for dex in document["dex_files"])
        with suppress(BadFileError):
            assert all(dex.names.to_bytes() for dex in read_dex_files(data, "f"))

    check()


@given(damaged(read_dex_files(tiny_dex(), "f")[0].names.to_bytes()))
def test_damaged_stored_names(data):
    with suppress(BadFileError):
        names = DexNames.from_bytes(data, "f")
        assert isinstance(names.field_type(0) + names.method_prototype(0)[0], str)


def test_damaged_profiles(test_data):
    original = (test_data / "recordings-14/profiles/app-inline-caches.prof").read_bytes()
    # With its sections inflated, the damage gets past zlib's checksum.
    (count,) = struct.unpack_from("<I", original, 8)
    table, body = b"", b""
    for kind, at, size, inflated in struct.iter_unpack("<4I", original[12 : 12 + 16 * count]):
        content = zlib.decompress(original[at:]) if inflated else original[at : at + size]
        table += struct.pack("<4I", kind, 12 + 16 * count + len(body), len(content), 0)
        body += content

    @given(damaged(original[:12] + table + body))
    def check(data):
        with suppress(BadFileError):
            assert isinstance(read_binary_profile(data, "f"), list)

    check()
