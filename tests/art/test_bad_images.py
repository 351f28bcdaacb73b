import shutil
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_imgdiag.art.header import read_header
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.loading.pointer_slots import pointer_slots
from pytest_imgdiag.art.records import FIELD_SIZE
from pytest_imgdiag.art.references import reference_slots
from pytest_imgdiag.errors import BadFileError
from tests.support.bundled import write_bundled_image
from tests.support.command import imgdiag, imgdiag_json


@pytest.fixture
def framework(art14, tmp_path):
    """A copy of the host's image and jars, free to be spoilt."""
    ignored = shutil.ignore_patterns("lz4", "app", "*.oat")
    return shutil.copytree(art14.root / "framework", tmp_path / "framework", ignore=ignored)


@pytest.fixture
def bare(tmp_path):
    """The same image without its jars, which needs no test data."""
    return write_bundled_image(tmp_path / "framework")


def write_word(framework, offset, value):
    with (framework / "x86_64/boot.art").open("r+b") as file:
        file.seek(offset)
        file.write(struct.pack("<I", value))


def refusal(*arguments):
    done = imgdiag("inspect", *arguments)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    return done.stderr


def renumber(folder, version):
    for path in folder.glob("*.art"):
        with path.open("r+b") as file:
            file.seek(4)
            file.write(version)


@pytest.mark.parametrize("name", ["boot-okhttp.art", "boot-conscrypt.art"])
def test_the_damaged_samples_are_refused_by_name(test_data, name):
    assert f"{name} is damaged" in refusal(test_data / "samples/damaged" / name)


@pytest.mark.parametrize("size", [0, 7, 100, 4096, -4096, -1])
def test_a_truncated_component_is_refused_by_name(bare, size):
    path = bare / "x86_64/boot-core-libart.art"
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(BadFileError, match=r"boot-core-libart\.art is (truncated|not an ART)"):
        open_image(bare)


def test_a_corrupt_lz4_block_is_refused(art14, tmp_path):
    folder = shutil.copytree(art14.root / "framework/lz4/x86_64", tmp_path / "x86_64")
    with (folder / "boot.art").open("r+b") as file:
        file.seek(5000)
        file.write(b"\xff" * 5000)
    assert "boot.art is damaged" in refusal(folder)


def test_a_jar_from_another_build_is_refused_by_name(framework, art10):
    shutil.copy(art10.root / "framework/core-libart.jar", framework)
    assert "core-libart.jar is from another build" in refusal(framework)


def test_a_foreign_jar_is_refused_without_the_vdex_checksums_too(framework):
    for vdex in framework.glob("x86_64/*.vdex"):
        vdex.unlink()
    shutil.copy(framework / "workload.jar", framework / "fixture.jar")
    assert "fixture.jar is from another build" in refusal(framework)


def test_a_component_from_another_build_is_refused_by_name(framework, test_data):
    shutil.copy(test_data / "recordings-14/f-listed-offsets/image/boot.art", framework / "x86_64")
    assert "another build" in refusal(framework)


def test_a_link_to_a_vdex_that_was_saved_as_a_file_is_passed_over(test_data, tmp_path):
    original = test_data / "firmware/9-hoki-arm"
    tree = shutil.copytree(original, tmp_path / "dump")
    for vdex in tree.glob("system/framework/*.vdex"):
        (vdex.parent / "arm" / vdex.name).write_text(f"../{vdex.name}")
    names = open_image(tree).dex_names
    assert names
    assert names.keys() == open_image(original).dex_names.keys()


def test_sysroot_supplies_a_jar_that_is_not_beside_the_image(framework, tmp_path):
    sysroot = tmp_path / "out/apex/javalib"
    sysroot.mkdir(parents=True)
    shutil.move(framework / "core-oj.jar", sysroot)
    without = imgdiag_json("inspect", framework)
    found = imgdiag_json("inspect", framework, "--sysroot", tmp_path / "out")
    assert without["missing"] == ["/apex/com.android.art/javalib/core-oj.jar"]
    assert found["missing"] == []
    assert found["totals"] == without["totals"]


@pytest.mark.parametrize(("version", "release"), [("009", "5"), ("017", "6"), ("029", "7.0")])
def test_older_versions_are_refused_by_name(version, release):
    with pytest.raises(BadFileError, match=f"version {version}, from Android {release};"):
        read_header(b"art\n" + version.encode() + bytes(500), "boot.art")


@pytest.mark.parametrize(
    ("name", "version", "warns"),
    [
        ("16-nuwa-arm64", b"119", False),
        ("16-nuwa-arm64", b"125", True),
        ("10-aospex-arm64", b"084", True),
        ("14-gsi_uq1a-arm64", b"119", True),
        ("11-wasp-arm", b"090", True),
        ("12-bonito-arm64", b"101", False),
        ("14-gsi_uq1a-arm64", b"109", False),
    ],
)
def test_other_version_numbers_are_tried_and_verified(test_data, tmp_path, name, version, warns):
    original = open_image(test_data / "firmware" / name)
    for component in original.components:
        shutil.copy(component.path, tmp_path)
    renumber(tmp_path, version)
    found = imgdiag_json("inspect", tmp_path)
    assert found["totals"]["methods"] == len(original.methods)
    assert any("cross-checks" in warning for warning in found["warnings"]) == warns


@pytest.mark.parametrize("row", [0, 5, -1])
def test_a_field_that_names_no_class_spoils_nothing(bare, row):
    image = open_image(bare / "x86_64/boot.art")
    word = image.memory.word
    array = word(image.size_rules.java_lang_class + image.layout["iFields"])
    entry = array + 4 + FIELD_SIZE * (row % word(array))
    before = imgdiag_json("inspect", bare / "x86_64/boot.art")["totals"]
    with open(bare / "x86_64/boot.art", "r+b") as file:
        file.seek(entry - image.begin)
        file.write(bytes(4))
    assert imgdiag_json("inspect", bare / "x86_64/boot.art")["totals"] == before


def test_a_newer_version_whose_header_fits_no_format_is_refused(bare):
    path = bare / "x86_64/boot.art"
    data = path.read_bytes()
    path.write_bytes(b"art\n130\0" + struct.pack("<3I", 1, 2, 3) + data[8:-12])
    assert "version 130 has an unknown format" in refusal(path)


def test_a_vtable_longer_than_its_class_is_refused(bare):
    image = open_image(bare)
    vtable_length = image.class_root("java.lang.String") + image.layout.fixed_size
    write_word(bare, vtable_length - image.begin, 0x7FFFFFFF)
    with pytest.raises(BadFileError, match=r"boot\.art is damaged: .* overruns its size"):
        pointer_slots(open_image(bare))


def test_an_interface_table_that_is_no_array_is_refused(bare):
    image = open_image(bare)
    bare_object = int(image.objects.addresses[image.objects.sizes == 8][0])
    if_table = image.class_root("java.lang.String") + image.layout["ifTable"]
    write_word(bare, if_table - image.begin, bare_object)
    with pytest.raises(BadFileError, match=r"boot\.art is damaged: .* table is not an array"):
        pointer_slots(open_image(bare))


def test_an_array_shorter_than_its_header_is_refused(bare):
    image = open_image(bare)
    bare_object = int(image.objects.addresses[image.objects.sizes == 8][0])
    # A class just below the image counts as missing, yet its componentType lies in the header.
    write_word(bare, bare_object - image.begin, image.begin - 8)
    with pytest.raises(BadFileError, match=r"boot\.art is damaged: .* overruns its size"):
        reference_slots(open_image(bare))


def test_what_is_no_image_gets_a_message(tmp_path):
    (tmp_path / "notes.art").write_text("hello")
    assert "not an ART image" in refusal(tmp_path / "notes.art")
    assert "found no boot image" in refusal(tmp_path)
    assert "no such file" in refusal(tmp_path / "absent")


@given(st.binary(max_size=300))
def test_any_header_bytes_give_the_projects_own_error(data):
    with pytest.raises(BadFileError):
        read_header(b"art\n108\0" + data, "boot.art")
