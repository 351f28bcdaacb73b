"""Finds the static field or class from which an object of an image hangs."""

from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.metrics.findings import NO_HOLDER, Holder


class HolderFinder:
    def __init__(self, paths: ImagePaths) -> None:
        self._paths = paths
        self._classes = paths.image.classes
        self._found: dict[int, Holder] = {}

    def of(self, address: int) -> Holder:
        """The start of the object's path. A Class object is its own holder."""
        if address not in self._found:
            self._found[address] = self._find(address)
        return self._found[address]

    def _find(self, address: int) -> Holder:
        steps = self._paths.steps(address)
        if steps is None:
            return NO_HOLDER
        klass = steps[0].holder if steps else address
        name, location = self._classes.name(klass), self._classes.dex_location(klass)
        jar = location and location.partition("!")[0].rpartition("/")[2]
        if steps and steps[0].field.is_static:
            return Holder(steps[0].field.qualified_name, name, jar)
        # Every class of a dex points to its DexCache, so the path's class is only the first.
        if steps and steps[0].field.offset == self._paths.image.layout["dexCache"]:
            return Holder(f"<DexCache of {jar}>", None, jar)
        return Holder(name, name, jar)
