"""The writes that left nothing behind, which only a trace can name."""

from pytest_imgdiag.metrics.findings import Change, DirtyObject, DirtyPage, Effect, Writer
from pytest_imgdiag.metrics.names import PROCESS, Cause
from pytest_imgdiag.metrics.process_report import ProcessReport, Write
from pytest_imgdiag.text import counted

# The collector marks objects in their lock words, on its own thread or on one that asks for it.
_COLLECTOR_THREAD, _COLLECTOR_FRAMES = "HeapTaskDaemon", "art::gc::collector::"


def is_traced_in_full(process: ProcessReport) -> bool:
    """Whether a trace saw every first write, and where in its page it was."""
    if process.trace is None or missed_by_trace(process):
        return False
    return all(p.writer.address is not None for p in process.pages if p.writer and p.writer.by)


def missed_by_trace(process: ProcessReport) -> str | None:
    """Why a page without a writer of the process's own may still have had one."""
    if process.trace is None:
        return None
    if process.trace.lost_samples:
        return f"{process.trace.recorder} lost {counted(process.trace.lost_samples, 'sample')}"
    if process.pages and not any(map(has_own_writer, process.pages)):
        return f"{process.trace.recorder} recorded no write of the process"
    return None


def has_own_writer(page: DirtyPage) -> bool:
    return page.writer is not None and page.writer.by == PROCESS


def was_written_first(write: Write, page: DirtyPage) -> bool:
    """Whether a trace saw the process dirty the page with this write."""
    owner, change = write
    address = page.writer.address if page.writer and has_own_writer(page) else None
    return address == owner.address + change.offset


def traced_write(process: ProcessReport, page: DirtyPage) -> Write | None:
    """The lock, or the value written back, with which the process's own code dirtied a page."""
    writer = page.writer
    if writer is None or writer.by != PROCESS or writer.effect == Effect.CHANGED:
        return None
    if not (writer.class_name and writer.field and writer.address) or writer.image_offset is None:
        return None
    if _is_collector(writer):
        return None
    address = process.image_begin + writer.image_offset
    offset = writer.address - address
    change = Change(
        writer.field, "", None, None, _cause(writer), offset, [], page.page, writer.index
    )
    # A writer does not tell its object's size, so this ends with the byte that was written.
    owner = DirtyObject(
        writer.class_name,
        address,
        writer.image_offset,
        page.component,
        offset + 1,
        writer.path,
        [change],
        writer.represents,
    )
    return owner, change


def _cause(writer: Writer) -> str:
    if writer.effect == Effect.LOCKED:
        return Cause.LOCK.value
    if writer.index is not None:
        return Cause.ARRAY_WRITE.value
    return Cause.STATIC_WRITE.value if writer.represents else Cause.INSTANCE_WRITE.value


def _is_collector(writer: Writer) -> bool:
    frames = (frame.name or "" for frame in writer.stack)
    return writer.thread == _COLLECTOR_THREAD or any(_COLLECTOR_FRAMES in name for name in frames)
