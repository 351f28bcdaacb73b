"""The commands that were sent to devices, for a bug report. Their output is never kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class SentCommand:
    command: str
    # None for one that did not end, or that runs on beside the others, as a pause does.
    status: int | None = None
    seconds: float | None = None
    output_bytes: int | None = None
    error: str | None = None


_logs: list[list[SentCommand]] = []


@contextmanager
def logging_commands() -> Iterator[list[SentCommand]]:
    _logs.append([])
    try:
        yield _logs[-1]
    finally:
        _logs.pop()


def log_command(command: str) -> SentCommand:
    """The caller fills in the result."""
    sent = SentCommand(command)
    for log in _logs:
        log.append(sent)
    return sent
