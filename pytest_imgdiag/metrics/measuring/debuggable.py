"""Recognises a debuggable app, whose fork runs ART's ``Runtime::DeoptimizeBootImage``."""

from pytest_imgdiag.art.records import ENTRY_POINT
from pytest_imgdiag.columns import distinct
from pytest_imgdiag.metrics.change_table import IN_METHOD, ChangeTable
from pytest_imgdiag.metrics.measuring.causes import CAUSES
from pytest_imgdiag.metrics.measuring.measured_changes import MeasuredChanges
from pytest_imgdiag.metrics.measuring.native_pointers import NativePointers
from pytest_imgdiag.metrics.names import Cause
from pytest_imgdiag.metrics.process_report import ProcessReport

# A debugger's breakpoints take single methods off their code. This takes all, so many thousands.
_LEAST_METHODS = 1000
# The methods then run in the interpreter, which counts their calls and has the JIT compile them.
_OF_INTERPRETING = (Cause.METHOD_LINKING, Cause.HOTNESS, Cause.JIT, Cause.ACCESS_FLAGS)


def explain_deoptimization(
    table: MeasuredChanges, process: int, pointers: NativePointers
) -> list[str]:
    """Put a mass move of entry points out of the boot oat files down to the runtime, and warn."""
    rows = table.rows_of(process, IN_METHOD, IN_METHOD)
    if rows.stop - rows.start < _LEAST_METHODS:
        return []
    causes, sites = table.causes.codes[rows], table.sites
    entry_point = list(sites.index.image.method_layout.members).index(ENTRY_POINT)
    is_relinked = sites.members[table.site_rows[rows]] == entry_point
    is_relinked &= causes == CAUSES.index(Cause.METHOD_LINKING)
    before, after = (side[rows][is_relinked].tolist() for side in (table.before, table.after))
    moved = sum(
        pointers.in_oat_file(old) and not pointers.in_oat_file(new)
        for old, new in zip(before, after, strict=True)
    )
    if moved < _LEAST_METHODS:
        return []
    own_interpreting(table, rows)
    pages = len(distinct(table.pages[rows][is_relinked]))
    return [
        f"it runs as a debuggable app: ART took {moved:,} methods off their compiled code, "
        f"which dirtied {pages:,} pages; measure a release build"
    ]


def own_interpreting(table: ChangeTable, rows: slice) -> None:
    """Put down to the runtime those changes in methods that come of interpreting them."""
    table.runtime_owned[rows] = table.causes.where(_OF_INTERPRETING.__contains__)[rows]


def is_debuggable(report: ProcessReport) -> bool:
    """Tell whether a process is debuggable. Only there does the runtime own a changed method."""
    changes = report.changes
    return bool(changes.table.runtime_owned[changes.rows(IN_METHOD, IN_METHOD)].any())
