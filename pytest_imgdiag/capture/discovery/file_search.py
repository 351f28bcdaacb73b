"""Finds the file that an image in memory was loaded from, and proves that it is that file."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pytest_imgdiag.art.component import INSTRUCTION_SETS, Component, read_component
from pytest_imgdiag.art.header import BITMAP, MAX_HEADER_SIZE, ImageHeader, read_header
from pytest_imgdiag.art.loading.file_source import FileSource, host_tree, plain_name
from pytest_imgdiag.capture.discovery.header_search import LiveHeader, image_name, is_image_file
from pytest_imgdiag.capture.targets.base import ReadBlocks, Target
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.capture.targets.procfs import proc_path
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import StrPath, read_start, with_slashes
from pytest_imgdiag.snapshot.model import Mapping

DEX_CONTAINERS = (".vdex", ".oat", ".odex", ".jar", ".apk", ".dex")
_PARTITIONS = ("system", "apex")
_REMEDY = "give --sysroot a tree of the build that the process runs"


class FoundFile(NamedTuple):
    """A component, and the inode that it was read from if the process maps that very file."""

    component: Component
    inode: int = 0


class ProcessFiles:
    """The files that one process maps, and those around them on the target."""

    def __init__(self, target: Target, pid: int, mappings: Sequence[Mapping]) -> None:
        self._target = target
        self._pid = pid
        self.mappings = mappings
        self._by_path = {mapping.name: mapping for mapping in mappings if mapping.inode}

    def read_mapped(self, mapping: Mapping) -> bytes | None:
        return _first_read(self._target.read_build_file, self._paths_to(mapping))

    def read(self, path: str) -> bytes | None:
        return _first_read(self._target.read_build_file, self._paths_for(path))

    def expect_images(self) -> None:
        """Tell the target that the boot image's files are about to be read."""
        files = [each for each in self.mappings if is_image_file(each) and is_boot_file(each.name)]
        self._target.expect_build_files(list(map(self._paths_to, files)), whole=True)

    @cached_property
    def dex_containers(self) -> FileSource:
        paths = (path for path in self._by_path if path.endswith(DEX_CONTAINERS))
        return FileSource(self.read, paths, partial(self._expect, whole=True))

    @cached_property
    def dex_tables(self) -> FileSource:
        """The same files for their names alone, which are a small part of an APK."""
        return FileSource(
            lambda path: _first_read(self._target.read_dex_tables, self._paths_for(path)),
            self.dex_containers.paths,
            partial(self._expect, whole=False),
        )

    def _expect(self, choices: list[list[str]], *, whole: bool) -> None:
        routes = [[way for path in paths for way in self._paths_for(path)] for paths in choices]
        self._target.expect_build_files(routes, whole=whole)

    def _paths_to(self, mapping: Mapping) -> list[str]:
        """The link in ``map_files`` reaches deleted files, memfds and other mount namespaces."""
        link = proc_path(self._pid, f"map_files/{mapping.start:x}-{mapping.end:x}")
        return [link] if mapping.deleted else [mapping.name, link]

    def _paths_for(self, path: str) -> list[str]:
        mapping = self._by_path.get(path)
        return list(dict.fromkeys([*(self._paths_to(mapping) if mapping else ()), path]))

    @cached_property
    def neighbours(self) -> FileSource:
        """The trees that hold the boot image's files. Listing them is a last resort."""
        names = (image_name(mapping) or mapping.name for mapping in self.mappings)
        folders = {
            _firmware_tree(name) or posixpath.dirname(name)
            for name in names
            if name.endswith((".art", ".oat", ".vdex")) and is_boot_file(name)
        }
        listings = map(self._target.build_files_under, sorted(folders - {"", "/"}))
        paths = (path for listing in listings for path in listing)
        return FileSource(self.read, paths, partial(self._expect, whole=True))

    @cached_property
    def neighbouring_headers(self) -> dict[str, ImageHeader]:
        return _headers_in(self.neighbours, self._target)

    def candidates(self, live: LiveHeader) -> Iterator[tuple[Mapping, bool]]:
        """The mapped files that may be a header's, and whether each is the only likely one."""
        if is_image_file(live.mapping):
            yield live.mapping, True
            return
        # A compressed image is anonymous, but its bitmap is mapped from the end of the real file.
        files = [mapping for mapping in self.mappings if is_image_file(mapping)]
        if name := image_name(live.mapping):
            files = likely = [file for file in files if plain_name(file.name) == plain_name(name)]
        else:
            bitmap_offset = live.header.file_size - live.header.sections[BITMAP].size
            likely = [file for file in files if file.offset == bitmap_offset]
            files += [live.mapping] if live.mapping.inode else []
        for mapping in dict.fromkeys((*likely, *files)):
            yield mapping, likely == [mapping]

    def name_of(self, live: LiveHeader) -> str | None:
        """What the mappings call a header's file."""
        likely = (mapping for mapping, is_likely in self.candidates(live) if is_likely)
        return image_name(next(likely, live.mapping))


class FileSearch:
    """Seeks an image's file among the mapped files, on this machine, then beside those."""

    def __init__(self, target: Target, sysroot: StrPath | None, image: StrPath | None) -> None:
        self._target = target
        self.host = host_tree(*_folders_of(image), *([] if sysroot is None else [sysroot]))
        self._components: dict[tuple[int, str], Component] = {}

    def find(self, live: LiveHeader, files: ProcessFiles) -> FoundFile | None:
        """Find the file of a mapped image.

        It raises ``BadFileError`` if the only one found is damaged, or of another build.
        """
        refusal = None
        for mapping, is_likely in files.candidates(live):
            try:
                if found := self._mapped(mapping, live.header, files):
                    return found
            except BadFileError as error:
                refusal = error if is_likely else refusal
        for source, headers in self._unmapped(live, files):
            for path, header in headers.items():
                if header.is_same_build(live.header):
                    return FoundFile(self._component(source, path, header))
        if refusal:
            raise refusal
        return None

    def absence(self, live: LiveHeader, files: ProcessFiles) -> BadFileError:
        """The error for a file that was not found and cannot be done without."""
        name = files.name_of(live)
        if not live.header.is_app_image and (namesakes := self.host.named(name or "boot.art")):
            read_header(read_start(namesakes[0]), namesakes[0])
            return _foreign(namesakes[0])
        where = name or f"the image at {live.address:#x}"
        return BadFileError(f"cannot find the file of {where}; {_REMEDY}")

    def is_known(self, live: LiveHeader) -> bool:
        return any(each.header.is_same_build(live.header) for each in self._components.values())

    def _mapped(
        self, mapping: Mapping, wanted: ImageHeader, files: ProcessFiles
    ) -> FoundFile | None:
        key = (mapping.inode, mapping.name)
        if key in self._components and self._components[key].header.is_same_build(wanted):
            return FoundFile(self._components[key], mapping.inode)
        path = image_name(mapping) or mapping.name
        if data := files.read_mapped(mapping):
            self._components[key] = _checked(read_component(path, data), wanted)
            return FoundFile(self._components[key], mapping.inode)
        # What has replaced a deleted file may still be the same build.
        data = self._target.read_build_file(mapping.name) if mapping.deleted else None
        return FoundFile(_checked(read_component(path, data), wanted)) if data else None

    def _unmapped(
        self, live: LiveHeader, files: ProcessFiles
    ) -> Iterator[tuple[FileSource, dict[str, ImageHeader]]]:
        yield self.host, self._host_headers
        # No app's image lies among the boot image's files.
        if not live.header.is_app_image:
            yield files.neighbours, files.neighbouring_headers

    @cached_property
    def _host_headers(self) -> dict[str, ImageHeader]:
        return _headers_in(self.host, LocalTarget())

    def _component(self, source: FileSource, path: str, header: ImageHeader) -> Component:
        known = self._components.get((0, path))
        if known is None or known.header.raw != header.raw:
            self._components[0, path] = read_component(path, source.read(path) or b"")
        return self._components[0, path]


def is_boot_file(path: str) -> bool:
    return plain_name(path).startswith("boot")


def _first_read(read: Callable[[str], bytes | None], paths: list[str]) -> bytes | None:
    return next(filter(None, map(read, paths)), None)


def _firmware_tree(path: str) -> str | None:
    """The outermost partition above an image file."""
    partitions = [each for each in PurePosixPath(path).parents[:6] if each.name in _PARTITIONS]
    return str(partitions[-1]) if partitions else None


def _headers_in(source: FileSource, target: Target) -> dict[str, ImageHeader]:
    paths = [path for path in source.paths if path.endswith(".art")]
    starts = target.read([ReadBlocks(path, MAX_HEADER_SIZE, [(0, 1)]) for path in paths])
    headers = {}
    for path, start in zip(paths, starts, strict=True):
        # A tree may hold any number of bad files that no process maps.
        with suppress(BadFileError):
            headers[path] = read_header(start if isinstance(start, bytes) else b"", path)
    return headers


def _checked(component: Component, wanted: ImageHeader) -> Component:
    if not component.header.is_same_build(wanted):
        raise _foreign(component.path)
    return component


def _foreign(path: str) -> BadFileError:
    return BadFileError(f"{path} is from another build than the image in memory; {_REMEDY}")


def _folders_of(image: StrPath | None) -> list[str]:
    """Return the folders in which to look for the files that belong with ``--image``."""
    if image is None:
        return []
    path = Path(os.path.abspath(image))
    # ART's location for an image lacks the folder of the ABI.
    with_abi = (path.parent / abi / path.name for abi in INSTRUCTION_SETS)
    if not any(map(os.path.exists, (path, *with_abi))):
        raise BadFileError(f"cannot read {path}: no such file or folder")
    return [_firmware_tree(with_slashes(path)) or str(path if path.is_dir() else path.parent)]
