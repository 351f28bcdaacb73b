"""The parts of a distant file that have been fetched so far."""

import io
import mmap
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pytest_imgdiag.columns import Ints, block_runs, expand

BLOCK_SIZE = 4096

# Fetching a few blocks costs less than asking for a further run.
_MAX_BRIDGED_BLOCKS = 4


class Excerpt:
    """``buffer`` is the file, with zeros for the rest. ``read_runs`` gives runs of blocks."""

    def __init__(self, size: int, read_runs: Callable[[list[tuple[int, int]]], bytes]) -> None:
        self.size = size
        # Its pages take no memory until they are written.
        self.buffer = mmap.mmap(-1, size)
        self._read_runs = read_runs
        self._has_block = np.zeros(-(-size // BLOCK_SIZE), np.bool_)

    def fetch(self, starts: ArrayLike, stops: ArrayLike) -> None:
        """Fetch these ranges of bytes in one request, as far as they lie in the file."""
        first, last = (np.array(at, np.int64, ndmin=1).clip(0, self.size) for at in (starts, stops))
        first, last = first[first < last], last[first < last]
        # A block is wanted if more ranges have begun than ended up to it.
        edges = len(self._has_block) + 1
        begun = np.bincount(first // BLOCK_SIZE, minlength=edges)
        ended = np.bincount((last + BLOCK_SIZE - 1) // BLOCK_SIZE, minlength=edges)
        blocks = np.flatnonzero((np.cumsum(begun - ended)[:-1] > 0) & ~self._has_block)
        if len(blocks):
            steps = np.diff(blocks, append=blocks[-1] + 1)
            blocks = expand(blocks, np.where(steps <= _MAX_BRIDGED_BLOCKS + 1, steps, 1))
            self._fill(blocks, self._read_runs(block_runs(blocks)))

    def to_bytes(self) -> bytes:
        """Which blocks were fetched, and their content."""
        runs = block_runs(np.flatnonzero(self._has_block))
        pieces = (self.buffer[at * BLOCK_SIZE : (at + count) * BLOCK_SIZE] for at, count in runs)
        return b"".join([self._has_block.tobytes(), *pieces])

    def restore(self, stored: bytes) -> None:
        """Take what ``to_bytes`` gave for the same file."""
        count = len(self._has_block)
        self._fill(np.flatnonzero(np.frombuffer(stored, np.bool_, count)), stored[count:])

    def _fill(self, blocks: Ints, content: bytes) -> None:
        stream = io.BytesIO(content)
        for first, count in block_runs(blocks):
            piece = stream.read(count * BLOCK_SIZE)
            self.buffer[first * BLOCK_SIZE : first * BLOCK_SIZE + len(piece)] = piece
        self._has_block[blocks] = True


class ExcerptStream(io.RawIOBase):
    """Fetches whatever is read from it."""

    def __init__(self, excerpt: Excerpt) -> None:
        self._excerpt = excerpt
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._excerpt.size)[whence]
        if position < 0:
            raise OSError("negative position")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        start, end = self._position, self._excerpt.size
        stop = end if size < 0 else min(start + size, end)
        self._excerpt.fetch(min(start, end), stop)
        self._position = max(start, stop)
        return self._excerpt.buffer[start:stop]
