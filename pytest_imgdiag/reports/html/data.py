"""What the page's scripts draw from.

Processes repeat each other's names, so rows are lists, and their text is an index into
``strings``. ``model.js`` unpacks each kind of row, and must agree with this module on its order.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.columns import expand
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.candidates import candidates_for, describe_candidates
from pytest_imgdiag.metrics.device_wide import caller_costs, costs, holder_costs, summed_totals
from pytest_imgdiag.metrics.findings import (
    Change,
    DirtyMethod,
    DirtyObject,
    DirtyPage,
    Writer,
    holder_of,
)
from pytest_imgdiag.metrics.names import Metrics
from pytest_imgdiag.metrics.process_report import ProcessReport, writes_in
from pytest_imgdiag.metrics.report import ComponentInfo, ImageInfo, Report
from pytest_imgdiag.metrics.stacks import (
    caller_of,
    describe_first_write,
    describe_stack,
    frame_name,
)
from pytest_imgdiag.reports import wording
from pytest_imgdiag.reports.html.scope_keys import key_part, scope_keys
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.stored import Json
from pytest_imgdiag.text import counted, printable

Row = list[Any]

# Of one array on one page. Fields are all listed.
_MAX_ELEMENTS = 16
# Seeking the code that stores to a field reads a process's jars and APKs, so only the worst do.
_PROCESSES_SEARCHED, _FIELDS_SEARCHED = 3, 30
_UNLISTED = {
    "private_dirty": "the process has its own copy, in which no byte differs",
    "uncertain": "swap hides whether it was written",
}


def page_data(request: RenderRequest) -> Json:
    # A gate has sought candidates for its failures, and one that passes should read no jar.
    packer = _Packer(scope_keys(request), 0 if request.verdicts else _PROCESSES_SEARCHED)
    targets = [
        packer.target(label, report, request.zygotes_of(report))
        for label, report in wording.labelled(request.reports).items()
    ]
    strings = list(map(printable, packer.strings))
    return {"targets": targets, "stacks": list(packer.stacks), "strings": strings}


class _Packer:
    def __init__(self, keys: Mapping[Report | ProcessReport, str], processes_searched: int) -> None:
        self._keys = keys
        self._processes_searched = processes_searched
        self.strings: dict[str, int] = {}
        self.stacks: dict[tuple[Any, ...], int] = {}

    def target(self, label: str, report: Report, zygotes: Sequence[ProcessReport]) -> Json:
        page_size = report.target.page_size
        owned_fields = wording.runtime_owned_fields(*report.processes)
        owned_classes = wording.runtime_owned_classes(*report.processes)
        return {
            "key": self._keys[report],
            "label": printable(label),
            "pageSize": page_size,
            "totals": summed_totals(report),
            "images": {key: self._image(image, page_size) for key, image in report.images.items()},
            "processes": [
                self._process(report, process, self._keys[process], rank < self._processes_searched)
                for rank, process in enumerate(wording.worst_processes(report))
            ],
            "zygotes": [self._process(report, zygote, self._keys[zygote]) for zygote in zygotes],
            "holders": self._holders(report.processes),
            "callers": self._callers(report),
            "fields": self._ranking(costs(report, "fields"), "processes", owned_fields),
            "classes": self._ranking(costs(report, "classes"), "processes", owned_classes),
            "causes": self._ranking(costs(report, "causes"), "processes"),
        }

    def _text(self, text: str) -> int:
        return self.strings.setdefault(text, len(self.strings))

    def _optional_text(self, text: str | None) -> int | None:
        return None if text is None else self._text(text)

    def _image(self, image: ImageInfo, page_size: int) -> Json:
        residents = _residents(image.catalog.image, page_size) if image.catalog else {}
        return {
            "label": printable(f"{image.components[0].name}, {image.pointer_size * 8}-bit"),
            "runs": [
                [self._text(component.name), self._text(section), first, count]
                for component in image.components
                for section, first, count in _section_runs(component, page_size)
            ],
            "residents": {
                page: [[self._text(name), count] for name, count in classes.most_common()]
                for page, classes in residents.items()
            },
        }

    def _process(
        self, report: Report, process: ProcessReport, key: str, may_search: bool = False
    ) -> Json:
        owned_fields = wording.runtime_owned_fields(process)
        owned_classes = wording.runtime_owned_classes(process)
        owners: list[DirtyObject | DirtyMethod] = [*process.objects, *process.methods]
        return {
            "key": key,
            "name": printable(process.name),
            "pid": process.pid,
            "description": printable(wording.describe_process(process)),
            "image": process.image,
            "totals": process.totals,
            "pages": [*map(self._page, process.pages), *self._unlisted_pages(process)],
            "entries": [row for owner in owners for row in self._entries(process, owner)],
            "tables": [
                [table.page, *map(self._text, (table.section, table.cause)), table.differing_bytes]
                for table in process.tables
            ],
            "holders": self._holders([process]),
            "callers": self._callers(replace(report, processes=[process])),
            "fields": self._ranking(process.fields, "differing_bytes", owned_fields),
            "classes": self._ranking(process.classes, "differing_bytes", owned_classes),
            "causes": self._ranking(process.causes, "differing_bytes"),
            "candidates": self._candidates(process, may_search),
            "appImages": [
                {
                    **self._process(report, app_image, f"{key}/{key_part(name)}", may_search),
                    "name": printable(name),
                }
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

    def _holders(self, processes: Sequence[ProcessReport]) -> list[Row]:
        return [
            [
                *(self._text(holder.name), int(cost.runtime_owned)),
                *(cost.sole_pages, cost.touched_pages, cost.dirty_objects, cost.processes),
                self._optional_text(holder.jar),
            ]
            for holder, cost in holder_costs(processes).items()
        ]

    def _callers(self, report: Report) -> list[Row]:
        return [
            [self._text(name), 0, None, cost["dirty_pages"], None, cost["processes"]]
            for name, cost in caller_costs(report).items()
        ]

    def _candidates(self, process: ProcessReport, may_search: bool) -> list[Row]:
        """By holder and field: for the worst fields, and where a verdict has sought them."""
        worst = list(process.fields)[:_FIELDS_SEARCHED] if may_search else []
        for field in worst:
            candidates_for(process, *process.writes_by_field[field])
        writes = writes_in(process.objects) if process.candidates else []
        by_names = grouped(((holder_of(*write).name, write[1].field), write) for write in writes)
        return [
            list(map(self._text, [*names, *lines]))
            for names, own in by_names.items()
            if (lines := describe_candidates(process, own, may_search=False))
        ]

    def _stack(self, writer: Writer | None) -> int | None:
        if writer is None or not (lines := describe_stack(writer)):
            return None
        frames = ((self._text(frame_name(frame)), int(frame.is_java)) for frame in writer.stack)
        row = (self._text(lines[0]), self._optional_text(caller_of(writer)), *frames)
        return self.stacks.setdefault(row, len(self.stacks))

    def _page(self, page: DirtyPage) -> Row:
        facts = [
            counted(page.differing_bytes, "differing byte"),
            *(["private"] if page.private else []),
            *(["swapped"] if page.swapped else []),
            *(["the trace does not explain it"] if page.writer and not page.writer.by else []),
        ]
        suspects = [
            [self._text(wording.describe_object(suspect)), self._text(suspect.reason)]
            for suspect in page.suspects
        ]
        return [
            *(page.page, self._text(page.state), self._text(", ".join(facts)), suspects),
            self._optional_text(describe_first_write(page)),
            self._optional_text(page.writer.thread if page.writer else None),
            self._stack(page.writer),
        ]

    def _unlisted_pages(self, process: ProcessReport) -> Iterator[Row]:
        for state, pages in process.unlisted_pages.items():
            for page in pages.tolist():
                yield [page, self._text(state), self._text(_UNLISTED[state]), [], None, None, None]

    def _entries(self, process: ProcessReport, owner: DirtyObject | DirtyMethod) -> Iterator[Row]:
        """A row for each page on which the object or method changed."""
        if isinstance(owner, DirtyObject):
            title, class_name = wording.describe_object(owner), owner.class_name
        else:
            title, class_name = owner.name, "ArtMethod"
        for page, changes in grouped((change.page, change) for change in owner.changes).items():
            elements = [change for change in changes if change.index is not None]
            shown = [change for change in changes if change.index is None]
            shown += elements[:_MAX_ELEMENTS]
            rows = [self._change(process, owner, change) for change in shown]
            names = map(self._text, (title, class_name))
            yield [page, owner.address, *names, rows, len(changes) - len(rows)]

    def _change(
        self, process: ProcessReport, owner: DirtyObject | DirtyMethod, change: Change
    ) -> Row:
        words = (holder_of(owner, change).name, change.field, change.cause)
        return [
            self._stack(process.writer_of((owner, change))),
            *map(self._text, (*words, *wording.change_parts(change))),
        ]


def _section_runs(component: ComponentInfo, page_size: int) -> Iterator[tuple[str, int, int]]:
    """Each section's first page and page count. A page is of its first byte's section."""
    starts = [-(-section.offset // page_size) for section in component.sections]
    ends = [*starts[1:], component.page_count]
    for section, start, end in zip(component.sections, starts, ends, strict=True):
        if end > start:
            yield section.name, component.first_page + start, end - start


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
