"""Finds an object of one build of an image in another build."""

from functools import cached_property

import numpy as np

from pytest_imgdiag.art.references import reference_slots
from pytest_imgdiag.heap.image_paths import ImagePaths


class Matcher:
    def __init__(self, source: ImagePaths, target: ImagePaths) -> None:
        self._source = source
        self._target = target

    def find(self, address: int) -> int | None:
        """The object of the same class at the same path in the target, if there is one."""
        if self._source.image.id == self._target.image.id:
            return address
        path = self._source.path(address)
        found = self._unreached.get(address) if path is None else self._target.resolve(path)
        return found if found is not None and self._is_alike(address, found) else None

    def _is_alike(self, address: int, other: int) -> bool:
        source, target = self._source.image, self._target.image
        return target.objects.row_at(other) >= 0 and source.classes.name(
            source.memory.word(address)
        ) == target.classes.name(target.memory.word(other))

    @cached_property
    def _unreached(self) -> dict[int, int]:
        """What no class reaches hangs from the image roots, so walk those of both in step."""
        source, target = self._source.image, self._target.image
        holders, slots, _ = reference_slots(source)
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
                row = source.objects.row_at(address)
                first, stop = np.searchsorted(holders, [row, row + 1])
                pairs += [
                    (source.memory.word(slot), target.memory.word(other + slot - address))
                    for slot in slots[first:stop].tolist()
                ]
        return matches
