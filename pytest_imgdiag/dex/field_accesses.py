"""Finds the instructions that store to given fields or fetch their object, with their lines."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import Column
from pytest_imgdiag.dex.class_data import ClassMembers, read_members
from pytest_imgdiag.dex.code_items import instructions_with_index
from pytest_imgdiag.dex.debug_info import LineTable
from pytest_imgdiag.dex.descriptors import java_name
from pytest_imgdiag.dex.dex_file import DexFile

_NO_INDEX = 0xFFFFFFFF
_SGET_OBJECT = 0x62
# By opcode: that, and iput and sput in their seven types each.
_IS_ACCESS = np.isin(np.arange(256), [_SGET_OBJECT, *range(0x59, 0x60), *range(0x67, 0x6E)])
_MAX_SUPERCLASSES = 100

# Given a class and a field's name, the class that declares the field, if that is known.
Resolver = Callable[[str, str], str | None]


class FieldAccess(NamedTuple):
    """A line of a method that stores to a field, or fetches the object in a static one."""

    method: str
    # None where the dex was stripped of them.
    source_file: str | None
    line: int | None
    # The jar, APK or vdex, and the dex in it.
    dex: str
    is_read: bool = False


def find_accesses(
    dex_files: Sequence[DexFile], fields: Collection[str], resolve_elsewhere: Resolver
) -> dict[str, list[FieldAccess]]:
    """The accesses to each of ``fields``, which are named through the class that declares them.

    Bytecode may name a field through a subclass. ``resolve_elsewhere`` answers for the classes
    that these dex files do not define.
    """
    wanted: dict[str, set[str]] = {}
    for field in fields:
        owner, _, name = field.rpartition(".")
        wanted.setdefault(name, set()).add(owner)
    codes = [_DexCode(dex) for dex in dex_files]
    found: dict[str, dict[FieldAccess, None]] = {}
    for code in codes:
        by_id = {
            field_id: f"{declarer}.{name}"
            for field_id, owner, name in code.field_ids_named(wanted)
            if (declarer := _declarer(codes, owner, name, wanted[name], resolve_elsewhere))
        }
        for field_id, access in code.accesses_to(by_id):
            found.setdefault(by_id[field_id], {})[access] = None
    return {field: list(accesses) for field, accesses in found.items()}


class _DexCode:
    """One dex. Its classes' members are slow to read, so they wait for a likely access."""

    def __init__(self, dex: DexFile) -> None:
        self._dex = dex
        self._names = dex.names
        self._class_defs = dex.table("class_defs")

    def field_ids_named(self, names: Collection[str]) -> Iterator[tuple[int, str, str]]:
        """Each with the class through which it is named, and its name."""
        indexes = [index for index in map(self._names.string_index, names) if index is not None]
        is_named = np.isin(self._dex.table("field_ids")["name_idx"], indexes)
        for field_id in np.flatnonzero(is_named).tolist():
            owner = self._class_name(self._names.field_classes[field_id])
            yield field_id, owner, self._names.field_name(field_id)

    def accesses_to(self, field_ids: Collection[int]) -> Iterator[tuple[int, FieldAccess]]:
        if not len(likely := self._likely_accesses(field_ids)):
            return
        members, data = self._members, self._dex.data
        starts = np.unique(members.code_offsets[members.code_offsets > 0])
        holders = starts.searchsorted(likely) - 1
        offsets, positions = starts[holders[holders >= 0]], set(likely.tolist())
        for row in np.flatnonzero(np.isin(members.code_offsets, offsets)).tolist():
            method_id, code_offset = members.method_ids.item(row), members.code_offsets.item(row)
            first, instructions = instructions_with_index(self._dex, code_offset)
            if not (accesses := sorted(positions.intersection(instructions))):
                continue
            lines = LineTable(self._dex, method_id, code_offset)
            class_def = self._class_defs[members.method_owners[row]]
            owner, file = self._class_name(class_def["class_idx"]), class_def["source_file_idx"]
            method = f"{owner}.{self._names.method_name(method_id)}"
            source_file = None if file == _NO_INDEX else self._names.string(int(file))
            for at in accesses:
                line = lines.line_at((at - first) // 2)
                field_id = int.from_bytes(data[at + 2 : at + 4], "little")
                is_read = data[at] == _SGET_OBJECT
                yield field_id, FieldAccess(method, source_file, line, self._dex.source, is_read)

    def superclass(self, class_name: str) -> str | None:
        index = self._class_defs["superclass_idx"][self.defined[class_name]]
        return None if index == _NO_INDEX else self._class_name(index)

    def declares(self, class_name: str, field_name: str) -> bool:
        own = self._members.field_ids[self._members.field_owners == self.defined[class_name]]
        return field_name in map(self._names.field_name, own.tolist())

    @cached_property
    def defined(self) -> Mapping[str, int]:
        """The index of each class's definition."""
        types = self._names.class_def_types.tolist()
        return {self._class_name(index): row for row, index in enumerate(types)}

    @cached_property
    def _members(self) -> ClassMembers:
        return read_members(self._dex)

    def _class_name(self, type_index: int) -> str:
        return java_name(self._names.type_descriptor(int(type_index)))

    def _likely_accesses(self, field_ids: Collection[int]) -> Column:
        """Return the offsets at which the code seems to access one of these fields.

        Some of them are data, or lie within another instruction.
        """
        data = self._dex.data
        units = np.frombuffer(data, "<u2", len(data) // 2 if field_ids else 0)
        is_wanted = np.zeros(1 << 16, bool)
        is_wanted[[index for index in field_ids if index < len(is_wanted)]] = True
        rows = np.flatnonzero(is_wanted[units[1:]])
        positions: Column = 2 * rows[_IS_ACCESS[units[rows] & 0xFF]]
        return positions


def _declarer(
    codes: Sequence[_DexCode], owner: str, name: str, wanted: set[str], elsewhere: Resolver
) -> str | None:
    """Which of the ``wanted`` classes, if any, declares the field that ``owner.name`` means."""
    passed: list[tuple[_DexCode, str]] = []
    klass: str | None = owner
    while klass is not None and klass not in wanted and len(passed) < _MAX_SUPERCLASSES:
        code = next((code for code in codes if klass in code.defined), None)
        if code is None:
            klass = elsewhere(klass, name)
            break
        passed.append((code, klass))
        klass = code.superclass(klass)
    if klass not in wanted or any(code.declares(nearer, name) for code, nearer in passed):
        return None
    return klass
