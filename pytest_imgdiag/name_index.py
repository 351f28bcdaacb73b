"""Finds, among very many names, those that a pattern matches or a word resembles."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from pytest_imgdiag.columns import Ints
from pytest_imgdiag.patterns import closest, matches

_GRAM = 4
# Trying this many names takes no longer than narrowing them down again.
_FEW = 16


class NameIndex:
    """Lists the names in which each run of four letters occurs. A newline marks a name's ends."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._lengths = np.fromiter(map(len, names), np.int64, len(names))
        text = _letters("\n" + "\n".join(names) + "\n" * _GRAM)
        rows = np.arange(len(names), dtype=np.uint32).repeat(self._lengths + 1)
        pairs = np.empty((len(rows), 2), "<u4")
        pairs[:, 0], pairs[:, 1] = rows, np.ndarray(len(rows), ">u4", text, strides=(1,))
        # Sorted by run and then by row, so a shorter run is one stretch as well.
        self._keys, self._rows = pairs.view("<u8").ravel(), pairs[:, 0]
        self._keys.sort()

    def matching(self, pattern: str) -> Iterator[str]:
        """Yield the names that match a pattern, in their own order."""
        parts = _letters(f"\n{pattern}\n").split(b"*")
        grams = {
            part[start : start + _GRAM]
            for part in parts
            if part.strip(b"\n")
            for start in range(max(len(part) - _GRAM, 0) + 1)
        }
        rows: Ints | None = None
        for first, stop in sorted(self._stretches(grams), key=lambda pair: pair[1] - pair[0]):
            if rows is not None and len(rows) <= _FEW:
                break
            is_there = np.zeros(len(self._names), bool)
            is_there[self._rows[first:stop]] = True
            rows = is_there.nonzero()[0] if rows is None else rows[is_there[rows]]
        names = self._names if rows is None else map(self._names.__getitem__, rows)
        return (name for name in names if matches(pattern, name))

    def closest(self, word: str, cutoff: float) -> str | None:
        """Return what ``patterns.closest`` would, but skip names that share too few letters."""
        counts, shared = Counter(_letters(word)), np.zeros(len(self._names), np.int64)
        stretches = self._stretches([bytes([letter]) for letter in counts])
        for count, (first, stop) in zip(counts.values(), stretches, strict=True):
            shared += np.bincount(self._rows[first:stop], minlength=len(shared)).clip(max=count)
        rows = np.flatnonzero(2 * shared + 1 >= cutoff * (self._lengths + len(word)))
        return closest(word, [self._names[row] for row in rows.tolist()], cutoff)

    def _stretches(self, grams: Collection[bytes]) -> list[list[int]]:
        """Return the range of the sorted keys that start with each gram."""
        bounds = [
            [int.from_bytes(gram.ljust(8, filler), "big") for filler in (b"\0", b"\xff")]
            for gram in grams
        ]
        stretches: list[list[int]] = self._keys.searchsorted(np.array(bounds, np.uint64)).tolist()
        return stretches


def _letters(text: str) -> bytes:
    """One byte for each letter. Those beyond ASCII look alike, which only widens a search."""
    return text.encode("ascii", "replace")
