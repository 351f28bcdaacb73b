"""Sums every metric by section, by component and in total."""

from collections.abc import Sequence

import numpy as np

from pytest_imgdiag.columns import Ints
from pytest_imgdiag.metrics.change_table import IN_METHOD, IN_OBJECT
from pytest_imgdiag.metrics.measuring.differences import ImageDifferences
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex, OnPages
from pytest_imgdiag.metrics.measuring.measured_changes import MeasuredChanges
from pytest_imgdiag.metrics.names import METRICS, TOTAL_METRICS, Metrics
from pytest_imgdiag.metrics.process_report import ComponentReport

NO_FRAMES = "needs page frame numbers, which the kernel shows only to root with CAP_SYS_ADMIN"
NO_MAP_COUNTS = (
    "needs each page's sharing, which transparent huge pages hide, and which a kernel before "
    "Linux 4.2 shows only to root in /proc/kpagecount"
)
EMULATED_PAGES = "needs true page maps, and this x86 kernel only emulates its page size"
READ_BEFORE = (
    "needs a process that started after the last capture of its zygote, since this kernel "
    "unshares each page that is read; restart the app or the device"
)

_SUMMED = [metric for metric in TOTAL_METRICS if METRICS[metric].unit != "share"]
_CONTENT_METRICS = ("differing_bytes", "differing_int32s", "differing_pages", "false_dirty_pages")
# Each of these is known only if a count of pages is.
_NEEDS = {
    "dirty_bytes": "dirty_pages",
    "private_dirty_bytes": "private_dirty_pages",
    "false_dirty_objects": "dirty_pages",
    "false_dirty_object_bytes": "dirty_pages",
    "false_dirty_methods": "dirty_pages",
}


class ProcessTotals:
    """One process's totals, why any of them is ``None``, and on request its components."""

    def __init__(
        self,
        index: ImageIndex,
        figures: Ints,
        differences: ImageDifferences,
        *,
        against_image: bool,
    ) -> None:
        """``figures`` is the process's part of ``by_section``."""
        self._index, self.figures = index, figures
        counts = differences.page_counts
        everywhere = {
            name: _why_unknown(name, differences)
            for name in _SUMMED
            if counts.get(_NEEDS.get(name, name), 0) is None
        }
        self.unavailable = dict(everywhere)
        # By component: its sections, and the metrics that it lacks.
        self._parts: list[tuple[slice, dict[str, str]]] = []
        first = 0
        unread = {part.path for part in index.image.components if part.file is None}
        for info in index.components:
            sections, unknown = slice(first, first + len(info.sections)), everywhere
            if info.path in unread:
                known = _metrics(figures[sections].sum(axis=0).tolist(), everywhere)
                reason = f"needs {info.path}, which could not be read"
                unknown = everywhere | dict.fromkeys(
                    _unknown_without_file(known, against_image), reason
                )
                self.unavailable |= unknown
            self._parts.append((sections, unknown))
            first = sections.stop
        lacking = self.unavailable.get("dirty_bytes") or self.unavailable.get("dirty_object_bytes")
        if lacking:
            self.unavailable["dirty_density"] = lacking
        self.totals = _metrics(figures.sum(axis=0).tolist(), self.unavailable)

    def components(self) -> dict[str, ComponentReport]:
        components = {}
        for info, (sections, unknown) in zip(self._index.components, self._parts, strict=True):
            figures = self.figures[sections]
            rows = zip(self._index.section_names[sections], figures.tolist(), strict=True)
            components[info.name] = ComponentReport(
                _metrics(figures.sum(axis=0).tolist(), unknown),
                {name: _metrics(row, unknown) for name, row in rows},
            )
        return components


def by_section(
    index: ImageIndex, compared: Sequence[ImageDifferences], table: MeasuredChanges
) -> Ints:
    """The figures by process, section and metric. Those that a process lacks mean nothing."""
    shape = (len(compared), len(index.section_names))
    numbers, zeros = np.arange(len(compared)), np.zeros(shape[1], np.int64)

    def summed(processes: Ints, sections: Ints, weights: Ints | None = None) -> Ints:
        sums = np.bincount(processes * shape[1] + sections, weights, shape[0] * shape[1])
        return sums.astype(np.int64).reshape(shape)

    columns = {}
    for metric in compared[0].page_counts:
        counts = (each.page_counts[metric] for each in compared)
        columns[metric] = np.array([zeros if count is None else count for count in counts])
    columns["dirty_bytes"] = columns["dirty_pages"] * index.table.page_size
    columns["private_dirty_bytes"] = columns["private_dirty_pages"] * index.table.page_size

    sections = table.sites.sections[table.site_rows]
    columns["differing_bytes"] = summed(table.processes, sections, table.differing_bytes)
    of_words = numbers.repeat([len(each.words.masks) for each in compared])
    words = np.concatenate([each.words.addresses for each in compared])
    masks = np.concatenate([each.words.masks for each in compared])
    low, high = (
        summed(of_words[differs], index.sections_at(words[differs] + offset))
        for offset, differs in ((0, masks & 0x0F != 0), (4, masks & 0xF0 != 0))
    )
    columns["differing_int32s"] = low + high

    pages = np.concatenate([each.pages.numbers for each in compared])
    of_pages = numbers.repeat([len(each.pages.numbers) for each in compared])

    def count(kind: int, spread: OnPages, sizes: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """The number and the bytes of the dirty ones, and of the false-dirty ones."""
        rows = table.owner_starts[table.kinds[table.owner_starts] == kind]
        processes, own = table.processes[rows], table.sites.owner_rows[table.site_rows[rows]]
        # With its process, a row is unique and the whole column sorted.
        dirty = processes << 32 | own
        firsts, stops = spread.ranges(pages, of_pages << 32)
        is_used = stops > firsts
        firsts, stops, users = firsts[is_used], stops[is_used], of_pages[is_used]
        first_dirty, stop_dirty = dirty.searchsorted(firsts), dirty.searchsorted(stops)
        firsts, stops = firsts - (users << 32), stops - (users << 32)
        up_to, dirty_up_to = (np.append(0, np.cumsum(each)) for each in (sizes, sizes[own]))
        size = up_to[stops] - up_to[firsts] - dirty_up_to[stop_dirty] + dirty_up_to[first_dirty]
        where = index.sections_at(spread.addresses[firsts])
        return (
            summed(processes, sections[rows]),
            summed(processes, sections[rows], sizes[own]),
            summed(users, where, stops - firsts - stop_dirty + first_dirty),
            summed(users, where, size),
        )

    image = index.image
    of_objects = count(IN_OBJECT, index.objects, image.objects.sizes)
    of_methods = count(
        IN_METHOD, index.methods, np.full(len(image.methods), image.method_layout.size)
    )
    for noun, figures in (("object", of_objects), ("method", of_methods)):
        names = (
            f"{state}_{noun}{unit}"
            for state in ("dirty", "false_dirty")
            for unit in ("s", "_bytes")
        )
        columns.update(zip(names, figures, strict=True))
    columns["clean_objects"] = index.objects_by_section - columns["dirty_objects"]
    return np.stack([columns[metric] for metric in _SUMMED], axis=2)


def _why_unknown(metric: str, differences: ImageDifferences) -> str:
    if differences.page_counts["swapped_pages"] is None:
        return EMULATED_PAGES
    if differences.was_read_before:
        return READ_BEFORE
    return NO_MAP_COUNTS if METRICS[metric].state in ("private", "private dirty") else NO_FRAMES


def _unknown_without_file(known: Metrics, against_image: bool) -> list[str]:
    """Return the metrics that are unknown if a component's file is missing.

    Its objects are then unknown, but a page that has not changed holds no dirty one.
    """
    entries = [metric for metric in _SUMMED if METRICS[metric].of in ("object", "method")]
    if against_image:
        return [*entries, *_CONTENT_METRICS]
    if known["differing_bytes"]:
        return entries
    return [metric for metric in entries if METRICS[metric].state != "dirty"]


def _metrics(values: list[int], unknown: dict[str, str]) -> Metrics:
    metrics: Metrics = dict(zip(_SUMMED, values, strict=True))
    if unknown:
        metrics.update(dict.fromkeys(unknown))
    used, size = metrics["dirty_object_bytes"], metrics["dirty_bytes"]
    is_known = used is not None and size is not None
    metrics["dirty_density"] = (used / size if used and size else 0.0) if is_known else None
    return metrics
