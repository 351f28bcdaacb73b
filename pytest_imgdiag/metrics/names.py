"""The names of the metrics and causes, which are public in JSON and in threshold files."""

from enum import Enum

ZYGOTE, IMAGE, BEFORE = "zygote", "image", "before"

# A metric that could not be measured is None.
Metric = int | float | None
Metrics = dict[str, Metric]

PAGE_METRICS = (
    *("dirty_pages", "dirty_bytes", "false_dirty_pages", "uncertain_pages"),
    *("private_dirty_pages", "private_dirty_bytes", "private_pages", "swapped_pages"),
    *("differing_bytes", "differing_int32s", "differing_pages"),
)
OBJECT_METRICS = (
    *("dirty_objects", "dirty_object_bytes"),
    *("false_dirty_objects", "false_dirty_object_bytes", "clean_objects"),
)
METHOD_METRICS = ("dirty_methods", "dirty_method_bytes", "false_dirty_methods")
_SPREAD_METRICS = ("differing_bytes", "touched_pages", "sole_pages")

TOTAL_METRICS = (*PAGE_METRICS, *OBJECT_METRICS, "dirty_density", *METHOD_METRICS)
CLASS_METRICS = (*OBJECT_METRICS, *_SPREAD_METRICS)
FIELD_METRICS = ("dirty_objects", *_SPREAD_METRICS)
CAUSE_METRICS = ("dirty_objects", "dirty_methods", *_SPREAD_METRICS)
# For rules only: the changed fields and array elements, less those that the runtime owns.
OWN_CHANGES = "own_changes"
# They depend on other processes, so no rule may limit them.
INFORMATIONAL_METRICS = ("private_pages", "swapped_pages")

JAVA_LANG_CLASS = "java.lang.Class"


class Cause(str, Enum):
    """Why a byte changed."""

    STATIC_WRITE = "static_write"
    INSTANCE_WRITE = "instance_write"
    ARRAY_WRITE = "array_write"
    LOCK = "lock"
    IDENTITY_HASH = "identity_hash"
    GC = "gc"
    CLASS_INIT = "class_init"
    JNI_BINDING = "jni_binding"
    JIT = "jit"
    HOTNESS = "hotness"
    METHOD_LINKING = "method_linking"
    ACCESS_FLAGS = "access_flags"
    DEX_CACHE = "dex_cache"
    INTERN_TABLE = "intern_table"
    CLASS_TABLE = "class_table"
    LOAD = "load"
    UNKNOWN = "unknown"


def class_object_key(class_name: str) -> str:
    """``java.lang.Class<X>``, which names the Class object of X alone."""
    return f"{JAVA_LANG_CLASS}<{class_name}>"


def represented_class(key: str) -> str | None:
    """X for ``java.lang.Class<X>``, else ``None``."""
    prefix = f"{JAVA_LANG_CLASS}<"
    return key[len(prefix) : -1] if key.startswith(prefix) and key.endswith(">") else None


Number = int | float
