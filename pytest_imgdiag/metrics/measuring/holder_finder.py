"""Finds the static field or class from which an object of an image hangs."""

import numpy as np

from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.columns import Ints, Labels, numbered
from pytest_imgdiag.metrics.findings import NO_HOLDER, Holder

_OFFSET_BITS = 30


class HolderFinder:
    """A holder is the start of an object's path. A Class object is its own holder."""

    def __init__(self, paths: ImagePaths) -> None:
        self._paths = paths
        self._image = paths.image
        self._found: dict[int, Holder] = {}

    def of(self, address: int) -> Holder:
        if address not in self._found:
            steps = self._paths.steps(address)
            if steps:
                self._found[address] = self._at(steps[0].holder, steps[0].field.offset)
            else:
                self._found[address] = NO_HOLDER if steps is None else self._at(address, 0)
        return self._found[address]

    def of_all(self, objects: Ints, statics: Ints) -> Labels[Holder]:
        """Where ``statics`` is not 0, it is the address of a static field, which holds itself."""
        classes, slots = self._paths.starts(objects)
        offsets = np.where(statics, statics, slots) - classes
        layout = self._image.layout
        offsets[(offsets < layout.fixed_size) & (offsets != layout["dexCache"])] = 0
        places, codes = numbered(classes << _OFFSET_BITS | offsets)
        found = (self._at(*divmod(place, 1 << _OFFSET_BITS)) for place in places.tolist())
        return Labels.of(found).at(codes)

    def _at(self, klass: int, offset: int) -> Holder:
        """Of what a Class object refers to at this offset."""
        if not klass:
            return NO_HOLDER
        classes, layout = self._image.classes, self._image.layout
        name, location = classes.name(klass), classes.dex_location(klass)
        jar = location and location.partition("!")[0].rpartition("/")[2]
        if offset >= layout.fixed_size and (field := classes.field_at(klass, offset)).is_static:
            return Holder(field.qualified_name, name, jar)
        # Every class of a dex points to its DexCache, so the path's class is only the first.
        if offset == layout["dexCache"]:
            return Holder(f"<DexCache of {jar}>", None, jar)
        return Holder(name, name, jar)
