"""Where a zygote has its heap and LinearAlloc, which its children inherit with the boot image."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.columns import Bytes, Ints, expand, rows_holding
from pytest_imgdiag.dex.names import DexNames

BOOT_IMAGE, ZYGOTE_HEAP, LINEAR_ALLOC = RUNTIME_SPACES = (
    "boot_image",
    "zygote_heap",
    "linear_alloc",
)
ZYGOTE_SPACES = RUNTIME_SPACES[1:]
# What is left of a process. It is there whenever the kernel's count was read.
OTHER = "other"
# References are 32 bits wide, so every object lies below this.
ADDRESS_LIMIT = 1 << 32
# Both spaces together. A phone's zygote has a few dozen MiB.
MAX_BYTES = 1 << 30


class Extent(NamedTuple):
    begin: int
    end: int


@dataclass(frozen=True)
class SpaceBounds:
    """The addresses in the zygote. Each list is in address order."""

    # These are whole pages.
    zygote_space: Extent
    large_objects: list[Extent]
    # The pages that hold its classes' fields and methods, or one of the arrays below.
    linear_alloc: list[Extent]
    dex_cache_arrays: list[Extent]


class SpaceTable(PageTable):
    """Numbers the pages of the zygote's heap, and then those of its LinearAlloc.

    A page of the heap has the zygote's address. LinearAlloc is scattered over 64 bits, so here its
    pages lie end to end from ``ADDRESS_LIMIT``. ``image`` is the boot image that both extend.
    """

    def __init__(self, boot: PageTable, bounds: SpaceBounds) -> None:
        self.image, self.page_size, self.bounds = boot.image, boot.page_size, bounds
        # By dex location, the names that the zygote's classes need and the boot image lacks.
        self.dex_names: dict[str, DexNames] = {}
        heap = sorted([bounds.zygote_space, *bounds.large_objects])
        _check(heap, self.page_size, ADDRESS_LIMIT)
        _check(bounds.linear_alloc, self.page_size, 1 << 56)
        begins, ends = np.array([*heap, *bounds.linear_alloc], np.int64).T
        if (ends - begins).sum() > MAX_BYTES:
            raise ValueError(f"the zygote's spaces are larger than {MAX_BYTES:,} bytes")
        self.begins: tuple[int, ...] = tuple(begins.tolist())
        self.counts = (ends - begins) // self.page_size
        self.firsts = np.cumsum(self.counts) - self.counts
        self.components = np.repeat(np.arange(len(begins)), self.counts)
        self.heap_pages = int(self.counts[: len(heap)].sum())
        self.live_addresses = expand(begins, self.counts, self.page_size)
        native = np.arange(len(self.components) - self.heap_pages) * self.page_size
        self.addresses = np.append(self.live_addresses[: self.heap_pages], ADDRESS_LIMIT + native)

    @property
    def id(self) -> str:
        return f"{self.image.id}-{zlib.crc32(self.live_addresses.tobytes()):08x}"

    def pages_of(self, space: str) -> slice:
        return slice(self.heap_pages) if space == ZYGOTE_HEAP else slice(self.heap_pages, len(self))

    def linear_alloc_addresses(self, pointers: Ints) -> Ints:
        """Return the table's address for each of the zygote's pointers, or 0 if it has none."""
        pages = self.live_addresses[self.heap_pages :]
        rows = rows_holding(pages, self.page_size, pointers)
        inside = ADDRESS_LIMIT + rows * self.page_size + pointers % self.page_size
        return np.where(rows >= 0, inside, 0)

    def file_content(self, pages: Ints) -> Bytes:
        """Return zeros, since no file is behind these pages."""
        return np.zeros((len(pages), self.page_size), np.uint8)

    def file_words(self, addresses: Ints) -> Ints:
        return np.zeros_like(addresses)


def _check(spans: list[Extent], page_size: int, limit: int) -> None:
    reached = 0
    for begin, end in spans:
        if not reached <= begin < end <= limit or begin % page_size or end % page_size:
            raise ValueError("the zygote's spaces overlap, or are not whole pages")
        reached = end
