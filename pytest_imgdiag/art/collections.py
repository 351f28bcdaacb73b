"""Finds the array or collection that an object lies in, where its own place is an accident."""

from functools import cache

from pytest_imgdiag.art.mutability import Mutability
from pytest_imgdiag.art.paths import ImagePaths

# Which parts of these a write changes depends on their content, or on whether threads meet.
_COLLECTIONS = {"java.util.Map", "java.util.Collection", "java.lang.ref.ReferenceQueue"}
# The base class of LongAdder, which libraries also copy into their own packages.
STRIPED_COUNTER = ".Striped64"
_SYNCHRONIZER = "java.util.concurrent.locks.AbstractOwnableSynchronizer"


class Collections:
    """Tells which of an image's objects are collections, and which are locks."""

    def __init__(self, paths: ImagePaths) -> None:
        self._paths = paths
        self._image = paths.image
        self._is_collection = cache(self._find_is_collection)
        self._supertypes = cache(self._find_supertypes)

    def path_around(self, address: int) -> str | None:
        """Return the path of the outermost collection on an object's path, which may be itself.

        For ``a.B.CACHE.table[6].value`` that is ``a.B.CACHE``. An object that leads to another of
        its own class also counts, since it is the head of a list or the root of a tree.
        """
        objects = self._paths.objects_on(address)
        classes = list(map(self._image.memory.word, objects))
        for depth, klass in enumerate(classes):
            if self._is_collection(klass) or klass in classes[depth + 1 :]:
                return self._paths.path(objects[depth])
        return None

    def is_synchronizer(self, address: int) -> bool:
        """Tell whether an object holds the state of a ``java.util.concurrent`` lock."""
        return _SYNCHRONIZER in self._supertypes(self._image.memory.word(address))

    def _find_is_collection(self, klass: int) -> bool:
        return bool(self._image.classes.element_class(klass)) or any(
            name in _COLLECTIONS or name.endswith(STRIPED_COUNTER)
            for name in self._supertypes(klass)
        )

    def _find_supertypes(self, klass: int) -> set[str]:
        classes = self._image.classes
        if self._image.objects.row_at(klass) < 0:
            return set()
        interfaces = Mutability(self._image).interfaces(klass)
        return set(map(classes.name, [*classes.hierarchy(klass), *interfaces]))
