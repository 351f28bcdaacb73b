"""The bundled image against oatdump, whose listings are kept as a count and a checksum each."""

import re
import zlib

import pytest

from pytest_imgdiag.art.class_lookup import find_class
from pytest_imgdiag.art.loading.image_files import open_image
from tests.support.bundled import bundled_image

OATDUMP_LINES = {
    "objects": r"^  0x([0-9a-f]+): (\S+)",
    "classes": r'^  0x([0-9a-f]+): java.lang.Class "(.+)" \((\w+)\)',
    "methods": r"^  0x([0-9a-f]+)  ArtMethod: (?!<runtime)(.+)",
}
OATDUMP_DIGESTS = {
    "objects": (18_361, 0x5574026E),
    "classes": (2_943, 0x33E28A89),
    "methods": (32_045, 0x7684BAE8),
}


def digest(rows):
    lines = sorted(" ".join(row) for row in rows)
    return len(lines), zlib.crc32("\n".join(lines).encode())


def objects(image):
    for address, klass in zip(image.objects.addresses, image.objects.classes, strict=True):
        yield f"{address:x}", image.classes.name(int(klass))


def classes(image):
    for klass in image.class_addresses.tolist():
        status = image.memory.word(klass + image.layout["status"])
        yield f"{klass:x}", image.classes.name(klass), image.classes.status_name(status)


def methods(image):
    for method in image.methods.tolist():
        yield f"{method:x}", image.classes.method_name(method)


@pytest.mark.parametrize("listing", [objects, classes, methods])
def test_addresses_and_names_are_oatdumps(listing):
    assert digest(listing(bundled_image())) == OATDUMP_DIGESTS[listing.__name__]


def test_the_digests_come_from_oatdump_and_the_image_from_the_runtime(art14, test_data):
    dump = (test_data / "recordings-14/oatdump/default.txt").read_text(errors="replace")
    found = {name: digest(re.findall(line, dump, re.M)) for name, line in OATDUMP_LINES.items()}
    assert found == OATDUMP_DIGESTS
    # Tests elsewhere let one stand in for the other.
    pairs = zip(bundled_image().components, open_image(art14.image).components, strict=True)
    assert all(bytes(bundled.file) == bytes(own.file) for bundled, own in pairs)


def test_looking_one_class_up_agrees_with_naming_them_all():
    image = bundled_image()
    for name, klass in list(image.classes.by_name.items())[::7]:
        assert find_class(image, name) == klass
    assert find_class(image, "java.util.HashMapp") is None
