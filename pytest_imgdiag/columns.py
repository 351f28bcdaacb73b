"""Array types and the few bulk operations that every table needs."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
U = TypeVar("U")

Column = NDArray[Any]
# Addresses are signed 64-bit, so that differences and sums of them never wrap.
Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]

NO_INTS: Ints = np.empty(0, np.int64)


def expand(starts: Column, counts: Column, stride: int = 1) -> Ints:
    """Return ``start, start + stride, ...``, ``count`` values for each start, in one column."""
    counts = counts.astype(np.int64, copy=False)
    first_rows = np.cumsum(counts) - counts
    origins: Ints = np.repeat(starts - first_rows * stride, counts)
    return origins + np.arange(len(origins), dtype=np.int64) * stride


def gather(data: Column, offsets: Column, width: int) -> Ints:
    """Read a little-endian unsigned integer of ``width`` bytes at each offset, aligned or not."""
    count = max(len(data) - width + 1, 0)
    at_every_byte: Column = np.ndarray(count, f"<u{width}", data, strides=(1,))
    values: Ints = at_every_byte[offsets].astype(np.int64)
    return values


def run_starts(values: Column) -> Ints:
    """Return the rows at which a run of equal values begins."""
    return np.flatnonzero(np.concatenate(([len(values) > 0], values[1:] != values[:-1])))


def block_runs(blocks: Ints) -> list[tuple[int, int]]:
    """Return sorted block numbers as ``(first, count)`` runs."""
    starts = run_starts(blocks - np.arange(len(blocks)))
    counts = np.diff(starts, append=len(blocks))
    return list(zip(blocks[starts].tolist(), counts.tolist(), strict=True))


def distinct(values: Column) -> Ints:
    """Return the sorted distinct values. ``np.unique`` would import all of ``numpy.ma``."""
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def rows_of(ordered: Ints, values: Ints) -> Ints:
    """Return the row of each value in a sorted column, or -1 where it is absent."""
    if not len(ordered):
        return np.full(len(values), -1, np.int64)
    rows = ordered.searchsorted(values)
    return np.where(ordered.take(rows, mode="clip") == values, rows, -1)


def rows_holding(starts: Ints, sizes: Ints | int, addresses: Ints) -> Ints:
    """Return the row of the range that holds each address, or -1. Ranges are sorted, disjoint."""
    if not len(starts):
        return np.full(len(addresses), -1, np.int64)
    rows = starts.searchsorted(addresses, "right") - 1
    ends = starts[rows] + (sizes if isinstance(sizes, int) else sizes[rows])
    return np.where((rows >= 0) & (addresses < ends), rows, -1)


def round_up(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment


def numbered(values: Column) -> tuple[Ints, Ints]:
    """Return the sorted distinct values, and the row in those of each value."""
    ordered = distinct(values)
    return ordered, ordered.searchsorted(values)


def run_numbers(starts: Ints, length: int) -> Ints:
    """Return the run that each of ``length`` rows lies in, where runs begin at ``starts``."""
    return np.arange(len(starts)).repeat(np.diff(starts, append=length))


def a_row_of_each(numbers: Ints, count: int) -> Ints:
    """Return the first row that has each number below ``count``. All of them must occur."""
    rows = np.empty(count, np.int64)
    # Of repeated assignments the last stays, so assign backwards.
    rows[numbers[::-1]] = np.arange(len(numbers))[::-1]
    return rows


class Labels(Generic[T]):
    """A column of names or other values, each stored once. A row with the code -1 has none."""

    def __init__(self, values: list[T], codes: Ints) -> None:
        self.values = values
        self.codes = codes

    @staticmethod
    def of(values: Iterable[U | None]) -> "Labels[U]":
        """One row for each value."""
        known: defaultdict[Any, int] = defaultdict(itertools.count().__next__, {None: -1})
        codes = np.fromiter(map(known.__getitem__, values), np.int64)
        return Labels(list(known)[1:], codes)

    def at(self, rows: Ints) -> "Labels[T]":
        """Return the labels of some rows. The row -1 has no label."""
        return Labels(self.values, self._codes_and_none[rows])

    def map(self, convert: Callable[[T], U | None]) -> "Labels[U]":
        return Labels.of(map(convert, self.values)).at(self.codes)

    def where(self, test: Callable[[T], object]) -> Flags:
        passes: Flags = np.array([*map(bool, map(test, self.values)), False])[self.codes]
        return passes

    @cached_property
    def _codes_and_none(self) -> Ints:
        return np.append(self.codes, -1)

    def code_of(self, value: T) -> int | None:
        return self._codes_by_value.get(value)

    @cached_property
    def _codes_by_value(self) -> dict[T, int]:
        return {value: code for code, value in enumerate(self.values)}

    def values_in(self, rows: Ints | Flags | slice) -> list[T]:
        """The distinct labels of some rows."""
        return [self.values[code] for code in distinct(self.codes[rows]).tolist() if code >= 0]
