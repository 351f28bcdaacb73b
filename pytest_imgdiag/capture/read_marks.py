"""Tells whether an earlier capture has split the pages that a process shared, and leaves a sign.

A page that a capture has split looks just like one that the process wrote and restored. So a
capture also splits two pages that no process ever writes, its marks: the first page of the
program's file, and one that the linker wrote before it made it read-only. A child that still
shares them with its zygote was forked after every capture of that zygote. The marks need no file,
hold for every host, and end with the process.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pytest_imgdiag.capture.discovery.survey import LiveProcess
from pytest_imgdiag.capture.targets.base import ReadBlocks, Target
from pytest_imgdiag.capture.targets.procfs import ProcessError, content_of, proc_path
from pytest_imgdiag.columns import NO_INTS, Ints, block_runs
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.pagemap import ENTRY_SIZE, Entries


class ReadMarks:
    """The marks of some processes and of their zygotes, as they were before this capture."""

    def __init__(
        self,
        target: Target,
        live_processes: Sequence[LiveProcess],
        failed: Callable[[ProcessError], None],
    ) -> None:
        self._target = target
        size = target.info.page_size
        candidates = {each: _read_only_pages(each.zygote or each, size) for each in live_processes}
        requests = [
            ReadBlocks(proc_path(each.pid, "pagemap"), ENTRY_SIZE, block_runs(pages))
            for each, pages in candidates.items()
        ]
        found: dict[LiveProcess, Entries] = {}
        for each, result in zip(candidates, target.read(requests), strict=True):
            try:
                found[each] = np.frombuffer(content_of(each.pid, result), np.uint64)
            except ProcessError as error:
                failed(error)
        self._pages: dict[LiveProcess, Ints] = {}
        self._entries: dict[LiveProcess, Entries] = {}
        for each, entries in found.items():
            is_mark = pagemap.is_copied(found.get(each.zygote or each, entries))
            is_mark[:1] = True
            rows = np.flatnonzero(is_mark)[:2]
            self._pages[each], self._entries[each] = candidates[each][rows], entries[rows]

    def was_read(self, live_process: LiveProcess, has_forks: bool) -> bool:
        """Return whether a capture may have split pages of the process. In doubt, it has."""
        own = self._entries.get(live_process)
        theirs = self._entries.get(live_process.zygote or live_process)
        if own is None or theirs is None or not len(own):
            return True
        if not live_process.zygote:
            is_alone = has_forks and pagemap.is_private(own[1:]).any()
            return bool(pagemap.is_copied(own)[0] or is_alone)
        is_split = pagemap.is_copied(own) | pagemap.is_copied(theirs)
        is_split &= ~pagemap.same_location(own, theirs)
        # A shared page also looks split while only one side has it back from swap.
        return bool(is_split.all() or (is_split & ~pagemap.is_swapped(own ^ theirs)).any())

    def leave_in(self, live_processes: Iterable[LiveProcess]) -> None:
        """Leave the marks in these processes. One that has exited needs none, and is skipped."""
        size = self._target.info.page_size
        requests = [
            ReadBlocks(proc_path(each.pid, "mem"), size, block_runs(self._pages[each]))
            for each in live_processes
            if each in self._pages
        ]
        if requests:
            self._target.read(requests)


def _read_only_pages(live_process: LiveProcess, page_size: int) -> Ints:
    """The first page of the process's program, and those of its last read-only mapping."""
    mappings, code = live_process.layout.mappings, live_process.stat.code_start
    program = {(each.inode, each.name) for each in mappings if each.start <= code < each.end}
    parts = [each for each in mappings if (each.inode, each.name) in program]
    if not parts:
        return NO_INTS
    pages = [parts[0].start // page_size]
    for part in [each for each in parts[1:] if each.permissions == "r--p"][-1:]:
        pages += range(part.start // page_size, part.end // page_size)
    return np.array(pages, np.int64)
