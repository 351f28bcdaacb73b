"""Snapshots of processes that never ran: an image, relocated, with chosen bytes flipped."""

import numpy as np

from pytest_imgdiag.art.loading.pointer_slots import pointer_slots
from pytest_imgdiag.art.loading.relocation import Relocation
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.snapshot.model import CapturedProcess, MappedImage, Snapshot, TargetInfo
from pytest_imgdiag.snapshot.pagemap import EXCLUSIVE, PRESENT


def imagined_snapshot(image, *children, delta=0, page_size=4096):
    """A zygote and its children, each given as the file addresses of the bytes that it inverts."""
    table = PageTable(image, page_size)
    every_page = np.arange(len(table))
    begins = tuple(component.begin + delta for component in image.components)
    relocated = Relocation(image, begins).apply(pointer_slots(image))
    frames = PRESENT | (every_page + 1).astype(np.uint64)
    base = MappedImage(
        table, begins, frames, every_page, table.as_rows(relocated)[table.rows(every_page)]
    )
    zygote = CapturedProcess(1, "zygote", 9.0, 1, base)
    processes = []
    for pid, addresses in enumerate(children, 2):
        addresses = np.array(sorted(addresses), np.int64)
        pages, rows = np.unique(table.pages_at(addresses), return_inverse=True)
        content = base.read_pages(pages)
        content[rows, addresses - table.addresses[pages[rows]]] ^= 0xFF
        pagemap = frames.copy()
        pagemap[pages] += EXCLUSIVE + np.uint64(pid * len(table))
        mapped = MappedImage(table, begins, pagemap, pages, content, base)
        processes.append(CapturedProcess(pid, f"child{pid}", 5.0, pid, mapped, zygote))
    return Snapshot(TargetInfo("local", page_size, "6.1"), processes, "2026-01-01T00:00:00Z")
