"""Orders the objects of one known-dirty bin, so that each process touches few of its pages.

A mask has a bit for each process. A page costs as many copies as its objects' masks have bits.
"""

import random
from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import Flags

# An object up to this size counts as written all over, which lets equal ones share a sort key.
SMALL_OBJECT = 1024
# Bounds the search: about half a second, in spans priced.
_EFFORT = 1_000_000
_TRIES_PER_PAIR = 8


class Span(NamedTuple):
    """The processes of ``mask`` write from offset ``first`` to ``last``."""

    first: int
    last: int
    mask: int


class KeyGroup(NamedTuple):
    """Objects that get one sort key, and so lie together in an order of dex2oat's choosing."""

    objects: tuple[int, ...]
    size: int
    mask: int
    spans: tuple[Span, ...]


def single_group(row: int, size: int, spans: Iterable[Span]) -> KeyGroup:
    """The group of one object, whose ``size`` includes its padding."""
    spans, mask = sorted(spans), 0
    for span in spans:
        mask |= span.mask
    if size <= SMALL_OBJECT:
        spans = [Span(0, size - 1, mask)]
    return KeyGroup((row,), size, mask, tuple(spans))


def page_copies(groups: Iterable[KeyGroup], start: int, page_size: int) -> int:
    """The pages that all processes dirty, if the groups follow each other from ``start``."""
    masks: dict[int, int] = {}
    for group in groups:
        for first, last, mask in group.spans:
            for page in range((start + first) // page_size, (start + last) // page_size + 1):
                masks[page] = masks.get(page, 0) | mask
        start += group.size
    return sum(mask.bit_count() for mask in masks.values())


def best_order(
    objects: Sequence[KeyGroup], start: int, page_size: int, *, is_present_order: bool = False
) -> list[KeyGroup]:
    """Join single objects into groups and order them. A present order is given up only for gain."""
    orders = [_fill_pages(objects, start, page_size, sign) for sign in (-1, 1)]
    orders.append(_chain_neighbours(objects))
    if is_present_order:
        orders.insert(0, list(objects))
    joined = [_join(order, start, page_size) for order in orders]
    best = min(joined, key=lambda groups: page_copies(groups, start, page_size))
    return _improve(best, start, page_size)


def _fill_pages(
    objects: Sequence[KeyGroup], position: int, page_size: int, sign: int
) -> list[KeyGroup]:
    """Fill page after page with the mask that adds the fewest clean bytes to anyone's copies.

    An empty page takes the mask with the most processes, or with ``sign`` 1 the fewest.
    """
    by_mask = _by_mask(objects, sign)
    unwritten = by_mask.pop(0, [])
    alike, members = list(by_mask.values()), _bits(list(by_mask))
    counts = members.sum(axis=1)
    left = np.array([sum(group.size for group in of_mask) for of_mask in alike], np.int64)
    # The processes that the open page has, and for each mask those that it would add.
    on_page, added = np.zeros(members.shape[1], np.bool_), counts.copy()
    order = []
    while left.any():
        used = position % page_size
        taken = np.clip(left, 1, page_size - used)
        waste = added * used / taken + (on_page.sum() + added - counts)
        best = int(np.where(left > 0, waste, np.inf).argmin())
        page = position // page_size
        while alike[best] and position // page_size == page:
            order.append(alike[best].pop())
            position += order[-1].size
            left[best] -= order[-1].size
        if position // page_size != page:
            on_page[:], added = False, counts.copy()
        if position % page_size:
            added -= members[:, members[best] & ~on_page].sum(axis=1)
            on_page |= members[best]
    return order + unwritten


def _chain_neighbours(objects: Sequence[KeyGroup]) -> list[KeyGroup]:
    """Order groups as AOSP's script does, so that the most similar mask follows each.

    That order ignores sizes and pages.
    """
    by_mask = _by_mask(objects, 1)
    alike, members = list(by_mask.values()), _bits(list(by_mask))
    counts = members.sum(axis=1)
    is_left, similarity = np.ones(len(alike), np.bool_), np.zeros(len(alike))
    order = []
    while is_left.any():
        best = int(np.where(is_left, similarity, -1).argmax())
        order += alike[best]
        is_left[best] = False
        shared = members[:, members[best]].sum(axis=1)
        similarity = shared / np.maximum(counts + counts[best] - shared, 1)
    return order


def _by_mask(objects: Sequence[KeyGroup], sign: int) -> dict[int, list[KeyGroup]]:
    """Group objects by mask, in the order of ``sign`` times the number of processes.

    Within a group, large objects come first.
    """
    by_mask: dict[int, list[KeyGroup]] = {}
    for group in sorted(
        objects, key=lambda group: (sign * group.mask.bit_count(), group.mask, -group.size)
    ):
        by_mask.setdefault(group.mask, []).append(group)
    return by_mask


def _bits(masks: Sequence[int]) -> Flags:
    width = max(masks, default=0).bit_length() // 8 + 1
    packed = np.frombuffer(b"".join(mask.to_bytes(width, "little") for mask in masks), np.uint8)
    return np.unpackbits(packed.reshape(len(masks), width), axis=1).view(np.bool_)


def _join(objects: Sequence[KeyGroup], position: int, page_size: int) -> list[KeyGroup]:
    """Join small neighbours that have the same processes and begin on the same page."""
    keys = []
    for group in objects:
        keys.append(
            (group.mask, position // page_size, group.size > SMALL_OBJECT and group.objects)
        )
        position += group.size
    groups = []
    for _, keyed in groupby(zip(keys, objects, strict=True), key=lambda pair: pair[0]):
        parts = [group for _, group in keyed]
        size, mask = sum(part.size for part in parts), parts[0].mask
        rows = tuple(chain.from_iterable(part.objects for part in parts))
        spans = parts[0].spans if len(parts) == 1 else (Span(0, size - 1, mask),)
        groups.append(KeyGroup(rows, size, mask, spans))
    return groups


def _improve(groups: list[KeyGroup], start: int, page_size: int) -> list[KeyGroup]:
    """Move groups at random, keeping each move that saves a page. The seed makes it repeat."""
    pick = random.Random(0).randrange
    cost = page_copies(groups, start, page_size)
    spans = sum(len(group.spans) for group in groups)
    for _ in range(min(_EFFORT // (spans + 1), _TRIES_PER_PAIR * len(groups) ** 2)):
        moved = list(groups)
        moved.insert(pick(len(groups)), moved.pop(pick(len(groups))))
        if (moved_cost := page_copies(moved, start, page_size)) < cost:
            groups, cost = moved, moved_cost
    return groups
