"""Compares a process's pages with a reference, byte by byte."""

from dataclasses import dataclass

import numpy as np

from pytest_imgdiag.art.relocation import Relocation
from pytest_imgdiag.capture.snapshot import MappedImage
from pytest_imgdiag.columns import Bytes, Ints
from pytest_imgdiag.metrics.image_index import ImageIndex


@dataclass
class Comparison:
    """``before`` and ``after`` hold ``pages``, end to end. No other page differs."""

    index: ImageIndex
    mapped: MappedImage
    relocation: Relocation
    pages: Ints
    before: Bytes
    after: Bytes

    def differing_addresses(self) -> Ints:
        """The file address of every differing byte, in order."""
        rows, offsets = np.divmod(np.flatnonzero(self.before != self.after), self.page_size)
        addresses: Ints = self.index.table.addresses[self.pages[rows]] + offsets
        return addresses

    def positions(self, addresses: Ints) -> Ints:
        """Where ``before`` and ``after`` have these file addresses, which must be on ``pages``."""
        page_addresses = self.index.table.addresses[self.pages]
        rows = page_addresses.searchsorted(addresses, "right") - 1
        return rows * self.page_size + addresses - page_addresses[rows]

    def words_now(self, addresses: Ints) -> Ints:
        """The u32 that the process has at each file address, on any page."""
        pages = self.index.table.pages_at(addresses)
        columns = (addresses - self.index.table.addresses[pages]) // 4
        words = self.mapped.read_pages(pages).view(np.uint32)
        return words[np.arange(len(pages)), columns].astype(np.int64)

    @property
    def page_size(self) -> int:
        return self.index.table.page_size


def compare_with_process(
    index: ImageIndex, mapped: MappedImage, relocation: Relocation, reference: MappedImage
) -> Comparison:
    """Against the zygote or an earlier self. Both share one address, so nothing is undone."""
    pages = mapped.pages if mapped.base is reference else np.arange(len(index.table))
    before, after = reference.read_pages(pages), mapped.read_pages(pages)
    return Comparison(index, mapped, relocation, pages, before.ravel(), after.ravel())


def compare_with_file(index: ImageIndex, mapped: MappedImage, relocation: Relocation) -> Comparison:
    """Against the image files, with each pointer moved as the loader moved it."""
    table = index.table
    pages = np.arange(len(table))
    after = mapped.read_pages(pages)
    expected = index.image.memory.data
    if relocation.moves_anything:
        live = np.zeros_like(expected)
        table.as_rows(live)[table.rows(pages)] = after
        expected = relocation.apply(index.pointer_slots, live)
    before = table.as_rows(expected)[table.rows(pages)]
    # A component without a file has nothing to differ from; its metrics are null.
    has_no_file = np.array([part.file is None for part in index.image.components])[table.components]
    before[has_no_file] = after[has_no_file]
    return Comparison(index, mapped, relocation, pages, before.ravel(), after.ravel())
