"""Dirties many objects at once, as taking their identity hashes does."""

import random
from collections.abc import Iterable

from pytest_imgdiag.art.objects import LOCK_WORD

_HASH_STATE, _HASH_BITS = 0x8000_0000, 28


def identity_hashes(objects: Iterable[int], chooser: random.Random) -> dict[int, bytes]:
    """By address, a new lock word for each object. No two processes get the same values."""
    return {
        address + LOCK_WORD: (_HASH_STATE | chooser.getrandbits(_HASH_BITS)).to_bytes(4, "little")
        for address in objects
    }
