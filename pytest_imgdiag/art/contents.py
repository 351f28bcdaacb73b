"""What an image's files hold, in the terms by which two builds compare."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.fields import UNNAMED
from pytest_imgdiag.art.header import BITMAP
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.versions import INITIALIZED_STATUSES
from pytest_imgdiag.columns import Flags, Ints

COUNTS = ("bytes", "objects", "classes", "uninitialized_classes", "strings", "methods", "fields")
DEFAULT_PACKAGE = "(default)"


class ImageClass(NamedTuple):
    # The file name of its jar, or for an array that of its elements. Primitive types have none.
    jar: str | None
    is_initialized: bool


class ImageContents:
    """The counts and the classes of an image, each worked out on first use."""

    def __init__(self, image: Image) -> None:
        self.image = image

    @cached_property
    def components(self) -> dict[str, dict[str, int]]:
        """The ``COUNTS`` of each component."""
        return {part.name: self._counts(part) for part in self.image.components}

    @property
    def totals(self) -> dict[str, int]:
        return {name: sum(part[name] for part in self.components.values()) for name in COUNTS}

    def sections(self, components: Iterable[str]) -> dict[str, int]:
        """The bytes of each section over these components. The bitmap is no part of the image."""
        sizes, wanted = Counter[str](), set(components)
        for part in self.image.components:
            if part.name in wanted:
                sizes.update({name: each.size for name, each in part.header.sections.items()})
        del sizes[BITMAP]
        return dict(sizes)

    @cached_property
    def classes(self) -> dict[str, ImageClass]:
        """Return the classes whose real name is known, by that name."""
        return {name: each for name, each in self._every_class if UNNAMED not in name}

    @cached_property
    def unnamed(self) -> Counter[str | None]:
        """How many classes of each jar have a placeholder for a name."""
        return Counter(each.jar for name, each in self._every_class if UNNAMED in name)

    def may_hide(self, jar: str | None) -> bool:
        """Whether a class that another build has in this jar could be here without its name."""
        if jar in self._jars:
            return jar is not None and jar in self.unnamed
        # New jars are mostly split off old ones.
        return bool(self.unnamed or self.image.missing_components)

    @cached_property
    def _jars(self) -> set[str | None]:
        return {each.jar for _, each in self._every_class}

    @cached_property
    def _every_class(self) -> list[tuple[str, ImageClass]]:
        classes, addresses = self.image.classes, self.image.class_addresses.tolist()
        names = [classes.name(klass) for klass in addresses]
        locations = dict(zip(names, map(classes.dex_location, addresses), strict=True))
        jars = {at: jar_name(at) if at else None for at in set(locations.values())}
        return [
            (name, ImageClass(jars.get(locations.get(element_name(name))), is_initialized))
            for name, is_initialized in zip(names, self._is_initialized.tolist(), strict=True)
        ]

    @cached_property
    def _is_initialized(self) -> Flags:
        image = self.image
        words = image.memory.words(image.class_addresses + image.layout["status"])
        statuses = [image.classes.status_name(word) for word in words.tolist()]
        return np.isin(statuses, INITIALIZED_STATUSES)

    def _counts(self, component: Component) -> dict[str, int]:
        def count(addresses: Ints) -> int:
            first, stop = addresses.searchsorted([component.begin, component.end])
            return int(stop - first)

        image, objects = self.image, self.image.objects
        is_string = objects.classes == image.class_root("java.lang.String")
        return {
            "bytes": component.header.image_size,
            "objects": count(objects.addresses),
            "classes": count(image.class_addresses),
            "uninitialized_classes": count(image.class_addresses[~self._is_initialized]),
            "strings": count(objects.addresses[is_string]),
            "methods": count(image.methods),
            "fields": count(image.fields),
        }


class ClassChanges(NamedTuple):
    """Sorted names, without placeholders, whose indexes mean nothing in another build."""

    added_classes: list[str]
    removed_classes: list[str]
    no_longer_initialized_classes: list[str]
    newly_initialized_classes: list[str]
    # Named in one build, while the other lacks the file that would tell.
    undecided_classes: list[str]

    @classmethod
    def empty(cls) -> "ClassChanges":
        return cls([], [], [], [], [])


def class_changes(before: ImageContents, after: ImageContents) -> ClassChanges:
    changes = ClassChanges.empty()
    for name in sorted(before.classes.keys() | after.classes.keys()):
        old, new = before.classes.get(name), after.classes.get(name)
        if old and new:
            if old.is_initialized and not new.is_initialized:
                changes.no_longer_initialized_classes.append(name)
            elif new.is_initialized and not old.is_initialized:
                changes.newly_initialized_classes.append(name)
        elif (new and before.may_hide(new.jar)) or (old and after.may_hide(old.jar)):
            changes.undecided_classes.append(name)
        else:
            (changes.added_classes if new else changes.removed_classes).append(name)
    return changes


def element_name(class_name: str) -> str:
    """``a.B`` for ``a.B[][]`` and ``a.B[3]``."""
    return class_name.partition("[")[0]


def package_of(class_name: str) -> str:
    return class_name.rpartition(".")[0] or DEFAULT_PACKAGE


def jar_name(dex_location: str) -> str:
    """``framework.jar`` for ``/system/framework/framework.jar!classes2.dex``."""
    return re.split("[!:]", dex_location.rpartition("/")[2])[0]
