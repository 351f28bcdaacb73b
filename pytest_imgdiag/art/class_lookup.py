"""Finds one class by name through the dex's sorted type ids."""

from bisect import bisect_left

from pytest_imgdiag.art.fields import UNNAMED
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.dex.descriptors import descriptor


def find_class(image: Image, name: str) -> int | None:
    """The address of the class with this Java name. It spares naming every class of the image."""
    wanted = descriptor(name)
    # Only ASCII sorts here as it does in a dex, and no dex defines an array or a primitive type.
    if UNNAMED in name or not name.isascii() or not wanted.startswith("L"):
        return image.classes.by_name.get(name)
    for cache in image.dex_caches:
        if names := image.dex_names.get(cache.location):
            index = bisect_left(range(names.type_count), wanted, key=names.type_descriptor)
            if index < names.type_count and names.type_descriptor(index) == wanted:
                classes = image.class_addresses
                classes = classes[
                    image.memory.words(classes + image.layout["dexTypeIndex"]) == index
                ]
                for klass in classes.tolist():
                    if image.classes.name(klass) == name:
                        return int(klass)
    return image.classes.named_without_dex.get(name)
