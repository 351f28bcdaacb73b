"""Finds the static field or class from which an object of an image hangs."""

from functools import cache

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
        self._statics_begin = paths.image.layout.fixed_size
        self._dex_cache = paths.image.layout["dexCache"]
        self._holder_at = cache(self._at)
        self._found: dict[int, Holder] = {}

    def of(self, address: int) -> Holder:
        if address not in self._found:
            klass, slot = self._paths.start(address)
            self._found[address] = self._holder_at(klass, slot - klass)
        return self._found[address]

    def of_all(self, objects: Ints, statics: Ints) -> Labels[Holder]:
        """Return the holder of each change.

        Where ``statics`` is not 0, it is the address of a static field, which is its own holder.
        """
        classes, slots = self._paths.starts(objects)
        offsets = np.where(statics, statics, slots) - classes
        offsets[(offsets < self._statics_begin) & (offsets != self._dex_cache)] = 0
        places, codes = numbered(classes << _OFFSET_BITS | offsets)
        # Those that no class reaches come first.
        unreached = int(places.searchsorted(1 << _OFFSET_BITS))
        classes, offsets = np.divmod(places[unreached:], 1 << _OFFSET_BITS)
        known = self._image.classes
        jars = known.dex_locations(classes).map(_jar)
        found = map(
            _holder,
            known.names(classes),
            known.static_names(classes, offsets),
            np.array([*jars.values, None], object)[jars.codes].tolist(),
            (offsets == self._dex_cache).tolist(),
        )
        return Labels.of([*[NO_HOLDER] * unreached, *found]).at(codes)

    def _at(self, klass: int, offset: int) -> Holder:
        """Return the holder of what a Class object refers to at this offset."""
        if not klass:
            return NO_HOLDER
        classes, static = self._image.classes, None
        if offset >= self._statics_begin:
            field = classes.field_at(klass, offset)
            static = field.name if field.is_static and field.offset == offset else None
        jar = _jar(classes.dex_location(klass))
        return _holder(classes.name(klass), static, jar, offset == self._dex_cache)


def _holder(class_name: str, static: str | None, jar: str | None, is_dex_cache: bool) -> Holder:
    if is_dex_cache:
        # Each class of a dex points to its DexCache, so the path's is only the first.
        return Holder(f"<DexCache of {jar}>", None, jar)
    return Holder(class_name if static is None else f"{class_name}.{static}", class_name, jar)


@cache
def _jar(location: str | None) -> str | None:
    return location and location.partition("!")[0].rpartition("/")[2]
