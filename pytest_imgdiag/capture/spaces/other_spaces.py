"""The rest of a process: the kernel's count of its private dirty pages, by kind of mapping."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.capture.targets.base import ReadFile, ReadLines, Request, Target
from pytest_imgdiag.capture.targets.procfs import decode, proc_path
from pytest_imgdiag.columns import NO_INTS, rows_holding
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.model import MappedImage
from pytest_imgdiag.snapshot.spaces import OTHER

# A phone's app has 2 MB of smaps. Of more processes than this, only the sums are read.
MAX_SPLIT_PROCESSES = 16

# The first that matches a mapping's name counts.
_KINDS = {
    "java_heap": r"dalvik-(main space|Bump pointer|non moving|(free list )?large object space)",
    "own_linear_alloc": r"dalvik-.*LinearAlloc",
    "jit": r"jit-|dalvik-.*code-cache",
    "compiled_code": r"\.(oat|odex|vdex|dex|jar|apk)\b",
    "runtime_tables": r"dalvik-",
    "native_heap": r"^\[(heap|anon:(libc_malloc|scudo:|GWP-ASan))",
    "stacks": r"^\[(stack|anon:(stack_and_tls|thread))",
    "libraries": r"\.so\b|^\[anon:\.bss\]",
    "anonymous": r"^$|^\[anon:",
}
_DIRTY = "Private_Dirty:"
_HEADING = re.compile(rb"^([0-9a-f]{1,16})-([0-9a-f]{1,16}) \S{4} \S+ \S+ \d+ *(.*)", re.M)
_SIZE = re.compile(rb"^Private_Dirty: +(\d{1,15}) kB", re.M)


class DirtyMapping(NamedTuple):
    start: int
    end: int
    kind: str
    private_dirty_bytes: int


def read_private_dirty(
    target: Target, pids: Sequence[int], *, split: bool
) -> dict[int, list[DirtyMapping]]:
    """Return the mappings of each process that could be read. Unsplit, one stands for them all."""
    # Only the line that opens an entry has a dash. These two lines are a fifth of the file.
    requests: list[Request] = [
        ReadLines(proc_path(pid, "smaps"), ("-", _DIRTY))
        if split
        else ReadFile(proc_path(pid, "smaps_rollup"))
        for pid in pids
    ]
    texts = dict(zip(pids, target.read(requests), strict=True))
    # Linux has the rollup from 4.14.
    if lacking := [pid for pid in pids if not split and not isinstance(texts[pid], bytes)]:
        requests = [ReadLines(proc_path(pid, "smaps"), (_DIRTY,)) for pid in lacking]
        texts.update(zip(lacking, target.read(requests), strict=True))
    return {
        pid: dirty_mappings(text) if split else [DirtyMapping(0, 1 << 62, OTHER, _dirty(text))]
        for pid, text in texts.items()
        if isinstance(text, bytes) and _SIZE.search(text)
    }


def dirty_mappings(smaps: bytes) -> list[DirtyMapping]:
    """Return the mappings that have private dirty pages."""
    _, *parts = _HEADING.split(smaps)
    entries = (parts[at : at + 4] for at in range(0, len(parts), 4))
    return [
        DirtyMapping(int(start, 16), int(end, 16), kind_of(decode(name)), size)
        for start, end, name, fields in entries
        if (size := _dirty(fields))
    ]


def other_pages(
    mappings: list[DirtyMapping], measured: Iterable[MappedImage], page_size: int
) -> dict[str, int]:
    """Return the private dirty pages that lie in none of the measured spaces, by kind."""
    own = [
        each.page_addresses[pagemap.is_private(each.pagemap) & pagemap.is_copied(each.pagemap)]
        for each in measured
    ]
    starts, ends = np.array([each[:2] for each in mappings], np.int64).reshape(-1, 2).T
    rows = rows_holding(starts, ends - starts, np.concatenate([NO_INTS, *own]))
    counted = np.bincount(rows[rows >= 0], minlength=len(mappings)).tolist()
    pages = Counter({OTHER: 0})
    for mapping, count in zip(mappings, counted, strict=True):
        # A running process may have written more pages since its smaps were read.
        if (rest := mapping.private_dirty_bytes // page_size - count) > 0:
            pages[mapping.kind] += rest
    return dict(pages.most_common())


@lru_cache(4096)
def kind_of(name: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, name)), OTHER)


def _dirty(text: bytes) -> int:
    return sum(map(int, _SIZE.findall(text))) << 10
