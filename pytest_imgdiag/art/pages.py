"""An image as a sequence of the target's pages."""

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.columns import Bytes, Ints, expand, rows_holding
from pytest_imgdiag.errors import MeasurementError


class PageTable:
    """Numbers the pages of all components consecutively, in address order."""

    def __init__(self, image: Image, page_size: int) -> None:
        self.image = image
        self.page_size = page_size
        begins = np.array([component.begin for component in image.components], np.int64)
        sizes = np.array([component.header.image_size for component in image.components], np.int64)
        # Pages per component, and the number of each component's first page.
        self.counts: Ints = -(-sizes // page_size)
        self.firsts: Ints = np.cumsum(self.counts) - self.counts
        if ((begins - image.begin) % page_size).any():
            raise MeasurementError(
                f"{image.components[0].path} is not aligned for pages of {page_size} bytes"
            )
        # By page: its file address and the index of its component.
        self.addresses: Ints = expand(begins, self.counts, page_size)
        self.components: Ints = np.repeat(np.arange(len(begins)), self.counts)

    def __len__(self) -> int:
        return len(self.addresses)

    def pages_at(self, addresses: Ints) -> Ints:
        """The page that holds each file address, or -1."""
        return rows_holding(self.addresses, self.page_size, addresses)

    def rows(self, pages: Ints) -> Ints:
        """The row of each page in ``as_rows``."""
        return (self.addresses[pages] - self.image.begin) // self.page_size

    def as_rows(self, data: Bytes) -> Bytes:
        """A view of bytes that are laid out like ``image.file_memory.data``, one page to a row."""
        return data.reshape(-1, self.page_size)

    def file_content(self, pages: Ints) -> Bytes:
        """The pages as the image files have them, one to a row."""
        return self.as_rows(self.image.file_memory.data).take(self.rows(pages), axis=0)

    def file_words(self, addresses: Ints) -> Ints:
        """The u32 that the image files have at each address."""
        return self.image.memory.words(addresses)
