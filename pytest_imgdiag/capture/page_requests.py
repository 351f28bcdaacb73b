"""Asks a target for some pages of a process, and for their page map entries."""

from typing import NamedTuple

import numpy as np

from pytest_imgdiag.capture.targets.base import ReadBlocks
from pytest_imgdiag.capture.targets.procfs import proc_path
from pytest_imgdiag.columns import Ints, block_runs, run_starts
from pytest_imgdiag.snapshot.pagemap import ENTRY_SIZE, Entries

# The kernel makes about this many page map entries in the time that one more read takes.
_ENTRIES_PER_READ = 64


class PageRequests(NamedTuple):
    content: ReadBlocks
    # It also covers the short gaps between the pages, since reading an entry changes nothing.
    entries: ReadBlocks
    # The position of each page's entry in the answer to ``entries``.
    entry_rows: Ints

    @classmethod
    def of(cls, pid: int, virtual_pages: Ints, page_size: int) -> "PageRequests":
        # A near page keeps its distance in the answer. A far one starts a new read right after.
        steps = np.diff(virtual_pages, prepend=virtual_pages[0])
        is_far = (steps < 0) | (steps > _ENTRIES_PER_READ)
        steps[is_far] = 1
        rows = steps.cumsum()
        starts = run_starts(virtual_pages - rows)
        counts = np.diff(rows[starts], append=rows[-1] + 1)
        spans = list(zip(virtual_pages[starts].tolist(), counts.tolist(), strict=True))
        return cls(
            ReadBlocks(proc_path(pid, "mem"), page_size, block_runs(virtual_pages)),
            ReadBlocks(proc_path(pid, "pagemap"), ENTRY_SIZE, spans),
            rows,
        )

    def entries_in(self, answer: bytes) -> Entries:
        return np.frombuffer(answer, np.uint64)[self.entry_rows]
