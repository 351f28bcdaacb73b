"""Random writes to an image's fields, and what a report found of them."""

import random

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
