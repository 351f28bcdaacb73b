"""The zygote space, into which ART compacts a zygote's heap before its first fork."""

import numpy as np

from pytest_imgdiag.art import lock_word
from pytest_imgdiag.art.header import OBJECT_ALIGNMENT
from pytest_imgdiag.art.objects import LOCK_WORD, SizeRules, outermost
from pytest_imgdiag.columns import Bytes, Flags, Ints

# The allocator's header names its own page again, as its first segment, within this many bytes.
_HEADER_BYTES = 1024


def non_moving_begin(pages: Ints, content: Bytes, pointer_size: int) -> int | None:
    """Return the first of these pages that starts the non-moving space.

    That space follows the zygote space, and without names the two are one mapping. It starts with
    dlmalloc's header, whose ``least_addr`` is the address of its own page.
    """
    pointers = content[:, :_HEADER_BYTES].view(f"<u{pointer_size}").astype(np.int64)
    # Before it come a chunk's two words, two 32-bit maps and two sizes.
    least_addr = 4 + 8 // pointer_size
    is_own = pointers == pages[:, np.newaxis]
    is_header = (pointers[:, 0] == 0) & is_own[:, least_addr] & (is_own.sum(axis=1) > 1)
    return int(pages[is_header][0]) if is_header.any() else None


def may_be_live(rules: SizeRules, addresses: Ints) -> Flags:
    """Tell which of the things that look like the zygote's objects can be real ones.

    Holes between the objects hold stale words. ART marks every live object at the first fork,
    unless it was built without read barriers.
    """
    is_marked = lock_word.is_marked(rules.memory.words(addresses + LOCK_WORD))
    # A reference that follows another can pass for a mark, but seldom does.
    return is_marked if 2 * is_marked.sum() > len(addresses) else np.ones_like(is_marked)


def walk_zygote_space(rules: SizeRules, begin: int, end: int) -> Ints:
    """Return the address of each object."""
    words = rules.memory.words
    addresses: Ints = np.arange(begin, end, OBJECT_ALIGNMENT)
    classes = words(addresses)
    has_class = (classes % OBJECT_ALIGNMENT == 0) & (words(classes) == rules.java_lang_class)
    addresses = addresses[has_class]
    addresses = addresses[may_be_live(rules, addresses)]
    sizes = rules.sizes(addresses, words(addresses))
    fits = (sizes >= OBJECT_ALIGNMENT) & (addresses + sizes <= end)
    addresses, sizes = addresses[fits], sizes[fits]
    found: Ints = addresses[outermost(addresses, sizes)]
    return found
