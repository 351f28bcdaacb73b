"""What lies on the pages of the map, whether or not a process has dirtied them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.columns import expand
from pytest_imgdiag.metrics.report import ComponentInfo, ImageInfo
from pytest_imgdiag.metrics.runtime import SPACE_TITLES
from pytest_imgdiag.snapshot.zygote_image import ZygoteImage


def section_runs(
    component: ComponentInfo, page_size: int
) -> Iterator[tuple[str | None, str, int, int]]:
    """Give each section's file, name, first page and page count. A page goes by its first byte."""
    # The zygote's heap has only objects, and the sections of LinearAlloc lie mixed.
    if component.name in SPACE_TITLES:
        title = SPACE_TITLES[component.name]
        yield None, title[0].upper() + title[1:], component.first_page, component.page_count
        return
    starts = [-(-section.offset // page_size) for section in component.sections]
    ends = [*starts[1:], component.page_count]
    for section, start, end in zip(component.sections, starts, ends, strict=True):
        if end > start:
            yield component.name, section.name, component.first_page + start, end - start


def residents(image: ImageInfo, boot: ImageInfo, page_size: int) -> dict[int, Counter[str]]:
    """Return, by page, how many objects of each class lie on it, wholly or in part."""
    if boot.catalog is None:
        return {}
    table = PageTable(boot.catalog.image, page_size)
    found = _on_pages(boot.catalog.image, table, 0)
    if image.catalog and isinstance(zygote := image.catalog.image, ZygoteImage):
        found |= _on_pages(zygote, zygote.table, len(table))
    return found


def _on_pages(image: Image, table: PageTable, first_page: int) -> dict[int, Counter[str]]:
    objects = image.objects
    firsts = table.pages_at(objects.addresses)
    lasts = table.pages_at(objects.addresses + objects.sizes - 1)
    spans = np.where(firsts >= 0, np.maximum(lasts - firsts, 0) + 1, 0)
    pairs = expand(firsts + first_page, spans, 1) << 32 | np.repeat(objects.classes, spans)
    distinct_pairs, counts = np.unique(pairs, return_counts=True)
    found: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for pair, count in zip(distinct_pairs.tolist(), counts.tolist(), strict=True):
        page, klass = divmod(pair, 1 << 32)
        found[page][image.classes.name(klass)] += count
    return found
