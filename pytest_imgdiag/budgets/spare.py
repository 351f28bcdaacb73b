"""The room for what varies between healthy runs."""

import math

from pytest_imgdiag.metrics.names import Number

# Age, a later fork and a first collection each add up to three pages to a healthy process.
SPARE_COUNT, SPARE_SHARE = 6, 0.15
# Sizes get room for as many small objects.
SPARE_BYTES = SPARE_COUNT * 32
# ART seeds identity hashes from the clock, so each start fills hash tables in another order.
HASH_TABLES = "java.util.*Hash*"
# The nodes of hash tables, and the arrays of those.
HASH_TABLE_PARTS = "java.util.*Hash*$*"


def with_spare(value: Number, floor: int = SPARE_COUNT) -> int:
    return math.ceil(value + max(floor, value * SPARE_SHARE))
