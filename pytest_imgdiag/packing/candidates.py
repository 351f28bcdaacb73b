"""Chooses the objects that are worth listing, and notes which processes write where in each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import reduce
from operator import or_

import numpy as np

from pytest_imgdiag.columns import Ints
from pytest_imgdiag.packing.footprint import MeasuredImage
from pytest_imgdiag.packing.ordering import Span

# Writes to a large object are told apart by stretches of this many bytes.
_STRETCH = 256


class Reason(str, Enum):
    """Why an object is listed. Of several reasons, the first counts."""

    CHANGED = "changed"
    TRACED = "traced"
    FORK = "fork"
    NAMED = "named"
    SUSPECT = "suspect"
    KEPT = "kept"


@dataclass(frozen=True)
class Choices:
    """What to list besides the objects that changed."""

    # The suspects of every false-dirty page.
    suspects: bool = False
    paths: tuple[str, ...] = ()
    # Leave out what a trace saw, a fork rewrites or the last list had, unless it changed.
    only_changed: bool = False


@dataclass
class Candidate:
    reason: Reason
    # The mask of the processes that write each stretch of offsets.
    masks: dict[tuple[int, int], int] = field(default_factory=dict)

    def add(self, first: int, last: int, mask: int) -> None:
        self.masks[first, last] = self.masks.get((first, last), 0) | mask

    @property
    def mask(self) -> int:
        return reduce(or_, self.masks.values(), 0)

    @property
    def spans(self) -> list[Span]:
        return [Span(*stretch, mask) for stretch, mask in self.masks.items()]


def named_rows(measured: MeasuredImage, choices: Choices) -> dict[str, int]:
    """The rows of those of the user's paths that this image has."""
    found = {path: measured.bins.paths.resolve(path) for path in choices.paths}
    return {path: measured.image.objects.row_at(at) for path, at in found.items() if at is not None}


def candidates(measured: MeasuredImage, choices: Choices) -> dict[int, Candidate]:
    """Return the objects to list, by row.

    An object in which no write was seen counts as written wherever it could have been.
    """
    found: dict[int, Candidate] = {}
    sizes = measured.image.objects.sizes
    for reason, row, offset, bit in _seen_writes(measured, choices):
        first = offset - offset % _STRETCH
        last = min(first + _STRETCH, int(sizes[row])) - 1
        found.setdefault(row, Candidate(reason)).add(first, last, bit)
    for reason, row, mask in _supposed_writes(measured, choices):
        found.setdefault(row, Candidate(reason)).add(0, int(sizes[row]) - 1, mask)
    if not choices.only_changed:
        # The last list may have had them for writes that cannot be seen.
        for row in np.flatnonzero(measured.bins.is_listed).tolist():
            if row not in found and (mask := measured.dirtiers(row)):
                found[row] = Candidate(Reason.KEPT, {(0, int(sizes[row]) - 1): mask})
    return found


def _seen_writes(
    measured: MeasuredImage, choices: Choices
) -> Iterator[tuple[Reason, int, int, int]]:
    objects = measured.image.objects
    footprints = measured.footprints
    writes: list[tuple[Reason, Ints, int]] = [
        (Reason.CHANGED, np.append(f.changes, f.earlier_changes), f.bit) for f in footprints
    ]
    if not choices.only_changed:
        writes += [
            (Reason.TRACED, np.append(f.traced_writes, f.earlier_traced_writes), f.bit)
            for f in footprints
        ]
        writes += [(Reason.FORK, f.fork_writes, f.bit) for f in footprints]
    for reason, addresses, bit in writes:
        rows = objects.rows_holding(addresses)
        offsets = addresses - objects.addresses[rows]
        for row, offset in zip(rows.tolist(), offsets.tolist(), strict=True):
            yield reason, row, offset, bit


def _supposed_writes(
    measured: MeasuredImage, choices: Choices
) -> Iterator[tuple[Reason, int, int]]:
    for row in named_rows(measured, choices).values():
        yield Reason.NAMED, row, measured.dirtiers(row)
    for footprint in measured.footprints if choices.suspects else ():
        for suspects in footprint.suspects.values():
            for address in suspects:
                yield Reason.SUSPECT, measured.image.objects.row_at(address), footprint.bit
