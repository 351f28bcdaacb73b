"""The layout of ``java.lang.Class``, discovered from the fields that it declares."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pytest_imgdiag.art.address_space import AddressSpace
from pytest_imgdiag.art.fields import ANY_REFERENCE, field_size
from pytest_imgdiag.art.records import ACC_STATIC, FIELD_FLAGS, FIELD_OFFSET, FIELD_SIZE

# Class roots whose index has not changed since Android 6.
CLASS_ROOT_NAMES = (
    *("java.lang.Class", "java.lang.Object", "java.lang.Class[]", "java.lang.Object[]"),
    *("java.lang.String", "java.lang.DexCache", "java.lang.ref.Reference"),
    *("java.lang.reflect.Constructor", "java.lang.reflect.Field", "java.lang.reflect.Method"),
)

_ALWAYS = {
    **dict.fromkeys(("classLoader", "componentType", "dexCache", "ifTable"), ANY_REFERENCE),
    **dict.fromkeys(("name", "superClass", "vtable"), ANY_REFERENCE),
    **dict.fromkeys(("accessFlags", "classFlags", "classSize", "clinitThreadId"), "I"),
    **dict.fromkeys(("dexClassDefIndex", "dexTypeIndex", "objectSize", "primitiveType"), "I"),
    **dict.fromkeys(("numReferenceInstanceFields", "numReferenceStaticFields"), "I"),
    **dict.fromkeys(("referenceInstanceOffsets", "status"), "I"),
    "methods": "J",
}
# d62515891b1 put extData in the place of verifyError.
_SINCE_8 = {"extData": ANY_REFERENCE, "objectSizeAllocFastPath": "I"}
_SPLIT_FIELDS = {"iFields": "J", "sFields": "J"}
_METHOD_OFFSETS = {"copiedMethodsOffset": "S", "virtualMethodsOffset": "S"}
_ANDROID_7 = {"annotationType": ANY_REFERENCE, "verifyError": ANY_REFERENCE, "dexCacheStrings": "J"}

# ArtFields are in name order, so their number tells which is which without any dex.
_FIELD_TYPES_BY_COUNT = {
    len(types): dict(sorted(types.items()))
    for types in (
        _ALWAYS | _SINCE_8 | {"fields": "J"},  # 1b4f99626e0, Android 16 QPR2
        _ALWAYS | _SINCE_8 | _METHOD_OFFSETS | {"fields": "J"},  # 990cf07523a, Android 16
        _ALWAYS | _SINCE_8 | _METHOD_OFFSETS | _SPLIT_FIELDS,
        _ALWAYS | _ANDROID_7 | _METHOD_OFFSETS | _SPLIT_FIELDS,
    )
}
_MAX_FIXED_SIZE = 256
_MAX_FIELDS = 64


@dataclass(frozen=True)
class ClassLayout:
    """The offset of each Java field in a Class object, as in ``layout["objectSize"]``."""

    offsets: Mapping[str, int]
    types: Mapping[str, str]
    # Where the embedded tables or the static fields begin.
    fixed_size: int

    def __getitem__(self, name: str) -> int:
        return self.offsets[name]

    @property
    def field_arrays(self) -> tuple[int, ...]:
        """The offsets of the pointers to a class's ArtFields."""
        return tuple(
            self[name] for name in ("fields", "iFields", "sFields") if name in self.offsets
        )


def discover_class_layout(memory: AddressSpace, java_lang_class: int) -> ClassLayout | None:
    """Read the layout from the ArtFields of ``java.lang.Class``. ``None`` if it is unknown."""
    for slot in range(8, _MAX_FIXED_SIZE, 8):
        array = memory.word(java_lang_class + slot)
        count = memory.word(array)
        if memory.word(java_lang_class + slot + 4) or not 0 < count <= _MAX_FIELDS:
            continue
        fields = array + 4 + FIELD_SIZE * np.arange(count, dtype=np.int64)
        # From Android 17 QPR1, an entry may name no class.
        if set(memory.words(fields).tolist()) - {0} != {java_lang_class}:
            continue
        is_instance = memory.words(fields + FIELD_FLAGS) & ACC_STATIC == 0
        instance_fields = fields[is_instance & (memory.words(fields + FIELD_OFFSET) != 0)]
        if types := _FIELD_TYPES_BY_COUNT.get(len(instance_fields)):
            offsets = memory.words(instance_fields + FIELD_OFFSET).tolist()
            layout = _layout(dict(zip(types, offsets, strict=True)), types)
            if layout is not None and slot in layout.field_arrays:
                return layout
    return None


def _layout(offsets: dict[str, int], types: Mapping[str, str]) -> ClassLayout | None:
    # The right names make the fields tile the object with no gap.
    end = 8
    for name in sorted(offsets, key=offsets.__getitem__):
        if offsets[name] != end:
            return None
        end += field_size(types[name])
    return ClassLayout(offsets, types, end)
