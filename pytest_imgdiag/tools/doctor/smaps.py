"""Compares a capture's page maps with smaps, in which the kernel counts the same pages itself."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.capture.targets.base import ReadFile, Target
from pytest_imgdiag.capture.targets.procfs import content_of, proc_path
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.model import CapturedProcess

# The copied pages and the private ones.
MAX_COUNTS = 2

_ENTRY = re.compile(rb"^([0-9a-f]{1,16})-([0-9a-f]{1,16}) .*\n((?:[A-Z]\w*:.*\n)*)", re.M)
_SIZE = re.compile(rb"^(\w+): +(\d{1,20}) kB", re.M)


class PageCount(NamedTuple):
    """Pages of the boot image, by the capture and by smaps, which may only bound them."""

    what: str
    captured: int
    least: int
    most: int

    @property
    def agrees(self) -> bool:
        return self.least <= self.captured <= self.most

    def __str__(self) -> str:
        kernel = f"{self.least:,}" + (f" to {self.most:,}" if self.most != self.least else "")
        return f"{self.captured:,} {self.what} (smaps: {kernel})"


def count_pages(target: Target, process: CapturedProcess) -> list[PageCount]:
    """Count the pages of the mappings that hold only the boot image, if there are any."""
    mapped, page_size = process.boot_image, target.info.page_size
    addresses = mapped.page_addresses
    compared = np.zeros(len(addresses), np.bool_)
    sizes: Counter[bytes] = Counter()
    smaps = content_of(process.pid, *target.read([ReadFile(proc_path(process.pid, "smaps"))]))
    for first, last, fields in _ENTRY.findall(smaps):
        start, end = int(first, 16), int(last, 16)
        if start > int(addresses.max()):
            break
        inside = (start <= addresses) & (addresses < end)
        if int(inside.sum()) * page_size == end - start:
            compared |= inside
            sizes.update({name: int(size) << 10 for name, size in _SIZE.findall(fields)})
    if not compared.any():
        return []

    def pages(*names: bytes) -> int:
        return sum(sizes[name] for name in names) // page_size

    entries = mapped.pagemap[compared]
    copied = pagemap.is_copied(entries)
    kernels = pages(b"Anonymous", b"Swap")
    counts = [PageCount("copied pages", int(copied.sum()), kernels, kernels)]
    # The capture has brought pages back from swap since, and so changed who else maps them.
    if mapped.knows_exclusive and not (pagemap.is_swapped(entries).any() or pages(b"Swap")):
        private = pagemap.is_private(entries)
        # smaps counts a file's unwritten page as dirty too, and a copy in the swap cache as clean.
        least = max(pages(b"Private_Dirty") - int((private & ~copied).sum()), 0)
        most = min(pages(b"Private_Dirty", b"Private_Clean"), kernels)
        counts.append(PageCount("private", int((private & copied).sum()), least, most))
    return counts
