"""Paths from a class to the objects of an image. Unlike addresses, they survive a rebuild."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.class_lookup import find_class
from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.objects import ARRAY_DATA, ARRAY_LENGTH, REFERENCE_SIZE
from pytest_imgdiag.art.path_grammar import PathStep, parse_steps, start_lengths
from pytest_imgdiag.art.references import reference_slots
from pytest_imgdiag.columns import Ints
from pytest_imgdiag.graph_search import ROOT, UNREACHED, first_edges
from pytest_imgdiag.grouping import grouped


class Step(NamedTuple):
    """One step of a path, from the object at ``holder`` through ``field`` to ``target``."""

    holder: int
    field: Field
    target: int


class PathEdges(NamedTuple):
    """References, by the address of their slot. The holders and targets are rows of objects."""

    holders: Ints
    slots: Ints
    targets: Ints


class _Tree(NamedTuple):
    arrivals: Ints
    edge_holders: Ints
    edge_slots: Ints


class ImagePaths:
    """The paths to an image's objects, by the addresses and references of its files."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self._paths: dict[int, str | None] = {}
        # Each start of a path is tried as a class, and paths have their packages in common.
        self._class_named = cache(partial(find_class, image))

    def path(self, address: int) -> str | None:
        """The shortest path to an object, or ``None`` if no class reaches it."""
        if address not in self._paths:
            steps = self.steps(address)
            if steps is None:
                self._paths[address] = None
            else:
                root = self.image.classes.name(steps[0].holder if steps else address)
                self._paths[address] = root + "".join(str(self._spell(step)) for step in steps)
        return self._paths[address]

    def steps(self, address: int) -> list[Step] | None:
        """Return the steps of an object's shortest path. The path of a Class object has none."""
        objects = self.image.objects
        if self.image.memory.word(address) == self.image.size_rules.java_lang_class:
            return []
        row = objects.row_at(address)
        if row < 0 or self._tree.arrivals[row] == UNREACHED:
            return None
        steps = []
        while (edge := self._tree.arrivals[row]) != ROOT:
            row = self._tree.edge_holders[edge]
            holder = int(objects.addresses[row])
            field = self.image.classes.field_at(holder, int(self._tree.edge_slots[edge]) - holder)
            steps.append(Step(holder, field, address))
            address = holder
        return steps[::-1]

    def objects_on(self, address: int) -> list[int]:
        """Return the objects that a shortest path passes after its class, ending with its own."""
        tree, objects = self._tree, self.image.objects
        found, row = [], objects.row_at(address)
        while row >= 0 and (edge := tree.arrivals.item(row)) >= 0:
            found.append(objects.addresses.item(row))
            row = tree.edge_holders.item(edge)
        return found[::-1]

    def paths_from(self, classes: Iterable[int]) -> list[str]:
        """The shortest paths that start at these Class objects, breadth first and in bulk."""
        image, tree = self.image, self._tree
        rows = np.flatnonzero((tree.arrivals != ROOT) & (tree.arrivals != UNREACHED))
        rows = rows[tree.arrivals[rows].argsort()]
        edges = tree.arrivals[rows]
        holders = image.objects.addresses[tree.edge_holders[edges]]
        offsets, kinds = tree.edge_slots[edges] - holders, image.memory.words(holders)
        # A step is spelled alike in all instances of a class, but a static field is its class's.
        is_static = (kinds == image.size_rules.java_lang_class) & (
            offsets >= image.layout.fixed_size
        )
        shapes = np.where(is_static, holders + 1, kinds) << 32 | offsets
        spelled: dict[int, str] = {}
        columns = (offsets, shapes, image.objects.addresses[rows])
        steps = grouped(
            zip(holders.tolist(), zip(*(c.tolist() for c in columns), strict=True), strict=True)
        )
        queue = [(klass, image.classes.name(klass)) for klass in classes]
        for holder, path in queue:
            for offset, shape, target in steps.get(holder, ()):
                if shape not in spelled:
                    field = image.classes.field_at(holder, offset)
                    spelled[shape] = str(self._spell(Step(holder, field, target)))
                queue.append((target, path + spelled[shape]))
        return [path for _, path in queue]

    def start(self, address: int) -> tuple[int, int]:
        """``starts`` for one object."""
        if self.image.memory.word(address) == self.image.size_rules.java_lang_class:
            return address, address
        tree, row, slot = self._tree, self.image.objects.row_at(address), 0
        while row >= 0 and (edge := tree.arrivals.item(row)) >= 0:
            row, slot = tree.edge_holders.item(edge), tree.edge_slots.item(edge)
        return (self.image.objects.addresses.item(row), slot) if slot else (0, 0)

    def starts(self, addresses: Ints) -> tuple[Ints, Ints]:
        """The Class object that each object's path starts at, or 0, and its slot that leads on."""
        objects = self.image.objects
        is_class = self.image.memory.words(addresses) == self.image.size_rules.java_lang_class
        classes = np.where(is_class, addresses, 0)
        slots, open_ = classes.copy(), np.flatnonzero(~is_class)
        rows = objects.rows_at(addresses[open_])
        open_, rows = open_[rows >= 0], rows[rows >= 0]
        while len(open_):
            edges = self._tree.arrivals[rows]
            open_, edges = open_[edges >= 0], edges[edges >= 0]
            rows = self._tree.edge_holders[edges]
            classes[open_], slots[open_] = objects.addresses[rows], self._tree.edge_slots[edges]
        return classes, slots

    def unreached_rows(self) -> Ints:
        """The objects that no class reaches."""
        return np.flatnonzero(self._tree.arrivals == UNREACHED)

    def slots_of(self, address: int) -> list[int]:
        """Return the addresses at which an object holds references to objects of the image."""
        tree, row = self._tree, self.image.objects.row_at(address)
        first, stop = tree.edge_holders.searchsorted([row, row + 1])
        slots: list[int] = tree.edge_slots[first:stop].tolist()
        return slots

    def resolve(self, path: str) -> int | None:
        """The object at a path, shortest or not, or ``None`` if the image has nothing there."""
        return self._resolve(path, self._class_named)

    def resolve_all(self, paths: Iterable[str]) -> dict[str, int]:
        """The objects at those paths that lead to one. For many, naming every class is quicker."""
        found = ((path, self._resolve(path, self.image.classes.by_name.get)) for path in paths)
        return {path: address for path, address in found if address is not None}

    def _resolve(self, path: str, class_named: Callable[[str], int | None]) -> int | None:
        for end in start_lengths(path):
            klass = class_named(path[:end])
            if klass is not None and (found := self._follow(klass, parse_steps(path, end))):
                return found
        return None

    def shortest_edges(self) -> PathEdges:
        """Return the last reference on the path of each object that has one."""
        targets = np.flatnonzero(self._tree.arrivals >= 0)
        edges = self._tree.arrivals[targets]
        return PathEdges(self._tree.edge_holders[edges], self._tree.edge_slots[edges], targets)

    def _edges(self) -> PathEdges:
        image = self.image
        holders, slots, _ = reference_slots(image)
        values = image.memory.words(slots)
        filled = np.flatnonzero(values)
        targets = image.objects.rows_at(values[filled])
        edges = filled[targets >= 0]
        return PathEdges(holders[edges], slots[edges], targets[targets >= 0])

    @cached_property
    def _tree(self) -> _Tree:
        image = self.image
        holders, slots, targets = self._edges()
        starts = np.concatenate(([0], np.bincount(holders, minlength=len(image.objects)).cumsum()))
        roots = image.objects.rows_at(classes_in_order(image))
        return _Tree(first_edges(starts, targets, roots), holders, slots)

    def _spell(self, step: Step) -> PathStep:
        field = step.field
        if field.element is not None:
            return PathStep(index_in_array=field.element)
        if field.is_static:
            return PathStep(field.name)
        klass = self.image.memory.word(step.holder)
        if klass == self.image.size_rules.java_lang_class:
            return PathStep(field.name, of_class=True)
        hiding = [other for other in self._named(klass, field.name) if other.offset > field.offset]
        return PathStep(field.name, hidden=len(hiding))

    def _named(self, klass: int, name: str) -> list[Field]:
        """The instance fields of this name, from the subclass's up."""
        fields = self.image.classes.instance_fields(klass)
        return [field for field in reversed(fields) if field.name == name]

    def _follow(self, address: int, steps: Iterable[PathStep | None]) -> int:
        for step in steps:
            offset = self._offset(address, step) if address and step else None
            if offset is None:
                return 0
            address = self.image.memory.word(address + offset)
        return address

    def _offset(self, address: int, step: PathStep) -> int | None:
        classes, klass = self.image.classes, self.image.memory.word(address)
        if (index := step.index_in_array) is not None:
            length = self.image.memory.word(address + ARRAY_LENGTH)
            if not classes.element_class(klass) or index >= length:
                return None
            fields = [classes.field_at(address, ARRAY_DATA + REFERENCE_SIZE * index)]
        elif klass == self.image.size_rules.java_lang_class and not step.of_class:
            fields = [field for field in classes.static_fields(address) if field.name == step.name]
        else:
            fields = self._named(klass, step.name)[step.hidden :]
        return fields[0].offset if fields and fields[0].is_reference else None


def classes_in_order(image: Image) -> Ints:
    """The Class objects by dex and then by name, so that ties do not depend on addresses."""
    classes = image.class_addresses
    dex_caches = image.memory.words(classes + image.layout["dexCache"])
    # Arrays and primitive types have no dex and come last.
    dex_order = np.full(len(classes), len(image.dex_caches))
    in_order = sorted(
        image.dex_caches, key=lambda c: (not c.is_in_image, c.component.begin, c.location)
    )
    for position, each in enumerate(in_order):
        dex_order[dex_caches == each.address] = position
    # A dex sorts its types by name.
    type_indexes = image.memory.words(classes + image.layout["dexTypeIndex"])
    return classes[np.lexsort((type_indexes, dex_order))]
