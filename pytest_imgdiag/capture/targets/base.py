"""The one small interface through which a machine's processes are read."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from enum import Enum
from typing import NamedTuple

from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.snapshot.model import TargetInfo
from pytest_imgdiag.text import printable


class ReadFile(NamedTuple):
    """Asks for a whole file."""

    path: str


class ReadLines(NamedTuple):
    """Asks for the lines of a text file that contain any of these strings. There may be none."""

    path: str
    containing: tuple[str, ...]


class ReadBlocks(NamedTuple):
    """Asks for runs of blocks, each ``(first block, block count)``. A short read is a failure."""

    path: str
    block_size: int
    runs: Sequence[tuple[int, int]]


Request = ReadFile | ReadLines | ReadBlocks

_PROCESS_FOLDER = re.compile(r"/proc/\d+/")


def rows_by_process(requests: Sequence[Request]) -> dict[str | None, list[int]]:
    """Return the rows of the requests in each process's folder, and under ``None`` the others."""
    folders = (_PROCESS_FOLDER.match(request.path) for request in requests)
    return grouped((folder[0] if folder else None, row) for row, folder in enumerate(folders))


class Fault(Enum):
    """Why one request failed."""

    NOT_FOUND = "not found"
    DENIED = "permission denied"
    # An unmapped address, or a process that has exited since its file was opened.
    SHORT = "short read"


class ReadFailure(NamedTuple):
    """One request failed. A failure of the target as a whole raises ``MeasurementError``."""

    fault: Fault
    detail: str


class Output(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def complaint(self) -> str:
        """The start of what a failed command said, fit for a message."""
        said = (self.stderr or self.stdout)[:200].decode(errors="replace").strip()
        return printable(said) or f"no output, exit status {self.status}"


class RunningScript(ABC):
    @abstractmethod
    def first_line(self) -> bytes:
        """Wait for it. It is empty if the script has ended without one."""

    @abstractmethod
    def finish(self) -> Output:
        """End the script's input and wait for its exit. The output follows the first line."""


class CannotTraceError(MeasurementError):
    """The target lacks something that a trace needs."""


class Target(ABC):
    """A Linux machine's files and signals. Calls are batched, since each may cost a round trip."""

    @property
    @abstractmethod
    def info(self) -> TargetInfo:
        """The machine's name, page size and kernel."""

    @abstractmethod
    def read(self, requests: Sequence[Request]) -> list[bytes | ReadFailure]:
        """Serve the requests in order. Those for different processes may overlap in time."""

    @abstractmethod
    def read_process_table(self) -> bytes:
        """Return the contents of every ``/proc/PID/stat``, joined."""

    @abstractmethod
    def signal(self, pids: Sequence[int], name: str) -> None:
        """Send a signal such as ``USR1``. A process that is gone is passed over."""

    @abstractmethod
    def paused(self, pids: Sequence[int]) -> AbstractContextManager[None]:
        """Stop the processes for the block. They resume even if this host is killed."""

    def copies_what_is_read(self) -> bool:
        """Whether reading a shared page of a process gives that process a copy of its own."""
        return False

    def read_build_file(self, path: str) -> bytes | None:
        """An image, vdex or jar, or ``None`` if it cannot be had. A target may cache these."""
        (content,) = self.read([ReadFile(path)])
        return None if isinstance(content, ReadFailure) else content

    def read_dex_tables(self, path: str) -> bytes | None:
        """Read a dex's file, in which all but the tables of names may come back as zeros."""
        return self.read_build_file(path)

    def expect_build_files(  # noqa: B027 - most targets have no round trips to save
        self, choices: Sequence[Sequence[str]], *, whole: bool
    ) -> None:
        """The first file that exists of each choice will be read, whole or for its dex tables."""

    def build_files_under(self, folder: str) -> list[str]:
        """The images, vdex files and jars in a tree, if the target can list them."""
        return []

    def run_script(self, script: str) -> Output:
        """Run a short shell script that is safe to repeat. Only tracing needs this and the next."""
        raise CannotTraceError(f"cannot trace {printable(self.info.name)}: it runs no recorder")

    def start_script(self, script: str) -> AbstractContextManager[RunningScript]:
        """Start a shell script whose input ends with the block, even if this host is killed."""
        raise CannotTraceError(f"cannot trace {printable(self.info.name)}: it runs no recorder")

    def begin_capture(self) -> None:  # noqa: B027 - most targets have no deadline
        """A capture starts, so a target that has a deadline renews it."""

    def close(self) -> None:  # noqa: B027 - most targets hold nothing open
        """Release whatever the target holds."""
