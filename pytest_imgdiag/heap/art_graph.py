"""The object graph of an image, or of a process: its images and any heap that was captured."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.address_space import Memory
from pytest_imgdiag.art.fields import UNNAMED, Field
from pytest_imgdiag.art.header import OBJECT_ALIGNMENT
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.relocation import Relocation
from pytest_imgdiag.art.objects import (
    ARRAY_DATA,
    REFERENCE_SIZE,
    WIDE_ARRAY_DATA,
    outermost,
    read_string,
)
from pytest_imgdiag.art.paths import classes_in_order
from pytest_imgdiag.art.references import reference_slots
from pytest_imgdiag.art.zygote_space import may_be_live, non_moving_begin
from pytest_imgdiag.columns import NO_INTS, Flags, Ints, distinct, rows_holding, rows_of
from pytest_imgdiag.heap.graph import (
    APP_IMAGE_SPACE,
    IMAGE_SPACE,
    NOT_AN_ARRAY,
    Graph,
    JavaClass,
)
from pytest_imgdiag.snapshot.heap import (
    LARGE_OBJECT,
    NON_MOVING,
    ZYGOTE,
    Area,
    CapturedHeap,
    HeapClass,
    ProcessMemory,
    captured_heap,
)
from pytest_imgdiag.snapshot.model import CapturedProcess
from pytest_imgdiag.text import counted, with_pid

_PLACEHOLDER = re.compile(rf"{UNNAMED}field(\d{{1,10}})")
_WORDS_PER_BLOCK = 1 << 20


class _HeapPart(NamedTuple):
    areas: Sequence[Area] = ()
    classes: Mapping[int, HeapClass] = {}
    addresses: Ints = NO_INTS
    sizes: Ints = NO_INTS


def image_graph(image: Image, name: str) -> Graph:
    """Return the object graph of an image, with the addresses that its files have."""
    images = [image.boot, image] if image.boot else [image]
    begins = [component.begin for each in images for component in each.components]
    places = [Relocation(images[0], begins[: len(images[0].components)])]
    places += [Relocation(image, begins)] if image.boot else []
    return ArtGraph(name, image.memory, places, _HeapPart())


def process_graph(process: CapturedProcess) -> Graph:
    """Return the object graph of a process, with the addresses that the process has."""
    name, heap = with_pid(process.name, process.pid), captured_heap(process)
    if heap is None:
        no_pages = np.empty((0, process.boot_image.table.page_size), np.uint8)
        memory, part = ProcessMemory(process, NO_INTS, no_pages), _HeapPart()
    else:
        memory = ProcessMemory(process, heap.pages, heap.content)
        part = _HeapPart(heap.areas, heap.classes, *walk_heap(memory, heap))
    graph = ArtGraph(name, memory, memory.relocations, part)
    if heap is None:
        graph.warnings.append(
            f"{name} was captured without its heap (--heap), so only its images are known"
        )
    elif lost := _lost_references(graph, memory):
        graph.warnings.append(
            f"{counted(lost, 'reference')} from the boot image of {name} to its heap found no "
            "object: the process was running; capture it with --pause"
        )
    return graph


def _lost_references(graph: Graph, memory: ProcessMemory) -> int:
    """Count the references from the image that lead to no object.

    Image objects are never garbage, so what they point to must exist.
    """
    boot = memory.relocations[0]
    if boot.image.missing_components:
        return 0
    values = memory.words(boot.to_live(reference_slots(boot.image).slots))
    return int((graph.rows_at(values[values != 0]) < 0).sum())


class ArtGraph(Graph):
    """ART's objects in address order. Positions are addresses; ``places[0]`` is boot.art."""

    is_big_endian = False
    reference_size = REFERENCE_SIZE

    def __init__(
        self, name: str, memory: Memory, places: Sequence[Relocation], heap: _HeapPart
    ) -> None:
        self.name = name
        self._memory, self._boot, self._heap = memory, places[0].image, heap
        self.warnings = [warning for place in places for warning in place.image.warnings]
        self.images = tuple(place.image.id for place in places)
        self._class_fields = self._boot.classes.instance_fields(
            self._boot.size_rules.java_lang_class
        )
        # Each class of an image, by its address here: its image and its address in the files.
        self._homes: dict[int, tuple[Image, int]] = {}
        for place in places:
            in_files = classes_in_order(place.image)
            homes = [(place.image, address) for address in in_files.tolist()]
            self._homes.update(zip(place.to_live(in_files).tolist(), homes, strict=True))
        self._index_objects(places)
        self._index_classes()
        self._index_arrays()
        self._index_spaces([*(area for place in places for area in _areas(place)), *heap.areas])

    def declared_fields(self, klass: JavaClass) -> list[Field]:
        fields: Sequence[Field] = ()
        if klass.address in self._homes:
            image, address = self._homes[klass.address]
            fields = image.classes.declared_fields(address)
        elif klass.address in self._heap.classes:
            fields = self._heap.classes[klass.address].fields
        # 990cf07523a, Android 16: static and instance fields share one array.
        statics_first = "fields" not in self._boot.layout.offsets
        return sorted(
            fields, key=lambda field: (statics_first and not field.is_static, _dex_order(field))
        )

    def class_object_fields(self, klass: JavaClass) -> Sequence[Field]:
        return self._class_fields

    def read(self, position: int, size: int) -> bytes:
        return self._memory.read(position, size)

    def read_references(self, positions: Ints) -> Ints:
        return self._memory.words(positions)

    def content(self, row: int, limit: int) -> bytes:
        return self.read(self.address(row), min(self.sizes.item(row), limit))

    def string(self, row: int) -> str:
        return read_string(self._memory, self.address(row), self._boot.format.compresses_strings)

    def _index_objects(self, places: Sequence[Relocation]) -> None:
        in_images = [place.to_live(place.image.objects.addresses) for place in places]
        addresses = np.concatenate([*in_images, self._heap.addresses])
        sizes = np.concatenate([*(place.image.objects.sizes for place in places), self._heap.sizes])
        order = np.argsort(addresses, kind="stable")
        self.addresses, self.sizes = addresses[order], sizes[order]

    def _index_classes(self) -> None:
        words = self._memory.words(self.addresses)
        # The class of an object can lie in a component that is missing.
        addresses = dict.fromkeys([*self._homes, *self._heap.classes, *distinct(words).tolist()])
        by_address = {address: self._new_class(address) for address in addresses}
        for address, klass in by_address.items():
            klass.superclass = by_address.get(
                self._memory.word(address + self._boot.layout["superClass"])
            )
        self.classes = list(by_address.values())
        column = np.array(list(addresses), np.int64)
        order = np.argsort(column)
        self.types = order[np.searchsorted(column[order], words)].astype(np.int32)

    def _new_class(self, address: int) -> JavaClass:
        if address in self._homes:
            image, file_address = self._homes[address]
            name = image.classes.name(file_address)
        elif address in self._heap.classes:
            name = self._heap.classes[address].name
        else:
            name = f"{UNNAMED}.class_at_{address:#x}"
        return JavaClass(name, address)

    def _index_arrays(self) -> None:
        # By object: the size of an element, or 0 for what is no array.
        elements = [klass.element_type for klass in self.classes]
        widths = np.array([self.size_of(each) if each else 0 for each in elements])[self.types]
        offsets = np.select([widths == 8, widths > 0], [WIDE_ARRAY_DATA, ARRAY_DATA], 0)
        self.bodies = self.addresses + offsets
        lengths = (self.sizes - offsets) // np.maximum(widths, 1)
        self.lengths = np.where(widths > 0, lengths, NOT_AN_ARRAY).astype(np.int32)

    def _index_spaces(self, areas: list[Area]) -> None:
        self.areas = sorted(areas, key=lambda area: area.begin)
        self.space_names = list(dict.fromkeys(area.space for area in areas))
        begins, ends = np.array([(area.begin, area.end) for area in self.areas], np.int64).T
        spaces = np.array([self.space_names.index(area.space) for area in self.areas], np.int64)
        self.spaces = spaces[rows_holding(begins, ends - begins, self.addresses)]


def _areas(place: Relocation) -> list[Area]:
    space = APP_IMAGE_SPACE if place.image.boot else IMAGE_SPACE
    areas = []
    for component in place.image.components:
        if component.file is not None:
            begin, end = component.section_range("Objects")
            shift = int(place.to_live(np.array([begin]))[0]) - begin
            first = begin + len(component.header.raw)
            areas.append(Area(space, component.name, first + shift, end + shift))
    return areas


def _dex_order(field: Field) -> tuple[int, bytes]:
    """A dex sorts fields by name, in UTF-16. A placeholder ends in the field's dex index."""
    index = _PLACEHOLDER.fullmatch(field.name)
    return int(index[1]) if index else -1, field.name.encode("utf-16-be", "surrogatepass")


def walk_heap(memory: ProcessMemory, heap: CapturedHeap) -> tuple[Ints, Ints]:
    """The address and size of each object, garbage that is not yet collected included.

    The allocators' own tables are native and differ by collector and release. So an object is told
    by its first word, which is the address of a class, and by fitting in among its neighbours.
    """
    addresses, sizes = _candidates(memory, heap)
    in_zygote_space = _is_in_zygote_space(memory, heap, addresses)
    is_live = ~in_zygote_space
    is_live[in_zygote_space] = may_be_live(memory.size_rules, addresses[in_zygote_space])
    addresses, sizes, in_zygote_space = addresses[is_live], sizes[is_live], in_zygote_space[is_live]
    # Amid the remains of dead objects a field can pass for an object that overlaps a live one.
    is_held = _is_pointed_to(memory, addresses)
    held_before = np.append(0, is_held.cumsum())
    ends = np.searchsorted(addresses, addresses + sizes)
    is_plausible = in_zygote_space | is_held | (held_before[ends] == held_before[1:])
    addresses, sizes = addresses[is_plausible], sizes[is_plausible]
    is_object = outermost(addresses, sizes)
    return addresses[is_object], sizes[is_object]


def _is_in_zygote_space(memory: ProcessMemory, heap: CapturedHeap, addresses: Ints) -> Flags:
    spans = [(area.begin, area.end) for area in heap.areas if area.space == ZYGOTE]
    if not spans and (begins := [area.begin for area in heap.areas if area.space == NON_MOVING]):
        # Without names, the zygote space passes for the start of the non-moving space.
        later = slice(int(heap.pages.searchsorted(begins[0])), None)
        end = non_moving_begin(heap.pages[later], heap.content[later], memory.boot.pointer_size)
        spans = [(begins[0], end or begins[0])]
    starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
    return rows_holding(starts, ends - starts, addresses) >= 0


def _candidates(memory: ProcessMemory, heap: CapturedHeap) -> tuple[Ints, Ints]:
    known = np.sort(np.append(memory.image_classes(), np.array(list(heap.classes), np.int64)))
    firsts = heap.content.view("<u4")[:, :: OBJECT_ALIGNMENT // 4]
    rows, columns = np.nonzero((firsts >= known[0]) & (firsts % OBJECT_ALIGNMENT == 0))
    classes = firsts[rows, columns].astype(np.int64)
    has_class = rows_of(known, classes) >= 0
    addresses = heap.pages[rows[has_class]] + columns[has_class] * OBJECT_ALIGNMENT
    classes = classes[has_class]
    sizes = memory.size_rules.sizes(addresses, classes)

    begins, ends = np.array([(a.begin, a.end) for a in heap.areas], np.int64).reshape(-1, 2).T
    areas = rows_holding(begins, ends - begins, addresses)
    is_large = np.array([area.space == LARGE_OBJECT for area in heap.areas] + [False])[areas]
    fits = (
        (sizes >= OBJECT_ALIGNMENT)
        & (addresses + sizes <= np.append(ends, 0)[areas])
        & ((classes != memory.size_rules.java_lang_class) | (rows_of(known, addresses) >= 0))
        & (~is_large | (addresses % memory.page_size == 0))
    )
    return addresses[fits], sizes[fits]


def _is_pointed_to(memory: ProcessMemory, addresses: Ints) -> Flags:
    """Whether any word of the images or the heap holds each address."""
    is_target = np.zeros(len(memory.all_words), bool)
    for first in range(0, len(memory.all_words), _WORDS_PER_BLOCK):
        words = memory.all_words[first : first + _WORDS_PER_BLOCK]
        pointers = words[(words != 0) & (words % OBJECT_ALIGNMENT == 0)].astype(np.int64)
        is_target[memory.word_indexes(pointers)] = True
    return is_target[memory.word_indexes(addresses)]
