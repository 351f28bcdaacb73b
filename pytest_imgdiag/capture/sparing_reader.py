"""Reads pages on a kernel that gives a process its own copy of each page that is read from it.

Page maps are harmless, and so is a page that a process has to itself. So all the page maps are
read first, and are never corrected afterwards. Of a zygote, only the pages that a selected child
does not share are read. A page that several processes share is read from one of them.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from pytest_imgdiag.capture.discovery.process_list import ProcessList
from pytest_imgdiag.capture.discovery.survey import LiveProcess
from pytest_imgdiag.capture.options import CaptureOptions
from pytest_imgdiag.capture.page_reader import ImageRead, PageReader
from pytest_imgdiag.capture.read_marks import ReadMarks
from pytest_imgdiag.capture.targets.base import Target
from pytest_imgdiag.columns import Bytes, Flags, Ints
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot import pagemap
from pytest_imgdiag.snapshot.model import Sharing

_THIS_KERNEL = "this kernel copies each page that is read from a process"
_PLACE = pagemap.PRESENT | pagemap.SWAPPED | pagemap.LOCATION


class SparingReader(PageReader):
    """``readings`` are those of the whole capture, each process's boot image first."""

    def __init__(
        self,
        target: Target,
        process_list: ProcessList,
        options: CaptureOptions,
        readings: dict[LiveProcess, list[ImageRead]],
    ) -> None:
        if options.heap:
            raise MeasurementError(
                f"{_THIS_KERNEL}, so --heap would unshare all that it inherited; "
                "take a dump with `am dumpheap` instead"
            )
        super().__init__(target, process_list.drop)
        self._process_list = process_list
        self._options = options
        self._readings = readings
        self._marks: ReadMarks | None = None
        self._to_mark: set[LiveProcess] = set()
        # By address and frame: the content of a page that several processes have.
        self._shared: dict[tuple[int, int], Bytes] = {}

    def read_pagemaps(self, readings: Sequence[ImageRead]) -> None:
        """Call this once, with the images of all the processes."""
        super().read_pagemaps(readings)
        children = [each for each in self._live(readings) if each.base]
        if not all(pagemap.has_frames(each.image.pagemap) for each in children):
            raise MeasurementError(
                f"{_THIS_KERNEL}, and without page frame numbers all its pages would have to be "
                "read; run as root with CAP_SYS_ADMIN"
            )
        self._look_again(children)
        live = [each for each, (boot, *_) in self._readings.items() if self._is_live(boot)]
        self._marks = ReadMarks(self._target, live, self._failed)
        for live_process in live:
            if self._marks.was_read(live_process, self._process_list.has_forks(live_process.pid)):
                for each in filter(None, (live_process, live_process.zygote)):
                    for reading in self._readings[each]:
                        reading.image.was_read_before = True
        if not self._options.is_trial:
            self._spare_zygotes(children)
            self._to_mark = set(filter(self._needs_mark, live))

    def read_content(self, readings: Sequence[ImageRead]) -> Iterator[int]:
        if self._options.is_trial:
            return
        assert self._marks
        self._marks.leave_in(self._to_mark)
        yield from super().read_content(readings)
        # A child that was forked meanwhile has the marks, but not every page, of its zygote.
        self._marks.leave_in(self._to_mark)

    def _look_again(self, children: list[ImageRead]) -> None:
        """Read the page maps again, and mark the pages that turn out to be shared.

        The kernel may have moved a shared page between the reads of two page maps.
        """
        found = self._read_entries(
            [*{each.base: None for each in children if each.base}, *children]
        )
        for child in children:
            if child in found and child.base in found:
                is_shared = pagemap.same_location(found[child], found[child.base])
                child.image.sharing[is_shared & ~child.image.shares_with_zygote()] = (
                    Sharing.WITH_ZYGOTE
                )

    def _spare_zygotes(self, children: list[ImageRead]) -> None:
        """Narrow what is read of each zygote to the pages that its children need.

        A zygote that is selected itself, or compared with the image, is read whole.
        """
        selected = self._process_list.live_processes
        whole = {each.pid for each in selected if not each.zygote}
        for zygote in self._process_list.zygotes:
            if zygote.pid in whole or not self._options.needs_zygote:
                continue
            boot, *apps = self._readings[zygote]
            for reading in self._live([boot, *apps]):
                reading.image.unread = reading.can_differ()
            for child in self._live(children):
                if child.base is boot:
                    self._settle_sharing(child)
                    boot.image.unread &= ~child.can_differ()
            if boot.image.unread.any():
                self._process_list.warnings.append(
                    f"{_THIS_KERNEL}, so zygote {zygote.pid} was read only where a selected child "
                    "differs, and has no figures of its own; select it with --pid for those"
                )

    def _needs_mark(self, live_process: LiveProcess) -> bool:
        """A zygote's mark also stands for its children. A lone process may share only files."""
        if live_process in self._process_list.zygotes:
            return True
        return self._process_list.has_forks(live_process.pid) or any(
            (reading.can_differ() & ~pagemap.is_private(reading.image.pagemap)).any()
            for reading in self._live([] if live_process.zygote else self._readings[live_process])
        )

    def _read_batch(self, pending: dict[ImageRead, Ints]) -> None:
        while pending := {each: pending[each] for each in self._live(list(pending))}:
            claimed: set[tuple[int, int]] = set()
            wanted, waiting = {}, {}
            for reading, pages in pending.items():
                pages = self._fill_shared(reading, pages)
                is_first = self._claim(reading, pages, claimed)
                if is_first.any():
                    wanted[reading] = pages[is_first]
                if not is_first.all():
                    waiting[reading] = pages[~is_first]
            asked = {each: each.requests_for(pages) for each, pages in wanted.items()}
            # The page map comes first here, since the read itself changes it.
            requests = {each: [own.entries, own.content] for each, own in asked.items()}
            for each, (entries, content) in self._read(requests):
                self._keep(each, wanted[each], asked[each].entries_in(entries), content)
            pending = waiting

    def _fill_shared(self, reading: ImageRead, pages: Ints) -> Ints:
        """Take the pages that were read from another process, and return the rest."""
        image, is_left = reading.image, np.ones(len(pages), np.bool_)
        for row, key in _shared_keys(reading, pages):
            if key in self._shared:
                image.content[image.pages.searchsorted(pages[row])] = self._shared[key]
                is_left[row] = False
        return pages[is_left]

    def _claim(self, reading: ImageRead, pages: Ints, claimed: set[tuple[int, int]]) -> Flags:
        """Flag the pages that no other process of this round is asked for."""
        is_first = np.ones(len(pages), np.bool_)
        for row, key in _shared_keys(reading, pages):
            is_first[row] = key not in claimed
            claimed.add(key)
        return is_first

    def _keep(
        self, reading: ImageRead, pages: Ints, entries: pagemap.Entries, content: bytes
    ) -> None:
        image = reading.image
        rows = np.frombuffer(content, np.uint8).reshape(len(pages), -1)
        image.content[image.pages.searchsorted(pages)] = rows
        # A page that the process has written since is no longer the one that the others have.
        has_stayed = pagemap.same_location(image.pagemap[pages], entries)
        for row, key in _shared_keys(reading, pages):
            if has_stayed[row]:
                self._shared[key] = rows[row]

    def _check_sharing(self, readings: Sequence[ImageRead]) -> None:
        """What was read is shared no more, so a page that swap has put in doubt stays so."""


def _shared_keys(reading: ImageRead, pages: Ints) -> Iterator[tuple[int, tuple[int, int]]]:
    """Yield the row, the address and the frame of each page that another process may have too."""
    entries = reading.image.pagemap[pages]
    rows = np.flatnonzero(pagemap.has(entries, pagemap.LOCATION) & ~pagemap.is_private(entries))
    addresses, places = reading.placement.virtual_pages[pages[rows]], entries[rows] & _PLACE
    return zip(rows.tolist(), zip(addresses.tolist(), places.tolist(), strict=True), strict=True)
