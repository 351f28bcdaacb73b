"""The resident pages of a process's dex files, as a snapshot stores them."""

import json
import re
from typing import NamedTuple

from pytest_imgdiag.dex.sections import SECTION_NAMES
from pytest_imgdiag.errors import BadFileError, MeasurementError
from pytest_imgdiag.snapshot.model import CapturedProcess
from pytest_imgdiag.stored import StoredReader

DEX_PAGES_EXTRA = "dex_pages"
DEX_PAGES_VERSION = 1
RESIDENT, NOT_RESIDENT = "1", "0"
_read = StoredReader(range(2**64))


class ResidentSection(NamedTuple):
    """A section's pages, counted from the file's start. ``residency`` has 1 or 0 for each."""

    name: str
    first_page: int
    residency: str

    @property
    def pages(self) -> range:
        return range(self.first_page, self.first_page + len(self.residency))

    @property
    def resident_pages(self) -> list[int]:
        states = zip(self.pages, self.residency, strict=True)
        return [page for page, state in states if state == RESIDENT]


class MappedDex(NamedTuple):
    """A mapped dex file. A page that two sections share is in both, and counts once here."""

    file: str
    name: str
    sections: list[ResidentSection]

    @property
    def page_count(self) -> int:
        return len({page for section in self.sections for page in section.pages})

    @property
    def resident_page_count(self) -> int:
        return len({page for section in self.sections for page in section.resident_pages})


class DexPages(NamedTuple):
    dex_files: list[MappedDex]
    warnings: list[str]


def dex_pages_of(process: CapturedProcess) -> DexPages:
    """What ``DexPageReader`` stored, also in a snapshot file."""
    if DEX_PAGES_EXTRA not in process.extras:
        raise MeasurementError(
            f"the snapshot has no dex pages of process {process.pid}; capture it with --dex-pages"
        )
    try:
        stored = json.loads(process.extras[DEX_PAGES_EXTRA])
        if stored["version"] != DEX_PAGES_VERSION:
            raise BadFileError(
                "the snapshot's dex pages have a later format; upgrade pytest-imgdiag"
            )
        pages = _read.record(DexPages, stored)
        for dex in pages.dex_files:
            for section in dex.sections:
                _check_section(section)
        return pages
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise BadFileError("the snapshot's dex pages are damaged; capture it again") from error


def _check_section(section: ResidentSection) -> None:
    if section.name not in SECTION_NAMES or not re.fullmatch("[01]+", section.residency):
        raise ValueError(section.name)
