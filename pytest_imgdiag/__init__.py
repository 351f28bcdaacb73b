"""Gate the memory that Android processes dirty in their boot image.

``attach`` selects processes, and its ``capture`` reads them into a ``Snapshot``. ``measure`` makes
a ``Report`` of a snapshot, and ``check`` judges that by ``load_thresholds``' rules, with one
``Verdict`` for each. Every error is an ``ImgdiagError``. The subpackages are private.

PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_imgdiag.budgets.judging.check import check
    from pytest_imgdiag.budgets.reading.load import Thresholds, load_thresholds
    from pytest_imgdiag.budgets.verdict import Verdict
    from pytest_imgdiag.capture.targets.base import (
        Fault,
        ReadBlocks,
        ReadFailure,
        ReadFile,
        ReadLines,
        Target,
    )
    from pytest_imgdiag.capture.targets.local import LocalTarget
    from pytest_imgdiag.errors import (
        BadFileError,
        ImgdiagError,
        MeasurementError,
        ThresholdError,
        UsageError,
    )
    from pytest_imgdiag.heap.explorer import Heap, HeapObject, Reference
    from pytest_imgdiag.heap.jvmti import Visit
    from pytest_imgdiag.history.folder import load_history
    from pytest_imgdiag.metrics.measuring.measure import measure
    from pytest_imgdiag.metrics.report import ProcessReport, Report
    from pytest_imgdiag.snapshot.file import load_snapshot, save_snapshot
    from pytest_imgdiag.snapshot.model import Snapshot, TargetInfo
    from pytest_imgdiag.workflows.attachment import Attachment, attach
    from pytest_imgdiag.workflows.heap import load_heap
    from pytest_imgdiag.workflows.targets import TargetOptions

# pytest imports this package in every run, so each name is loaded on first use.
_HOMES = {
    "Attachment": "workflows.attachment",
    "BadFileError": "errors",
    "Fault": "capture.targets.base",
    "Heap": "heap.explorer",
    "HeapObject": "heap.explorer",
    "ImgdiagError": "errors",
    "LocalTarget": "capture.targets.local",
    "MeasurementError": "errors",
    "ProcessReport": "metrics.report",
    "ReadBlocks": "capture.targets.base",
    "ReadFailure": "capture.targets.base",
    "ReadFile": "capture.targets.base",
    "ReadLines": "capture.targets.base",
    "Reference": "heap.explorer",
    "Report": "metrics.report",
    "Snapshot": "snapshot.model",
    "Target": "capture.targets.base",
    "TargetInfo": "snapshot.model",
    "TargetOptions": "workflows.targets",
    "ThresholdError": "errors",
    "Thresholds": "budgets.reading.load",
    "UsageError": "errors",
    "Verdict": "budgets.verdict",
    "Visit": "heap.jvmti",
    "attach": "workflows.attachment",
    "check": "budgets.judging.check",
    "load_heap": "workflows.heap",
    "load_history": "history.folder",
    "load_snapshot": "snapshot.file",
    "load_thresholds": "budgets.reading.load",
    "measure": "metrics.measuring.measure",
    "save_snapshot": "snapshot.file",
}

__all__ = [
    "Attachment",
    "BadFileError",
    "Fault",
    "Heap",
    "HeapObject",
    "ImgdiagError",
    "LocalTarget",
    "MeasurementError",
    "ProcessReport",
    "ReadBlocks",
    "ReadFailure",
    "ReadFile",
    "ReadLines",
    "Reference",
    "Report",
    "Snapshot",
    "Target",
    "TargetInfo",
    "TargetOptions",
    "ThresholdError",
    "Thresholds",
    "UsageError",
    "Verdict",
    "Visit",
    "attach",
    "check",
    "load_heap",
    "load_history",
    "load_snapshot",
    "load_thresholds",
    "measure",
    "save_snapshot",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
