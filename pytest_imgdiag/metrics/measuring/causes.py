"""Why a field of an object changed."""

import numpy as np

from pytest_imgdiag.art import lock_word
from pytest_imgdiag.art.fields import ELEMENTS, EMBEDDED_TABLES, Field
from pytest_imgdiag.columns import Ints
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS
from pytest_imgdiag.metrics.names import Cause

# A column holds a cause as an index into this.
CAUSES = tuple(Cause)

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


def cause_in_field(field: Field) -> Cause:
    """Return the cause of a change in a field.

    Callers handle lock words, and the static fields of a class whose status changed too.
    """
    if field.is_static:
        return Cause.STATIC_WRITE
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


def causes_in_lock_words(before: Ints, after: Ints) -> Ints:
    is_gc = lock_word.is_free(before ^ after)
    # Either side may have the hash: the zygote also takes hashes after a fork.
    has_hash = lock_word.is_hash(after) | (lock_word.is_hash(before) & lock_word.is_free(after))
    gc, identity_hash, lock = map(CAUSES.index, (Cause.GC, Cause.IDENTITY_HASH, Cause.LOCK))
    return np.select([is_gc, has_hash], [gc, identity_hash], lock)
