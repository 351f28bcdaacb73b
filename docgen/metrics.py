"""The reference of metrics, causes and the objects that the runtime owns."""

from docgen.markdown import code, table
from docgen.threshold_schema import section_metrics
from pytest_imgdiag.metrics.names import METRICS, Cause
from pytest_imgdiag.metrics.runtime_owned import RUNTIME_OWNED

_METRICS = {
    "runtime_dirty_pages": "The dirty pages of the boot image, the zygote's heap and LinearAlloc.",
    "runtime_dirty_bytes": "`runtime_dirty_pages` times the page size.",
    "dirty_pages": "The pages that were copied, whether they are resident or in swap.",
    "dirty_bytes": "`dirty_pages` times the page size.",
    "false_dirty_pages": "The dirty pages on which no byte differs, as after a lock.",
    "uncertain_pages": "The unchanged pages of which swap hides whether they are shared.",
    "private_dirty_pages": "The copied pages that no other process shares, as in `Private_Dirty`.",
    "private_dirty_bytes": "`private_dirty_pages` times the page size.",
    "private_pages": "The pages that no other process maps. This depends on other processes.",
    "swapped_pages": "The pages that are in swap. This depends on other processes.",
    "differing_bytes": "The bytes that differ from the reference.",
    "differing_int32s": "The 32-bit words that differ from the reference.",
    "differing_pages": "The pages on which a byte differs from the reference.",
    "touched_pages": "The pages that hold a change to the class, field, object or cause.",
    "sole_pages": "The touched pages that hold no other change, which a fix could give back.",
    "dirty_objects": "The objects in which a byte differs.",
    "dirty_object_bytes": "The whole size of the dirty objects, by ART's `SizeOf`.",
    "false_dirty_objects": "The unchanged objects that lie on a dirty page.",
    "false_dirty_object_bytes": "The whole size of the false-dirty objects.",
    "clean_objects": "All unchanged objects, including the false-dirty ones.",
    "dirty_density": "`dirty_object_bytes` divided by `dirty_bytes`, or 0 if no page is dirty.",
    "dirty_methods": "The ArtMethods in which a byte differs.",
    "dirty_method_bytes": "The whole size of the dirty methods.",
    "false_dirty_methods": "The unchanged methods that lie on a dirty page.",
    "own_changes": "The changed fields and array elements, without those that the runtime owns.",
    "unexplained_pages": "The pages that locks have dirtied, beyond those that are accepted.",
}
# The pages on dex files and images explain these.
_OF_FILES = ("bytes", "pages")
_CAUSES = {
    Cause.STATIC_WRITE: "Code wrote to a static field.",
    Cause.INSTANCE_WRITE: "Code wrote to a field of an object.",
    Cause.ARRAY_WRITE: "Code wrote to an element of an array.",
    Cause.LOCK: "The object is locked, or threads have met at its lock and ART gave it a monitor.",
    Cause.IDENTITY_HASH: "Code took the object's identity hash, which ART stores in its header.",
    Cause.GC: "The collector changed its own bits in the object's header.",
    Cause.CLASS_INIT: "A class was initialised. That sets its status, statics and entry points.",
    Cause.JNI_BINDING: "A native method was bound to its function.",
    Cause.JIT: "The JIT compiled a method, or gave it profiling data.",
    Cause.HOTNESS: "ART counted the calls of a method.",
    Cause.METHOD_LINKING: "ART set another entry point, a single implementation or an IMT entry.",
    Cause.ACCESS_FLAGS: "ART cached a fact in the flags of a method or field.",
    Cause.DEX_CACHE: "ART filled in a DexCache.",
    Cause.INTERN_TABLE: "ART changed the table of interned Strings.",
    Cause.CLASS_TABLE: "ART changed the table of classes.",
    Cause.LOAD: "ART set the value while it loaded the image. This shows only against the image.",
    Cause.UNKNOWN: "The byte is padding, or lies in a component whose file is missing.",
}


def metrics() -> str:
    sections = section_metrics()
    rows = (
        (code(name), _METRICS[name], ", ".join(s for s, own in sections.items() if name in own))
        for name in sorted(set(METRICS).difference(_OF_FILES), key=list(_METRICS).index)
    )
    return table(("Metric", "What it counts", "Sections that can limit it"), rows)


def causes() -> str:
    return table(("Cause", "What happened"), ((code(c.value), _CAUSES[c]) for c in Cause))


def runtime_owned() -> str:
    rows = ((code(path), code(*fields) or "all") for path, fields in RUNTIME_OWNED.items())
    return table(("Object", "Fields"), rows)
