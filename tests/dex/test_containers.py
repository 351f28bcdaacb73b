import zipfile
import zlib

import pytest

from pytest_imgdiag.dex.containers import read_dex_files, read_vdex_checksums
from pytest_imgdiag.errors import BadFileError
from tests.dex.builders import android_7_oat, dex_container, jar, patched, tiny_dex, vdex_027


def describe(data):
    return [
        (dex.name, dex.location_checksum, dex.names.type_descriptor(1))
        for dex in read_dex_files(data, "f")
    ]


@pytest.mark.parametrize("version", range(35, 42))
def test_a_bare_dex_is_known_by_its_header_checksum(version):
    dex = tiny_dex(version)
    assert describe(dex) == [("classes.dex", zlib.adler32(dex[12:]), "LGreeter;")]


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_multidex_goes_by_number_and_stops_at_the_first_gap(compression):
    first, second = tiny_dex(35), tiny_dex(39)
    entries = {"classes2.dex": second, "classes4.dex": first, "classes.dex": first}
    assert describe(jar(entries, compression)) == [
        ("classes.dex", zlib.crc32(first), "LGreeter;"),
        ("classes2.dex", zlib.crc32(second), "LGreeter;"),
    ]


def test_a_stored_entry_is_read_in_place():
    data = jar({"classes.dex": tiny_dex()}, zipfile.ZIP_STORED)
    assert read_dex_files(data, "f")[0].buffer is data


def test_members_of_a_dex_container_count_up_from_the_entry_crc():
    crc = zlib.crc32(dex_container())
    assert describe(jar({"classes.dex": dex_container()}, zipfile.ZIP_STORED)) == [
        ("classes.dex", crc, "LGreeter;"),
        ("classes2.dex", crc + 1, "LGreeter;"),
    ]


@pytest.mark.parametrize("wrap", [vdex_027, android_7_oat])
def test_vdex_and_oat_files_give_the_checksum_that_they_record(wrap):
    assert describe(wrap(tiny_dex(), 77)) == [("classes.dex", 77, "LGreeter;")]


def test_later_oat_files_hold_no_dex(art):
    assert read_dex_files(art.image.with_suffix(".oat").read_bytes(), "boot.oat") == []


def test_the_runtime_records_the_checksum_of_its_jar(art):
    (dex,) = read_dex_files((art.root / "framework/core-oj.jar").read_bytes(), "jar")
    vdex = art.image.with_suffix(".vdex").read_bytes()
    assert read_vdex_checksums(vdex, "vdex") == [dex.location_checksum]


@pytest.mark.parametrize("release", ["8.0", "8.1", "9", "10", "11", "12", "13", "14", "15"])
def test_vdex_files_of_each_release(test_data, release):
    (tree,) = filter(lambda path: path.is_dir(), test_data.glob(f"firmware/{release}-*"))
    vdex = next(tree.rglob("boot-ext.vdex")).read_bytes()
    in_vdex = read_dex_files(vdex, "vdex")
    assert len(in_vdex) == (release in ("8.0", "8.1", "9"))
    (dex,) = in_vdex or read_dex_files(next(tree.rglob("ext.jar")).read_bytes(), "jar")
    assert read_vdex_checksums(vdex, "vdex") == [dex.location_checksum]
    defined = map(dex.names.type_descriptor, dex.names.class_def_types)
    assert "Lcom/android/i18n/phonenumbers/PhoneNumberUtil;" in defined


def test_the_vdex_of_android_16_has_checksums_and_no_dex(test_data):
    """That firmware set has no jar to compare with."""
    vdex = (test_data / "firmware/16-nuwa-arm64/system/framework/boot.vdex").read_bytes()
    assert read_vdex_checksums(vdex, "vdex") == [0xAAF8038E]
    assert read_dex_files(vdex, "vdex") == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "f is not a dex, jar, APK, vdex or oat file"),
        (tiny_dex()[:50], "f is truncated"),
        (tiny_dex(42), "dex version '042'"),
        (patched(tiny_dex(), 40, 0x78563412), "little-endian"),
        (patched(tiny_dex(41), 116, 8), "impossible size or offset"),
        (jar({"classes.dex": b"text" * 99}), "f!classes.dex is not a dex file"),
        (jar({"classes.dex": tiny_dex()})[:-30], "truncated or damaged zip"),
        (jar({"classes.dex": tiny_dex()}, zipfile.ZIP_BZIP2), "neither stored nor deflated"),
        (b"vdex099\0" + bytes(40), "vdex version '099'"),
        (vdex_027(tiny_dex(), 1)[:30], "points past its end"),
        (android_7_oat(tiny_dex(), 1, b"064"), "before Android 7"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_containers_are_named_with_the_cause(data, message):
    with pytest.raises(BadFileError, match=message):
        read_dex_files(data, "f")
