"""What classes need, page by page: the marks of the picture, and how well they are packed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import Column, distinct
from pytest_imgdiag.dex.layout.needs import Needs
from pytest_imgdiag.dex.sections import SECTION_NAMES, DexSection, pages_for


class Marks(NamedTuple):
    """A row for each distinct run of pages that an item of a class def lies on."""

    classes: Column
    first_pages: Column
    page_counts: Column
    sections: Column  # indexes into SECTION_NAMES


class PageUse(NamedTuple):
    """The bytes needed, the pages that they lie on, and the fewest pages that could hold them."""

    needed_bytes: int
    touched_pages: int
    fewest_pages: int


@dataclass(frozen=True)
class Layout:
    needs: Needs
    sections: list[DexSection]  # those that have items, by offset
    page_size: int

    def marks(self, *, as_dexlayout: bool = False) -> Marks:
        """dexlayout assigns the first item of a section to the section before it."""
        classes, sections, offsets, _, marked_sizes = self.needs
        if as_dexlayout:
            sections = self._sections_at(offsets - 1)
        columns = (classes, *self._page_runs(offsets, marked_sizes), sections)
        shape = [int(column.max(initial=0)) + 1 for column in columns]
        keys = distinct(np.asarray(np.ravel_multi_index(columns, shape)))
        return Marks(*np.unravel_index(keys, shape))

    def page_use(self) -> tuple[PageUse, dict[str, PageUse]]:
        """Return the pages that are used in all, and by each section.

        A page that two sections share counts for both, but only once in the total.
        """
        _, firsts = np.unique(self.needs.offsets, return_index=True)
        items = Needs(*(column[firsts] for column in self.needs))
        by_section = {
            name: self._use(Needs(*(column[items.sections == index] for column in items)))
            for index, name in enumerate(SECTION_NAMES)
        }
        return self._use(items), by_section

    def _use(self, items: Needs) -> PageUse:
        """Count the bytes and pages that some items need. They must be in order of offset."""
        needed = _covered(items.offsets, items.sizes)
        touched = _covered(*self._page_runs(items.offsets, items.marked_sizes))
        return PageUse(needed, touched, min(pages_for(needed, self.page_size), touched))

    def _page_runs(self, offsets: Column, sizes: Column) -> tuple[Column, Column]:
        first_pages = offsets // self.page_size
        return first_pages, (offsets + sizes - 1) // self.page_size - first_pages + 1

    def _sections_at(self, offsets: Column) -> Column:
        later_starts = [section.offset for section in self.sections[1:]]
        indexes = np.array([SECTION_NAMES.index(section.name) for section in self.sections])
        return indexes[np.searchsorted(later_starts, offsets, "right")]


def _covered(starts: Column, lengths: Column) -> int:
    """The length of the union of ranges that are in order of their starts."""
    ends = np.maximum.accumulate(starts + lengths)
    return int((ends - np.maximum(starts, np.append(0, ends)[:-1])).sum())
