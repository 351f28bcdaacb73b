"""Picks out of a recording the write that copied each page of a process."""

from collections.abc import Iterator

from pytest_imgdiag.capture.tracing.perf_data import Recording, WriteFault
from pytest_imgdiag.snapshot.model import CapturedProcess
from pytest_imgdiag.snapshot.trace import TracedWrite

_FOREVER = 2**64


def first_writes(recording: Recording, process: CapturedProcess) -> list[TracedWrite] | None:
    """Return the first write to each page, or ``None`` if the process's fork was not recorded.

    A page is the process's own doing if it wrote there at all, even after the zygote had.
    """
    if process.zygote is None or not (line := _descent(recording, process.pid, process.zygote.pid)):
        return None
    forks = [recording.forks[pid].nanoseconds for pid in line]
    # A helper that an app forks starts with the pages that the app has copied until then.
    spans = [*zip(line, forks, [*forks[1:], _FOREVER], strict=True)]
    spans.append((process.zygote.pid, forks[0], _FOREVER))
    page_size = process.boot_image.table.page_size
    spaces = filter(None, (process.boot_image, process.zygote_spaces))
    pages = {page for each in spaces for page in (each.page_addresses // page_size).tolist()}
    writes: dict[int, TracedWrite] = {}
    for fault in (fault for span in spans for fault in _faults_between(recording, *span)):
        page = fault.address // page_size
        if page in pages and page not in writes:
            by_zygote = fault.pid == process.zygote.pid
            seconds = round((fault.nanoseconds - forks[0]) / 1e9, 6)
            writes[page] = TracedWrite(fault.address, by_zygote, fault.thread, seconds, fault.stack)
    return [writes[page] for page in sorted(writes)]


def _descent(recording: Recording, pid: int, zygote: int) -> list[int]:
    """The processes from the zygote's child down to this one."""
    line: list[int] = []
    latest = _FOREVER
    while pid != zygote:
        fork = recording.forks.get(pid)
        # A parent that is younger than its child is another process with the same pid.
        if fork is None or fork.nanoseconds >= latest:
            return []
        line.insert(0, pid)
        pid, latest = fork.parent, fork.nanoseconds
    return line


def _faults_between(recording: Recording, pid: int, start: int, end: int) -> Iterator[WriteFault]:
    return (each for each in recording.faults.get(pid, ()) if start <= each.nanoseconds < end)
