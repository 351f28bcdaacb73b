"""Shares work between two cores. That pays only where the kernel or numpy does most of it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Fewer are not worth the start of a thread.
_MIN_ITEMS = 4


def on_two_cores(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return the result of ``work`` for each item. Two items may be worked on at once."""
    if len(items) < _MIN_ITEMS:
        return list(map(work, items))
    from concurrent.futures import ThreadPoolExecutor  # Local: one process needs no thread.

    half = len(items) // 2
    with ThreadPoolExecutor(1, "imgdiag") as pool:
        later = pool.submit(lambda: list(map(work, items[half:])))
        return [*map(work, items[:half]), *later.result()]
