"""The second word of every object: its lock, its identity hash and the collector's bits."""

_THIN, _FAT, _HASH = 0, 1, 2
_GC_BITS = 0x3000_0000
_PAYLOAD = 0x0FFF_FFFF


def is_hash(word: int) -> bool:
    return word >> 30 == _HASH


def is_free(word: int) -> bool:
    return not without_gc_bits(word)


def differ_by_hash(one: int, other: int) -> bool:
    """Whether one has a hash that the other surely lacks. An inflated monitor may hold one."""
    return (is_hash(one) and is_free(other)) or (is_free(one) and is_hash(other))


def without_gc_bits(word: int) -> int:
    return word & ~_GC_BITS


def describe(word: int) -> str:
    state, payload = word >> 30, word & _PAYLOAD
    if state == _HASH:
        return f"identity hash {payload:#x}"
    if state == _FAT:
        return f"inflated monitor {payload}"
    if state == _THIN:
        return f"locked by thread {payload & 0xFFFF}" if payload else "unlocked"
    return "forwarded"
