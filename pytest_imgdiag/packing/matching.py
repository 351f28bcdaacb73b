"""Finds the objects of one build of an image in another."""

from functools import cache, cached_property

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.paths import ImagePaths


def is_same_kind(image: Image, other: Image) -> bool:
    """Whether two images have one version and pointer size, so that one may be a rebuild."""
    return (image.version, image.pointer_size) == (other.version, other.pointer_size)


class Matcher:
    """``find`` takes an address of the source's files to one of the target's."""

    def __init__(self, source: ImagePaths, target: ImagePaths) -> None:
        self._source = source
        self._target = target
        # Many processes write to the same objects.
        self.find = cache(self._find)

    def _find(self, address: int) -> int | None:
        """The object of the same class at the same path in the target, if there is one."""
        if self._source.image.id == self._target.image.id:
            return address
        path = self._source.path(address)
        found = self._unreached.get(address) if path is None else self._target.resolve(path)
        return found if found is not None and self._is_alike(address, found) else None

    def find_byte(self, address: int, offset: int) -> int | None:
        """The byte at an offset of that object. A rebuild may have shortened an array."""
        if (found := self.find(address)) is None:
            return None
        objects = self._target.image.objects
        return found + offset if offset < objects.sizes[objects.row_at(found)] else None

    def _is_alike(self, address: int, other: int) -> bool:
        source, target = self._source.image, self._target.image
        if target.objects.row_at(other) < 0:
            return False
        class_name = source.classes.name(source.memory.word(address))
        return class_name == target.classes.name(target.memory.word(other))

    @cached_property
    def _unreached(self) -> dict[int, int]:
        """What no class reaches hangs from the image roots, so walk those of both in step."""
        source, target = self._source.image, self._target.image
        unmatched = set(source.objects.addresses[self._source.unreached_rows()].tolist())
        roots = {part.name: part.header.fields["image_roots"] for part in target.components}
        pairs = [
            (part.header.fields["image_roots"], roots.get(part.name, 0))
            for part in source.components
        ]
        matches = {}
        while pairs:
            address, other = pairs.pop()
            if address in unmatched and self._is_alike(address, other):
                unmatched.remove(address)
                matches[address] = other
                pairs += [
                    (source.memory.word(slot), target.memory.word(other + slot - address))
                    for slot in self._source.slots_of(address)
                ]
        return matches
