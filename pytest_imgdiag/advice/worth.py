"""Works out what each action gives back. A page comes back only when nothing writes to it."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from itertools import chain

import numpy as np

from pytest_imgdiag.advice.actions import Action, ActionKind, Advice
from pytest_imgdiag.advice.compiling import Compiling
from pytest_imgdiag.advice.preloading import Preloading
from pytest_imgdiag.advice.remedies import NO_ACTION, Remedies
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.columns import Column, Ints
from pytest_imgdiag.metrics.findings import DirtyPage
from pytest_imgdiag.metrics.measuring.profiling import is_profiled
from pytest_imgdiag.metrics.names import IMAGE
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.snapshot.spaces import ZYGOTE_HEAP
from pytest_imgdiag.text import counted


class _Worth:
    """The figures of every action, by its number. A large report has tens of thousands."""

    def __init__(self, reports: Sequence[Report], denylist: Collection[str]) -> None:
        self.remedies = Remedies()
        self.processes: Counter[int] = Counter()
        self.retained_bytes: Counter[int] = Counter()
        self.heap_bytes: Counter[int] = Counter()
        self._first_processes: dict[int, ProcessReport] = {}
        bytes_by_needs: Counter[frozenset[int]] = Counter()
        compilings = cache(Compiling)
        for report in reports:
            preloadings = {
                key: Preloading(_image(image), denylist)
                for key, image in report.runtime.images.items()
            }
            for in_image, process in zip(report.processes, report.runtime.processes, strict=True):
                boot, runtime = report.images[in_image.image], report.runtime.images[process.image]
                profiled = is_profiled(in_image, boot.image_version)
                compiling = compilings(_image(boot), _image(runtime), process.image_begin, profiled)
                pages = self.remedies.needs(process, preloadings[process.image], compiling)
                for page, needs in zip(process.pages, pages, strict=True):
                    if process.against == IMAGE and _is_copied_at_load(report, process, page):
                        needs.add(NO_ACTION)
                    bytes_by_needs[frozenset(needs)] += report.target.page_size
                self._count(process, set().union(*pages))
                # Only where the zygote's heap counts is it a loss to move a write there.
                if ZYGOTE_HEAP in process.components:
                    moved = self.remedies.moving_objects(process, preloadings[process.image])
                    self.heap_bytes.update(dict.fromkeys(moved, report.target.page_size))
        self.dirty_bytes = sum(bytes_by_needs.values())
        preloads = self.remedies.numbers_of(ActionKind.PRELOAD)
        self.initialized_bytes = sum(n for each, n in bytes_by_needs.items() if each & preloads)
        avoidable = {each: size for each, size in bytes_by_needs.items() if NO_ACTION not in each}
        self.saved_bytes = self._shares(avoidable)
        self.sole_bytes = Counter({min(each): n for each, n in avoidable.items() if len(each) == 1})
        for number, size in self.heap_bytes.items():
            self.saved_bytes[number] = max(self.saved_bytes[number] - size, 0)
            self.sole_bytes[number] = max(self.sole_bytes[number] - size, 0)

    def _count(self, process: ProcessReport, needed: set[int]) -> None:
        self._first_processes |= dict.fromkeys(needed - self._first_processes.keys(), process)
        self.processes.update(needed)
        for holder, size in process.retained_bytes.items():
            if (number := self.remedies.freeing(holder, needed)) is not None:
                self.retained_bytes[number] += size

    def ranked(self, numbers: Ints) -> list[Action]:
        actions = self.remedies.actions(numbers)
        for number, action in zip(numbers.tolist(), actions, strict=True):
            action.saved_bytes = self.saved_bytes.item(number)
            action.sole_bytes = self.sole_bytes[number]
            action.retained_bytes = self.retained_bytes[number]
            action.zygote_heap_bytes = self.heap_bytes[number]
            action.processes = self.processes[number]
            action.first_process = self._first_processes.get(number)
        return ranked_actions(actions)

    def _shares(self, bytes_by_needs: dict[frozenset[int], int]) -> Column:
        """Split pages between their actions. If they need a change of code, only that earns."""
        by_line = self.remedies.by_line
        earners = [needs - by_line or needs for needs in bytes_by_needs]
        counts = np.fromiter(map(len, earners), np.int64)
        shares = np.fromiter(bytes_by_needs.values(), np.int64) / counts
        numbers = np.fromiter(chain.from_iterable(earners), np.int64)
        return np.bincount(numbers, shares.repeat(counts), self.remedies.action_count)


def best_actions(report: Report, count: int) -> list[Action]:
    """The first of those that ``advise`` gives, as far as they give anything back."""
    worth = _Worth([report], ())
    saved = worth.saved_bytes.astype(np.float64)
    for number, size in worth.retained_bytes.items():
        saved[number] += size
    # Actions are ranked by rounded bytes, so one that is a byte short may still be among them.
    least = min(np.sort(saved)[::-1][:count], default=0) - 1
    return worth.ranked(np.flatnonzero((saved > 0) & (saved >= least)))[:count]


def advise(reports: Sequence[Report], denylist: Collection[str] = ()) -> Advice:
    """Every action but packing, whose prediction takes far longer."""
    worth = _Worth(reports, denylist)
    processes = [process for report in reports for process in report.processes]
    pages_without_writer = (
        page.state == "false_dirty" and not (page.writer and page.writer.effect)
        for process in processes
        for page in process.pages
    )
    warnings = []
    if count := sum(process.against == IMAGE for process in processes):
        warnings.append(
            f"{counted(count, 'process', 'processes')} measured against the image, where "
            "neither preloading nor a page that loading copies gives anything back; "
            "measure a zygote's children"
        )
    return Advice(
        worth.ranked(np.array(sorted(worth.processes.keys() - {NO_ACTION}), np.int64)),
        len(processes),
        sum(len(p.pages) * report.target.page_size for report in reports for p in report.processes),
        worth.dirty_bytes,
        sum(pages_without_writer),
        dict(sorted(worth.remedies.not_preloaded.items())),
        warnings,
        is_lower_bound=any(process.totals["dirty_pages"] is None for process in processes),
        initialized_bytes=worth.initialized_bytes,
        not_compiled={
            why: sorted(names) for why, names in sorted(worth.remedies.not_compiled.items())
        },
    )


def ranked_actions(actions: Sequence[Action]) -> list[Action]:
    """Sort actions by what they give back. Of two equal ones, the easier comes first."""

    kinds = list(ActionKind)

    def order(action: Action) -> tuple[int, int, int, int, str]:
        ease, name = kinds.index(action.kind), action.holder and action.holder.name
        return -action.worth_bytes, ease, -action.sole_bytes, -action.processes, name or ""

    return sorted(actions, key=order)


def _image(info: ImageInfo) -> Image | None:
    return info.catalog.image if info.catalog else None


def _is_copied_at_load(report: Report, process: ProcessReport, page: DirtyPage) -> bool:
    """Relocating or inflating an image copies every page, and later releases rewrite methods."""
    image = report.images[process.image]
    is_compressed = image.catalog is not None and image.catalog.image.components[0].is_compressed
    if is_compressed or process.image_begin != image.components[0].begin:
        return True
    return page.section == "ArtMethods" and bool(process.load and process.load["dirty_methods"])
