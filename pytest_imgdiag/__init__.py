"""Gate the memory that Android processes dirty in their boot image.

``attach`` selects processes, and its ``capture`` reads them into a ``Snapshot``. ``measure`` makes
a ``Report`` of a snapshot, and ``check`` judges that by ``load_thresholds``' rules, with one
``Verdict`` for each. Every error is an ``ImgdiagError``. The subpackages are private.

PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_imgdiag.budgets.check import check
    from pytest_imgdiag.budgets.history import load_history
    from pytest_imgdiag.budgets.thresholds import Thresholds, load_thresholds
    from pytest_imgdiag.budgets.verdict import Verdict
    from pytest_imgdiag.capture.local import LocalTarget
    from pytest_imgdiag.capture.snapshot import Snapshot
    from pytest_imgdiag.capture.snapshot_file import load_snapshot, save_snapshot
    from pytest_imgdiag.capture.target import (
        Fault,
        ReadBlocks,
        ReadFailure,
        ReadFile,
        ReadLines,
        Target,
        TargetInfo,
    )
    from pytest_imgdiag.errors import (
        BadFileError,
        ImgdiagError,
        MeasurementError,
        ThresholdError,
        UsageError,
    )
    from pytest_imgdiag.heap.explorer import Heap, HeapObject, Reference
    from pytest_imgdiag.heap.following import Visit
    from pytest_imgdiag.metrics.measure import measure
    from pytest_imgdiag.metrics.report import ProcessReport, Report
    from pytest_imgdiag.workflows.attachment import Attachment, attach
    from pytest_imgdiag.workflows.heap import load_heap
    from pytest_imgdiag.workflows.targets import TargetOptions

# pytest imports this package in every run, so each name is loaded on first use.
_HOMES = {
    "Attachment": "workflows.attachment",
    "BadFileError": "errors",
    "Fault": "capture.target",
    "Heap": "heap.explorer",
    "HeapObject": "heap.explorer",
    "ImgdiagError": "errors",
    "LocalTarget": "capture.local",
    "MeasurementError": "errors",
    "ProcessReport": "metrics.report",
    "ReadBlocks": "capture.target",
    "ReadFailure": "capture.target",
    "ReadFile": "capture.target",
    "ReadLines": "capture.target",
    "Reference": "heap.explorer",
    "Report": "metrics.report",
    "Snapshot": "capture.snapshot",
    "Target": "capture.target",
    "TargetInfo": "capture.target",
    "TargetOptions": "workflows.targets",
    "ThresholdError": "errors",
    "Thresholds": "budgets.thresholds",
    "UsageError": "errors",
    "Verdict": "budgets.verdict",
    "Visit": "heap.following",
    "attach": "workflows.attachment",
    "check": "budgets.check",
    "load_heap": "workflows.heap",
    "load_history": "budgets.history",
    "load_snapshot": "capture.snapshot_file",
    "load_thresholds": "budgets.thresholds",
    "measure": "metrics.measure",
    "save_snapshot": "capture.snapshot_file",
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
