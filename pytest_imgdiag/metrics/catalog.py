"""What an image names, so that a rule on something clean can be told from a misspelt one."""

import re
from collections.abc import Iterable, KeysView
from functools import cached_property

from pytest_imgdiag.art.collections import Collections
from pytest_imgdiag.art.fields import ELEMENTS, EMBEDDED_TABLES, UNNAMED
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.mutability import Mutability
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS


class Catalog:
    """The names in an image, read on demand: a device's fields take half a second to list."""

    def __init__(self, image: Image, paths: ImagePaths) -> None:
        self.image = image
        self.paths = paths

    @property
    def class_names(self) -> KeysView[str]:
        """Every class with a Class object in the image."""
        return self.image.classes.by_name.keys()

    def fields_of(self, class_name: str) -> list[str]:
        """The qualified names of the fields that a class declares. An unknown class has none."""
        klass = self.image.classes.by_name.get(class_name)
        if klass is None:
            return []
        names = self.image.classes.declared_field_names(klass)
        if class_name.endswith("[]") or class_name == "java.lang.String":
            names.append(ELEMENTS)
        if class_name == JAVA_LANG_CLASS:
            names.append(EMBEDDED_TABLES)
        return [f"{class_name}.{name}" for name in names]

    def has_field(self, name: str) -> bool:
        return name in self.fields_of(name.rpartition(".")[0])

    def respelled(self, paths: Iterable[str]) -> dict[str, str]:
        """Return the shortest path of each object that one of these paths leads to."""
        found = self.paths.resolve_all(paths).items()
        return {path: self.paths.path(address) or path for path, address in found}

    @cached_property
    def collections(self) -> Collections:
        return Collections(self.paths)

    def final_statics(self, klass: int) -> set[int]:
        """Return the offsets of the final static fields in a Class object."""
        return self._mutability.final_offsets(klass, static=True)

    @cached_property
    def _mutability(self) -> Mutability:
        return Mutability(self.image)

    def resolve_path(self, path: str) -> int | None:
        """The ``image_offset`` of the object at any path, shortest or not."""
        address = self.paths.resolve(path)
        return None if address is None else address - self.image.begin


def is_of_one_build(name: str) -> bool:
    """Whether a name or pattern has a placeholder's number, which each build gives anew."""
    return (
        re.search(rf"{UNNAMED}(\.[^.]*\.type|field|method|offset|\.class_at_)\d", name) is not None
    )


def is_placeholder(name: str) -> bool:
    """Whether a name or path stands in for one whose dex or component is missing."""
    return UNNAMED in name
