from pathlib import Path

import numpy as np

from pytest_imgdiag.capture.capturer import Capturer
from pytest_imgdiag.capture.options import CaptureOptions
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.selection import NamedPid, Selection

ROOT = Path(__file__).parents[2]


def pids(*numbers, **others):
    return Selection(tuple(map(NamedPid, numbers)), **others)


def capture(selection, target=None, **options):
    return Capturer(target or LocalTarget()).capture(selection, CaptureOptions(**options))


def all_pages(mapped):
    return mapped.read_pages(np.arange(len(mapped.table)))


def live_pages(pid, mapped):
    """The same pages, read from the process in the plainest way."""
    size = mapped.table.page_size
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        parts = []
        for begin, count in zip(mapped.begins, mapped.table.counts.tolist(), strict=True):
            memory.seek(begin)
            parts.append(memory.read(count * size))
    return np.frombuffer(b"".join(parts), np.uint8).reshape(-1, size)


def private_dirty(mapped):
    return pagemap.is_copied(mapped.pagemap) & pagemap.is_private(mapped.pagemap)
