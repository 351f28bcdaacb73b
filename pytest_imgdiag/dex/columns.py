"""Operations on numpy columns that the dex readers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]


def spread(starts: Column, counts: Column, step: int = 1) -> Column:
    """Concatenate the ranges that have these starts and counts."""
    counts = counts.astype(np.int64)
    firsts = np.cumsum(counts) - counts
    positions: Column = np.repeat(starts - firsts * step, counts) + np.arange(counts.sum()) * step
    return positions


def gather(data: Column, offsets: Column, width: int) -> Column:
    """Read a little-endian unsigned integer of ``width`` bytes at each offset, aligned or not."""
    count = max(len(data) - width + 1, 0)
    at_every_byte: Column = np.ndarray(count, f"<u{width}", data, strides=(1,))
    values: Column = at_every_byte[offsets].astype(np.int64)
    return values


def distinct(values: Column) -> Column:
    """Sort and drop repeats, several times faster than the hashing ``np.unique`` of numpy 2.3."""
    ordered = np.sort(values)
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    kept: Column = ordered[is_first]
    return kept
