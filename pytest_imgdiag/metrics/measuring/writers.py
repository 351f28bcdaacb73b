"""Gives each dirty page of a traced process its writer: what was written first, and by whom."""

import numpy as np

from pytest_imgdiag.art.objects import LOCK_WORD
from pytest_imgdiag.columns import rows_holding
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS
from pytest_imgdiag.metrics.findings import DirtyPage, Effect, Writer
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.names import PROCESS, ZYGOTE
from pytest_imgdiag.metrics.process_report import ProcessReport, TraceInfo
from pytest_imgdiag.snapshot.model import MappedImage
from pytest_imgdiag.snapshot.trace import Trace

_INT32_SIZE = 4


def add_writers(
    report: ProcessReport, trace: Trace, index: ImageIndex, own: MappedImage, zygote: MappedImage
) -> None:
    """Give each page of a report its writer from a trace.

    ``report`` is against the zygote, since a trace starts at the fork.
    """
    page_size = index.table.page_size
    writes = {write.address // page_size: write for write in trace.writes}
    report.trace = TraceInfo(trace.recorder, trace.lost_samples)
    for page in report.pages:
        if (write := writes.get(page.address // page_size)) is None:
            page.writer = Writer(by=None)
            continue
        page.writer = Writer(
            ZYGOTE if write.by_zygote else PROCESS,
            thread=write.thread,
            seconds_since_fork=write.seconds_since_fork,
            stack=list(write.stack),
        )
        if trace.has_exact_addresses and not write.is_page_only:
            page.writer.address = write.address
            _locate(page.writer, page, write.address - page.address, index, (own, zygote))
            page.suspects = []


def _locate(
    writer: Writer,
    page: DirtyPage,
    at: int,
    index: ImageIndex,
    compared: tuple[MappedImage, MappedImage],
) -> None:
    """Say what lies ``at`` bytes into the page, and whether that differs now."""
    number = page.page - index.first_page
    image, page_begin = index.image, int(index.table.addresses[number])
    address = page_begin + at
    addresses = np.array([address])
    start, size, unchanged = address - address % _INT32_SIZE, _INT32_SIZE, Effect.UNCHANGED
    if (row := image.objects.rows_holding(addresses)[0]) >= 0:
        begin = int(image.objects.addresses[row])
        field = image.classes.field_at(begin, address - begin)
        writer.class_name = image.classes.name(image.memory.word(begin))
        if writer.class_name == JAVA_LANG_CLASS:
            writer.represents = image.classes.name(begin)
        writer.path, writer.image_offset = index.paths.path(begin), begin - image.begin
        writer.field, writer.index = field.qualified_name, field.element
        writer.holder = index.holders.of(begin)
        if field.is_static:
            writer.holder = writer.holder.of_static(field.qualified_name)
        start, size = begin + field.offset, field.size
        unchanged = Effect.LOCKED if field.offset == LOCK_WORD else unchanged
    elif (row := rows_holding(image.methods, image.method_layout.size, addresses)[0]) >= 0:
        begin = int(image.methods[row])
        writer.method = image.classes.method_name(begin)
        writer.holder = index.holders.of(image.memory.word(begin))
        for name, (offset, width) in image.method_layout.members.items():
            if offset <= address - begin < offset + width:
                writer.field, start, size = f"art::ArtMethod.{name}", begin + offset, width
    span = slice(max(start - page_begin, 0), start - page_begin + size)
    own, zygotes = (each.read_pages(np.array([number]))[0, span] for each in compared)
    writer.effect = (Effect.CHANGED if (own != zygotes).any() else unchanged).value
