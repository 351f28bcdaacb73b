"""Joins the runs of one process on several builds of an image.

A trace sees only the first write to each page. A list parts an object from those that shared its
page, so the next trace shows other writes, and may hide the first ones. Together they tell more.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, permutations, product
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import Ints
from pytest_imgdiag.packing.base_image import Matcher, is_same_kind
from pytest_imgdiag.packing.footprint import Footprint, MeasuredImage

# Two runs of a process have at least this share of their changed objects in common.
_LEAST_LIKENESS = 0.5


class _Run(NamedTuple):
    measured: MeasuredImage
    footprint: Footprint


def join_rebuilds(images: Sequence[MeasuredImage]) -> int:
    """Hand each earlier run's writes to the latest, and drop it. Returns how many were dropped."""
    runs = sorted(
        (_Run(measured, footprint) for measured in images for footprint in measured.footprints),
        key=lambda run: run.footprint.capture,
        reverse=True,
    )
    captures = [list(group) for _, group in groupby(runs, key=lambda run: run.footprint.capture)]
    matchers = {(a, b): Matcher(a.bins.paths, b.bins.paths) for a, b in permutations(images, 2)}
    latest: list[_Run] = []
    for capture in captures:
        joined = set()
        for old, new in _pairs(capture, latest):
            matcher = matchers[old.measured, new.measured]
            changes, traced = (
                _in_other_build(addresses, old.measured, matcher)
                for addresses in (old.footprint.changes, old.footprint.traced_writes)
            )
            new.footprint.add_earlier(changes, traced)
            old.measured.remove(old.footprint)
            joined.add(old)
        latest += [run for run in capture if run not in joined]
    return len(runs) - len(latest)


def _pairs(earlier: Sequence[_Run], later: Sequence[_Run]) -> Iterator[tuple[_Run, _Run]]:
    """One to one. Several processes may have one name, so the most alike come first."""
    scored = [(_likeness(*pair), pair) for pair in product(earlier, later) if _may_be_one(*pair)]
    taken: set[_Run] = set()
    for likeness, pair in sorted(scored, key=lambda each: -each[0]):
        if likeness >= _LEAST_LIKENESS and taken.isdisjoint(pair):
            taken.update(pair)
            yield pair


def _may_be_one(old: _Run, new: _Run) -> bool:
    before, now = old.footprint.process, new.footprint.process
    return (
        before.name == now.name
        and (before.trace is not None or now.trace is not None)
        and before.image != now.image
        and is_same_kind(old.measured.image, new.measured.image)
    )


def _likeness(old: _Run, new: _Run) -> float:
    before, now = (
        {(each.path, each.key) for each in run.footprint.process.objects} for run in (old, new)
    )
    return len(before & now) / len(before | now) if before or now else 1


def _in_other_build(addresses: Ints, source: MeasuredImage, matcher: Matcher) -> Ints:
    """The same bytes of the same objects, without those that the other build lacks."""
    objects = source.image.objects
    holders = objects.addresses[objects.rows_holding(addresses)].tolist()
    found = [
        matcher.find_byte(holder, address - holder)
        for holder, address in zip(holders, addresses.tolist(), strict=True)
    ]
    return np.array([address for address in found if address is not None], np.int64)
