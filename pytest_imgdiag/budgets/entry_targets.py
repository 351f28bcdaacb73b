"""Finds what the entries of an accepted list name in one image."""

from collections.abc import Iterable

from pytest_imgdiag.art.fields import ELEMENTS, Field
from pytest_imgdiag.budgets.accepted import (
    ANY_NUMBER,
    HOLDER,
    OBJECT,
    Entry,
    Written,
    without_numbers,
)
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS
from pytest_imgdiag.metrics.catalog import Catalog


class EntryTargets:
    """The objects and fields that the paths of some entries lead to."""

    def __init__(self, entries: Iterable[Entry], catalog: Catalog) -> None:
        self._catalog = catalog
        paths = {e.written.name for e in entries if e.written.kind in (OBJECT, HOLDER)}
        self._addresses = catalog.paths.resolve_all(paths)

    def spelled(self, entry: Entry) -> Written:
        """Return what an entry names, with the shortest path that its object has in this image."""
        kind, name, field, cause = entry.written
        if address := self._address(entry):
            name = self._catalog.paths.path(address) or name
        return Written(kind, without_numbers(name), without_numbers(field), cause)

    def place(self, entry: Entry) -> int:
        """Return the file address of an entry's write, or 0. Which elements is not known."""
        address, name = self._address(entry), entry.written.field
        if not (address and name):
            return address
        field = self._field(address, name)
        return address + field.offset if field else 0

    def is_gone(self, entry: Entry) -> bool:
        """Tell whether the image surely lacks the object or field that an entry names."""
        kind, name, field, _ = entry.written
        if kind not in (OBJECT, HOLDER) or ANY_NUMBER in without_numbers(name + field):
            return False
        if address := self._address(entry):
            # Array elements and a class's embedded tables are declared nowhere.
            is_declared = field.replace("$", "_").isidentifier() and field != ELEMENTS
            return is_declared and self._field(address, field) is None
        # A holder may also be a field that is null in the image.
        owner, _, member = name.rpartition(".")
        address = self._catalog.paths.resolve(owner) or 0
        return kind == OBJECT or not (address and self._field(address, member))

    def _address(self, entry: Entry) -> int:
        kind, name, *_ = entry.written
        return self._addresses.get(name, 0) if kind in (OBJECT, HOLDER) else 0

    def _field(self, address: int, name: str) -> Field | None:
        classes, klass = self._catalog.image.classes, self._catalog.image.memory.word(address)
        statics = classes.static_fields(address) if classes.name(klass) == JAVA_LANG_CLASS else ()
        fields = (*statics, *classes.instance_fields(klass))
        return next((field for field in fields if field.name == name), None)
