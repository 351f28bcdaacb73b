"""Finds out whether a kernel gives a process its own copy of each page that is read from it.

Linux commit 17839856fd58 made a read of ``/proc/PID/mem`` act like a write. Linux 5.9 took that
back, but the commit was ported to 4.19 and older long-term kernels, so no version number tells.
"""

import re

import numpy as np

from pytest_imgdiag.capture.targets.base import ReadBlocks, ReadFile, Target
from pytest_imgdiag.capture.targets.procfs import (
    ProcessError,
    content_of,
    maps_of,
    parse_stats,
    proc_path,
)
from pytest_imgdiag.columns import block_runs
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.pagemap import ENTRY_SIZE, Entries

_FIRST_KERNEL_WITHOUT_THE_COMMIT = (5, 9)
# The subshell is a fork, so it shares the pages of the shell that waits for it.
_THROWAWAY_FORK = '(read -r s </proc/self/stat; echo "$s"; read -r _); exit'


def probe_copying(target: Target) -> bool:
    """Read a shared page of a shell that is started for this, and see whether it stays shared."""
    with target.start_script(_THROWAWAY_FORK) as running:
        try:
            for pid in parse_stats(running.first_line()):
                if (copies := _reading_copies(target, pid)) is not None:
                    return copies
        except ProcessError:
            pass
    # To spare pages needlessly costs some figures, while not to spare them makes all of them wrong.
    version = tuple(map(int, re.findall(r"\d+", target.info.kernel)[:2]))
    return version < _FIRST_KERNEL_WITHOUT_THE_COMMIT


def _reading_copies(target: Target, pid: int) -> bool | None:
    size = target.info.page_size
    mappings = maps_of(pid, *target.read([ReadFile(proc_path(pid, "maps"))]))
    # The linker has written a few of these pages, and the shell cannot have written them since.
    runs = [
        (mapping.start // size, (mapping.end - mapping.start) // size)
        for mapping in mappings
        if mapping.permissions == "r--p" and mapping.inode and mapping.offset
    ]
    if not runs:
        return None
    (before,) = _read(target, pid, [ReadBlocks(proc_path(pid, "pagemap"), ENTRY_SIZE, runs)])
    is_shared = pagemap.is_present(before) & pagemap.is_copied(before) & ~pagemap.is_private(before)
    rows = np.flatnonzero(is_shared)[:1]
    if not len(rows):
        return None
    pages = np.concatenate([first + np.arange(count) for first, count in runs])
    page = block_runs(pages[rows])
    requests = [
        ReadBlocks(proc_path(pid, "mem"), size, page),
        ReadBlocks(proc_path(pid, "pagemap"), ENTRY_SIZE, page),
    ]
    _, after = _read(target, pid, requests)
    # A user without CAP_SYS_ADMIN sees no frame numbers, and Linux before 4.2 has no exclusive bit.
    sign = pagemap.EXCLUSIVE if pagemap.is_private(after).all() else pagemap.LOCATION
    return bool(pagemap.has(before[rows] ^ after, sign).all())


def _read(target: Target, pid: int, requests: list[ReadBlocks]) -> list[Entries]:
    return [np.frombuffer(content_of(pid, each), np.uint64) for each in target.read(requests)]
