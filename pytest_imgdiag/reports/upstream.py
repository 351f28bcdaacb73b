"""The text layout of AOSP's imgdiag, with correct numbers, for the scripts that read it.

Like upstream's, it has one part for each component, and gives entries their file addresses.
"""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.fields import EMBEDDED_TABLES
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.art.records import ACC_NATIVE, ACCESS_FLAGS, DATA, ENTRY_POINT
from pytest_imgdiag.columns import Ints
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS, class_object_key, descriptor
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.census import Census
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, Value, own_class
from pytest_imgdiag.metrics.names import ZYGOTE, Metric, Metrics
from pytest_imgdiag.metrics.process_report import ComponentReport, ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.packing.entries import upstream_line
from pytest_imgdiag.packing.grammar import Grammar, grammar_of
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.text import printable

Entry = TypeVar("Entry", DirtyObject, DirtyMethod)

_SAMPLES = 5


def render(request: RenderRequest) -> str:
    lines = [
        line
        for report in request.reports
        for process in [*report.processes, *request.zygotes_of(report)]
        for line in _process(report, process, request.dump_dirty_objects)
    ]
    return "".join(f"{printable(line)}\n" for line in lines)


def _process(report: Report, process: ProcessReport, dump_dirty_objects: bool) -> Iterator[str]:
    catalog = report.images[process.image].require_catalog()
    assert process.census, "what has a catalog was measured"
    image = catalog.image
    if grammar_of(image) is Grammar.PATHS:
        classes = image.objects.classes[catalog.paths.unreached_rows()]
        unreached = (classes != image.class_root("java.lang.String")).sum()
        yield f"Number of non-string objects not reached from classes: {unreached}"
    page_size = report.target.page_size
    for component in image.components:
        part = _Part(process, process.census, catalog.paths, component, page_size)
        yield from _heading(component, process)
        yield from _mapping(part)
        yield from _sections(component, process.components[component.name])
        yield from _object_lines(part, dump_dirty_objects)
        yield from _method_lines(part)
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


def _mapping(part: _Part) -> Iterator[str]:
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
        yield f"  {_number(part.totals[metric])} {words}"
    yield "  "


def _sections(component: Component, measured: ComponentReport) -> Iterator[str]:
    total = measured.totals["private_dirty_pages"]
    yield f"Image sections (total private dirty pages {_number(total)})"
    for name in component.header.format.sections:
        section = component.header.sections[name]
        # No page starts in a section that is empty, or that is not mapped with the others.
        pages = measured.sections[name]["private_dirty_pages"] if name in measured.sections else 0
        yield (
            f"Section{name} size={section.size} range={section.offset}-{section.end}"
            f" private dirty pages={_number(pages)}"
        )
    yield ""


@dataclass
class _Part:
    """One component of one process."""

    process: ProcessReport
    census: Census
    paths: ImagePaths
    component: Component
    page_size: int

    @property
    def image(self) -> Image:
        return self.paths.image

    @property
    def relocation(self) -> int:
        return self.process.image_begin - self.image.begin

    @property
    def totals(self) -> Metrics:
        return self.process.components[self.component.name].totals

    def own(self, entries: Iterable[Entry]) -> list[Entry]:
        found = [entry for entry in entries if entry.component == self.component.name]
        return sorted(found, key=lambda entry: entry.address)

    def file_address(self, entry: DirtyObject | DirtyMethod) -> int:
        return entry.address - self.relocation


def _number(value: Metric) -> str:
    """Format a number as a C++ stream does. An unmeasured one is a word, so that it is never 0."""
    if value is None:
        return "unknown"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _object_lines(part: _Part, dump_dirty_objects: bool) -> Iterator[str]:
    objects, totals = part.own(part.process.objects), part.totals
    class_objects = [dirty for dirty in objects if dirty.represents is not None]
    # Upstream's count after the heading is that of the Class objects.
    yield from _summary(
        part,
        objects,
        totals["false_dirty_objects"],
        totals["false_dirty_object_bytes"],
        len(class_objects),
    )
    for dirty in objects:
        yield from _object(part, dirty)
    for dirty in class_objects if dump_dirty_objects else ():
        if any(change.static for change in dirty.changes):
            yield f"Private dirty object: {descriptor(dirty.represents or '')}"
    yield from _dirty_classes(part, objects)
    yield from _unchanged_classes(part)


def _method_lines(part: _Part) -> Iterator[str]:
    methods, layout = part.own(part.process.methods), part.image.method_layout
    count = part.totals["false_dirty_methods"]
    size = None if count is None else count * layout.size
    yield from _summary(part, methods, count, size, len(methods))
    for method in methods:
        yield from _method(part, method)
    yield from _samples(part, methods)
    yield "      offset to field map:"
    for name, (offset, size) in layout.members.items():
        yield f"        {offset}-{offset + size - 1}: {_member(part.image, name)}"
    yield "      field contents:"
    yield from (_method_contents(part.image, part.file_address(method)) for method in methods)
    yield from ("", "  False-dirty ArtMethods", "      field contents:")
    for address in part.census.false_dirty_method_addresses() or ():
        if part.component.begin <= address < part.component.end:
            yield _method_contents(part.image, address)


def _summary(
    part: _Part, entries: Sequence[Entry], false_dirty: Metric, false_bytes: Metric, listed: int
) -> Iterator[str]:
    size, dirty_bytes = sum(entry.size for entry in entries), part.totals["dirty_bytes"]
    density = dirty_bytes and size / dirty_bytes
    yield f"{len(entries)} different entries, "
    yield f"  {size} different entry [bytes], "
    yield f"  {_number(false_dirty)} false dirty entries,"
    yield f"  {_number(false_bytes)} false dirty entry [bytes], "
    yield f"  {_number(density)} different entries-vs-total in a dirty page;"
    yield "  "
    is_private = part.process.against == ZYGOTE
    kind = "private dirty" if is_private else "unknown whether private or shared dirty"
    yield f"  Application dirty entries ({kind}): {listed}"


def _object(part: _Part, dirty: DirtyObject) -> Iterator[str]:
    address = part.file_address(dirty)
    kind = "Instance of" if dirty.represents is None else "Class"
    yield f"    {kind} {class_object_key(dirty.represents or dirty.class_name)} {address:#x}"
    yield f"    {upstream_line(part.paths, address)}"
    yield from _pages(part, dirty)
    fields: dict[str, list[Change]] = {"instance": [], "static": []}
    for change in dirty.changes:
        if change.index is not None:
            yield f"    Dirty array element {change.index}"
        elif change.field.endswith(EMBEDDED_TABLES):
            yield from (f"    No field for byte offset {at}" for at in change.differing_offsets)
        else:
            fields["static" if change.static else "instance"].append(change)
    for kind, changes in fields.items():
        if changes:
            yield f"    Dirty {kind} fields {len(changes)}"
        for change in changes:
            before, after = (_value(value, change.type) for value in (change.before, change.after))
            yield f"    {change.type} {change.field} original={before} remote={after}"
    yield ""


def _value(value: Value, java_type: str) -> str:
    if value is None:
        return "(nil)"
    if java_type == "char":
        return str(ord(str(value)))
    return str(int(value) if isinstance(value, bool) else value)


def _method(part: _Part, method: DirtyMethod) -> Iterator[str]:
    yield f"    ArtMethod {method.name}"
    yield from _pages(part, method)
    yield f"    Dirty members {len(method.changes)}"
    for change in method.changes:
        name = _member(part.image, change.field.rpartition(".")[2])
        before, after = (int(str(value or 0), 0) for value in (change.before, change.after))
        yield f"    {name} original={before:x} remote={after:x}"
    yield ""


def _member(image: Image, name: str) -> str:
    return f"ptr_sized_fields_.{name}" if name in image.format.method_pointers else name


def _method_contents(image: Image, address: int) -> str:
    def member(name: str) -> int:
        offset, size = image.method_layout.members[name]
        return int.from_bytes(image.memory.read(address + offset, size), "little")

    data, code = (hex(member(name)) if member(name) else "(nil)" for name in (DATA, ENTRY_POINT))
    return (
        f"        {address:#x}   entryPointFromJni: {data},"
        f"   entryPointFromQuickCompiledCode: {code},"
        f"   isNative? {'yes' if member(ACCESS_FLAGS) & ACC_NATIVE else 'no'},"
        f"   class_status (local): {_file_status(image, image.memory.word(address))}"
    )


def _file_status(image: Image, klass: int) -> str:
    return image.classes.status_name(image.memory.word(klass + image.layout["status"]))


def _pages(part: _Part, entry: DirtyObject | DirtyMethod) -> Iterator[str]:
    address = part.file_address(entry)
    first, last = address // part.page_size, (address + entry.size - 1) // part.page_size
    return (f"    page_idx={page}" for page in range(first, last + 1))


def _samples(part: _Part, entries: Sequence[Entry]) -> Iterator[str]:
    addresses = "".join(f"{part.file_address(entry):#x}, " for entry in entries[:_SAMPLES])
    yield f"      sample object addresses: {addresses}"
    counts = _differing_offsets(entries)
    pairs = "".join(f"+{offset}:{counts[offset]}, " for offset in _largest_first(counts))
    yield f"      dirty byte +offset:count list = {pairs}"


def _dirty_classes(part: _Part, objects: Sequence[DirtyObject]) -> Iterator[str]:
    yield from ("", "  Dirty object count by class:")
    by_class = grouped((dirty.class_name, dirty) for dirty in objects)
    for name in sorted(by_class, key=lambda name: (-len(by_class[name]), name)):
        group = by_class[name]
        size = sum(dirty.size for dirty in group)
        # Despite its label, upstream's figure is the share of the bytes that differ.
        share = _differing_offsets(group).total() / size
        yield _class_line(
            name, len(group), f"avg dirty bytes: {share:g}, avg object size: {size / len(group):g}"
        )
        if name == JAVA_LANG_CLASS:
            yield from _samples(part, group)
            yield "      field contents:"
            for dirty in group:
                address = part.file_address(dirty)
                yield (
                    f"        {address:#x}   class_status (remote): {dirty.status},"
                    f"   class_status (local): {_file_status(part.image, address)}"
                )


def _unchanged_classes(part: _Part) -> Iterator[str]:
    census, component = part.census, part.component
    bounds = part.image.objects.addresses.searchsorted([component.begin, component.end])
    rows = np.arange(*bounds)
    yield from ("", "  False-dirty object count by class:")
    if census.false_dirty_rows is not None:
        counts, sizes = _by_class(census, np.intersect1d(rows, census.false_dirty_rows))
        for name, count in counts.most_common():
            figures = f"avg object size: {sizes[name] / count:g}, total bytes: {sizes[name]}"
            yield _class_line(name, count, figures)
    yield from ("", "  Clean object count by class:")
    counts, _ = _by_class(census, np.setdiff1d(rows, census.dirty_rows))
    yield from (f"    {class_object_key(name)} ({count})" for name, count in counts.most_common())


def _by_class(census: Census, rows: Ints) -> tuple[Counter[str], Counter[str]]:
    counts, sizes = Counter[str](), Counter[str]()
    for key, (count, size) in census.population.tally(rows).items():
        counts[own_class(key)] += count
        sizes[own_class(key)] += size
    return counts, sizes


def _class_line(name: str, count: int, figures: str) -> str:
    return (
        f"    {class_object_key(name)} (objects: {count}, {figures},"
        f" class descriptor: '{descriptor(name)}')"
    )


def _differing_offsets(entries: Iterable[Entry]) -> Counter[int]:
    return Counter(
        offset
        for entry in entries
        for change in entry.changes
        for offset in change.differing_offsets
    )


def _largest_first(counts: Mapping[int, int]) -> list[int]:
    return sorted(counts, key=lambda offset: (counts[offset], offset), reverse=True)
