"""What the page's scripts draw from.

Processes repeat each other's names, so rows are lists, and their text is an index into
``strings``. ``model.js`` unpacks each kind of row, and must agree with this module on its order.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.columns import expand
from pytest_imgdiag.metrics.device_wide import costs, summed_totals
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, DirtyPage
from pytest_imgdiag.metrics.names import Metrics
from pytest_imgdiag.metrics.process_report import ProcessReport, grouped
from pytest_imgdiag.metrics.report import ComponentInfo, ImageInfo, Report
from pytest_imgdiag.reports import wording
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.stored import Json
from pytest_imgdiag.text import counted, printable

Row = list[Any]

# Of one array on one page. Fields are all listed.
_MAX_ELEMENTS = 16


def page_data(request: RenderRequest) -> Json:
    packer = _Packer()
    targets = [
        packer.target(label, report, request.zygotes_of(report))
        for label, report in wording.labelled(request.reports).items()
    ]
    return {"targets": targets, "strings": list(map(printable, packer.strings))}


class _Packer:
    def __init__(self) -> None:
        self.strings: dict[str, int] = {}

    def target(self, label: str, report: Report, zygotes: Sequence[ProcessReport]) -> Json:
        page_size = report.target.page_size
        owned_fields = wording.runtime_owned_fields(*report.processes)
        owned_classes = wording.runtime_owned_classes(*report.processes)
        return {
            "label": printable(label),
            "pageSize": page_size,
            "totals": summed_totals(report),
            "images": {key: self._image(image, page_size) for key, image in report.images.items()},
            "processes": list(map(self._process, wording.worst_processes(report))),
            "zygotes": list(map(self._process, zygotes)),
            "fields": self._ranking(costs(report, "fields"), "processes", owned_fields),
            "classes": self._ranking(costs(report, "classes"), "processes", owned_classes),
            "causes": self._ranking(costs(report, "causes"), "processes"),
        }

    def _text(self, text: str) -> int:
        return self.strings.setdefault(text, len(self.strings))

    def _image(self, image: ImageInfo, page_size: int) -> Json:
        residents = _residents(image.catalog.image, page_size) if image.catalog else {}
        return {
            "label": printable(f"{image.components[0].name}, {image.pointer_size * 8}-bit"),
            "runs": [
                [self._text(component.name), self._text(section), first, count, offset]
                for component in image.components
                for section, first, count, offset in _section_runs(component, page_size)
            ],
            "residents": {
                page: [[self._text(name), count] for name, count in classes.most_common()]
                for page, classes in residents.items()
            },
        }

    def _process(self, process: ProcessReport) -> Json:
        owned_fields = wording.runtime_owned_fields(process)
        owned_classes = wording.runtime_owned_classes(process)
        owners: list[DirtyObject | DirtyMethod] = [*process.objects, *process.methods]
        return {
            "name": printable(process.name),
            "pid": process.pid,
            "description": printable(wording.describe_process(process)),
            "image": process.image,
            "totals": process.totals,
            "pages": list(map(self._page, process.pages)),
            "entries": [row for owner in owners for row in self._entries(owner)],
            "tables": [
                [table.page, *map(self._text, (table.section, table.cause)), table.differing_bytes]
                for table in process.tables
            ],
            "fields": self._ranking(process.fields, "differing_bytes", owned_fields),
            "classes": self._ranking(process.classes, "differing_bytes", owned_classes),
            "causes": self._ranking(process.causes, "differing_bytes"),
            "appImages": [
                {**self._process(app_image), "name": printable(name)}
                for name, app_image in process.app_images.items()
            ],
        }

    def _ranking(
        self, items: Mapping[str, Metrics], extra: str, runtime_owned: Container[str] = ()
    ) -> list[Row]:
        columns = ("sole_pages", "touched_pages", "dirty_objects", extra)
        return [
            [self._text(name), int(name in runtime_owned), *map(metrics.get, columns)]
            for name, metrics in items.items()
        ]

    def _page(self, page: DirtyPage) -> Row:
        facts = [
            f"{page.address:#x}",
            counted(page.differing_bytes, "differing byte"),
            *(["private"] if page.private else []),
            *(["swapped"] if page.swapped else []),
        ]
        suspects = [
            [self._text(wording.describe_object(suspect)), self._text(suspect.reason)]
            for suspect in page.suspects
        ]
        return [page.page, self._text(page.state), self._text(", ".join(facts)), suspects]

    def _entries(self, owner: DirtyObject | DirtyMethod) -> Iterator[Row]:
        """A row for each page on which the object or method changed."""
        if isinstance(owner, DirtyObject):
            title, class_name = wording.describe_object(owner), owner.class_name
        else:
            title, class_name = owner.name, "ArtMethod"
        for page, changes in grouped((change.page, change) for change in owner.changes).items():
            elements = [change for change in changes if change.index is not None]
            shown = [change for change in changes if change.index is None]
            shown += elements[:_MAX_ELEMENTS]
            rows = list(map(self._change, shown))
            yield [page, self._text(title), self._text(class_name), rows, len(changes) - len(rows)]

    def _change(self, change: Change) -> Row:
        return list(map(self._text, (change.field, change.cause, *wording.change_parts(change))))


def _section_runs(component: ComponentInfo, page_size: int) -> Iterator[tuple[str, int, int, int]]:
    """Each section's first page, page count and offset. A page is of its first byte's section."""
    starts = [-(-section.offset // page_size) for section in component.sections]
    ends = [*starts[1:], component.page_count]
    for section, start, end in zip(component.sections, starts, ends, strict=True):
        if end > start:
            yield section.name, component.first_page + start, end - start, start * page_size


def _residents(image: Image, page_size: int) -> dict[int, Counter[str]]:
    """By page: how many objects of each class lie on it, wholly or in part."""
    table, objects = PageTable(image, page_size), image.objects
    firsts = table.pages_at(objects.addresses)
    spans = table.pages_at(objects.addresses + objects.sizes - 1) - firsts + 1
    pairs = expand(firsts, spans, 1) << 32 | np.repeat(objects.classes, spans)
    distinct_pairs, counts = np.unique(pairs, return_counts=True)
    residents: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for pair, count in zip(distinct_pairs.tolist(), counts.tolist(), strict=True):
        page, klass = divmod(pair, 1 << 32)
        residents[page][image.classes.name(klass)] += count
    return residents
