"""A test that is run again is measured from where its first attempt started.

What an earlier attempt dirtied stays dirty, so a fresh start would let the same writes pass.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import pytest

from pytest_imgdiag.metrics.names import BEFORE
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.snapshot.model import CapturedProcess, Snapshot
from pytest_imgdiag.workflows.attachment import Attachment


@dataclass
class _Attempts:
    """What the attempts at one block of a test have met so far."""

    # Each process as it was when it first met the block, by pid and start time.
    starts: dict[tuple[int, int], CapturedProcess] = field(default_factory=dict)
    # The pids of the processes that started within the block.
    launched: set[int] = field(default_factory=set)


# Attempts follow each other, so only the latest test's captures are kept.
_ATTEMPTS: pytest.StashKey[tuple[str, dict[Hashable, _Attempts]]] = pytest.StashKey()


class MeasuredBlock:
    """One attempt at a test's body, or at a ``with`` block in it. Making it takes a capture."""

    def __init__(self, item: pytest.Item, block: Hashable, target: Attachment) -> None:
        nodeid, blocks = item.config.stash.get(_ATTEMPTS, ("", {}))
        if nodeid != item.nodeid:
            blocks = {}
            item.config.stash[_ATTEMPTS] = item.nodeid, blocks
        self._target, self._attempts = target, blocks.setdefault(block, _Attempts())
        self.start: Snapshot = target.capture_before()
        # A process that a fixture started anew for this attempt bears no earlier write.
        self.start.processes = [
            self._attempts.starts.setdefault((process.pid, process.start_time), process)
            for process in self.start.processes
        ]

    def finish(self) -> Report:
        """Measure what was dirtied since the test first entered the block."""
        launched = self._attempts.launched
        older = [process for process in self.start.processes if process.pid not in launched]
        report = self._target.report_since(replace(self.start, processes=older))
        launched.update(process.pid for process in report.processes if process.against != BEFORE)
        return report
