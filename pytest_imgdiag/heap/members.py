"""The fields of any object, with their JVMTI indexes and their spelling in a path."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.art.path_grammar import PathStep
from pytest_imgdiag.art.records import ACC_INTERFACE
from pytest_imgdiag.columns import expand
from pytest_imgdiag.heap.graph import CLASS_WORD, Graph, JavaClass


class Member(NamedTuple):
    """A field at its offset in one kind of object."""

    field: Field
    step: PathStep
    # JVMTI does not report, and so does not number, the fields of a Class object itself.
    jvmti_index: int | None


def is_slot(field: Field) -> bool:
    """Whether it holds a reference, other than to the object's own class."""
    return field.is_reference and field.name != CLASS_WORD


class Members:
    """The members of a graph's objects. Each table is keyed by offset, in JVMTI's order."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.of_instance = cache(self._of_instance)
        self.of_class_object = cache(self._of_class_object)
        self.interfaces = cache(self._interfaces)
        self._declared = cache(graph.declared_fields)
        self._own_fields = cache(self._read_own_fields)

    def of(self, row: int) -> dict[int, Member]:
        klass = self._graph.represented.get(row)
        return self.of_class_object(klass) if klass else self.of_instance(self._graph.class_of(row))

    def class_object_fields(self, klass: JavaClass) -> list[Field]:
        """The fields of ``of_class_object``, without the work of numbering them."""
        statics = [field for field in self._declared(klass) if field.is_static]
        return [*statics, *self._own_fields(klass).values()]

    def class_reference(self, klass: JavaClass, name: str) -> int:
        """The row that a field of the Class object, such as ``classLoader``, points to, or -1."""
        row, field = self._graph.class_rows.get(klass), self._own_fields(klass).get(name)
        if row is None or field is None or not field.is_reference:
            return -1
        return self._graph.reference_at(row, field.offset)

    def direct_interfaces(self, klass: JavaClass) -> list[JavaClass]:
        """The interfaces that neither the superclass nor another interface brings along."""
        interfaces = self.interfaces(klass)
        parents = [*interfaces, *([klass.superclass] if klass.superclass else [])]
        inherited = {other for parent in parents for other in self.interfaces(parent)}
        return [interface for interface in interfaces if interface not in inherited]

    def _read_own_fields(self, klass: JavaClass) -> dict[str, Field]:
        return {field.name: field for field in self._graph.class_object_fields(klass)}

    def _interfaces(self, klass: JavaClass) -> list[JavaClass]:
        """Return a class's interfaces. ART's ifTable pairs each with an array of methods."""
        graph, table = self._graph, self.class_reference(klass, "ifTable")
        if table < 0 or not graph.class_of(table).holds_references:
            return []
        pairs = graph.stored_lengths(np.array([table])) // 2
        slots = expand(graph.bodies[table : table + 1], pairs, 2 * graph.reference_size)
        rows = graph.rows_at(graph.read_references(slots)).tolist()
        return [graph.represented[row] for row in rows if row in graph.represented]

    def _is_interface(self, klass: JavaClass) -> bool:
        row, flags = self._graph.class_rows.get(klass), self._own_fields(klass).get("accessFlags")
        if row is None or flags is None:
            return False
        raw = self._graph.value_bytes(row, flags.offset, "I")
        return bool(int.from_bytes(raw, "little") & ACC_INTERFACE)

    def _first_index(self, klass: JavaClass) -> int:
        return sum(len(self._declared(interface)) for interface in self.interfaces(klass))

    def _of_instance(self, klass: JavaClass) -> dict[int, Member]:
        owners = klass.hierarchy()
        index = self._first_index(klass) + sum(len(self._declared(owner)) for owner in owners)
        members, shift, below = [], 0, Counter[str]()
        for owner in owners:
            for field in reversed(self._declared(owner)):
                index -= 1
                if not field.is_static:
                    step = PathStep(field.name, hidden=below[field.name])
                    members.append(Member(field._replace(offset=field.offset + shift), step, index))
                    below[field.name] += 1
            shift += owner.field_bytes
        return {member.field.offset: member for member in reversed(members)}

    def _of_class_object(self, klass: JavaClass) -> dict[int, Member]:
        # ART makes Object the superclass of an interface, but does not count its fields there.
        parents = [] if self._is_interface(klass) else klass.hierarchy()[1:]
        first = self._first_index(klass) + sum(len(self._declared(parent)) for parent in parents)
        members = [
            Member(field, PathStep(field.name), index)
            for index, field in enumerate(self._declared(klass), first)
            if field.is_static
        ]
        members += [
            Member(field, PathStep(name, of_class=True), None)
            for name, field in self._own_fields(klass).items()
        ]
        return {member.field.offset: member for member in members}
