"""Predicts the dirty pages after a rebuild, by trying what the unseen writes may have been.

A change is seen, so its new page is known. A lock, or a write that restores a value, is not: a
false-dirty page has at least one, and a page with changes may have some too. Each trial draws
those writes, the same for all processes, since these mostly run the same code. A trace shows the
first write to each page, which leaves only the later ones to draw.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pytest_imgdiag.columns import Ints, distinct, expand, rows_of
from pytest_imgdiag.packing.bins import Bin, rebuilt_addresses
from pytest_imgdiag.packing.footprint import Footprint, MeasuredImage

Floats = NDArray[np.float64]

_LAYOUTS, _TRIALS_PER_LAYOUT = 8, 32
_TRIALS = _LAYOUTS * _TRIALS_PER_LAYOUT
# Unseen writes on a page, beyond the one that a false-dirty page must have.
_MAX_EXTRA_WRITES = 2
# Their mean number is the process's share of false-dirty pages, times a factor up to this.
_MAX_RATE_FACTOR = 2.0
# With a trace: the factor's range, and what is left of the rate on a page with no change. A lock
# often lies beside what it guards, so it hides behind a change more often than behind a lock.
_TRACED_RATE_FACTORS = (0.8, 1.4)
_TRACED_FALSE_DIRTY_SHARE = 0.25
# The odds that an unseen write is to an object of each kind, against 1 for all others of its page.
_SUSPECT_ODDS = (1.0, 0.4, 0.2)
_CHANGED_ELSEWHERE_ODDS = 0.5
_NAMED_ODDS = 4.0
_STRING_WEIGHT, _INTERNAL_WEIGHT = 0.2, 0.001
# Equal runs differ by a page a process, as ART's daemons come and go, and by this share.
_NOISE = 0.03
_TAIL, _TRACED_TAIL = 0.01, 0.05


@dataclass(frozen=True)
class Prediction:
    """Dirty pages, summed over the processes."""

    low: int
    high: int
    # The share of the trials that ended in the range.
    confidence: float


def predict(
    trials: Ints, starting_pages: int, processes: int, *, is_traced: bool = False
) -> Prediction:
    """The trials' range, or if that is over a third of the start, its likeliest part."""
    # A trace may have shown every write. Few trials draw no other, but real processes do that.
    shares = (0, 0.5, 1 - _TRACED_TAIL) if is_traced else (_TAIL, 0.5, 1 - _TAIL)
    low, median, high = np.quantile(trials, shares, method="nearest").tolist()
    if is_traced:
        # The daemons' objects are known and listed, so the noise is that of the rebuilt image.
        noise = processes + round(median * _NOISE)
        low, high = max(min(low, median - noise), 0), max(high, median + noise)
    else:
        noise = processes + round(starting_pages * _NOISE)
        low, high = max(low - noise, 0), high + noise
    width = min(high - low, starting_pages // 3)
    lows = np.arange(low, high - width + 1)
    held = ((trials >= lows[:, None]) & (trials <= lows[:, None] + width)).mean(axis=1)
    best = np.lexsort((abs(lows + width / 2 - trials.mean()), -held))[0]
    return Prediction(int(lows[best]), int(lows[best]) + width, round(float(held[best]), 2))


def simulate(measured: MeasuredImage, keys: Mapping[int, int], named: Sequence[int]) -> list[Ints]:
    """Return the dirty pages that each process has in each trial.

    ``keys`` has the sort key of each listed row, and ``named`` the rows that the user suspects.
    """
    trials = _Trials(measured, keys, named)
    return [trials.dirty_pages(footprint) for footprint in measured.footprints]


class _Trials:
    def __init__(
        self, measured: MeasuredImage, keys: Mapping[int, int], named: Sequence[int]
    ) -> None:
        self._measured = measured
        self._objects = measured.image.objects
        self._chance = chance = np.random.default_rng(0)
        # By layout and row.
        self._shifts = np.array(
            [
                rebuilt_addresses(measured.bins, keys, chance) - self._objects.addresses
                for _ in range(_LAYOUTS)
            ]
        )
        self._layouts = np.repeat(np.arange(_LAYOUTS), _TRIALS_PER_LAYOUT)
        movable = [np.setdiff1d(f.dirty_pages, f.fixed_pages) for f in measured.footprints]
        self._pages = distinct(np.concatenate(movable))
        self._suspects: dict[int, list[int]] = {}
        self._is_changed = np.zeros(len(self._objects), np.bool_)
        for footprint in measured.footprints:
            self._suspects.update(footprint.suspects)
            written = np.concatenate((footprint.changes, self._traced(footprint)))
            self._is_changed[self._objects.rows_holding(written)] = True
        # By write, trial and page: the new page of an unseen write, and the rate that it takes.
        self._unseen = self._draw_writes(named)
        shape = (_MAX_EXTRA_WRITES, *self._unseen.shape[1:])
        self._waits = chance.exponential(size=shape).cumsum(axis=0)
        # By trial, from 0 to 1: how much the processes write unseen.
        self._luck = 1 - chance.random((_TRIALS, 1))

    def dirty_pages(self, footprint: Footprint) -> Ints:
        table = self._measured.pages
        evident = np.concatenate((footprint.changes, footprint.fork_writes))
        known = np.concatenate((evident, self._traced(footprint)))
        is_dirty = np.zeros((_TRIALS, len(table)), np.bool_)
        is_dirty[:, footprint.fixed_pages] = True
        shifted = known + self._shifts[:, self._objects.rows_holding(known)]
        trials = np.arange(_TRIALS)[:, None]
        is_dirty[trials, table.pages_at(shifted)[self._layouts]] = True

        pages = np.setdiff1d(footprint.dirty_pages, footprint.fixed_pages)
        columns = rows_of(self._pages, pages)
        is_unexplained = ~np.isin(pages, table.pages_at(known))
        is_dirty[trials, self._unseen[0][:, columns[is_unexplained]]] = True
        is_silent = ~np.isin(pages, table.pages_at(evident))
        # The constants keep a process with few pages from a rate of 0 or 1.
        rate = (is_silent.sum() + 0.5) / (len(pages) + 4)
        rates = rate * _MAX_RATE_FACTOR * self._luck
        if footprint.is_traced:
            rates = rate * np.interp(self._luck, (0, 1), _TRACED_RATE_FACTORS)
            rates = rates * np.where(is_silent & ~is_unexplained, _TRACED_FALSE_DIRTY_SHARE, 1)
        for new_pages, waits in zip(self._unseen[1:], self._waits, strict=True):
            happens = waits[:, columns] < rates
            is_dirty[np.nonzero(happens)[0], new_pages[:, columns][happens]] = True
        counts: Ints = is_dirty.sum(axis=1)
        return counts

    def _traced(self, footprint: Footprint) -> Ints:
        """An earlier run's write was not made again if its page is clean now."""
        earlier = footprint.earlier_traced_writes
        is_possible = np.isin(self._measured.pages.pages_at(earlier), footprint.dirty_pages)
        return np.concatenate((footprint.traced_writes, earlier[is_possible]))

    def _draw_writes(self, named: Sequence[int]) -> Ints:
        """Draw an object of each page by its odds, then a byte of its part of that page."""
        objects, table = self._objects, self._measured.pages
        begins = table.addresses[self._pages]
        ends = begins + table.page_size
        firsts = (objects.addresses + objects.sizes).searchsorted(begins, "right")
        counts = objects.addresses.searchsorted(ends) - firsts
        rows = expand(firsts, counts, 1)
        stops = np.cumsum(counts)
        odds = [
            self._odds(page, rows[stop - count : stop], named)
            for page, stop, count in zip(self._pages.tolist(), stops, counts, strict=True)
        ]
        # Each page's odds add up to 1, so page n's objects share the stretch from n to n + 1.
        shape = (1 + _MAX_EXTRA_WRITES, _TRIALS, len(begins))
        draws = self._chance.random(shape) + np.arange(len(begins))
        picks = np.cumsum(np.concatenate([[], *odds])).searchsorted(draws)
        drawn = rows[np.clip(picks, stops - counts, stops - 1)]
        written = self._chance.integers(
            np.maximum(objects.addresses[drawn], begins),
            np.minimum(objects.addresses[drawn] + objects.sizes[drawn], ends),
        )
        return table.pages_at(written + self._shifts[self._layouts[:, None], drawn])

    def _odds(self, page: int, rows: Ints, named: Sequence[int]) -> Floats:
        bins = self._measured.bins.natural[rows]
        odds = np.select(
            [bins == Bin.STRING, bins == Bin.INTERNAL_CLEAN], [_STRING_WEIGHT, _INTERNAL_WEIGHT], 1
        )
        odds /= odds.sum()
        addresses = self._objects.addresses[rows]
        for suspect, its_odds in zip(self._suspects.get(page, ()), _SUSPECT_ODDS, strict=False):
            odds[addresses == suspect] += its_odds
        for is_of_kind, its_odds in (
            (self._is_changed[rows], _CHANGED_ELSEWHERE_ODDS),
            (np.isin(rows, named), _NAMED_ODDS),
        ):
            odds[is_of_kind] += its_odds / max(is_of_kind.sum(), 1)
        shares: Floats = odds / odds.sum()
        return shares
