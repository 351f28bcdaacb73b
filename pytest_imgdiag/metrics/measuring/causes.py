"""Why a field of an object changed."""

from pytest_imgdiag.art import lock_word
from pytest_imgdiag.art.fields import ELEMENTS, EMBEDDED_TABLES, Field
from pytest_imgdiag.art.objects import LOCK_WORD
from pytest_imgdiag.metrics.names import JAVA_LANG_CLASS, Cause

# Fields of a Class object that verification and initialisation write.
_CLASS_INIT_FIELDS = ("status", "clinitThreadId", "objectSizeAllocFastPath", "accessFlags")

_BY_SECTION = {
    "ArtFields": Cause.ACCESS_FLAGS,
    "RuntimeMethods": Cause.METHOD_LINKING,
    "ImTables": Cause.METHOD_LINKING,
    "IMTConflictTables": Cause.METHOD_LINKING,
    "JniStubMethods": Cause.METHOD_LINKING,
    "DexCacheArrays": Cause.DEX_CACHE,
    "InternedStrings": Cause.INTERN_TABLE,
    "ClassTable": Cause.CLASS_TABLE,
}


def cause_in_object(field: Field, before: int, after: int, *, class_initialized: bool) -> Cause:
    """``class_initialized``: the object is a Class whose status changed too."""
    if field.offset == LOCK_WORD:
        return _cause_in_lock_word(before, after)
    if field.is_static:
        return Cause.CLASS_INIT if class_initialized else Cause.STATIC_WRITE
    if field.declaring_class == JAVA_LANG_CLASS and field.name in _CLASS_INIT_FIELDS:
        return Cause.CLASS_INIT
    if field.name == EMBEDDED_TABLES:
        return Cause.METHOD_LINKING
    if field.declaring_class == "java.lang.DexCache":
        return Cause.DEX_CACHE
    return Cause.ARRAY_WRITE if field.name == ELEMENTS else Cause.INSTANCE_WRITE


def cause_in_section(section: str) -> Cause:
    """The cause of a changed byte that lies in no object and no method of a class."""
    return _BY_SECTION.get(section, Cause.UNKNOWN)


def _cause_in_lock_word(before: int, after: int) -> Cause:
    if lock_word.without_gc_bits(before) == lock_word.without_gc_bits(after):
        return Cause.GC
    # Either side may have the hash: the zygote also takes hashes after a fork.
    has_hash = lock_word.is_hash(after) or (lock_word.is_hash(before) and lock_word.is_free(after))
    return Cause.IDENTITY_HASH if has_hash else Cause.LOCK
