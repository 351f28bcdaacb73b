"""Finds one class by name through the dex's sorted type ids."""

from bisect import bisect_left

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.dex.descriptors import descriptor


def find_class(image: Image, name: str) -> int | None:
    """The address of the class with this Java name. It spares naming every class of the image."""
    classes = image.class_addresses
    if name.isascii() and "." in name and not name.endswith("]") and not image.missing_dex_files:
        wanted = descriptor(name)
        dex_caches = image.memory.words(classes + image.layout["dexCache"])
        type_indexes = image.memory.words(classes + image.layout["dexTypeIndex"])
        for cache in image.dex_caches:
            if names := image.dex_names.get(cache.location):
                index = bisect_left(range(names.type_count), wanted, key=names.type_descriptor)
                for klass in classes[(dex_caches == cache.address) & (type_indexes == index)]:
                    if image.classes.name(int(klass)) == name:
                        return int(klass)
        return None
    return image.classes.by_name.get(name)
