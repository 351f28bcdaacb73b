"""One way of capturing, for every kind of target."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from pytest_imgdiag.capture import waiting
from pytest_imgdiag.capture.discovery.image_store import ImageStore
from pytest_imgdiag.capture.discovery.process_list import ProcessList
from pytest_imgdiag.capture.discovery.survey import LiveProcess, Survey
from pytest_imgdiag.capture.options import CaptureOptions
from pytest_imgdiag.capture.page_reader import ImageRead, PageReader
from pytest_imgdiag.capture.pointers import AddressRanges, changed_method_pointers, code_mappings
from pytest_imgdiag.capture.spaces.reader import SpaceReader
from pytest_imgdiag.capture.sparing_reader import SparingReader
from pytest_imgdiag.capture.targets.base import ReadFailure, ReadFile, Target
from pytest_imgdiag.capture.targets.procfs import (
    ProcessError,
    age_of,
    check_unchanged,
    maps_of,
    parse_oom_score_adj,
    proc_path,
    read_uptime,
)
from pytest_imgdiag.snapshot.model import (
    CapturedProcess,
    Conditions,
    Snapshot,
)
from pytest_imgdiag.snapshot.selection import Selection

if TYPE_CHECKING:
    from pytest_imgdiag.capture.dex_pages import DexPageReader

# Besides their zygotes. Fewer would be stopped for a shorter time, but cost more round trips.
MAX_PAUSED_PROCESSES = 16


class Capturer:
    """Takes snapshots of a target. Images are indexed once and kept for later captures."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._stores: dict[tuple[object, ...], ImageStore] = {}

    def capture(self, selection: Selection, options: CaptureOptions | None = None) -> Snapshot:
        options = options or CaptureOptions()
        if options.heap:
            # A collection during the read would move the objects.
            options = replace(options, pause=True)
        target, info = self.target, self.target.info
        target.begin_capture()
        survey = partial(self.survey, selection, options)
        process_list = ProcessList(survey(), selection)
        collected = waiting.prepare(target, process_list, survey, options)
        processes = _Capture(target, process_list, options, self._store(options)).read()
        return Snapshot(
            info,
            selection.marked(processes),
            captured_at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            gone=sorted(process_list.gone),
            conditions=Conditions(options.pause, options.min_age, options.settle, collected),
            warnings=process_list.warnings,
            is_sweep=selection.is_sweep,
        )

    def survey(self, selection: Selection, options: CaptureOptions) -> Survey:
        return Survey(self.target, self._store(options), selection, options.needs_zygote)

    def _store(self, options: CaptureOptions) -> ImageStore:
        # A heap refers to the objects of its app images.
        key = (options.sysroot, options.image, options.app_images or options.heap)
        if key not in self._stores:
            self._stores[key] = ImageStore(self.target, *key)
        return self._stores[key]


class _Capture:
    """Reads the processes of a process list, once."""

    def __init__(
        self, target: Target, process_list: ProcessList, options: CaptureOptions, store: ImageStore
    ) -> None:
        self._target = target
        self._process_list = process_list
        self._options = options
        self._images_read = 0
        self._uptime = read_uptime(target)
        self._readings: dict[LiveProcess, list[ImageRead]] = {}
        self._processes: dict[LiveProcess, CapturedProcess] = {}
        # A selected process that is also the zygote of others is read once, as that zygote.
        self._as_zygote: dict[LiveProcess, LiveProcess] = {}
        self._reader = (
            SparingReader(target, process_list, options, self._readings)
            if target.copies_what_is_read()
            else PageReader(target, process_list.drop)
        )
        self._spaces = SpaceReader(target, self._reader, store, options, process_list)

    def read(self) -> list[CapturedProcess]:
        zygotes = {zygote.pid: zygote for zygote in self._process_list.zygotes}
        selected = self._process_list.live_processes
        self._as_zygote = {
            each: zygotes[each.pid] for each in selected if not each.zygote and each.pid in zygotes
        }
        others = [each for each in selected if each not in self._as_zygote]
        for live_process in (*zygotes.values(), *others):
            self._start(live_process)
        for group in self._groups([*zygotes.values(), *self._as_zygote], others):
            pids = sorted({live_process.pid for live_process in self._survivors(group)})
            with self._target.paused(pids) if self._options.pause else nullcontext():
                self._read_group(group)
        self._add_warnings()
        self._distrust_huge_pages()
        return list(map(self._result, self._process_list.live_processes))

    def _result(self, live_process: LiveProcess) -> CapturedProcess:
        if live_process not in self._as_zygote:
            return self._processes[live_process]
        zygote = self._processes[self._as_zygote[live_process]]
        warnings = zygote.warnings + live_process.warnings
        return replace(zygote, name=live_process.name, warnings=warnings)

    def _start(self, live_process: LiveProcess) -> None:
        layout, zygote = live_process.layout, live_process.zygote
        boot = ImageRead.start(
            live_process.pid, layout.boot, self._readings[zygote][0] if zygote else None
        )
        apps = [ImageRead.start(live_process.pid, placement) for placement in layout.apps]
        self._readings[live_process] = [boot, *apps]
        self._processes[live_process] = CapturedProcess(
            live_process.pid,
            live_process.name,
            age_of(live_process.stat, self._uptime),
            live_process.stat.start_time,
            boot.image,
            zygote=self._processes[zygote] if zygote else None,
            warnings=[*layout.warnings, *live_process.warnings],
            parent_pid=live_process.stat.parent,
        )

    def _groups(
        self, zygotes: list[LiveProcess], others: list[LiveProcess]
    ) -> list[list[LiveProcess]]:
        """Split the processes into groups that are read together.

        Pausing all of them at once would stop a whole device.
        """
        size = MAX_PAUSED_PROCESSES
        # Where reading unshares pages, every page map must be read before any content.
        if not self._options.pause or len(others) <= size or self._target.copies_what_is_read():
            return [zygotes + others]
        return [zygotes, *(others[at : at + size] for at in range(0, len(others), size))]

    def _read_group(self, group: list[LiveProcess]) -> None:
        own = [each for each in self._survivors(group) if each not in self._as_zygote]
        self._reader.read_pagemaps(self._readings_of(own))
        self._spaces.read_smaps(own)
        zygotes = self._process_list.zygotes
        self._read_content([each for each in own if each in zygotes])
        self._read_content([each for each in own if each not in zygotes])
        # Before the heaps, since finding their classes reads dex pages in.
        if self._options.dex_pages:
            self._add_to_each(self._dex_page_reader.add_to, group)
        self._spaces.add_to({each: self._processes[each] for each in self._survivors(own)})
        self._add_mappings(own)
        if self._options.heap:
            self._add_heaps(group)
        self._finish([*own, *zygotes])

    def _read_content(self, live_processes: list[LiveProcess]) -> None:
        readings = self._readings_of(live_processes)
        total = sum(map(len, self._readings.values()))
        for done in self._reader.read_content(readings):
            if self._options.progress:
                self._options.progress(self._images_read + done, total)
        self._images_read += len(readings)
        for live_process in live_processes:
            _, *apps = self._readings[live_process]
            self._processes[live_process].app_images = [app.image for app in apps if not app.fault]

    def _readings_of(self, live_processes: Sequence[LiveProcess]) -> list[ImageRead]:
        return [
            reading for live_process in live_processes for reading in self._readings[live_process]
        ]

    def _survivors(self, among: Collection[LiveProcess]) -> list[LiveProcess]:
        live_processes = (*self._process_list.zygotes, *self._process_list.live_processes)
        return list(filter(set(among).__contains__, live_processes))

    def _add_mappings(self, group: list[LiveProcess]) -> None:
        """Fetch a child's whole maps only if its methods point outside what is known of them."""
        zygotes = self._process_list.zygotes
        known = {zygote: AddressRanges(zygote.layout.mappings) for zygote in zygotes}
        unexplained = []
        for live_process in self._survivors(group):
            if live_process.zygote and live_process.layout.is_inherited:
                pointers = changed_method_pointers(self._processes[live_process].boot_image)
                pointers = known[live_process.zygote].outside(pointers)
                if not AddressRanges(live_process.layout.mappings).holds(pointers).all():
                    unexplained.append(live_process)
        for live_process, maps in self._read_each(unexplained, "maps"):
            try:
                live_process.layout.mappings = maps_of(live_process.pid, maps)
            except ProcessError as error:
                self._process_list.drop(error)
        inherited = {zygote: set(zygote.layout.mappings) for zygote in zygotes}
        for live_process in self._survivors(group):
            own = set(live_process.layout.mappings)
            own -= inherited[live_process.zygote] if live_process.zygote else set()
            self._processes[live_process].mappings = code_mappings(sorted(own))

    @cached_property
    def _dex_page_reader(self) -> "DexPageReader":
        from pytest_imgdiag.capture.dex_pages import DexPageReader  # Local: few captures need it.

        return DexPageReader(self._target)

    def _add_heaps(self, group: list[LiveProcess]) -> None:
        from pytest_imgdiag.capture.heap.reader import add_heap  # Local: few captures need it.

        self._add_to_each(partial(add_heap, self._target), group)

    def _add_to_each(
        self, add: Callable[[CapturedProcess], None], group: list[LiveProcess]
    ) -> None:
        for live_process in [each for each in self._process_list.live_processes if each in group]:
            try:
                add(self._processes[self._as_zygote.get(live_process, live_process)])
            except ProcessError as error:
                self._process_list.drop(error)

    def _finish(self, group: list[LiveProcess]) -> None:
        """Read each ``oom_score_adj``, and then prove that each pid still has the same process.

        A pid that was reused, or a process that exited, may have given anyone's bytes.
        """
        survivors = self._survivors(group)
        names = ("oom_score_adj", "stat")
        requests = [ReadFile(proc_path(each.pid, name)) for name in names for each in survivors]
        results = self._target.read(requests) if requests else []
        scores, stats = results[: len(survivors)], results[len(survivors) :]
        for live_process, score, stat in zip(survivors, scores, stats, strict=True):
            self._processes[live_process].oom_score_adj = parse_oom_score_adj(score)
            try:
                check_unchanged(live_process.stat, stat)
            except ProcessError as error:
                self._process_list.drop(error)

    def _add_warnings(self) -> None:
        for live_process, readings in self._readings.items():
            self._processes[live_process].warnings += [
                f"an app image was left out: {reading.image.image.components[0].path}: "
                f"{reading.fault}"
                for reading in readings
                if reading.fault
            ]
        if self._target.info.emulates_page_size:
            self._process_list.warnings.append(
                "this x86 kernel only emulates its page size, so copied pages cannot be counted; "
                "every difference is still found"
            )

    def _distrust_huge_pages(self) -> None:
        for live_process in self._survivors(self._processes):
            if (boot := self._readings[live_process][0]).has_huge_pages():
                # The kernel may report all of a huge page as private, or none of it.
                boot.image.knows_exclusive = False

    def _read_each(
        self, live_processes: list[LiveProcess], name: str
    ) -> Iterator[tuple[LiveProcess, bytes | ReadFailure]]:
        requests = [ReadFile(proc_path(live_process.pid, name)) for live_process in live_processes]
        return zip(live_processes, self._target.read(requests) if requests else (), strict=True)
