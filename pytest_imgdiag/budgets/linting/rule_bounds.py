"""Finds the most that a name in a rule can count in one image."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.art.mutability import Mutability
from pytest_imgdiag.art.objects import ARRAY_LENGTH
from pytest_imgdiag.budgets.rules import CLASSES, FIELDS
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS, represented_class
from pytest_imgdiag.metrics.catalog import Catalog
from pytest_imgdiag.metrics.names import OWN_CHANGES
from pytest_imgdiag.metrics.runtime_owned import RuntimeOwned

_SMALLEST_PAGE = 4096
_MOST_SUGGESTED = 3


class Bounds(NamedTuple):
    # Why no ordinary write counts under the name, and what to write instead. Empty if one does.
    blind: str = ""
    # By metric: no value is higher.
    most: Mapping[str, int] = MappingProxyType({})


class RuleBounds:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._image = catalog.image
        self._classes = catalog.image.classes
        self._mutability = Mutability(catalog.image)
        # A component that is missing may hold more instances.
        self._is_whole = not catalog.image.missing_components
        self._fields: dict[int, dict[str, Field]] = {}

    def of(self, section: str, name: str) -> Bounds:
        """Return the bounds for an exact name that the image has."""
        if section == CLASSES:
            return self._of_class(name)
        return self._of_field(name) if section == FIELDS else self._of_object(name)

    def _of_class(self, name: str) -> Bounds:
        if represented_class(name):
            return Bounds(most=_counts(1))
        klass, mutability = self._classes.by_name[name], self._mutability
        is_abstract, count = mutability.is_abstract(klass), mutability.instances(klass)
        if not (self._is_whole or is_abstract):
            return Bounds()
        most = _counts(count + 1)
        if count or self._has_open_statics(klass):
            return Bounds(most=most)
        # The rule may be there to keep the class from being initialised.
        if not (is_abstract or mutability.is_initialized(klass)):
            return Bounds(most=most)
        kind = "an interface" if mutability.is_interface(klass) else "abstract"
        choices = []
        if heirs := self._heir_names(klass):
            choices.append(f"name the classes of the objects, such as {heirs}")
        if held := self._held(klass, self._classes.static_fields(klass)):
            choices.append(f"write `objects: {name}.{held}` for what a static refers to")
        return Bounds(
            f"{name} {f'is {kind}' if is_abstract else 'has no instance in the image'} and has no "
            "static that can be assigned, so only its Class object counts, when that is locked, "
            f"hashed or written by ART; {', or '.join(choices) or 'remove the rule'}, or write "
            f"{JAVA_LANG_CLASS}<{name}> if that object is meant",
            most,
        )

    def _of_field(self, name: str) -> Bounds:
        owner, _, simple = name.rpartition(".")
        klass, mutability = self._classes.by_name[owner], self._mutability
        if klass not in self._fields:
            self._fields[klass] = {f.name: f for f in self._classes.declared_fields(klass)}
        # Array elements and embedded tables are declared nowhere.
        field = self._fields[klass].get(simple)
        if field and field.is_static:
            return self._of_static(klass, field)
        count = sum(map(mutability.instances, mutability.heirs(klass) if field else [klass]))
        if self._is_whole and not count:
            return Bounds(
                f"the image has no instance of {owner}, and objects made later do not count, so "
                "it cannot fail; remove it, or write `unlisted: {fields: {dirty_objects: 0}}` to "
                "guard every field"
            )
        if field and mutability.is_settled(klass, field):
            advice = "write `objects:` with the path of what it refers to, or that object's class"
            return Bounds(
                f"{name} is final, so only reflection or native code can change it; "
                + (f"{advice} under `classes:`" if field.is_reference else "remove the rule")
            )
        if not self._is_whole:
            return Bounds()
        return Bounds(most=_of_fields(field, count) if field else {"dirty_objects": count})

    def _of_static(self, klass: int, field: Field) -> Bounds:
        name, most = field.qualified_name, _of_fields(field, 1)
        if self._runtime_owned.owns(klass, field.name):
            most[OWN_CHANGES] = 0
        if not self._mutability.is_settled(klass, field):
            return Bounds(most=most)
        advice = "remove the rule"
        if self._held(klass, [field]):
            advice = f"write `objects: {name}` to limit the object that it refers to"
        return Bounds(
            f"{name} is static final and set in the image, so only reflection or native code "
            f"can change it; {advice}"
        )

    def _of_object(self, path: str) -> Bounds:
        image, classes = self._image, self._classes
        address = self._catalog.paths.resolve(path) or 0
        row = image.objects.row_at(address)
        if row < 0 or image.objects.class_is_missing[row]:
            return Bounds()
        klass, size = image.memory.word(address), int(image.objects.sizes[row])
        pages = (address + size - 1) // _SMALLEST_PAGE - address // _SMALLEST_PAGE + 1
        most = {"dirty_objects": 1, "touched_pages": pages, "sole_pages": pages}
        most |= {"dirty_object_bytes": size, "differing_bytes": size}
        if self._runtime_owned.fields_by_object.get(address) == ():
            most[OWN_CHANGES] = 0
        if classes.element_class(klass):
            if image.memory.word(address + ARRAY_LENGTH):
                return Bounds(most=most)
            return Bounds(
                f"{path} is an empty array, which changes only when it is locked or hashed; "
                "write `fields:` with the field that holds it, to see it replaced"
            )
        if klass == image.size_rules.java_lang_class:
            is_open = self._has_open_statics(address)
            fields = list(classes.static_fields(address))
        else:
            # Object's own fields are the header.
            owners = classes.hierarchy(klass)[:-1]
            owned = [(o, f) for o in owners for f in classes.declared_fields(o) if not f.is_static]
            is_open = not all(self._mutability.is_settled(*pair) for pair in owned)
            fields = [field for _, field in owned]
        # Of an object that holds nothing, such as a lock, the header is all that can be meant.
        if is_open or not self._is_whole or not (held := self._held(address, fields)):
            return Bounds(most=most)
        return Bounds(
            f"every field of {path} is final, so it changes only when it is locked, hashed or "
            f"written by ART, and what it refers to does not count; write `objects: {path}.{held}`"
        )

    def _has_open_statics(self, klass: int) -> bool:
        statics = self._classes.static_fields(klass)
        return not all(self._mutability.is_settled(klass, field) for field in statics)

    def _held(self, address: int, fields: Iterable[Field]) -> str | None:
        """The first of these fields that refers to an object other than a String or a Class."""
        word, rules = self._image.memory.word, self._image.size_rules
        for field in fields:
            target = word(address + field.offset) if field.is_reference else 0
            if target and word(target) not in (rules.java_lang_string, rules.java_lang_class):
                return field.name
        return None

    def _heir_names(self, klass: int) -> str:
        return ", ".join(map(self._classes.name, self._mutability.heirs(klass)[:_MOST_SUGGESTED]))

    @cached_property
    def _runtime_owned(self) -> RuntimeOwned:
        return RuntimeOwned(self._catalog.paths)


def _counts(objects: int) -> dict[str, int]:
    return dict.fromkeys(("dirty_objects", "false_dirty_objects", "clean_objects"), objects)


def _of_fields(field: Field, count: int) -> dict[str, int]:
    """Return the highest metrics of a field. It is aligned, so it lies on one page."""
    once = ("dirty_objects", "touched_pages", "sole_pages", OWN_CHANGES)
    return {**dict.fromkeys(once, count), "differing_bytes": count * field.size}
