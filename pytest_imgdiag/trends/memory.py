"""The memory that two measurements differ by, and the false-dirty pages that are new."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import fmean

from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.history.baseline import Samples, middle
from pytest_imgdiag.history.runs import RecordedPage, RecordedProcess, Run
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.metrics.names import IMAGE, Metric, Number
from pytest_imgdiag.metrics.runtime import private_pages


@dataclass
class PagesPerProcess:
    """The boot image's dirty pages in a process, by which AOSP judges a change."""

    processes: int
    mean: float
    median: Number


@dataclass
class MemoryChange:
    """Dirty bytes, summed over processes. A sum is ``None`` if one of them was not measured."""

    # Of the processes that both sides have.
    before_bytes: int | None = 0
    after_bytes: int | None = 0
    new_processes_bytes: int | None = 0
    gone_processes_bytes: int | None = 0
    # Of the processes that both sides have.
    before_pages: PagesPerProcess | None = None
    after_pages: PagesPerProcess | None = None
    # What the sums are of: ``runtime_dirty_bytes`` if both sides have it, else ``dirty_bytes``.
    metric: str = "dirty_bytes"
    # With the former, before and after: what the zygotes have made, and the private dirty bytes
    # of the whole processes.
    zygotes_bytes: tuple[int | None, int | None] = (None, None)
    whole_processes_bytes: tuple[int | None, int | None] = (None, None)

    @property
    def change_bytes(self) -> int | None:
        if self.before_bytes is None or self.after_bytes is None:
            return None
        return self.after_bytes - self.before_bytes

    @property
    def totals(self) -> tuple[int, int] | None:
        """The dirty bytes of all the processes before and after, with the gone and new ones."""
        before = (self.before_bytes, self.gone_processes_bytes)
        after = (self.after_bytes, self.new_processes_bytes)
        if None in (*before, *after):
            return None
        return sum(filter(None, before)), sum(filter(None, after))

    @property
    def net_change_bytes(self) -> int | None:
        return None if (totals := self.totals) is None else totals[1] - totals[0]


def dirty_bytes(names: Iterable[Samples], metric: str) -> int | None:
    """All processes of a name add up, and of several runs the median counts."""
    total = 0
    for by_run in names:
        runs = [[_size(process, metric) for process in run] for run in by_run]
        sums = [sum(filter(None, run)) for run in runs if None not in run]
        if not sums:
            return None
        total += round(middle(sums))
    return total


def pages_per_process(names: Iterable[Samples]) -> PagesPerProcess | None:
    """Of several runs the median counts, and processes of one name are matched by their rank."""
    pages: list[Number] = []
    for by_run in names:
        runs = [[process.totals.get("dirty_pages") for process in run] for run in by_run]
        ranked = [sorted((n or 0 for n in run), reverse=True) for run in runs if None not in run]
        if not ranked:
            return None
        pages += (middle(n for n in rank if n is not None) for rank in zip_longest(*ranked))
    return PagesPerProcess(len(pages), round(fmean(pages), 2), middle(pages)) if pages else None


def _size(process: RecordedProcess, metric: str) -> Metric:
    """A process that is neither a zygote nor a child of one has only the boot image."""
    is_alone = process.against == IMAGE and process.totals.get(metric) is None
    return process.totals.get("dirty_bytes" if is_alone else metric)


def whole_processes_bytes(runs: Sequence[Run]) -> int | None:
    """Return the private dirty bytes of every space. Of several runs the median counts."""
    by_target = grouped(((run.device, run.abi), run) for run in runs if run.processes)
    total = 0
    for own in by_target.values():
        counts = [(private_pages(p.spaces for p in run.processes), run.page_size) for run in own]
        if not (sizes := [pages[1] * (size or 0) for pages, size in counts if pages]):
            return None
        total += round(middle(sizes))
    return total


def new_false_dirty_pages(
    old: Samples, new: Samples, *, same_image: bool
) -> list[RecordedPage] | None:
    """Those that most new runs have and that were clean in every old one. ``None`` if unknown."""
    if any(process.false_dirty_pages is None for run in (*old, *new) for process in run):
        return None
    known = {mark for run in old for process in run for mark in _dirty_marks(process, same_image)}
    runs = [
        {
            page.page: page
            for process in run
            for page in process.false_dirty_pages or ()
            if known.isdisjoint(_marks(page, same_image))
        }
        for run in new
    ]
    counts = Counter(number for run in runs for number in run)
    pages = {number: page for run in runs for number, page in run.items()}
    return [pages[number] for number in sorted(pages) if 2 * counts[number] > len(runs)]


def _marks(page: RecordedPage, same_image: bool) -> list[int | str]:
    """A rebuild moves objects to other pages, so then a page is known by what lies on it."""
    if same_image:
        return [page.page]
    names = (name for name in (page.written, *page.suspects) if name and not is_placeholder(name))
    return list(names) or [f"{page.section} of {page.component}"]


def _dirty_marks(process: RecordedProcess, same_image: bool) -> Iterable[int | str]:
    for page in process.false_dirty_pages or ():
        yield from _marks(page, same_image)
    if same_image:
        yield from process.other_bytes
        yield from (change.page for dirty in process.objects for change in dirty.changes)
    else:
        yield from (dirty.path for dirty in process.objects if dirty.path)
