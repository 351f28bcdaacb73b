"""What the page's scripts draw from.

Processes repeat each other's names, so rows are lists, and their text is an index into
``strings``. ``model.js`` unpacks each kind of row, and must agree with this module on its order.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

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
from pytest_imgdiag.metrics.report import ImageInfo, Report
from pytest_imgdiag.metrics.stacks import (
    caller_of,
    describe_first_write,
    describe_stack,
    frame_name,
)
from pytest_imgdiag.reports import wording
from pytest_imgdiag.reports.html.page_layout import residents, section_runs
from pytest_imgdiag.reports.html.scope_keys import key_part, scope_keys
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.reports.space_summary import space_summary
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
        page_size, whole = report.target.page_size, report.runtime
        owned_fields = wording.runtime_owned_fields(*whole.processes)
        owned_classes = wording.runtime_owned_classes(*whole.processes)
        by_pid = {process.pid: process for process in report.processes}
        worst_first = [by_pid[process.pid] for process in wording.worst_processes(whole)]
        drawn = [
            p for each in (*report.processes, *zygotes) for p in (each, *each.app_images.values())
        ]
        boot_images = {(each.runtime or each).image: report.images[each.image] for each in drawn}
        return {
            "key": self._keys[report],
            "label": printable(label),
            "pageSize": page_size,
            "totals": summed_totals(report),
            "spaces": list(map(printable, space_summary(report, report.processes))),
            "images": {
                key: self._image(whole.images[key], boot, page_size)
                for key, boot in boot_images.items()
            },
            "processes": [
                self._process(report, process, self._keys[process], rank < self._processes_searched)
                for rank, process in enumerate(worst_first)
            ],
            "zygotes": [self._process(report, zygote, self._keys[zygote]) for zygote in zygotes],
            "holders": self._holders(whole.processes),
            "callers": self._callers(whole),
            "fields": self._ranking(costs(whole, "fields"), "processes", owned_fields),
            "classes": self._ranking(costs(whole, "classes"), "processes", owned_classes),
            "causes": self._ranking(costs(whole, "causes"), "processes"),
        }

    def _text(self, text: str) -> int:
        return self.strings.setdefault(text, len(self.strings))

    def _optional_text(self, text: str | None) -> int | None:
        return None if text is None else self._text(text)

    def _image(self, image: ImageInfo, boot: ImageInfo, page_size: int) -> Json:
        """Describe an image for the page map.

        ``image`` is the boot image, or that with a zygote's heap and LinearAlloc after it.
        """
        return {
            "label": printable(f"{image.components[0].name}, {image.pointer_size * 8}-bit"),
            "runs": [
                [self._optional_text(file), self._text(section), first, count]
                for component in image.components
                for file, section, first, count in section_runs(component, page_size)
            ],
            "residents": {
                page: [[self._text(name), count] for name, count in classes.most_common()]
                for page, classes in residents(image, boot, page_size).items()
            },
        }

    def _process(
        self, report: Report, boot: ProcessReport, key: str, may_search: bool = False
    ) -> Json:
        """Describe a process for the page's scripts.

        The pages and writes are of all spaces. Each total means what it does in a rule.
        """
        process = boot.runtime or boot
        owned_fields = wording.runtime_owned_fields(process)
        owned_classes = wording.runtime_owned_classes(process)
        owners: list[DirtyObject | DirtyMethod] = [*process.objects, *process.methods]
        return {
            "key": key,
            "name": printable(process.name),
            "pid": process.pid,
            "description": printable(wording.describe_process(process)),
            "image": process.image,
            "totals": boot.totals,
            "spaces": list(map(printable, space_summary(report, [boot]))) if boot.spaces else [],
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
        """List the candidates of the worst fields, and any that a verdict has looked up."""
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
