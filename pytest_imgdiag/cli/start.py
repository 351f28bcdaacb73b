"""The console script: it tunes its own interpreter for one short command, then runs it."""

import gc
import io
import os
import sys
from typing import Any

_STANDARD_ERROR = 2


class _Messages(io.FileIO):
    """Drops what cannot be written, since the exit status matters more than its explanation."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def _open_standard_error() -> io.TextIOWrapper:
    try:
        os.fstat(_STANDARD_ERROR)
    except OSError:
        # Otherwise the next file to be opened would get its number, and the messages.
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STANDARD_ERROR)
    return io.TextIOWrapper(
        io.BufferedWriter(_Messages(_STANDARD_ERROR, "w", closefd=False)),
        encoding=getattr(sys.stderr, "encoding", "utf-8"),
        errors="backslashreplace",
        line_buffering=True,
    )


def run() -> None:
    # Nothing here multiplies matrices, and numpy would start a thread per core on import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and reports make many objects and hardly any cycles.
    gc.set_threshold(1_000_000)
    # Once glibc has freed a block this large, it reuses smaller ones and maps no fresh pages.
    bytes(31 << 20)
    sys.stderr = _open_standard_error()
    from pytest_imgdiag.cli.main import main  # Local, so that it loads after the tuning.

    try:
        # On Windows click would replace a pattern such as --name "*" by the names of files.
        main(prog_name="imgdiag", windows_expand_args=False)
    finally:
        # Spares the interpreter a last search of them all for cycles.
        gc.freeze()
