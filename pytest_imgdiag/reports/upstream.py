"""The text layout of AOSP's imgdiag, with correct numbers, for the scripts that read it.

Like upstream's, it has one part for each component, and gives entries their file addresses.
"""

import posixpath
from collections.abc import Iterator

from pytest_imgdiag.art.component import Component
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.metrics.names import ZYGOTE
from pytest_imgdiag.metrics.report import ComponentReport, ProcessReport, Report
from pytest_imgdiag.packing.grammar import Grammar, grammar_of
from pytest_imgdiag.reports.request import Request
from pytest_imgdiag.reports.upstream_entries import Part, method_lines, number, object_lines
from pytest_imgdiag.text import printable


def render(request: Request) -> str:
    lines = [
        line
        for report in request.reports
        for process in [*report.processes, *request.zygotes_of(report)]
        for line in _process(report, process, request.dump_dirty_objects)
    ]
    return "".join(f"{printable(line)}\n" for line in lines)


def _process(report: Report, process: ProcessReport, dump_dirty_objects: bool) -> Iterator[str]:
    catalog = report.images[process.image].catalog
    if catalog is None or process.census is None:
        raise UsageError("--format upstream needs a process or a snapshot, not a JSON report")
    image = catalog.image
    if grammar_of(image) is Grammar.PATHS:
        classes = image.objects.classes[catalog.paths.unreached_rows()]
        unreached = (classes != image.class_root("java.lang.String")).sum()
        yield f"Number of non-string objects not reached from classes: {unreached}"
    page_size = report.target.page_size
    for component in image.components:
        part = Part(process, process.census, catalog.paths, component, page_size)
        yield from _heading(component, process)
        yield from _mapping(part)
        yield from _sections(component, process.components[component.name])
        yield from object_lines(part, dump_dirty_objects)
        yield from method_lines(part)
        yield from ("", "")


def _heading(component: Component, process: ProcessReport) -> Iterator[str]:
    # An image location lacks the folder of the instruction set.
    folder, name = posixpath.split(component.path)
    location = posixpath.join(posixpath.dirname(folder) if component.abi else folder, name)
    yield from (f"IMAGE LOCATION: {location}", "")
    yield from ("MAGIC: art", component.header.version, "")
    yield from (f"IMAGE BEGIN: {component.begin:#x}", "")
    yield from (f"IMAGE DIFF PID ({process.pid}): ", "")
    if process.against == ZYGOTE:
        yield f"ZYGOTE DIFF PID ({process.zygote_pid}): "
    else:
        yield from ("ZYGOTE DIFF PID: disabled", "")
    yield from (f"Observing boot image header at address {component.begin:#x}", "")


def _mapping(part: Part) -> Iterator[str]:
    begin = part.component.begin + part.relocation
    size = part.component.header.image_size
    yield f"Mapping at [{begin:#x}, {begin + size + -size % part.page_size:#x}) had:"
    for metric, words in (
        ("differing_bytes", "differing bytes,"),
        ("differing_int32s", "differing int32s,"),
        ("differing_pages", "differing pages,"),
        ("dirty_pages", "pages are dirty;"),
        ("false_dirty_pages", "pages are false dirty;"),
        ("private_pages", "pages are private;"),
        ("private_dirty_pages", "pages are Private_Dirty"),
    ):
        yield f"  {number(part.totals[metric])} {words}"
    yield "  "


def _sections(component: Component, measured: ComponentReport) -> Iterator[str]:
    total = measured.totals["private_dirty_pages"]
    yield f"Image sections (total private dirty pages {number(total)})"
    for name in component.header.format.sections:
        section = component.header.sections[name]
        # No page starts in a section that is empty, or that is not mapped with the others.
        pages = measured.sections[name]["private_dirty_pages"] if name in measured.sections else 0
        yield (
            f"Section{name} size={section.size} range={section.offset}-{section.end}"
            f" private dirty pages={number(pages)}"
        )
    yield ""
