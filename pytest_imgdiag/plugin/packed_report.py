"""Carries a report from an xdist worker to the controller, as JSON.

A report is a function of its snapshot, but for what the plugins' hooks add. The controller calls
no hook, so their metrics and warnings travel beside the snapshot.
"""

import base64
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from pytest_imgdiag.errors import ImgdiagError
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.snapshot.file import load_snapshot, save_snapshot
from pytest_imgdiag.snapshot.model import Snapshot
from pytest_imgdiag.stored import Json
from pytest_imgdiag.workflows.targets import TargetOptions


def pack_report(snapshot: Snapshot, report: Report, options: TargetOptions) -> Json:
    with TemporaryDirectory() as folder:
        save_snapshot(snapshot, path := Path(folder, "worker.imgsnap"))
        content = base64.b64encode(path.read_bytes()).decode()
    packed = {
        "snapshot": content,
        "against": options.against,
        "source": report.source,
        "processes": _additions(report.processes, report.warnings),
    }
    # Zygotes are measured on first use, which may come only on the controller.
    if options.hooks.adds_metrics or "zygotes" in vars(report):
        # If they cannot be measured, the controller will meet the same error.
        with suppress(ImgdiagError):
            packed["zygotes"] = _additions(report.zygotes, report.warnings)
    return packed


def unpack_report(packed: Json) -> Report:
    with TemporaryDirectory() as folder:
        path = Path(folder, "worker.imgsnap")
        path.write_bytes(base64.b64decode(packed["snapshot"]))
        report = measure(load_snapshot(path), packed["against"])
    report.source = packed["source"]

    def restored(processes: list[ProcessReport], additions: Json) -> list[ProcessReport]:
        report.warnings = additions["warnings"]
        for process, own in zip(processes, additions["each"], strict=True):
            process.totals, process.unavailable, process.warnings = own
        return processes

    restored(report.processes, packed["processes"])
    if "zygotes" in packed:
        measure_zygotes = report.measure_zygotes
        report.measure_zygotes = cache(lambda: restored(measure_zygotes(), packed["zygotes"]))
    return report


def _additions(processes: list[ProcessReport], warnings: list[str]) -> Json:
    each = [[process.totals, process.unavailable, process.warnings] for process in processes]
    return {"each": each, "warnings": list(warnings)}
