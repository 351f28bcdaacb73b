"""A progress bar for long captures."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

# A capture that ends sooner shows nothing.
_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """What a capture tells its progress to, if standard error is a terminal."""
    bar = _Bar()
    try:
        yield bar.update if sys.stderr.isatty() else None
    finally:
        bar.erase()


class _Bar:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._display: Progress | None = None

    def update(self, done: int, total: int) -> None:
        if done >= total:
            self.erase()
        elif time.monotonic() - self._started >= _QUIET_SECONDS:
            display = self._display = self._display or _show()
            display.update(display.task_ids[0], completed=done, total=total)

    def erase(self) -> None:
        if self._display:
            self._display.stop()
        self._display = None


def _show() -> Progress:
    # Local, since rich is slow to import.
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    display = Progress(
        "Reading processes",
        BarColumn(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    display.add_task("")
    display.start()
    return display
