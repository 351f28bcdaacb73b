"""Holds each class or field under ``unlisted`` to its own figure in a baseline."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from pytest_imgdiag.budgets.judging.lookup import Lookup
from pytest_imgdiag.budgets.limits import Limit, ceiling, is_size
from pytest_imgdiag.budgets.rules import Subject
from pytest_imgdiag.budgets.spare import HASH_TABLE_PARTS, SPARE_BYTES, SPARE_COUNT, with_spare
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.metrics.names import IMAGE, Number
from pytest_imgdiag.patterns import matches


@dataclass
class UnlistedBaseline:
    """What the unlisted names of one process had in the baseline."""

    subject: Subject
    figures: Mapping[str, Number]
    against: str
    # Only then does a placeholder stand for the same thing on both sides.
    is_same_image: bool
    # The names of today's image, if the report has them.
    lookup: Lookup | None

    def least(self, name: str) -> Number:
        """What a name is known to have had."""
        is_comparable = self.is_same_image or not is_placeholder(name)
        return self.figures.get(name, 0) if is_comparable else 0

    def most(self, name: str) -> Number:
        """What it may have had, under a name that cannot be matched with today's."""
        unnamed, named = self._unmatched
        return self.least(name) or max(unnamed, named if is_placeholder(name) else 0)

    def ceiling(self, limit: Limit, name: str, then: Number) -> Number:
        """The highest value that passes for a name that had this figure."""
        highest = ceiling(limit, then) or 0
        if self.against != IMAGE or not matches(HASH_TABLE_PARTS, name):
            return highest
        # Each start fills hash tables in another order.
        spare = with_spare(then, SPARE_BYTES if is_size(self.subject.metric) else SPARE_COUNT)
        return max(highest, spare if limit.max is None else min(spare, limit.max))

    @cached_property
    def _unmatched(self) -> tuple[Number, Number]:
        """The highest figure of a placeholder, and of a name, that today's image does not match."""
        highest: dict[bool, Number] = {True: 0, False: 0}
        for name, value in self.figures.items():
            is_known = self.lookup is not None and self.lookup.has(self.subject.name, name)
            if not is_known or (is_placeholder(name) and not self.is_same_image):
                highest[is_placeholder(name)] = max(value, highest[is_placeholder(name)])
        return highest[True], highest[False]
