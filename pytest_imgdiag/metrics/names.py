"""The table of metrics, and the causes. Their names are public in JSON and in threshold files."""

from enum import Enum
from typing import Literal, NamedTuple

ZYGOTE, IMAGE, BEFORE = "zygote", "image", "before"
# A traced page was written first by the ZYGOTE or by the PROCESS itself.
PROCESS = "process"

Number = int | float
# A metric that could not be measured is None.
Metric = Number | None
Metrics = dict[str, Metric]
# For rules only: the changed fields and array elements, less those that the runtime owns.
OWN_CHANGES = "own_changes"
# For rules only: the dirty pages that neither ART, a visible write nor an accepted one explains.
UNEXPLAINED_PAGES = "unexplained_pages"
_PageState = Literal["differing", "private", "private dirty", "swapped", "uncertain"]


class MetricType(NamedTuple):
    """``dirty_object_bytes`` is the bytes of the objects that are dirty."""

    unit: Literal["bytes", "int32s", "pages", "objects", "methods", "changes", "share", "number"]
    of: Literal["page", "object", "method", None] = None
    state: _PageState | Literal["dirty", "false dirty", "clean", None] = None
    # What a report gives it for.
    applies_to: tuple[str, ...] = ("total",)


_ITEMS = ("class", "field", "cause")
# The dirty pages of the boot image, the zygote's heap and LinearAlloc together.
RUNTIME_DIRTY_PAGES, RUNTIME_DIRTY_BYTES = RUNTIME_METRICS = (
    "runtime_dirty_pages",
    "runtime_dirty_bytes",
)
METRICS = {
    "dirty_pages": MetricType("pages", "page", "dirty"),
    "dirty_bytes": MetricType("bytes", "page", "dirty"),
    "false_dirty_pages": MetricType("pages", "page", "false dirty"),
    "uncertain_pages": MetricType("pages", "page", "uncertain"),
    "private_dirty_pages": MetricType("pages", "page", "private dirty"),
    "private_dirty_bytes": MetricType("bytes", "page", "private dirty"),
    "private_pages": MetricType("pages", "page", "private"),
    "swapped_pages": MetricType("pages", "page", "swapped"),
    "differing_bytes": MetricType("bytes", "page", "differing", ("total", *_ITEMS)),
    "differing_int32s": MetricType("int32s", "page", "differing"),
    "differing_pages": MetricType("pages", "page", "differing"),
    "touched_pages": MetricType("pages", "page", "differing", _ITEMS),
    "sole_pages": MetricType("pages", "page", "differing", _ITEMS),
    "dirty_objects": MetricType("objects", "object", "dirty", ("total", *_ITEMS)),
    "dirty_object_bytes": MetricType("bytes", "object", "dirty", ("total", "class")),
    "false_dirty_objects": MetricType("objects", "object", "false dirty", ("total", "class")),
    "false_dirty_object_bytes": MetricType("bytes", "object", "false dirty", ("total", "class")),
    "clean_objects": MetricType("objects", "object", "clean", ("total", "class")),
    "dirty_density": MetricType("share"),
    "dirty_methods": MetricType("methods", "method", "dirty", ("total", "cause")),
    "dirty_method_bytes": MetricType("bytes", "method", "dirty"),
    "false_dirty_methods": MetricType("methods", "method", "false dirty"),
    RUNTIME_DIRTY_PAGES: MetricType("pages", "page", "dirty", ("process",)),
    RUNTIME_DIRTY_BYTES: MetricType("bytes", "page", "dirty", ("process",)),
    OWN_CHANGES: MetricType("changes", applies_to=()),
    UNEXPLAINED_PAGES: MetricType("pages", applies_to=()),
    # The sizes of a dex section.
    "bytes": MetricType("bytes", applies_to=()),
    "pages": MetricType("pages", applies_to=()),
}


def metric_type(metric: str) -> MetricType:
    """A plugin gives only a name, so its metric is a size if that ends in ``bytes``."""
    return METRICS.get(metric) or MetricType("bytes" if metric.endswith("bytes") else "number")


def _metrics_of(item: str) -> tuple[str, ...]:
    """Totals start with the pages, and classes, fields and causes end with them."""
    found = (name for name, metric in METRICS.items() if item in metric.applies_to)
    return tuple(sorted(found, key=lambda name: item != "total" and METRICS[name].of == "page"))


TOTAL_METRICS, CLASS_METRICS, FIELD_METRICS, CAUSE_METRICS = map(_metrics_of, ("total", *_ITEMS))
# A process's totals. The others are those of the boot image, and of each of its parts.
PROCESS_METRICS = (*TOTAL_METRICS, *RUNTIME_METRICS)
PAGE_METRICS = tuple(m for m in TOTAL_METRICS if METRICS[m].of == "page")
_OF_PAGES = (*PAGE_METRICS, *RUNTIME_METRICS)
# They count the pages that the kernel copied, whatever those hold.
COPY_METRICS = tuple(m for m in _OF_PAGES if METRICS[m].state in ("dirty", "private dirty"))
# Each uncertain page may add one page to them.
DIRTY_PAGE_METRICS = tuple(m for m in _OF_PAGES if METRICS[m].state in ("dirty", "false dirty"))
# They depend on other processes, so no rule may limit them.
INFORMATIONAL_METRICS = tuple(m for m in PAGE_METRICS if METRICS[m].state in ("private", "swapped"))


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
