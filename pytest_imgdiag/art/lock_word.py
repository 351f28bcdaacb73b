"""The second word of every object: its lock, its identity hash and the collector's bits."""

from pytest_imgdiag.columns import Flags, Ints

_THIN, _FAT, _HASH = 0, 1, 2
_GC_BITS = 0x3000_0000
_MARK = 0x2000_0000
_PAYLOAD = 0x0FFF_FFFF


def is_hash(words: Ints) -> Flags:
    found: Flags = words >> 30 == _HASH
    return found


def is_marked(words: Ints) -> Flags:
    found: Flags = words & _MARK != 0
    return found


def is_free(words: Ints) -> Flags:
    """Tell for each lock word whether nothing is set in it but the collector's bits."""
    found: Flags = words & ~_GC_BITS == 0
    return found


def differ_by_hash(one: Ints, other: Ints) -> Flags:
    """Whether one has a hash that the other surely lacks. An inflated monitor may hold one."""
    return (is_hash(one) & is_free(other)) | (is_free(one) & is_hash(other))


def describe(word: int) -> str:
    state, payload = word >> 30, word & _PAYLOAD
    if state == _HASH:
        return f"identity hash {payload:#x}"
    if state == _FAT:
        return f"inflated monitor {payload}"
    if state == _THIN:
        return f"locked by thread {payload & 0xFFFF}" if payload else "unlocked"
    return "forwarded"
