"""Finds the static field or class from which an object of an image hangs."""

from functools import cache
from itertools import pairwise

import numpy as np

from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.columns import Ints, Labels, numbered, run_starts
from pytest_imgdiag.metrics.findings import NO_HOLDER, Holder

_OFFSET_BITS = 30


class HolderFinder:
    """A holder is the start of an object's path. A Class object is its own holder."""

    def __init__(self, paths: ImagePaths) -> None:
        self._paths = paths
        self._image = paths.image
        self._statics_begin = paths.image.layout.fixed_size
        self._dex_cache = paths.image.layout["dexCache"]
        self._holder_at = cache(lambda klass, offset: self._at(klass, [offset])[0])
        self._found: dict[int, Holder] = {}

    def of(self, address: int) -> Holder:
        if address not in self._found:
            klass, slot = self._paths.start(address)
            self._found[address] = self._holder_at(klass, slot - klass)
        return self._found[address]

    def of_all(self, objects: Ints, statics: Ints) -> Labels[Holder]:
        """Where ``statics`` is not 0, it is the address of a static field, which holds itself."""
        classes, slots = self._paths.starts(objects)
        offsets = np.where(statics, statics, slots) - classes
        offsets[(offsets < self._statics_begin) & (offsets != self._dex_cache)] = 0
        places, codes = numbered(classes << _OFFSET_BITS | offsets)
        classes, offsets = np.divmod(places, 1 << _OFFSET_BITS)
        starts, each = run_starts(classes), offsets.tolist()
        # Naming them together is quicker, and the names are kept.
        self._image.classes.names(classes[starts][classes[starts] != 0])
        found = (
            holder
            for klass, (first, stop) in zip(
                classes[starts].tolist(), pairwise([*starts.tolist(), len(each)]), strict=True
            )
            for holder in self._at(klass, each[first:stop])
        )
        return Labels.of(found).at(codes)

    def _at(self, klass: int, offsets: list[int]) -> list[Holder]:
        """Of what a Class object refers to at these sorted offsets."""
        if not klass:
            return [NO_HOLDER] * len(offsets)
        classes = self._image.classes
        name, jar = classes.name(klass), _jar(classes.dex_location(klass))
        has_statics = offsets[-1] >= self._statics_begin
        statics = classes.static_names(klass, offsets) if has_statics else [None] * len(offsets)
        holders = []
        for offset, static in zip(offsets, statics, strict=True):
            if offset == self._dex_cache:
                # Each class of a dex points to its DexCache, so the path's is only the first.
                holders.append(Holder(f"<DexCache of {jar}>", None, jar))
            else:
                holders.append(Holder(name if static is None else f"{name}.{static}", name, jar))
        return holders


@cache
def _jar(location: str | None) -> str | None:
    return location and location.partition("!")[0].rpartition("/")[2]
