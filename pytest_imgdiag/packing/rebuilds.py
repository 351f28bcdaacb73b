"""Joins the runs of one process on several builds of an image.

A trace sees only the first write to each page. A list parts an object from those that shared its
page, so the next trace shows other writes, and may hide the first ones. Together they tell more.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, permutations, product

import numpy as np

from pytest_imgdiag.columns import Ints
from pytest_imgdiag.packing.footprint import Footprint, MeasuredImage
from pytest_imgdiag.packing.matching import Matcher, is_same_kind

# Two runs of a process have at least this share of their changed objects in common.
_LEAST_LIKENESS = 0.5


class _Run:
    def __init__(self, measured: MeasuredImage, footprint: Footprint) -> None:
        self.measured = measured
        self.footprint = footprint
        process = footprint.process
        self.changed = {each.path or each.key for each in process.objects}
        # This tells apart two processes that differ only in their locks.
        self.written_first = {p.writer.path for p in process.pages if p.writer and p.writer.path}


def join_rebuilds(images: Sequence[MeasuredImage]) -> int:
    """Hand each earlier run's writes to the latest, and drop it. Returns how many were dropped."""
    runs = sorted(
        (_Run(measured, footprint) for measured in images for footprint in measured.footprints),
        key=lambda run: run.footprint.capture,
        reverse=True,
    )
    captures = [list(group) for _, group in groupby(runs, key=lambda run: run.footprint.capture)]
    matchers = {(a, b): Matcher(a.bins.paths, b.bins.paths) for a, b in permutations(images, 2)}
    latest: list[list[_Run]] = []
    for capture in captures:
        pairs = [pair for later in latest for pair in _pairs(capture, later)]
        for old, new in pairs:
            matcher = matchers[old.measured, new.measured]
            changes, traced = (
                _in_other_build(addresses, old.measured, matcher)
                for addresses in (old.footprint.changes, old.footprint.traced_writes)
            )
            new.footprint.add_earlier(changes, traced)
        joined = {old for old, _ in pairs}
        for old in joined:
            old.measured.remove(old.footprint)
        latest.append([run for run in capture if run not in joined])
    return len(runs) - sum(map(len, latest))


def _pairs(earlier: Sequence[_Run], later: Sequence[_Run]) -> Iterator[tuple[_Run, _Run]]:
    """One to one. Several processes may have one name, so the most alike come first."""
    scored = [
        (
            _likeness(old.changed, new.changed),
            _likeness(old.written_first, new.written_first),
            old,
            new,
        )
        for old, new in product(earlier, later)
        if _may_be_one(old, new)
    ]
    taken: set[_Run] = set()
    for likeness, _, old, new in sorted(scored, key=lambda each: each[:2], reverse=True):
        if likeness >= _LEAST_LIKENESS and taken.isdisjoint((old, new)):
            taken.update((old, new))
            yield old, new


def _may_be_one(old: _Run, new: _Run) -> bool:
    before, now = old.footprint.process, new.footprint.process
    return (
        before.name == now.name
        and (before.trace is not None or now.trace is not None)
        and before.image != now.image
        and is_same_kind(old.measured.image, new.measured.image)
    )


def _likeness(before: set[str], now: set[str]) -> float:
    return len(before & now) / len(before | now) if before or now else 1


def _in_other_build(addresses: Ints, source: MeasuredImage, matcher: Matcher) -> Ints:
    """Return the addresses of the same bytes in the other build, for the objects that it has."""
    objects = source.image.objects
    holders = objects.addresses[objects.rows_holding(addresses)].tolist()
    found = [
        matcher.find_byte(holder, address - holder)
        for holder, address in zip(holders, addresses.tolist(), strict=True)
    ]
    return np.array([address for address in found if address is not None], np.int64)
