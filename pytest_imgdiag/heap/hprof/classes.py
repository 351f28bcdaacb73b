"""The classes of an HPROF dump, without the fields that the runtime makes up for it."""

import struct
from bisect import bisect_right
from functools import cached_property

from pytest_imgdiag.art.fields import ANY_REFERENCE, PRIMITIVE_SIZES, Field
from pytest_imgdiag.columns import Ints
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS, JAVA_LANG_STRING, java_name
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.heap.graph import CLASS_WORD, JavaClass
from pytest_imgdiag.heap.hprof.records import TYPE_DESCRIPTORS, ClassDump, RecordShapes

# Over all classes. A small dump could make each of many classes inherit very many.
MAX_FIELDS = 20_000_000

# Records can be of these classes without naming them, so a dump need not define them.
_IMPLIED_CLASSES = (
    *("java.lang.Object", JAVA_LANG_CLASS, JAVA_LANG_STRING),
    *(f"{java_name(element)}[]" for element in PRIMITIVE_SIZES),
)
_HEADER_FIELDS = ("superClass", "classLoader", "signers", "protectionDomain")
# ART lists the fields of the Class object among the static ones, and pads them to its true size.
_CLASS_FIELD = "$class$"
_ART_PADDING = ("$classOverhead", "$classOverhead2", "$staticOverhead")
_ART_NATIVE_ROOTS = "runtimeInternalObjects"


class HprofClasses:
    """A dump's ``classes``. Those that have a record at one of ``positions`` come first."""

    def __init__(self, shapes: RecordShapes, positions: Ints) -> None:
        self._shapes, self._file = shapes, shapes.file
        self._positions = self._first_records(positions)
        self.classes = list(self._positions)
        self._instance_fields = {klass: self._read_instance_fields(klass) for klass in self.classes}
        by_address = {klass.address: klass for klass in self.classes}
        for klass, position in self._positions.items():
            klass.superclass = by_address.get(self._file.id(position + shapes.superclass))
        self._check_field_count()
        # An array class need not have a record.
        unrecorded = [address for address in self._file.class_names if address not in by_address]
        self.classes += [klass for klass in map(self._named, unrecorded) if klass.element_type]
        self.indexes = {klass.name: index for index, klass in enumerate(self.classes)}
        for name in _IMPLIED_CLASSES:
            if self.indexes.setdefault(name, len(self.classes)) == len(self.classes):
                self.classes.append(JavaClass(name, 0))

    @cached_property
    def is_from_art(self) -> bool:
        """Told by the fields, since ``hprof-conv`` changes the version in the header."""
        return any(field.name == CLASS_WORD for field in self._fields_of("java.lang.Object"))

    @cached_property
    def has_inline_strings(self) -> bool:
        """Tell whether a String holds its own characters, as it does from Android 6.

        The dump then invents the ``value`` array.
        """
        names = [field.name for field in self._fields_of(JAVA_LANG_STRING)]
        return self.is_from_art and "offset" not in names

    def declared_fields(self, klass: JavaClass) -> list[Field]:
        statics = [field for field in self._read_statics(klass) if field.is_static]
        fields = self._instance_fields.get(klass, [])
        if self.is_from_art:
            is_string = klass.name == JAVA_LANG_STRING and self.has_inline_strings
            made_up = "value" if is_string else _ART_NATIVE_ROOTS
            fields = [field for field in fields if field.name != made_up]
        return [*statics[:: self._order], *fields[:: self._order]]

    def class_object_fields(self, klass: JavaClass) -> list[Field]:
        listed = [field for field in self._read_statics(klass) if not field.is_static]
        first, id_size = self._shapes.superclass, self._file.id_size
        return listed + [
            Field(JAVA_LANG_CLASS, name, ANY_REFERENCE, first + place * id_size)
            for place, name in enumerate(_HEADER_FIELDS)
            if all(field.name != name for field in listed)
        ]

    def recorded_size(self, klass: JavaClass) -> int:
        """The size of an instance as Android gives it."""
        position = self._positions.get(klass)
        return self._file.u32(position + self._shapes.instance_size) if position else 0

    def instance_bytes(self, klass: JavaClass, reference_size: int) -> int:
        """The size of all fields of an instance."""
        return sum(
            PRIMITIVE_SIZES.get(field.type, reference_size)
            for owner in klass.hierarchy()
            for field in self._instance_fields.get(owner, ())
        )

    def static_bytes(self, klass: JavaClass) -> int:
        """The size of all values that are listed as static."""
        dump = self._dump(klass)
        keys = self._file.u16(dump.statics) * (self._file.id_size + 1)
        return dump.fields - dump.statics - 2 - keys

    @cached_property
    def _order(self) -> int:
        """HotSpot lists fields backwards before JDK 21. String declares ``value`` first."""
        names = [field.name for field in self._fields_of(JAVA_LANG_STRING)]
        is_hotspot = not self._file.is_android and not self.is_from_art
        return -1 if is_hotspot and len(names) > 1 and names[-1] == "value" else 1

    def _first_records(self, positions: Ints) -> dict[JavaClass, int]:
        """Return the position of each class's first record.

        Parts of one dump share their classes, and another dump would record them again.
        """
        file, firsts = self._file, {}
        homes: dict[int, int] = {}
        object_parts = set()
        for position, address in zip(
            positions.tolist(), file.ids(positions + 1).tolist(), strict=True
        ):
            klass, part = self._named(address), bisect_right(file.parts, position)
            if address not in homes:
                homes[address], firsts[klass] = part, position
            # A collector may have moved every class between two dumps.
            if klass.name == "java.lang.Object":
                object_parts.add(part)
            if homes[address] != part or len(object_parts) > 1:
                raise file.several_dumps()
        return firsts

    def _check_field_count(self) -> None:
        owners = (owner for klass in self.classes for owner in klass.hierarchy())
        if sum(len(self._instance_fields[owner]) for owner in owners) > MAX_FIELDS:
            raise BadFileError(
                f"{self._file.name} is past the limit of {MAX_FIELDS:,} fields, "
                "counting those that each class inherits"
            )

    def _fields_of(self, name: str) -> list[Field]:
        return self._instance_fields.get(self.classes[self.indexes[name]], [])

    def _named(self, address: int) -> JavaClass:
        if address not in self._file.class_names:
            raise self._file.damaged(f"the class {address:#x} has no name")
        name = self._file.string(self._file.class_names[address])
        # The JDK writes internal names, in which a hidden class has "+" for the "/" of its own.
        name = java_name(name) if name.startswith("[") else name.replace("/", ".")
        return JavaClass(name.replace("+0x", "/0x"), address)

    def _dump(self, klass: JavaClass) -> ClassDump:
        dump = self._shapes.class_dump(self._positions[klass])
        assert dump is not None
        return dump

    def _read_instance_fields(self, klass: JavaClass) -> list[Field]:
        file, dump, fields = self._file, self._dump(klass), []
        listed = file.data[dump.fields + 2 : dump.end]
        for name, basic_type in struct.iter_unpack(f">{file.id_format}B", listed):
            if basic_type not in TYPE_DESCRIPTORS:
                raise file.damaged(f"a field of the class {klass.address:#x} has no known type")
            field_type = TYPE_DESCRIPTORS[basic_type]
            fields.append(Field(klass.name, file.string(name), field_type, klass.field_bytes))
            klass.field_bytes += PRIMITIVE_SIZES.get(field_type, file.id_size)
        return fields

    def _read_statics(self, klass: JavaClass) -> list[Field]:
        if klass not in self._positions:
            return []
        file, dump, fields = self._file, self._dump(klass), []
        position = dump.statics + 2
        while position < dump.fields:
            name = file.string(file.id(position))
            field_type = TYPE_DESCRIPTORS[file.data[position + file.id_size]]
            position += file.id_size + 1
            offset = position - self._positions[klass]
            position += PRIMITIVE_SIZES.get(field_type, file.id_size)
            # HotSpot's own entries are spelled like <resolved_references>.
            if name.startswith((_CLASS_FIELD, "<")):
                name = name.removeprefix(_CLASS_FIELD).strip("<>")
                fields.append(Field(JAVA_LANG_CLASS, name, field_type, offset))
            elif name not in _ART_PADDING:
                fields.append(Field(klass.name, name, field_type, offset, is_static=True))
        return fields
