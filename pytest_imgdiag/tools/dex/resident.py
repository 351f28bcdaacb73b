"""The resident dex pages of a target's processes, as text and as JSON."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot.dex_pages import RESIDENT, DexPages, MappedDex, dex_pages_of
from pytest_imgdiag.snapshot.model import CapturedProcess
from pytest_imgdiag.stored import Json
from pytest_imgdiag.table import table
from pytest_imgdiag.text import counted, printable, with_pid
from pytest_imgdiag.tools.dex.documents import SCHEMA
from pytest_imgdiag.workflows.attachment import take_snapshot
from pytest_imgdiag.workflows.targets import TargetOptions

Residents = Sequence[tuple[CapturedProcess, DexPages]]

_STRIP_WIDTH = 48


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


def resident_document(residents: Residents, page_size: int) -> Json:
    processes = [
        {
            "pid": process.pid,
            "name": process.name,
            "dex_files": list(map(_dex_document, pages.dex_files)),
            "warnings": pages.warnings,
        }
        for process, pages in residents
    ]
    return {"schema": SCHEMA, "page_size": page_size, "processes": processes}


def render_resident(residents: Residents) -> str:
    blocks = []
    for process, pages in residents:
        blocks.append(printable(with_pid(process.name, process.pid)))
        blocks += map(_dex_text, pages.dex_files)
    return "\n\n".join(blocks)


def _dex_document(dex: MappedDex) -> Json:
    sections = [
        {
            **section._asdict(),
            "pages": len(section.pages),
            "resident_pages": len(section.resident_pages),
        }
        for section in dex.sections
    ]
    return {
        "file": dex.file,
        "name": dex.name,
        "pages": dex.page_count,
        "resident_pages": dex.resident_page_count,
        "sections": sections,
    }


def _dex_text(dex: MappedDex) -> str:
    title = (
        f"  {printable(f'{dex.file}!{dex.name}')}: "
        f"{dex.resident_page_count:,} of {counted(dex.page_count, 'page')} resident"
    )
    if not dex.resident_page_count:
        return title
    rows = [
        (section.name, len(section.pages), len(section.resident_pages), _strip(section.residency))
        for section in dex.sections
    ]
    return "\n".join([title, *table(("section", "pages", "resident", "where"), rows, indent="  ")])


def _strip(residency: str) -> str:
    """A character for each stretch of pages: # if all are resident, + if some, and . if none."""
    step = math.ceil(len(residency) / _STRIP_WIDTH)
    stretches = (set(residency[at : at + step]) for at in range(0, len(residency), step))
    return "".join("+" if len(each) > 1 else "#" if RESIDENT in each else "." for each in stretches)
