"""Recognises a zygote that profiles the boot class path, by what that does to its children."""

from pytest_imgdiag.art.versions import formats_to_try
from pytest_imgdiag.metrics.change_table import IN_METHOD
from pytest_imgdiag.metrics.measuring.debuggable import is_debuggable
from pytest_imgdiag.metrics.names import ZYGOTE, Cause
from pytest_imgdiag.metrics.process_report import ProcessReport

# An idle child of such a zygote changes about 200 counters, and a child of any other none.
_LEAST_COUNTERS = 100
PROFILING_WARNING = (
    "its boot methods count their own calls, as they do while dalvik.vm.profilebootclasspath is "
    "true; that dirties several times the usual pages, so unset it and restart the device"
)


def is_profiled(process: ProcessReport, image_version: str) -> bool:
    """Tell whether the zygote of a process profiles the boot class path.

    Up to Android 12 every boot method has a counter of its own, so nothing shows there.
    """
    table, rows = process.changes.table, process.changes.rows(IN_METHOD, IN_METHOD)
    if process.against != ZYGOTE or rows.stop - rows.start < _LEAST_COUNTERS:
        return False
    counters = (table.causes.codes[rows] == table.causes.code_of(Cause.HOTNESS.value)).sum()
    shares_counters = formats_to_try(int(image_version))[0].resets_hotness
    return shares_counters and counters >= _LEAST_COUNTERS and not is_debuggable(process)
