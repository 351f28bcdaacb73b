"""A real process maps a device's image, relocated, and makes writes that must come back."""

import random

import pytest

from pytest_imgdiag.art.fields import UNNAMED
from pytest_imgdiag.art.image_files import open_image
from tests.support.command import imgdiag_json
from tests.support.firmware import SINCE_ANDROID_10
from tests.support.mapped_image import mapped_zygote

VALUE = 0x5A5B5C5D


def int_fields(image, seed, count):
    """Random int fields, static or not, as ``{file address: (object's offset, field's name)}``."""
    chooser, classes, chosen = random.Random(seed), image.classes, {}
    while len(chosen) < count:
        address = int(chooser.choice(image.objects.addresses))
        klass = image.memory.word(address)
        is_class = classes.name(klass) == "java.lang.Class"
        fields = classes.static_fields(address) if is_class else classes.instance_fields(klass)
        if ints := [field for field in fields if field.type == "I" and field.offset >= 8]:
            field = chooser.choice(ints)
            chosen[address + field.offset] = (address - image.begin, field.qualified_name)
    return chosen


def writes(fields):
    return dict.fromkeys(fields, VALUE.to_bytes(4, "little"))


def found(process):
    changes = [(dirty, change) for dirty in process["objects"] for change in dirty["changes"]]
    assert process["totals"]["differing_int32s"] == len(changes)
    return sorted((dirty["image_offset"], change["field"]) for dirty, change in changes)


@pytest.mark.parametrize("name", SINCE_ANDROID_10)
def test_planted_writes_come_back_and_nothing_else(test_data, tmp_path, name):
    tree = test_data / "firmware" / name
    image = open_image(tree)
    early, own, late = (int_fields(image, seed, 40) for seed in range(3))
    own = {slot: own[slot] for slot in own.keys() - early.keys()}
    late = {slot: late[slot] for slot in late.keys() - early.keys() - own.keys()}
    with mapped_zygote(image, tmp_path, delta=-0x7C4000) as zygote:
        zygote.write(writes(early))
        pid = zygote.fork(writes(own))
        zygote.write(writes(late))
        report = imgdiag_json("report", "--pid", pid, "--zygotes", "--sysroot", tree)

    (child,), (parent,) = report["processes"], report["zygotes"]
    assert found(parent) == sorted((early | late).values())
    assert parent["causes"]["load"]["differing_bytes"] == 0
    assert found(child) == sorted((own | late).values())
    for dirty in child["objects"]:
        for change in dirty["changes"]:
            by_zygote = image.begin + dirty["image_offset"] + change["offset"] in late
            assert change["zygote_moved"] == by_zygote
            assert change["before" if by_zygote else "after"] == VALUE
    assert any(UNNAMED in field for field in child["fields"])
    assert any("core-oj.jar" in warning for warning in report["warnings"])
