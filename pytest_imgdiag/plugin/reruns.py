"""A test that is run again is measured from where its first attempt started.

What an earlier attempt dirtied stays dirty, so a fresh start would let the same writes pass.
"""

from collections.abc import Hashable

import pytest

from pytest_imgdiag.snapshot.model import Snapshot
from pytest_imgdiag.workflows.attachment import Attachment

# Attempts follow each other, so only the latest test's captures are kept.
_STARTS: pytest.StashKey[tuple[str, dict[Hashable, Snapshot]]] = pytest.StashKey()


def first_capture(item: pytest.Item, block: Hashable, target: Attachment) -> Snapshot:
    """The processes as they were when the test first entered this block."""
    nodeid, starts = item.config.stash.get(_STARTS, ("", {}))
    if nodeid != item.nodeid:
        starts = {}
        item.config.stash[_STARTS] = item.nodeid, starts
    now = target.capture_before()
    first = starts.setdefault(block, now)
    # A process that was started anew for this attempt bears no earlier write.
    survivors = {(process.pid, process.start_time): process for process in first.processes}
    if first is not now:
        now.processes = [survivors.get((p.pid, p.start_time), p) for p in now.processes]
        starts[block] = now
    return now
