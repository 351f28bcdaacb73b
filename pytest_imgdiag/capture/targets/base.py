"""The one small interface through which a machine's processes are read."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from enum import Enum
from typing import NamedTuple

from pytest_imgdiag.snapshot.model import TargetInfo


class ReadFile(NamedTuple):
    """A whole file."""

    path: str


class ReadLines(NamedTuple):
    """The lines of a text file that contain any of these fixed strings. No line is no failure."""

    path: str
    containing: tuple[str, ...]


class ReadBlocks(NamedTuple):
    """Runs of blocks, each ``(first block, block count)``, joined. Anything less is a failure."""

    path: str
    block_size: int
    runs: Sequence[tuple[int, int]]


Request = ReadFile | ReadLines | ReadBlocks


class Fault(Enum):
    NOT_FOUND = "not found"
    DENIED = "permission denied"
    # An unmapped address, or a process that has exited since its file was opened.
    SHORT = "short read"


class ReadFailure(NamedTuple):
    """One request failed. A failure of the target as a whole raises ``MeasurementError``."""

    fault: Fault
    detail: str


class Target(ABC):
    """A Linux machine's files and signals. Calls are batched, since each may cost a round trip."""

    @property
    @abstractmethod
    def info(self) -> TargetInfo: ...

    @abstractmethod
    def read(self, requests: Sequence[Request]) -> list[bytes | ReadFailure]:
        """Serve the requests strictly in order."""

    @abstractmethod
    def read_process_table(self) -> bytes:
        """The content of every ``/proc/PID/stat``, joined."""

    @abstractmethod
    def signal(self, pids: Sequence[int], name: str) -> None:
        """Send a signal such as ``USR1``. A process that is gone is passed over."""

    @abstractmethod
    def paused(self, pids: Sequence[int]) -> AbstractContextManager[None]:
        """Stop the processes for the block. They resume even if this host is killed."""

    def read_build_file(self, path: str) -> bytes | None:
        """An image, vdex or jar, or ``None`` if it cannot be had. A target may cache these."""
        (content,) = self.read([ReadFile(path)])
        return None if isinstance(content, ReadFailure) else content

    def build_files_under(self, folder: str) -> list[str]:
        """The images, vdex files and jars in a tree, if the target can list them."""
        return []

    def begin_capture(self) -> None:  # noqa: B027 - most targets have no deadline
        """A capture starts, so a target that has a deadline renews it."""

    def close(self) -> None:  # noqa: B027 - most targets hold nothing open
        """Release whatever the target holds."""
