import re
from collections import Counter

import pytest

from pytest_imgdiag.art.class_lookup import find_class
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.dex.descriptors import java_name


@pytest.fixture(scope="module")
def dump(art, test_data):
    path = test_data / f"recordings-{art.release}/oatdump/default.txt"
    return path.read_text(errors="replace")


def test_every_object_has_oatdumps_address_and_class(host_image, dump):
    expected = {
        int(address, 16): name
        for address, name in re.findall(r"^  0x([0-9a-f]+): (\S+)", dump, re.M)
    }
    objects = host_image.objects
    names = map(host_image.classes.name, objects.classes.tolist())
    assert len(expected) > 18_000
    assert dict(zip(objects.addresses.tolist(), names, strict=True)) == expected


def test_every_size_follows_from_what_oatdump_prints(host_image, dump):
    entries = re.findall(r"^  0x([0-9a-f]+): (\S+)(.*)\n((?:    .*\n)*)", dump, re.M)
    instance_sizes = {
        rest.split('"')[1]: int(re.search(r"objectSize: (\d+)", body)[1])
        for _, name, rest, body in entries
        if name == "java.lang.Class"
    }
    widths = {"boolean": 1, "byte": 1, "char": 2, "short": 2, "long": 8, "double": 8}

    def size(name, rest, body):
        if name == "java.lang.Class":
            return int(re.search(r"classSize: (\d+)", body)[1])
        if name == "java.lang.String":
            count = int(re.search(r"count: (\d+)", body)[1])
            return (16 + (count >> 1) * (1 + count % 2) + 7) // 8 * 8
        if name.endswith("[]"):
            width = widths.get(name[:-2], 4)
            return max(12, 2 * width) + width * int(rest.partition("length:")[2])
        return instance_sizes[name]

    objects = host_image.objects
    found = dict(zip(objects.addresses.tolist(), objects.sizes.tolist(), strict=True))
    assert found == {int(address, 16): size(*entry) for address, *entry in entries}


def test_sizes_add_up_to_the_breakdown_that_oatdump_10_prints(art10, test_data):
    host_image = open_image(art10.image)
    dump = (test_data / "recordings-10/oatdump/default.txt").read_text(errors="replace")
    expected, found = Counter(), Counter()
    for descriptor, size in re.findall(r"^ *(\S+) +(\d+) bytes +\d+ instances", dump, re.M):
        expected[java_name(descriptor)] += int(size)
    for klass, size in zip(host_image.objects.classes, host_image.objects.sizes, strict=True):
        found[host_image.classes.name(int(klass))] += size
    assert found == expected


def test_every_class_has_oatdumps_name_and_status(host_image, dump):
    expected = re.findall(r'^  0x([0-9a-f]+): java.lang.Class "(.+)" \((\w+)\)', dump, re.M)
    classes, status = host_image.classes, host_image.layout["status"]
    found = [
        (
            f"{klass:x}",
            classes.name(klass),
            classes.status_name(host_image.memory.word(klass + status)),
        )
        for klass in host_image.class_addresses.tolist()
    ]
    assert found == sorted(expected)


def test_every_method_has_oatdumps_address_and_signature(host_image, dump):
    expected = {
        int(address, 16): name
        for address, name in re.findall(
            r"^  0x([0-9a-f]+)  ArtMethod: (?!<runtime)(.+)", dump, re.M
        )
    }
    assert {m: host_image.classes.method_name(m) for m in host_image.methods.tolist()} == expected


def test_every_int_and_reference_field_has_oatdumps_name_and_value(host_image, dump):
    compared = 0
    for address, body in re.findall(r"^  0x([0-9a-f]+): .*\n((?:    .*\n)+)", dump, re.M):
        address = int(address, 16)
        classes, word = host_image.classes, host_image.memory.word
        fields = list(classes.instance_fields(word(address)))
        if "STATICS:" in body:
            fields += classes.static_fields(address)
        for field in fields:
            value = word(address + field.offset)
            if field.type == "I":
                assert re.search(rf" {re.escape(field.name)}: -?\d+ \({value:#x}\)", body), field
            elif field.is_reference and value:
                assert f" {field.name}: {value:#x} " in body, field
            compared += 1
    assert compared > 100_000


def test_an_lz4_image_holds_what_the_uncompressed_one_does(art, host_image):
    compressed = open_image(art.root / "framework/lz4/boot.art")
    assert all(component.is_compressed for component in compressed.components)
    assert compressed.objects.sizes.tolist() == host_image.objects.sizes.tolist()
    assert compressed.classes.by_name == host_image.classes.by_name


def test_looking_one_class_up_agrees_with_naming_them_all(host_image):
    for name, klass in list(host_image.classes.by_name.items())[::7]:
        assert find_class(host_image, name) == klass
    assert find_class(host_image, "java.util.HashMapp") is None


def test_an_app_image_is_named_through_its_own_dex_and_the_boot_images(art14, test_data):
    app = open_image(art14.root / "framework/app/oat/x86_64/workload.art")
    dump = (test_data / "recordings-14/oatdump/app.txt").read_text(errors="replace")
    expected = re.findall(r"^  0x[0-9a-f]+: (\S+)", dump, re.M)
    assert [app.classes.name(klass) for klass in app.objects.classes.tolist()] == expected
    assert "Tasks" in app.classes.by_name
