"""Gate the memory that Android processes dirty in their boot image.

``attach`` selects processes, and its ``capture`` reads them into a ``Snapshot``. ``measure`` makes
a ``Report`` of a snapshot, and ``check`` judges that by ``load_thresholds``' rules, with one
``Verdict`` for each. Every error is an ``ImgdiagError``. The subpackages are private.

PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING

# pytest imports this package in every run, so each name is loaded from its module on first use.
_EXPORTS = {
    "budgets.judging.check": ["check"],
    "budgets.reading.load": ["load_thresholds"],
    "budgets.rules": ["Rule", "Thresholds"],
    "budgets.verdict": ["Outcome", "Verdict"],
    "capture.targets.base": [
        "Fault",
        "ReadBlocks",
        "ReadFailure",
        "ReadFile",
        "ReadLines",
        "Target",
    ],
    "capture.targets.local": ["LocalTarget"],
    "dex.layout.report": ["DexFigures", "DexReport"],
    "errors": ["BadFileError", "ImgdiagError", "MeasurementError", "ThresholdError", "UsageError"],
    "heap.explorer": ["Heap", "HeapObject", "Reference"],
    "heap.graph": ["Kind"],
    "heap.jvmti": ["Visit"],
    "history.baseline": ["Baseline"],
    "history.folder": ["History", "load_history"],
    "metrics.findings": ["Change", "DirtyMethod", "DirtyObject", "DirtyPage"],
    "metrics.measuring.measure": ["measure"],
    "metrics.report": ["ProcessReport", "Report"],
    "plugin.meter": ["Delta", "Meter"],
    "snapshot.file": ["load_snapshot", "save_snapshot"],
    "snapshot.model": ["Snapshot", "TargetInfo"],
    "workflows.attachment": ["Attachment", "attach"],
    "workflows.heap": ["load_heap"],
    "workflows.targets": ["TargetOptions"],
}

if TYPE_CHECKING:
    # To a type checker, "X as X" means that X is exported.
    from pytest_imgdiag.budgets.judging.check import check as check
    from pytest_imgdiag.budgets.reading.load import load_thresholds as load_thresholds
    from pytest_imgdiag.budgets.rules import Rule as Rule
    from pytest_imgdiag.budgets.rules import Thresholds as Thresholds
    from pytest_imgdiag.budgets.verdict import Outcome as Outcome
    from pytest_imgdiag.budgets.verdict import Verdict as Verdict
    from pytest_imgdiag.capture.targets.base import Fault as Fault
    from pytest_imgdiag.capture.targets.base import ReadBlocks as ReadBlocks
    from pytest_imgdiag.capture.targets.base import ReadFailure as ReadFailure
    from pytest_imgdiag.capture.targets.base import ReadFile as ReadFile
    from pytest_imgdiag.capture.targets.base import ReadLines as ReadLines
    from pytest_imgdiag.capture.targets.base import Target as Target
    from pytest_imgdiag.capture.targets.local import LocalTarget as LocalTarget
    from pytest_imgdiag.dex.layout.report import DexFigures as DexFigures
    from pytest_imgdiag.dex.layout.report import DexReport as DexReport
    from pytest_imgdiag.errors import BadFileError as BadFileError
    from pytest_imgdiag.errors import ImgdiagError as ImgdiagError
    from pytest_imgdiag.errors import MeasurementError as MeasurementError
    from pytest_imgdiag.errors import ThresholdError as ThresholdError
    from pytest_imgdiag.errors import UsageError as UsageError
    from pytest_imgdiag.heap.explorer import Heap as Heap
    from pytest_imgdiag.heap.explorer import HeapObject as HeapObject
    from pytest_imgdiag.heap.explorer import Reference as Reference
    from pytest_imgdiag.heap.graph import Kind as Kind
    from pytest_imgdiag.heap.jvmti import Visit as Visit
    from pytest_imgdiag.history.baseline import Baseline as Baseline
    from pytest_imgdiag.history.folder import History as History
    from pytest_imgdiag.history.folder import load_history as load_history
    from pytest_imgdiag.metrics.findings import Change as Change
    from pytest_imgdiag.metrics.findings import DirtyMethod as DirtyMethod
    from pytest_imgdiag.metrics.findings import DirtyObject as DirtyObject
    from pytest_imgdiag.metrics.findings import DirtyPage as DirtyPage
    from pytest_imgdiag.metrics.measuring.measure import measure as measure
    from pytest_imgdiag.metrics.report import ProcessReport as ProcessReport
    from pytest_imgdiag.metrics.report import Report as Report
    from pytest_imgdiag.plugin.meter import Delta as Delta
    from pytest_imgdiag.plugin.meter import Meter as Meter
    from pytest_imgdiag.snapshot.file import load_snapshot as load_snapshot
    from pytest_imgdiag.snapshot.file import save_snapshot as save_snapshot
    from pytest_imgdiag.snapshot.model import Snapshot as Snapshot
    from pytest_imgdiag.snapshot.model import TargetInfo as TargetInfo
    from pytest_imgdiag.workflows.attachment import Attachment as Attachment
    from pytest_imgdiag.workflows.attachment import attach as attach
    from pytest_imgdiag.workflows.heap import load_heap as load_heap
    from pytest_imgdiag.workflows.targets import TargetOptions as TargetOptions
else:
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
