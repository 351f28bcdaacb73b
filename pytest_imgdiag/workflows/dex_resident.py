"""Takes the resident dex pages of a target's processes."""

from dataclasses import replace
from typing import NamedTuple

from pytest_imgdiag.capture.dex_pages import dex_pages_of
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.reports.dex_resident import Residents
from pytest_imgdiag.workflows.targets import TargetOptions, take_snapshot


class Residency(NamedTuple):
    residents: Residents
    page_size: int
    warnings: list[str]


def take_residency(options: TargetOptions) -> Residency:
    snapshot = take_snapshot(replace(options, dex_pages=True))
    residents = [(process, dex_pages_of(process)) for process in snapshot.processes]
    warnings = list(dict.fromkeys(warning for _, pages in residents for warning in pages.warnings))
    if not any(pages.dex_files for _, pages in residents):
        causes = ["no selected process maps a dex file that can be read", *warnings[:1]]
        raise MeasurementError("; ".join(causes))
    warnings += [f"{gone.name} ({gone.pid}) is left out: {gone.reason}" for gone in snapshot.gone]
    return Residency(residents, snapshot.target.page_size, warnings)
