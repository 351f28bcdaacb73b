"""Seeks the code that uses changed fields, in the files of a target or of ``--sysroot``."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.dex_search import names_fit
from pytest_imgdiag.art.loading.file_source import FileSource, host_tree, plain_name
from pytest_imgdiag.capture.discovery.file_search import ProcessFiles
from pytest_imgdiag.capture.targets.base import ReadFile, Target
from pytest_imgdiag.capture.targets.procfs import maps_of, proc_path
from pytest_imgdiag.dex.containers import read_dex_files
from pytest_imgdiag.dex.dex_file import DexFile
from pytest_imgdiag.dex.field_accesses import FieldAccess, find_accesses
from pytest_imgdiag.errors import BadFileError, ImgdiagError
from pytest_imgdiag.files import StrPath
from pytest_imgdiag.metrics.candidates import fields_to_seek
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.snapshot.model import CapturedProcess

# A dex that is compressed in its jar is in an anonymous mapping, whose name tells the jar.
_CODE_FILE = re.compile(
    r"(?:.* extracted in memory from )?(?P<path>/[^!]*\.(?:jar|apk|dex|vdex))(?:!.*|\])?", re.S
)
_CODE_SUFFIXES = (".jar", ".apk", ".dex", ".vdex")
# Every installed app has one, so a namesake in the sysroot is likely another app's.
_INSTALLED_APK = "base.apk"
# Resources, which every app maps, and the dalvik-cache's name for an oat file.
_WITHOUT_BYTECODE = re.compile(r"-res\.apk$|/overlay/|@classes\.dex$")


class _CodeFile(NamedTuple):
    source: FileSource
    path: str


class _Searched(NamedTuple):
    fields: frozenset[str]
    accesses: dict[str, list[FieldAccess]]
    # Of its dex files. A jar and its vdex, or a copy in the sysroot, have the same.
    checksums: tuple[int, ...] = ()


class StoreSearch:
    """A file is read when a field is first asked for, and searched for all that have changed.

    So it is read once, and no bytecode is kept. A file that cannot be had is a warning.
    """

    def __init__(
        self, report: Report, target_if_open: Callable[[], Target | None], sysroot: StrPath | None
    ) -> None:
        self._report = report
        self._target_if_open = target_if_open
        self._sysroot_folder = sysroot
        self._fields = {field for process in report.processes for field in fields_to_seek(process)}
        self._files: dict[CapturedProcess, list[_CodeFile]] = {}
        # By image, path, and whether the file is in the sysroot.
        self._searched: dict[tuple[Image, str, bool], _Searched] = {}
        self._has_failed = False

    def accesses_to(
        self, process: CapturedProcess, measured: ProcessReport, field: str
    ) -> list[FieldAccess] | None:
        """Return the accesses to a field, or ``None`` if no file could be searched.

        Those outside the boot class path come first.
        """
        if field not in self._fields:
            self._fields.update(fields_to_seek(measured))
        image = process.boot_image.image
        by_dex: dict[tuple[int, ...], list[FieldAccess]] = {}
        try:
            if process not in self._files:
                self._files[process] = list(self._files_of(process))
            for file in self._files[process]:
                if (searched := self._search(file, image, field)).checksums:
                    by_dex.setdefault(searched.checksums, searched.accesses.get(field, []))
        except ImgdiagError as error:
            # The target is lost, and each further try would wait for it again.
            self._has_failed = True
            self._warn(error)
        return [access for accesses in by_dex.values() for access in accesses] if by_dex else None

    @cached_property
    def _sysroot(self) -> FileSource:
        return host_tree(*filter(None, [self._sysroot_folder]))

    @property
    def _target(self) -> Target | None:
        return None if self._has_failed else self._target_if_open()

    def _files_of(self, process: CapturedProcess) -> Iterator[_CodeFile]:
        """Yield the files in which to look for a process's code.

        A snapshot does not list every file of a process, so there the whole sysroot counts.
        """
        image = process.boot_image.image
        boot = code_files(cache.location for cache in image.dex_caches)
        boot_names = set(map(plain_name, boot))

        def rank(path: str) -> tuple[bool, bool]:
            # A vdex may hold quickened code, whose stores no longer name their fields.
            return path.endswith(".vdex"), plain_name(path) in boot_names

        if (target := self._target) is None:
            paths = [path for path in self._sysroot.paths if path.endswith(_CODE_SUFFIXES)]
            yield from (_CodeFile(self._sysroot, path) for path in sorted(paths, key=rank))
            return
        target.begin_capture()
        mappings = [*process.mappings, *(process.zygote.mappings if process.zygote else ())]
        (maps,) = target.read([ReadFile(proc_path(process.pid, "maps"))])
        with suppress(ImgdiagError):  # It may have exited since.
            mappings = maps_of(process.pid, maps)
        on_target = ProcessFiles(target, process.pid, mappings).dex_containers
        paths = sorted(code_files([*boot, *(each.name for each in mappings)]), key=rank)
        on_target.expect([[path] for path in paths if (image, path, False) not in self._searched])
        for path in paths:
            yield _CodeFile(on_target, path)
            if posixpath.basename(path) != _INSTALLED_APK:
                yield from (_CodeFile(self._sysroot, p) for p in self._sysroot.named(path)[:1])

    def _search(self, file: _CodeFile, image: Image, field: str) -> _Searched:
        is_in_sysroot = file.source is self._sysroot
        key = (image, file.path, is_in_sysroot)
        if key in self._searched and field in self._searched[key].fields:
            return self._searched[key]
        searched = _Searched(frozenset(self._fields), {})
        if not is_in_sysroot and self._target is None:
            return searched
        try:
            data = file.source.read(file.path)
            dex_files = read_dex_files(data, file.path) if data and not _is_link(data) else []
            if is_in_sysroot:
                _require_same_build(image, file.path, dex_files)
            accesses = find_accesses(dex_files, self._fields, partial(_declarer, image))
            checksums = tuple(dex.location_checksum for dex in dex_files)
            searched = _Searched(searched.fields, accesses, checksums)
        except BadFileError as error:
            self._warn(error)
        self._searched[key] = searched
        return searched

    def _warn(self, error: ImgdiagError) -> None:
        if (warning := f"candidates may be missing: {error}") not in self._report.warnings:
            self._report.warnings.append(warning)


def code_files(names: Iterable[str]) -> list[str]:
    """The files with bytecode that these dex locations and names of mappings stand for."""
    paths = (found["path"] for found in map(_CODE_FILE.fullmatch, names) if found)
    return [path for path in dict.fromkeys(paths) if not _WITHOUT_BYTECODE.search(path)]


def _is_link(data: bytes) -> bool:
    """Tell whether a file holds only the path of a vdex, as a firmware dump may save a link."""
    return data.endswith(b".vdex")


def _require_same_build(image: Image, path: str, dex_files: list[DexFile]) -> None:
    caches = [c for c in image.dex_caches if plain_name(c.location) == plain_name(path)]
    if dex_files and caches and not any(names_fit(image, c, dex_files[0].names) for c in caches):
        raise BadFileError(f"{path} is from another build than the image")


def _declarer(image: Image, class_name: str, field_name: str) -> str | None:
    classes = image.classes
    if (klass := classes.by_name.get(class_name)) is not None:
        for each in classes.hierarchy(klass):
            if any(field.name == field_name for field in classes.declared_fields(each)):
                return classes.name(each)
    return None
