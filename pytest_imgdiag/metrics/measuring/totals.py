"""Sums every metric by section, by component and in total."""

from dataclasses import dataclass

import numpy as np

from pytest_imgdiag.columns import Flags, Ints, run_starts
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.measuring.pages import PageStates
from pytest_imgdiag.metrics.names import METRICS, TOTAL_METRICS, Metrics
from pytest_imgdiag.metrics.process_report import ComponentReport

NO_FRAMES = "needs page frame numbers, which the kernel shows only to root with CAP_SYS_ADMIN"
NO_MAP_COUNTS = "needs /proc/kpagecount, and so root, on a kernel before Linux 4.2"
EMULATED_PAGES = "needs true page maps, and this x86 kernel only emulates its page size"

_SUMMED = [metric for metric in TOTAL_METRICS if METRICS[metric].unit != "share"]
_CONTENT_METRICS = ("differing_bytes", "differing_int32s", "differing_pages", "false_dirty_pages")


@dataclass
class ImageDifferences:
    """What one comparison found. Rows are of the image's objects and methods."""

    pages: PageStates
    differing: Ints
    dirty_objects: Ints
    dirty_methods: Ints
    false_dirty_objects: Ints | None
    false_dirty_methods: Ints | None


def summarize(
    index: ImageIndex, measured: ImageDifferences, *, against_image: bool
) -> tuple[Metrics, dict[str, ComponentReport], dict[str, str]]:
    """The totals, the components, and why any total is ``None``."""
    columns = _by_section(index, measured)
    unavailable = {
        name: _why_unknown(name, measured.pages) for name in _SUMMED if columns[name] is None
    }
    zeros = np.zeros(len(index.section_names), np.int64)
    matrix = np.array([zeros if columns[m] is None else columns[m] for m in _SUMMED]).T
    rows, components, first = matrix.tolist(), {}, 0
    everywhere = dict(unavailable)
    for component, info in zip(index.image.components, index.info.components, strict=True):
        stop = first + len(info.sections)
        sums = matrix[first:stop].sum(axis=0).tolist()
        unknown = dict(everywhere)
        if component.file is None:
            lacking = _unknown_without_file(_metrics(sums, everywhere), against_image)
            unknown |= dict.fromkeys(lacking, f"needs {component.path}, which could not be read")
            unavailable |= unknown
        sections = zip(index.section_names[first:stop], rows[first:stop], strict=True)
        components[info.name] = ComponentReport(
            _metrics(sums, unknown), {name: _metrics(row, unknown) for name, row in sections}
        )
        first = stop
    if reason := unavailable.get("dirty_bytes") or unavailable.get("dirty_object_bytes"):
        unavailable["dirty_density"] = reason
    return _metrics(matrix.sum(axis=0).tolist(), unavailable), components, unavailable


def _why_unknown(metric: str, states: PageStates) -> str:
    if states.swapped is None:
        return EMULATED_PAGES
    return NO_MAP_COUNTS if METRICS[metric].state in ("private", "private dirty") else NO_FRAMES


def _by_section(index: ImageIndex, measured: ImageDifferences) -> dict[str, Ints | None]:
    image, states, section_count = index.image, measured.pages, len(index.section_names)

    def pages(flags: Flags | None, each: int = 1) -> Ints | None:
        if flags is None:
            return None
        return np.bincount(index.page_sections[flags], minlength=section_count) * each

    def objects(rows: Ints | None, *, weighed: bool = False) -> Ints | None:
        if rows is None:
            return None
        weights = image.objects.sizes[rows] if weighed else None
        return index.count_by_section(image.objects.addresses[rows], weights)

    def methods(rows: Ints | None, each: int = 1) -> Ints | None:
        return None if rows is None else index.count_by_section(image.methods[rows]) * each

    page_size = index.table.page_size
    dirty_objects = index.count_by_section(image.objects.addresses[measured.dirty_objects])
    words = measured.differing[run_starts(measured.differing >> 2)]
    return {
        "dirty_pages": pages(states.dirty),
        "dirty_bytes": pages(states.dirty, page_size),
        "false_dirty_pages": pages(
            None if states.dirty is None else states.dirty & ~states.differing
        ),
        "uncertain_pages": pages(states.uncertain),
        "private_dirty_pages": pages(states.private_dirty),
        "private_dirty_bytes": pages(states.private_dirty, page_size),
        "private_pages": pages(states.private),
        "swapped_pages": pages(states.swapped),
        "differing_bytes": index.count_by_section(measured.differing),
        "differing_int32s": index.count_by_section(words),
        "differing_pages": pages(states.differing),
        "dirty_objects": dirty_objects,
        "dirty_object_bytes": objects(measured.dirty_objects, weighed=True),
        "false_dirty_objects": objects(measured.false_dirty_objects),
        "false_dirty_object_bytes": objects(measured.false_dirty_objects, weighed=True),
        "clean_objects": index.objects_by_section - dirty_objects,
        "dirty_methods": methods(measured.dirty_methods),
        "dirty_method_bytes": methods(measured.dirty_methods, image.method_layout.size),
        "false_dirty_methods": methods(measured.false_dirty_methods),
    }


def _unknown_without_file(known: Metrics, against_image: bool) -> list[str]:
    """Without its file a component's objects are unknown, yet unchanged pages hold no dirty one."""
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
