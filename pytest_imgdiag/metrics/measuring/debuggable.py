"""Recognises a debuggable app, whose fork runs ART's ``Runtime::DeoptimizeBootImage``."""

from pytest_imgdiag.art.records import ENTRY_POINT
from pytest_imgdiag.metrics.measuring.native_pointers import NativePointers
from pytest_imgdiag.metrics.names import Cause
from pytest_imgdiag.metrics.process_report import ProcessReport

# A debugger's breakpoints take single methods off their code. This takes all, so many thousands.
_LEAST_METHODS = 1000
# The methods then run in the interpreter, which counts their calls and has the JIT compile them.
_OF_INTERPRETING = (Cause.METHOD_LINKING, Cause.HOTNESS, Cause.JIT, Cause.ACCESS_FLAGS)


def explain_deoptimization(report: ProcessReport, pointers: NativePointers) -> None:
    """Put a mass move of entry points out of the boot oat files down to the runtime, and warn."""
    if len(report.methods) < _LEAST_METHODS:
        return
    relinked = [
        change
        for method in report.methods
        for change in method.changes
        if change.field.endswith(ENTRY_POINT) and change.cause == Cause.METHOD_LINKING
    ]
    # Pointers are reported in hexadecimal, and null as None.
    moved = sum(
        pointers.in_oat_file(int(str(change.before or 0), 16))
        and not pointers.in_oat_file(int(str(change.after or 0), 16))
        for change in relinked
    )
    if moved < _LEAST_METHODS:
        return
    for method in report.methods:
        for change in method.changes:
            change.runtime_owned = change.cause in _OF_INTERPRETING
    pages = len({change.page for change in relinked})
    report.warnings.append(
        f"it runs as a debuggable app: ART took {moved:,} methods off their compiled code, "
        f"which dirtied {pages:,} pages; measure a release build"
    )


def is_debuggable(report: ProcessReport) -> bool:
    """In no other process does the runtime own a change to a method."""
    return any(change.runtime_owned for method in report.methods for change in method.changes)
