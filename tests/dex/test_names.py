import pytest

from pytest_imgdiag.dex.containers import read_dex_files
from pytest_imgdiag.dex.descriptors import descriptor, java_name
from pytest_imgdiag.dex.names import DexNames, decode_mutf8
from pytest_imgdiag.errors import BadFileError
from tests.dex.builders import tiny_dex


def names_of(data):
    return read_dex_files(data, "f")[0].names


def everything(names):
    return (
        [names.type_descriptor(index) for index in range(names.type_count)],
        [
            (owner, names.field_name(index), names.field_type(index))
            for index, owner in enumerate(names.field_classes.tolist())
        ],
        [
            (owner, names.method_name(index), names.method_prototype(index))
            for index, owner in enumerate(names.method_classes.tolist())
        ],
        names.class_def_types.tolist(),
    )


def test_names_are_the_same_in_the_dex_and_when_stored():
    names = names_of(tiny_dex())
    expected = (
        ["I", "LGreeter;", "Ljava/lang/Object;", "V"],
        [(1, "cöunt", "I")],
        [(1, "greet", ("V", ("I",)))],
        [1],
    )
    assert everything(names) == expected
    stored = DexNames.from_bytes(names.to_bytes(), "stored")
    assert everything(stored) == expected
    assert stored.to_bytes() == names.to_bytes()


def test_the_stored_form_holds_no_string_constant():
    assert b"top secret" in tiny_dex()
    assert b"top secret" not in names_of(tiny_dex()).to_bytes()


def test_compact_dex_has_the_names_of_the_jar_that_it_was_made_from(art10):
    standard = names_of((art10.root / "framework/core-libart.jar").read_bytes())
    compact = names_of(art10.image.with_name("boot-core-libart.vdex").read_bytes())
    assert everything(DexNames.from_bytes(compact.to_bytes(), "f")) == everything(standard)


@pytest.mark.parametrize("index", [-1, 4])
def test_an_index_outside_a_table_is_an_error(index):
    with pytest.raises(BadFileError, match=f"f is damaged: there is no type {index}"):
        names_of(tiny_dex()).type_descriptor(index)


def test_a_later_stored_form_asks_for_an_upgrade():
    stored = bytearray(names_of(tiny_dex()).to_bytes())
    stored[8] = 2
    with pytest.raises(BadFileError, match="version 2; upgrade"):
        DexNames.from_bytes(bytes(stored), "f")


def test_modified_utf8():
    assert decode_mutf8(b"a\xc0\x80\xed\xa0\xbd\xed\xb8\x80") == "a\0\U0001f600"


@pytest.mark.parametrize(
    ("name", "its_descriptor"),
    [
        ("int", "I"),
        ("long[][]", "[[J"),
        ("I", "LI;"),
        ("java.util.HashMap$Node[]", "[Ljava/util/HashMap$Node;"),
    ],
)
def test_descriptors_and_java_names(name, its_descriptor):
    assert java_name(its_descriptor) == name
    assert descriptor(name) == its_descriptor
