"""Which pages of its mapped dex files a process has resident, section by section.

The sections are read from the files: reading them from the process would make them resident.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.capture.discovery.file_search import DEX_CONTAINERS, ProcessFiles
from pytest_imgdiag.capture.targets.base import ReadBlocks, ReadFile, Target
from pytest_imgdiag.capture.targets.procfs import content_of, maps_of, proc_path
from pytest_imgdiag.dex.containers import read_dex_files
from pytest_imgdiag.dex.sections import DexSection, read_sections
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.snapshot.dex_pages import (
    DEX_PAGES_EXTRA,
    DEX_PAGES_VERSION,
    NOT_RESIDENT,
    RESIDENT,
    DexPages,
    MappedDex,
    ResidentSection,
)
from pytest_imgdiag.snapshot.model import CapturedProcess, Mapping
from pytest_imgdiag.snapshot.pagemap import ENTRY_SIZE, is_present
from pytest_imgdiag.text import printable

# An oat file can be large, and holds dex files only in Android 7, which has no vdex files.
_OAT_FILES = (".oat", ".odex")


class _StoredDex(NamedTuple):
    """A dex that lies uncompressed in its file. All offsets count from the file's start."""

    name: str
    extent: range
    sections: list[DexSection]


class DexPageReader:
    """Finds the resident dex pages. It reads a file once, however many processes map it."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._page_size = target.info.page_size
        self._stored: dict[tuple[str, int], list[_StoredDex] | BadFileError] = {}

    def add_to(self, process: CapturedProcess) -> None:
        """Raises ``ProcessError`` if the process cannot be read."""
        (maps,) = self._target.read([ReadFile(proc_path(process.pid, "maps"))])
        mappings = _container_mappings(maps_of(process.pid, maps))
        files = ProcessFiles(self._target, process.pid, mappings)
        residencies = self._read_residency(process.pid, mappings)
        found = DexPages([], [])
        for mapping in {(each.name, each.inode): each for each in mappings}.values():
            stored = self._stored_in(mapping, files)
            if isinstance(stored, BadFileError):
                found.warnings.append(f"a file is left out: {stored}")
            else:
                residency = residencies[mapping.name, mapping.inode]
                found.dex_files.extend(self._mapped(mapping.name, stored, residency))
        process.extras[DEX_PAGES_EXTRA] = json.dumps(
            {"version": DEX_PAGES_VERSION, **found._asdict()}
        ).encode()

    def _read_residency(
        self, pid: int, mappings: Sequence[Mapping]
    ) -> dict[tuple[str, int], dict[int, bool]]:
        """Tell, for each mapped page of each file, whether any mapping has it resident."""
        size = self._page_size
        runs = [(each.start // size, (each.end - each.start) // size) for each in mappings]
        (pagemap,) = self._target.read([ReadBlocks(proc_path(pid, "pagemap"), ENTRY_SIZE, runs)])
        present = iter(is_present(np.frombuffer(content_of(pid, pagemap), "<u8")).tolist())
        residencies: dict[tuple[str, int], dict[int, bool]] = defaultdict(dict)
        for mapping, (_, count) in zip(mappings, runs, strict=True):
            pages = residencies[mapping.name, mapping.inode]
            for page in range(mapping.offset // size, mapping.offset // size + count):
                pages[page] = next(present) or pages.get(page, False)
        return residencies

    def _stored_in(self, mapping: Mapping, files: ProcessFiles) -> list[_StoredDex] | BadFileError:
        key = (mapping.name, mapping.inode)
        if key not in self._stored:
            try:
                self._stored[key] = _stored_dex_files(files.read_mapped(mapping), mapping.name)
            except BadFileError as error:
                self._stored[key] = error
        return self._stored[key]

    def _mapped(
        self, path: str, stored: list[_StoredDex], residency: dict[int, bool]
    ) -> Iterator[MappedDex]:
        for dex in stored:
            # An APK can be mapped for its resources alone.
            if all(page in residency for page in self._pages_of(dex.extent.start, len(dex.extent))):
                sections = []
                for section in dex.sections:
                    pages = self._pages_of(section.offset, section.bytes)
                    states = (RESIDENT if residency.get(page) else NOT_RESIDENT for page in pages)
                    sections.append(ResidentSection(section.name, pages.start, "".join(states)))
                yield MappedDex(path, dex.name, sections)

    def _pages_of(self, offset: int, size: int) -> range:
        return range(offset // self._page_size, (offset + size - 1) // self._page_size + 1)


def _container_mappings(mappings: Sequence[Mapping]) -> list[Mapping]:
    containers = [each for each in mappings if each.inode and each.name.endswith(DEX_CONTAINERS)]
    if any(each.name.endswith(".vdex") for each in containers):
        return [each for each in containers if not each.name.endswith(_OAT_FILES)]
    return containers


def _stored_dex_files(data: bytes | None, path: str) -> list[_StoredDex]:
    if data is None:
        raise BadFileError(f"cannot read {printable(path)}")
    dex_files = [dex for dex in read_dex_files(data, printable(path)) if dex.buffer is data]
    return [
        _StoredDex(
            dex.name,
            range(dex.begin, dex.begin + dex.header.file_size),
            [row._replace(offset=dex.base + row.offset) for row in sections if row.items],
        )
        for dex, sections in zip(dex_files, read_sections(dex_files), strict=True)
    ]
