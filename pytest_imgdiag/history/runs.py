"""A run: what a history keeps of one measurement, for the processes of one ABI."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import cached_property

from pytest_imgdiag.metrics.names import Number
from pytest_imgdiag.metrics.report import ProcessReport, Report

# The device and ABI of a run that has figures and no process.
NO_TARGET = "any"


@dataclass(eq=False)
class Run:
    """Processes that were read from a history have names and counts, but no addresses or values."""

    release: str
    device: str
    abi: str
    page_size: int | None
    fingerprint: str | None
    # ISO 8601, in UTC.
    recorded_at: str
    processes: list[ProcessReport] = field(default_factory=list)
    zygotes: list[ProcessReport] = field(default_factory=list)
    # How many processes of the sweep were gone or unreadable.
    gone: int = 0
    # The values of the rules that need no process, by rule id.
    figures: dict[str, Number] = field(default_factory=dict)

    @cached_property
    def processes_by_name(self) -> dict[str, list[ProcessReport]]:
        groups: dict[str, list[ProcessReport]] = {}
        for process in self.processes:
            groups.setdefault(process.name, []).append(process)
        return groups


def runs_of(report: Report, release: str) -> list[Run]:
    """One run for each ABI in the report."""
    runs: dict[str, Run] = {}
    target = report.target
    for process in report.processes:
        abi = abi_of(report, process)
        if abi not in runs:
            device, gone = device_of(report), len(report.gone)
            runs[abi] = Run(
                release, device, abi, target.page_size, target.fingerprint, _now(), gone=gone
            )
        runs[abi].processes.append(process)
    for zygote in report.zygotes:
        runs[abi_of(report, zygote)].zygotes.append(zygote)
    return list(runs.values())


def run_of_figures(release: str, figures: dict[str, Number]) -> Run:
    return Run(release, NO_TARGET, NO_TARGET, None, None, _now(), figures=figures)


def device_of(report: Report) -> str:
    """The device's model from its fingerprint, so that any unit of a lab continues one series."""
    parts = (report.target.fingerprint or "").partition(":")[0].split("/")
    return parts[2] if len(parts) == 3 and parts[2] else report.target.name


def abi_of(report: Report, process: ProcessReport) -> str:
    image = report.images[process.image]
    return image.abi or f"{image.pointer_size * 8}-bit"


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")
