"""The writes that copied a process's pages, as a snapshot keeps them."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.snapshot.model import CapturedProcess
from pytest_imgdiag.stored import StoredReader

# The key of ``CapturedProcess.extras``.
TRACE_EXTRA = "trace"
# The file of a frame in JIT code.
JIT_CODE = "[JIT]"
# Marks code that several methods share: alone, before what their names have in common, or in
# older releases after the name of any one of them.
SHARED_CODE = "[DEDUPED]"
_VERSION = 1
_read = StoredReader(range(2**64))


class Frame(NamedTuple):
    """One call of a stack. ``name`` is ``None`` where the file has no symbol for it."""

    name: str | None
    file: str
    is_java: bool


class TracedWrite(NamedTuple):
    """The first write to a page since the fork."""

    address: int
    by_zygote: bool
    thread: str | None
    seconds_since_fork: float
    # Innermost first. Linux's perf gives none.
    stack: tuple[Frame, ...]
    # In a trace that has exact addresses, this one may still be only the start of its page.
    is_page_only: bool = False


@dataclass
class Trace:
    # "simpleperf" or "perf".
    recorder: str
    # Of the zygote and all its children together: a lost sample does not say whose it was.
    lost_samples: int
    # Before Linux 5.14, arm64 tells only the page of a fault.
    has_exact_addresses: bool
    # One for each page of the runtime's three spaces that was written, by address.
    writes: list[TracedWrite]

    def to_bytes(self) -> bytes:
        rows: dict[Frame, int] = {}
        writes = [
            write._asdict() | {"stack": [rows.setdefault(each, len(rows)) for each in write.stack]}
            for write in self.writes
        ]
        document = {"version": _VERSION, **vars(self), "writes": writes, "frames": list(rows)}
        return json.dumps(document).encode()


def trace_of(process: CapturedProcess) -> Trace | None:
    """``None`` if the process was not traced."""
    if TRACE_EXTRA not in process.extras:
        return None
    try:
        document = json.loads(process.extras[TRACE_EXTRA])
        if _read.key(int, document, "version") != _VERSION:
            raise BadFileError(
                f"the trace of process {process.pid} is of a later format; upgrade pytest-imgdiag"
            )
        frames = _read.key(list[Frame], document, "frames")
        writes = [
            _read.record(
                TracedWrite,
                write,
                stack=tuple(frames[row] for row in _read.key(list[int], write, "stack")),
            )
            for write in document["writes"]
        ]
        return _read.record(Trace, document, writes=writes)
    except (LookupError, RecursionError, TypeError, ValueError) as error:
        raise BadFileError(
            f"the snapshot's trace of process {process.pid} is damaged ({error}); trace it again"
        ) from error
