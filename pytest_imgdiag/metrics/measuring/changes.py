"""Describes dirty objects and methods, with named and typed changes."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from pytest_imgdiag.art import lock_word
from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.art.loading.relocation import Relocation
from pytest_imgdiag.art.objects import LOCK_WORD
from pytest_imgdiag.art.records import ACCESS_FLAGS
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS, java_name
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, Holder, Value
from pytest_imgdiag.metrics.measuring.causes import CAUSES
from pytest_imgdiag.metrics.measuring.differences import ImageDifferences
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.measuring.native_pointers import NativePointers
from pytest_imgdiag.metrics.measuring.pages import WORD
from pytest_imgdiag.metrics.measuring.values import address_value, java_value
from pytest_imgdiag.text import quoted

_SET_BITS = [[bit for bit in range(WORD) if mask >> bit & 1] for mask in range(1 << WORD)]
_CAUSE_NAMES = [cause.value for cause in CAUSES]
_KEPT_VALUES = 4096
_TEXT_TYPES = ("B", "C")
_HIDDEN = "hidden"


# For a class whose status lies on a page that was not read.
UNKNOWN_STATUS = 1 << 32


class RawChange(NamedTuple):
    """A change as numbers."""

    # The field's file address, and a bit for each of its bytes that differs.
    address: int
    mask: int
    page: int
    cause: int
    before: int
    after: int
    runtime_owned: int
    zygote_moved: int
    # For a Class object only.
    class_status: int


class _Owner(NamedTuple):
    """What an object or a method is in every process."""

    class_name: str
    component: str
    size: int
    holder: Holder
    # An object's path, or a method's name.
    name: str | None
    represents: str | None = None


class _FieldFacts(NamedTuple):
    field: Field
    qualified_name: str
    type_name: str
    in_file: int


class ChangeDescriber:
    """What is the same in every process is looked up once."""

    def __init__(self, index: ImageIndex, *, against_zygote: bool) -> None:
        self._index = index
        self._image = index.image
        self._against_zygote = against_zygote
        self._place = "image" if index.has_files else "zygote"
        self._object_at = cache(self._find_object)
        self._method_at = cache(self._find_method)
        self._field_at = cache(self._find_field)
        # Siblings start from the same values, and often write the same ones.
        self._value = lru_cache(_KEPT_VALUES)(self._describe_value)
        members = self._image.method_layout.members.items()
        self._members = {offset: (name, size) for name, (offset, size) in members}

    def object(
        self, address: int, raw: Sequence[RawChange], differences: ImageDifferences
    ) -> DirtyObject:
        class_name, component, size, holder, path, represents = self._object_at(address)
        changes = [self._field_change(address, each, differences) for each in raw]
        return DirtyObject(
            class_name,
            differences.relocation.live_address(address),
            address - self._image.begin,
            component,
            size,
            path,
            changes,
            represents,
            None
            if represents is None or raw[0].class_status == UNKNOWN_STATUS
            else self._image.classes.status_name(raw[0].class_status),
            all(change.runtime_owned for change in changes),
            holder,
        )

    def method(
        self, address: int, raw: Sequence[RawChange], differences: ImageDifferences
    ) -> DirtyMethod:
        class_name, component, size, holder, name, _ = self._method_at(address)
        changes = [self._member_change(address, each, differences.pointers) for each in raw]
        live = differences.relocation.live_address(address)
        return DirtyMethod(name or "", class_name, live, component, size, changes, holder)

    def _find_object(self, address: int) -> _Owner:
        image = self._image
        class_name = image.classes.name(image.memory.word(address))
        return _Owner(
            class_name,
            self._index.component_name_at(address),
            image.objects.sizes.item(image.objects.row_at(address)),
            self._index.holders.of(address),
            self._index.paths.path(address),
            image.classes.name(address) if class_name == JAVA_LANG_CLASS else None,
        )

    def _find_method(self, address: int) -> _Owner:
        image, klass = self._image, self._image.memory.word(address)
        return _Owner(
            image.classes.name(klass),
            self._index.component_name_at(address),
            image.method_layout.size,
            self._index.holders.of(klass),
            image.classes.method_name(address),
        )

    def _find_field(self, address: int, offset: int) -> _FieldFacts:
        field = self._image.classes.field_at(address, offset)
        in_file = int.from_bytes(
            self._image.memory.read(address + field.offset, field.size), "little"
        )
        return _FieldFacts(field, field.qualified_name, java_name(field.type), in_file)

    def _field_change(self, owner: int, raw: RawChange, differences: ImageDifferences) -> Change:
        relocation = differences.relocation
        address, mask, page, cause, before, after, runtime_owned, zygote_moved, _ = raw
        offsets = [address - owner + bit for bit in _SET_BITS[mask]]
        field, name, type_name, in_file = self._field_at(owner, offsets[0])
        unrelocated = relocation.to_file(after) if in_file and field.is_reference else after
        has_file_value = self._index.has_files and unrelocated == in_file
        old, old_note = self._value(field, before, relocation)
        new, new_note = self._value(field, after, relocation)
        if field.is_reference:
            new_note = differences.heap_notes.get(after, new_note)
        return Change(
            field=name,
            type=type_name,
            before=old,
            after=new,
            cause=_CAUSE_NAMES[cause],
            offset=field.offset,
            differing_offsets=offsets,
            page=page,
            index=field.element,
            static=field.is_static,
            before_note=old_note,
            after_note=new_note,
            runtime_owned=bool(runtime_owned),
            zygote_moved=self._against_zygote and bool(zygote_moved or has_file_value),
        )

    def _describe_value(
        self, field: Field, value: int, relocation: Relocation
    ) -> tuple[Value, str | None]:
        # An app's data passes through the zygote's buffers, and may be a secret.
        if field.element is not None and field.type in _TEXT_TYPES and not self._index.has_files:
            return _HIDDEN, None
        shown = java_value(field.type, value.to_bytes(field.size, "little"))
        return shown, self._note(field, value, relocation)

    def _note(self, field: Field, value: int, relocation: Relocation) -> str | None:
        if field.offset == LOCK_WORD:
            return lock_word.describe(value)
        if field.is_reference:
            return self._describe_reference(value, relocation) if value else None
        is_status = field.declaring_class == JAVA_LANG_CLASS and field.name == "status"
        return self._image.classes.status_name(value) if is_status else None

    def _describe_reference(self, reference: int, relocation: Relocation) -> str:
        address = relocation.to_file(reference)
        if address is None:
            return "an object outside the image" if self._index.has_files else "a newer object"
        classes = self._image.classes
        class_name = classes.name(self._image.memory.word(address))
        if class_name == JAVA_LANG_CLASS:
            return f"class {classes.name(address)}"
        # What is in no image file may be a secret.
        if class_name == "java.lang.String" and self._index.has_files:
            return quoted(classes.string(address))
        path = self._index.paths.path(address)
        return f"{class_name} at {path}" if path else f"{class_name} in the {self._place}"

    def _member_change(self, method: int, raw: RawChange, pointers: NativePointers) -> Change:
        offset = raw.address - method
        name, size = self._members[offset]
        is_pointer = name in self._image.format.method_pointers

        def shown(value: int) -> Value:
            if is_pointer:
                return address_value(value)
            return f"{value:#x}" if name == ACCESS_FLAGS else value

        return Change(
            field=f"art::ArtMethod.{name}",
            type="pointer" if is_pointer else f"uint{8 * size}",
            before=shown(raw.before),
            after=shown(raw.after),
            cause=_CAUSE_NAMES[raw.cause],
            offset=offset,
            differing_offsets=[offset + bit for bit in _SET_BITS[raw.mask]],
            page=raw.page,
            before_note=pointers.describe(raw.before) if is_pointer else None,
            after_note=pointers.describe(raw.after) if is_pointer else None,
            runtime_owned=bool(raw.runtime_owned),
            zygote_moved=self._against_zygote and bool(raw.zygote_moved),
        )
