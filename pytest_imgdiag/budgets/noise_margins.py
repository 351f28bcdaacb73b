"""The room that a limit needs for what varies between healthy runs."""

import math

from pytest_imgdiag.metrics.names import Number

# Age, a later fork and a first collection each add up to three pages to a healthy process.
SPARE_COUNT, SPARE_SHARE = 6, 0.15
# Sizes get room for as many small objects.
SPARE_BYTES = SPARE_COUNT * 32
# The JIT's choice of methods and the DexCaches' arrays add up to this many more pages.
CHANCE_PAGES = 9
# A rebuild moves objects across the edges of pages. Three more locks on clean pages must fail.
SPARE_LOCK_PAGES = 2
# One insertion can write to a collection, its table and a node, and a large table is hit at random.
SPARE_IN_COLLECTION, _SPARE_HOLDER_SHARE = 2, 0.5
# Fewer runs than this cannot tell a small improvement from noise.
ENOUGH_RUNS = 3


def with_margin(value: Number, least: int = SPARE_COUNT, share: float = SPARE_SHARE) -> int:
    return math.ceil(value + max(least, value * share))


def holder_pages(seen: int) -> int:
    """Return the pages that an entry allows an array or collection that dirtied so many."""
    return with_margin(seen, SPARE_IN_COLLECTION, _SPARE_HOLDER_SHARE)
