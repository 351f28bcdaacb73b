"""Spells the objects of an image in one grammar, so that dex2oat finds them again."""

from pytest_imgdiag.heap.image_paths import Step
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.packing.bins import Bins
from pytest_imgdiag.packing.following import DeadEndError, follow
from pytest_imgdiag.packing.grammar import Grammar
from pytest_imgdiag.packing.spelling import (
    class_descriptor,
    kind_and_class,
    offset_entry,
    path_entry,
    step_parts,
)

_UNNAMED = "a dex file that its name needs is missing; give --sysroot"
_NO_PATH = "no class leads to it"
_HIDDEN = "its path goes through a hidden field, which dex2oat cannot follow"


class UnspellableError(Exception):
    """No line would move this object. The message says why."""


class Speller:
    def __init__(self, bins: Bins, grammar: Grammar) -> None:
        self.bins = bins
        self.grammar = grammar
        self._image = bins.image

    def takes_sort_key(self, row: int) -> bool:
        """Offsets apply to the primary image only. An extension's classes get descriptors."""
        return self.grammar.has_sort_keys and bool(self.bins.is_primary[row])

    def spell(self, row: int) -> str:
        """An object's line, without its sort key."""
        if obstacle := self.bins.obstacle(row, self.grammar):
            raise UnspellableError(obstacle)
        address = int(self._image.objects.addresses[row])
        if self.grammar is Grammar.PATHS:
            return self._path(address)
        if is_placeholder(self._image.classes.name(kind_and_class(self._image, address)[1])):
            raise UnspellableError(_UNNAMED)
        if self.grammar is Grammar.NAMES:
            return self._image.classes.name(address)
        # A descriptor for a class of the primary image would shift the offsets of all others.
        if self.takes_sort_key(row):
            return offset_entry(self._image, address)
        return class_descriptor(self._image, address)

    def _path(self, address: int) -> str:
        steps = self.bins.primary_paths.steps(address)
        if steps is None:
            raise UnspellableError(_NO_PATH)
        text = path_entry(self._image, address, steps)
        if is_placeholder(text) or any(
            is_placeholder(step.field.declaring_class) for step in steps
        ):
            raise UnspellableError(_UNNAMED)
        if not all(map(self._is_followed, steps)):
            raise UnspellableError(_HIDDEN)
        return text

    def _is_followed(self, step: Step) -> bool:
        try:
            return follow(self._image, step.holder, *step_parts(self._image, step)) == step.target
        except DeadEndError:
            return False
