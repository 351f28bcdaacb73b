"""Turns differing bytes into dirty objects and methods with named, typed changes."""

from bisect import bisect_left
from collections import Counter

from pytest_imgdiag.art import lock_word
from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.art.objects import LOCK_WORD
from pytest_imgdiag.art.records import ACCESS_FLAGS
from pytest_imgdiag.columns import Ints, run_starts
from pytest_imgdiag.dex.descriptors import java_name
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, TableChange, Value
from pytest_imgdiag.metrics.measuring.causes import cause_in_object, cause_in_section
from pytest_imgdiag.metrics.measuring.method_causes import CAUSES, MemberChanges
from pytest_imgdiag.metrics.measuring.native_pointers import NativePointers
from pytest_imgdiag.metrics.measuring.pages import PageDiff
from pytest_imgdiag.metrics.measuring.values import address_value, java_value
from pytest_imgdiag.metrics.names import JAVA_LANG_CLASS
from pytest_imgdiag.text import quoted


class ChangeReader:
    """Makes changes of differing bytes, which it takes as sorted file addresses."""

    def __init__(
        self, comparison: PageDiff, pointers: NativePointers, *, against_zygote: bool
    ) -> None:
        self._comparison = comparison
        self._index = comparison.index
        self._image = comparison.index.image
        self._pointers = pointers
        self._against_zygote = against_zygote
        self._before, self._after = comparison.before.data, comparison.after.data

    def objects(self, differing: Ints, rows: Ints) -> list[DirtyObject]:
        """``rows`` has the object of each byte."""
        objects, firsts = self._image.objects, run_starts(rows)
        offsets = (differing - objects.addresses[rows]).tolist()
        positions = self._comparison.positions(differing).tolist()
        pages = self._index.table.pages_at(differing).tolist()
        addresses = objects.addresses[rows[firsts]]
        bounds = [*firsts.tolist(), len(rows)]
        found = [
            self._object(address, live, size, section, offsets[a:b], positions[a:b], pages[a:b])
            for address, live, size, section, a, b in zip(
                addresses.tolist(),
                self._comparison.relocation.to_live(addresses).tolist(),
                objects.sizes[rows[firsts]].tolist(),
                self._index.sections_at(addresses).tolist(),
                bounds,
                bounds[1:],
                strict=False,
            )
        ]
        classes = [row for row, dirty in enumerate(found) if dirty.represents is not None]
        statuses = self._comparison.words_now(addresses[classes] + self._image.layout["status"])
        for row, status in zip(classes, statuses.tolist(), strict=True):
            found[row].status = self._image.classes.status_name(status)
        return found

    def methods(self, differing: Ints, rows: Ints, members: MemberChanges) -> list[DirtyMethod]:
        """``rows`` has the row in ``members`` of each byte."""
        image, firsts = self._image, run_starts(rows)
        addresses = image.methods[members.method_rows[rows]]
        offsets = (differing - addresses).tolist()
        bounds = [*firsts.tolist(), len(rows)]
        found: dict[int, DirtyMethod] = {}
        for address, live, section, page, row, first, stop in zip(
            addresses[firsts].tolist(),
            self._comparison.relocation.to_live(addresses[firsts]).tolist(),
            self._index.sections_at(differing[firsts]).tolist(),
            self._index.table.pages_at(differing[firsts]).tolist(),
            rows[firsts].tolist(),
            bounds,
            bounds[1:],
            strict=False,
        ):
            if address not in found:
                found[address] = DirtyMethod(
                    image.classes.method_name(address),
                    image.classes.name(image.memory.word(address)),
                    live,
                    self._index.section_components[section],
                    image.method_layout.size,
                    [],
                    self._index.holders.of(image.memory.word(address)),
                )
            change = self._member_change(members, row, offsets[first:stop], page, live - address)
            found[address].changes.append(change)
        return list(found.values())

    def tables(self, differing: Ints) -> list[TableChange]:
        index = self._index
        places = zip(
            index.table.pages_at(differing).tolist(),
            index.sections_at(differing).tolist(),
            strict=True,
        )
        return [
            TableChange(
                name := index.section_names[section], cause_in_section(name).value, page, count
            )
            for (page, section), count in Counter(places).items()
        ]

    def _object(
        self,
        address: int,
        live: int,
        size: int,
        section: int,
        offsets: list[int],
        positions: list[int],
        pages: list[int],
    ) -> DirtyObject:
        image = self._image
        class_name = image.classes.name(image.memory.word(address))
        is_class = class_name == JAVA_LANG_CLASS
        status = image.layout["status"]
        initialized = is_class and any(status <= offset < status + 4 for offset in offsets)
        changes, first = [], 0
        while first < len(offsets):
            field = image.classes.field_at(address, offsets[first])
            stop = bisect_left(offsets, field.offset + field.size, first + 1)
            position = positions[first] - (offsets[first] - field.offset)
            change = self._field_change(address, field, position, initialized)
            change.differing_offsets, change.page = offsets[first:stop], pages[first]
            changes.append(change)
            first = stop
        return DirtyObject(
            class_name,
            live,
            address - image.begin,
            self._index.section_components[section],
            size,
            self._index.paths.path(address),
            changes,
            represents=image.classes.name(address) if is_class else None,
            runtime_owned=all(change.runtime_owned for change in changes),
            holder=self._index.holders.of(address),
        )

    def _field_change(self, address: int, field: Field, position: int, initialized: bool) -> Change:
        span = slice(position, position + field.size)
        old, new = bytes(self._before[span]), bytes(self._after[span])
        before, after = int.from_bytes(old, "little"), int.from_bytes(new, "little")
        in_file = int.from_bytes(
            self._image.memory.read(address + field.offset, field.size), "little"
        )
        if field.is_reference and in_file:
            has_file_value = self._comparison.relocation.to_file(after) == in_file
        else:
            has_file_value = after == in_file
        # ART locks its own objects, but only other code asks for their identity hash.
        is_hashed = field.offset == LOCK_WORD and lock_word.differ_by_hash(before, after)
        return Change(
            field=field.qualified_name,
            type=java_name(field.type),
            before=java_value(field.type, old),
            after=java_value(field.type, new),
            cause=cause_in_object(field, before, after, class_initialized=initialized).value,
            offset=field.offset,
            differing_offsets=[],
            page=0,
            index=field.element,
            static=field.is_static,
            before_note=self._note(field, before),
            after_note=self._note(field, after),
            runtime_owned=not is_hashed and self._index.runtime_owned.owns(address, field.name),
            zygote_moved=self._against_zygote and has_file_value,
        )

    def _note(self, field: Field, value: int) -> str | None:
        if field.offset == LOCK_WORD:
            return lock_word.describe(value)
        if field.is_reference:
            return self._describe_reference(value) if value else None
        is_status = field.declaring_class == JAVA_LANG_CLASS and field.name == "status"
        return self._image.classes.status_name(value) if is_status else None

    def _describe_reference(self, reference: int) -> str:
        address = self._comparison.relocation.to_file(reference)
        if address is None:
            return "an object outside the image"
        classes = self._image.classes
        class_name = classes.name(self._image.memory.word(address))
        if class_name == JAVA_LANG_CLASS:
            return f"class {classes.name(address)}"
        if class_name == "java.lang.String":
            return quoted(classes.string(address))
        path = self._index.paths.path(address)
        return f"{class_name} at {path}" if path else f"{class_name} in the image"

    def _member_change(
        self, members: MemberChanges, row: int, offsets: list[int], page: int, delta: int
    ) -> Change:
        image = self._image
        name, (offset, size) = list(image.method_layout.members.items())[members.members[row]]
        before, after = int(members.before[row]) % 2**64, int(members.after[row]) % 2**64
        in_file = int.from_bytes(image.memory.read(int(members.addresses[row]), size), "little")
        is_pointer = name in image.format.method_pointers

        def shown(value: int) -> Value:
            return (
                address_value(value)
                if is_pointer
                else f"{value:#x}"
                if name == ACCESS_FLAGS
                else value
            )

        return Change(
            field=f"art::ArtMethod.{name}",
            type="pointer" if is_pointer else f"uint{8 * size}",
            before=shown(before),
            after=shown(after),
            cause=CAUSES[members.causes[row]].value,
            offset=offset,
            differing_offsets=offsets,
            page=page,
            before_note=self._pointers.describe(before) if is_pointer else None,
            after_note=self._pointers.describe(after) if is_pointer else None,
            zygote_moved=self._against_zygote
            and after == in_file + delta * (is_pointer and in_file != 0),
        )
