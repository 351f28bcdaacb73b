"""Adds the further spaces to the processes of a capture. No failure here costs them the rest."""

from collections.abc import Mapping, Sequence
from functools import partial

from pytest_imgdiag.capture.discovery.file_search import ProcessFiles
from pytest_imgdiag.capture.discovery.image_store import ImageStore
from pytest_imgdiag.capture.discovery.placement import Placement
from pytest_imgdiag.capture.discovery.process_list import ProcessList
from pytest_imgdiag.capture.discovery.survey import LiveProcess
from pytest_imgdiag.capture.options import CaptureOptions
from pytest_imgdiag.capture.page_reader import ImageRead, PageReader
from pytest_imgdiag.capture.spaces.other_spaces import (
    MAX_SPLIT_PROCESSES,
    DirtyMapping,
    other_pages,
    read_private_dirty,
)
from pytest_imgdiag.capture.spaces.zygote_spaces import find_spaces, forget_absent_pages
from pytest_imgdiag.capture.targets.base import Target
from pytest_imgdiag.capture.targets.procfs import ProcessError
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.snapshot.model import CapturedProcess

_READING_COPIES = "on this kernel, reading these pages would dirty them in the zygote's children"


class SpaceReader:
    """Serves one capture, group by group. A zygote comes before its children or with them."""

    def __init__(
        self,
        target: Target,
        reader: PageReader,
        store: ImageStore,
        options: CaptureOptions,
        process_list: ProcessList,
    ) -> None:
        self._target, self._reader, self._store = target, reader, store
        self._options, self._process_list = options, process_list
        self._smaps: dict[int, list[DirtyMapping]] = {}
        # For each zygote, its spaces or why they could not be found.
        self._zygotes: dict[LiveProcess, ImageRead | str] = {}

    def read_smaps(self, group: Sequence[LiveProcess]) -> None:
        """Read the kernel's own counts of private pages.

        Do this before any content is read, since that brings pages back from swap.
        """
        if self._options.other_spaces and group:
            split = len(self._process_list.live_processes) <= MAX_SPLIT_PROCESSES
            self._smaps = read_private_dirty(self._target, [p.pid for p in group], split=split)

    def add_to(self, group: Mapping[LiveProcess, CapturedProcess]) -> None:
        """Complete processes whose images have been read."""
        if self._options.zygote_spaces:
            self._add_zygote_spaces(group)
        for process in group.values():
            if (smaps := self._smaps.get(process.pid)) is not None:
                size = self._target.info.page_size
                measured = (process.boot_image, *process.app_images, process.zygote_spaces)
                process.other_pages = other_pages(smaps, filter(None, measured), size)
                process.private_dirty_pages = sum(m.private_dirty_bytes for m in smaps) // size

    def _add_zygote_spaces(self, group: Mapping[LiveProcess, CapturedProcess]) -> None:
        readings: dict[LiveProcess, ImageRead] = {}
        for live, process in group.items():
            if live.zygote is None and live.is_zygote:
                self._zygotes[live] = self._find(live, process)
            base = self._zygotes.get(live.zygote or live)
            if isinstance(base, str):
                process.zygote_spaces_fault = base
            elif base and live.zygote:
                readings[live] = ImageRead.start(live.pid, base.placement, base)
            elif base:
                readings[live] = base
        if not readings:
            return
        self._reader.read_pagemaps(list(readings.values()))
        zygotes = [each for each in readings.values() if not each.base]
        for batch in (zygotes, [each for each in readings.values() if each.base]):
            list(self._reader.read_content(batch))
        for live, reading in readings.items():
            if fault := reading.fault or (reading.base or reading).fault:
                group[live].zygote_spaces_fault = f"they could not be read: {fault}"
            elif len(reading.image.pagemap):
                if reading.base:
                    forget_absent_pages(reading.image)
                group[live].zygote_spaces = reading.image

    def _find(self, live: LiveProcess, zygote: CapturedProcess) -> ImageRead | str:
        if self._target.copies_what_is_read():
            return _READING_COPIES
        tables, key = self._store.space_tables, (zygote.pid, zygote.start_time)
        if key not in tables:
            mappings = live.layout.mappings
            files = ProcessFiles(self._target, zygote.pid, mappings)
            find_names = partial(self._store.find_names, files=files)
            try:
                tables[key] = find_spaces(self._target, zygote, mappings, find_names)
            except (ProcessError, BadFileError) as error:
                return str(error)
        table = tables[key]
        return ImageRead.start(zygote.pid, Placement(table, table.begins, (0,) * len(table.begins)))
