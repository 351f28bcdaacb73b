"""Makes the children of a zygote copy pages that lie apart, as a phone's apps do."""

import os

from pytest_imgdiag.capture.targets.procfs import parse_maps

PAGE = 4096


def inherited_pages(proc, zygote):
    """Every other resident page of the boot image and the zygote's heap, by number."""
    mappings = parse_maps((proc / f"{zygote}/maps").read_bytes())
    with open(proc / f"{zygote}/pagemap", "rb", buffering=0) as entries:
        return [
            page
            for each in mappings
            if each.permissions == "rw-p" and each.end <= 1 << 32
            if not each.inode or each.name.endswith(".art")
            for page in range(each.start // PAGE, each.end // PAGE)
            if page % 2 and os.pread(entries.fileno(), 8, 8 * page)[7] >> 7
        ]


def copy_pages(proc, pid, pages):
    """Write to each page what it holds already."""
    with open(proc / f"{pid}/mem", "r+b", buffering=0) as memory:
        for page in pages:
            os.pwrite(memory.fileno(), os.pread(memory.fileno(), 1, page * PAGE), page * PAGE)
