"""Reads page maps, and then only the pages that can differ from their reference."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pytest_imgdiag.capture.discovery.placement import ANONYMOUS, IMAGE_FILE, Placement
from pytest_imgdiag.capture.page_requests import PageRequests
from pytest_imgdiag.capture.sharing import (
    SharingCheck,
    mark_reused_frames,
    mark_zygote_pages,
    pages_in_doubt,
)
from pytest_imgdiag.capture.targets.base import ReadBlocks, Target
from pytest_imgdiag.capture.targets.procfs import ProcessError, VanishedError, content_of, proc_path
from pytest_imgdiag.columns import NO_INTS, Flags, Ints, block_runs, distinct, rows_of
from pytest_imgdiag.cores import on_two_cores
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.model import MappedImage, Sharing
from pytest_imgdiag.snapshot.pagemap import ENTRY_SIZE, Entries
from pytest_imgdiag.snapshot.spaces import SpaceTable

MAX_READS_OF_A_PAGE = 4
BATCH_BYTES = 24 << 20

_FIRST_KERNEL_WITH_EXCLUSIVE_BIT = (4, 2)


@dataclass(eq=False)
class ImageRead:
    """One image of one process, while it is read. ``base`` is its zygote's."""

    pid: int
    placement: Placement
    base: "ImageRead | None"
    image: MappedImage
    # The pages that changed their frame while they were read.
    moved: Flags
    # Why it could not be read. Only a boot image's failure is its process's.
    fault: str | None = None

    @classmethod
    def start(cls, pid: int, placement: Placement, base: "ImageRead | None" = None) -> "ImageRead":
        table = placement.table
        image = MappedImage(
            table,
            placement.begins,
            pagemap=np.zeros(0, np.uint64),
            pages=np.zeros(0, np.int64),
            held=np.zeros((0, table.page_size), np.uint8),
            base=base.image if base else None,
        )
        return cls(pid, placement, base, image, np.zeros(len(table), np.bool_))

    def can_differ(self) -> Flags:
        """The pages that may hold something else than the zygote's, or without one the file's."""
        entries, backing = self.image.pagemap, self.placement.backing
        if self.image.has_emulated_pages:
            return np.ones(len(entries), np.bool_)
        if self.base is None:
            return pagemap.is_copied(entries) | np.not_equal(backing, IMAGE_FILE)
        others = self.base.image.pagemap
        # Whatever the maps said a moment earlier, a populated page is no untouched anonymous one.
        unwritten = np.where(
            backing == ANONYMOUS,
            ~pagemap.is_populated(entries | others),
            ~pagemap.is_copied(entries) & ~pagemap.is_copied(others),
        )
        same_source: Flags = unwritten & (backing == self.base.placement.backing)
        return ~same_source & ~self.image.shares_with_zygote()

    def requests_for(self, pages: Ints) -> PageRequests:
        virtual_pages = self.placement.virtual_pages[pages]
        return PageRequests.of(self.pid, virtual_pages, self.image.table.page_size)

    def has_huge_pages(self) -> bool:
        """Whether some aligned range lies in as many consecutive frames as a huge page has."""
        # It takes the place of one page of page table entries.
        count = self.image.table.page_size // ENTRY_SIZE
        entries = self.image.pagemap
        frames = (entries & pagemap.LOCATION).astype(np.int64)
        aligned = (self.placement.virtual_pages | frames) % count == 0
        for first in np.flatnonzero(aligned & (frames > 0) & pagemap.is_copied(entries)):
            if np.array_equal(frames[first : first + count], frames[first] + np.arange(count)):
                return True
        return False


class PageReader:
    """Reads images' pages, one batch for each step. ``failed`` hears of failed processes."""

    def __init__(self, target: Target, failed: Callable[[ProcessError], None]) -> None:
        self._target = target
        self._failed = failed
        self._lost: set[int] = set()
        self._sharing = SharingCheck()
        version = tuple(map(int, re.findall(r"\d+", target.info.kernel)[:2]))
        self._has_exclusive_bit = version >= _FIRST_KERNEL_WITH_EXCLUSIVE_BIT

    def read_pagemaps(self, readings: Sequence[ImageRead]) -> None:
        """Do this for all processes before any content, since reading a page makes it resident."""
        # The kernel may have moved the pages of a zygote that was read with an earlier group.
        earlier = {
            each.base: None for each in readings if each.base and len(each.base.image.pagemap)
        }
        found = self._read_entries([*readings, *earlier])
        for reading in filter(found.__contains__, readings):
            image = reading.image
            image.pagemap = found[reading]
            image.has_emulated_pages = self._target.info.emulates_page_size
            if reading.base in earlier and reading.base in found:
                is_shared = pagemap.same_location(image.pagemap, found[reading.base])
                image.sharing[is_shared & ~image.shares_with_zygote()] = Sharing.WITH_ZYGOTE

    def read_content(self, readings: Sequence[ImageRead]) -> Iterator[int]:
        """Read in batches, and yield the number of readings done. Zygotes must have been read."""
        batch: dict[ImageRead, Ints] = {}
        size = 0
        for done, reading in enumerate(readings, 1):
            if self._is_live(reading):
                self._settle_sharing(reading)
                batch[reading] = _fill_known_pages(reading)
                size += reading.image.content.nbytes
            if size >= BATCH_BYTES or done == len(readings):
                self._read_batch(batch)
                self._check_sharing(list(batch))
                on_two_cores(MappedImage.compact, [each.image for each in batch])
                for each in batch:
                    mark_zygote_pages(each.image)
                    _drop_equal_pages(each.image)
                batch, size = {}, 0
                yield done

    def _settle_sharing(self, reading: ImageRead) -> None:
        self._sharing.mark_proven(reading.image)
        mark_reused_frames(reading.image)

    def _read_entries(self, readings: Sequence[ImageRead]) -> dict[ImageRead, Entries]:
        requests = {
            each: [ReadBlocks(proc_path(each.pid, "pagemap"), ENTRY_SIZE, each.placement.runs)]
            for each in self._live(readings)
        }
        found = {
            reading: np.frombuffer(entries, np.uint64).copy()
            for reading, (entries,) in self._read(requests)
        }
        if not self._has_exclusive_bit:
            self._count_sharers(found)
        return found

    def _read_batch(self, pending: dict[ImageRead, Ints]) -> None:
        for _ in range(MAX_READS_OF_A_PAGE):
            asked = {
                each: each.requests_for(pages) for each, pages in pending.items() if len(pages)
            }
            requests = {each: [own.content, own.entries] for each, own in asked.items()}
            pending = {
                each: self._store(each, pending[each], content, asked[each].entries_in(entries))
                for each, (content, entries) in self._read(requests)
            }

    def _store(self, reading: ImageRead, pages: Ints, content: bytes, after: Entries) -> Ints:
        """Keep what was read, and return the pages that moved to another frame meanwhile."""
        image = reading.image
        rows = np.frombuffer(content, np.uint8).reshape(len(pages), -1)
        if len(pages) == len(image.pages):
            image.held = rows
        else:
            # It is read-only if the line above has run before.
            image.held = np.require(image.content, requirements="W")
            image.content[image.pages.searchsorted(pages)] = rows
        before = image.pagemap[pages]
        # A page that was absent or swapped has moved only because it was read.
        moved = pagemap.is_present(before & after) & pagemap.has(
            before ^ after, pagemap.LOCATION | pagemap.FILE_BACKED
        )
        if not self._has_exclusive_bit:
            after = after & ~pagemap.EXCLUSIVE | before & pagemap.EXCLUSIVE
        image.pagemap[pages[moved]] = after[moved]
        reading.moved[pages[moved]] = True
        if moved.any():
            mark_reused_frames(image)
        return pages[moved]

    def _check_sharing(self, readings: Sequence[ImageRead]) -> None:
        """Find out whether the pages in doubt are shared.

        Reading has swapped both sides in. One that is swapped out again is read again.
        """
        pending = {
            each: pages_in_doubt(each.image, each.moved | (each.base or each).moved)
            for each in readings
        }
        for attempt in range(MAX_READS_OF_A_PAGE):
            pending = {each: pages for each, pages in pending.items() if len(pages)}
            sides: dict[ImageRead, Ints] = {}
            for reading, pages in pending.items():
                for side in filter(None, (reading.base, reading)):
                    sides[side] = distinct(np.concatenate([sides.get(side, NO_INTS), pages]))
            if attempt:
                self._swap_in(sides)
            entries = self._read_entries(list(sides))
            pending = {
                each: self._sharing.record(
                    each.image,
                    pending[each],
                    entries[each],
                    entries[each.base] if each.base else None,
                )
                for each in self._live(list(pending))
            }

    def _swap_in(self, wanted: dict[ImageRead, Ints]) -> None:
        requests = {}
        for reading in self._live(list(wanted)):
            pages = wanted[reading]
            # Reading an absent anonymous page would create it.
            pages = pages[pagemap.is_copied(reading.image.pagemap[pages])]
            runs = block_runs(reading.placement.virtual_pages[pages])
            page_size = reading.image.table.page_size
            requests[reading] = [ReadBlocks(proc_path(reading.pid, "mem"), page_size, runs)]
        list(self._read(requests))

    def _count_sharers(self, found: dict[ImageRead, Entries]) -> None:
        """Set the exclusive bit from kpagecount. Old kernels keep the page size in that bit."""
        for entries in found.values():
            entries &= ~pagemap.EXCLUSIVE
        present = [pagemap.is_present(entries) for entries in found.values()]
        frames = [
            (entries[rows] & pagemap.LOCATION).astype(np.int64)
            for entries, rows in zip(found.values(), present, strict=True)
        ]
        wanted = distinct(np.concatenate([NO_INTS, *frames]))
        counts = None
        if wanted.any():
            (counts,) = self._target.read([ReadBlocks("/proc/kpagecount", 8, block_runs(wanted))])
        for reading, rows, own in zip(found, present, frames, strict=True):
            reading.image.knows_exclusive = isinstance(counts, bytes)
            if isinstance(counts, bytes):
                alone = np.frombuffer(counts, np.uint64)[rows_of(wanted, own)] == 1
                found[reading][np.flatnonzero(rows)[alone]] |= pagemap.EXCLUSIVE

    def _live(self, readings: Sequence[ImageRead]) -> list[ImageRead]:
        return list(filter(self._is_live, readings))

    def _is_live(self, reading: ImageRead) -> bool:
        sides = (reading, reading.base or reading)
        return not any(side.fault or side.pid in self._lost for side in sides)

    def _read(
        self, requests: dict[ImageRead, list[ReadBlocks]]
    ) -> Iterator[tuple[ImageRead, list[bytes]]]:
        batch = [request for group in requests.values() for request in group]
        results = iter(self._target.read(batch) if batch else ())
        for reading, group in requests.items():
            own = [next(results) for _ in group]
            try:
                contents = [content_of(reading.pid, result) for result in own]
            except ProcessError as error:
                if reading.image.image.boot or isinstance(reading.image.table, SpaceTable):
                    reading.fault = (
                        error.detail if isinstance(error, VanishedError) else error.reason
                    )
                else:
                    self._lost.add(reading.pid)
                    self._failed(error)
            else:
                yield reading, contents


def _fill_known_pages(reading: ImageRead) -> Ints:
    """Choose the pages to keep, and return those of them that only the process can supply."""
    image = reading.image
    image.pages = np.flatnonzero(reading.can_differ() & ~image.unread)
    image.held = np.empty((len(image.pages), image.table.page_size), np.uint8)
    if image.has_emulated_pages:
        # A swapped page looks absent, and one that is partly copied looks like the file's.
        return image.pages
    entries: Entries = image.pagemap[image.pages]
    backing = reading.placement.backing[image.pages]
    as_in_file: Flags = (backing == IMAGE_FILE) & ~pagemap.is_copied(entries)
    if as_in_file.any():
        image.content[as_in_file] = image.table.file_content(image.pages[as_in_file])
    # Reading an absent anonymous page would create it.
    zero: Flags = (backing == ANONYMOUS) & ~pagemap.is_populated(entries)
    image.held[zero] = 0
    return image.pages[~as_in_file & ~zero]


def _drop_equal_pages(image: MappedImage) -> None:
    """Drop the pages that were read but equal the zygote's.

    Under swap or without frame numbers nearly all of a child is read, and little differs.
    """
    if not image.base:
        return
    kept = image.sharing[image.pages] != Sharing.WITH_ZYGOTE.value
    if image.has_emulated_pages or not pagemap.has_frames(image.pagemap):
        kept = rows_of(image.table.pages_at(image.changed_words().addresses), image.pages) >= 0
    if not kept.all():
        image.keep_pages(kept)
