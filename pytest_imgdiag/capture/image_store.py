"""Finds the files of the images that processes map, and indexes each image once."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pytest_imgdiag.art.app_image import open_app_image
from pytest_imgdiag.art.component import Component, read_component
from pytest_imgdiag.art.dex_search import find_names
from pytest_imgdiag.art.file_source import FileSource, host_tree, plain_name, read_host_file
from pytest_imgdiag.art.header import BITMAP, MAX_HEADER_SIZE, ImageHeader, read_header
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.capture.header_search import LiveHeader, image_name, is_image_file
from pytest_imgdiag.capture.procfs import proc_path
from pytest_imgdiag.capture.snapshot import Mapping
from pytest_imgdiag.capture.target import Target
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import StrPath

_DEX_CONTAINERS = (".vdex", ".oat", ".odex", ".jar", ".apk", ".dex")
_PARTITIONS = ("system", "apex")
_REMEDY = "give --sysroot a tree of the build that the process runs"
# A device reports its first ABI only; its second zygote runs the 32-bit one of the same family.
_ABI_FAMILIES = (("arm", "arm64"), ("x86", "x86_64"), ("mips", "mips64"))


class FoundFile(NamedTuple):
    """A component, and the inode that it was read from if the process maps that very file."""

    component: Component
    inode: int = 0


class MappedFiles:
    """The files of one process."""

    def __init__(self, target: Target, pid: int, mappings: Sequence[Mapping]) -> None:
        self._target = target
        self._pid = pid
        self.mappings = mappings
        self._by_path = {mapping.name: mapping for mapping in mappings if mapping.inode}

    def read_mapped(self, mapping: Mapping) -> bytes | None:
        """The link in ``map_files`` reaches deleted files, memfds and other mount namespaces."""
        link = proc_path(self._pid, f"map_files/{mapping.start:x}-{mapping.end:x}")
        by_path = None if mapping.deleted else self._target.read_build_file(mapping.name)
        return by_path or self._target.read_build_file(link)

    def read(self, path: str) -> bytes | None:
        mapping = self._by_path.get(path)
        return (mapping and self.read_mapped(mapping)) or self._target.read_build_file(path)

    def as_source(self) -> FileSource:
        return FileSource(self.read, (p for p in self._by_path if p.endswith(_DEX_CONTAINERS)))


class ImageStore:
    """Methods raise ``BadFileError`` for a file that is damaged or of another build."""

    def __init__(self, target: Target, sysroot: StrPath | None, image: StrPath | None) -> None:
        self._target = target
        self._host = host_tree(*_folders_of(image), *([] if sysroot is None else [sysroot]))
        self._files: dict[tuple[int, str], Component] = {}
        self._tables: dict[tuple[object, ...], PageTable] = {}

    def find_file(self, live: LiveHeader, files: MappedFiles) -> FoundFile | None:
        """The file that a header in memory was loaded from."""
        refusals = []
        for mapping, is_certain in _candidates(live, files.mappings):
            try:
                found = self._mapped_file(mapping, live.header, files)
            except BadFileError as error:
                refusals += [error] * is_certain
                continue
            if found and found.component.header.is_same_build(live.header):
                return found
            if found and is_certain:
                refusals.append(_foreign(found.component.path))
        for path, header in self._host_headers.items():
            if header.is_same_build(live.header):
                return FoundFile(self._host_file(path))
        if refusals:
            raise refusals[0]
        return None

    def boot_table(
        self, headers: Sequence[LiveHeader], found: Sequence[FoundFile | None], files: MappedFiles
    ) -> PageTable:
        if found[0] is None:
            raise self._no_primary(headers[0])
        components = []
        delta = 0
        for live, file in zip(headers, found, strict=True):
            delta = live.address - file.component.begin if file else delta
            components.append(file.component if file else _without_file(live, delta, files))
        key = tuple((part.header.raw, part.file is None) for part in components)
        if key not in self._tables:
            abi = _abi(self._target.info.abi, components[0].header.pointer_size)
            self._tables[key] = self._index(Image(components, abi=abi), files)
        return self._tables[key]

    def app_table(self, component: Component, boot: PageTable, files: MappedFiles) -> PageTable:
        key = (component.header.raw, boot)
        if key not in self._tables:
            self._tables[key] = self._index(open_app_image(component, boot.image), files)
        return self._tables[key]

    def _index(self, image: Image, files: MappedFiles) -> PageTable:
        sources = [files.as_source(), self._host]
        find_names(image, sources)
        if image.missing_dex_files and (tree := _firmware_tree(image.components[0].path)):
            find_names(image, [FileSource(files.read, self._target.build_files_under(tree))])
        return PageTable(image, self._target.info.page_size)

    def _mapped_file(
        self, mapping: Mapping, wanted: ImageHeader, files: MappedFiles
    ) -> FoundFile | None:
        key = (mapping.inode, mapping.name)
        path = image_name(mapping) or mapping.name
        if key not in self._files or not self._files[key].header.is_same_build(wanted):
            data = files.read_mapped(mapping)
            if data is None:
                # Whatever has replaced a deleted file may still be the same build.
                data = self._target.read_build_file(mapping.name) if mapping.deleted else None
                return FoundFile(read_component(path, data)) if data else None
            self._files[key] = read_component(path, data)
        return FoundFile(self._files[key], mapping.inode)

    def _host_file(self, path: str) -> Component:
        if (0, path) not in self._files:
            self._files[0, path] = read_component(path, read_host_file(path) or b"")
        return self._files[0, path]

    @cached_property
    def _host_headers(self) -> dict[str, ImageHeader]:
        headers = {}
        for path in self._host.paths:
            if path.endswith(".art"):
                try:
                    with open(path, "rb") as stream:
                        headers[path] = read_header(stream.read(MAX_HEADER_SIZE), path)
                except (OSError, BadFileError):
                    continue  # A tree may hold any number of files that no process maps.
        return headers

    def _no_primary(self, live: LiveHeader) -> BadFileError:
        name = image_name(live.mapping)
        for path in self._host.named(name or "boot.art"):
            self._host_file(path)
            return _foreign(path)
        where = name or f"the image at {live.address:#x}"
        return BadFileError(f"cannot find the file of {where}; {_REMEDY}")


def _candidates(live: LiveHeader, mappings: Sequence[Mapping]) -> Iterator[tuple[Mapping, bool]]:
    """The mapped files that may be a header's, and whether each is the only one that can be."""
    if is_image_file(live.mapping):
        yield live.mapping, True
        return
    # A compressed image is anonymous, but its bitmap is mapped from the end of the real file.
    bitmap_offset = live.header.file_size - live.header.sections[BITMAP].size
    name = image_name(live.mapping)
    files = [mapping for mapping in mappings if is_image_file(mapping)]
    likely = [
        mapping
        for mapping in files
        if (
            plain_name(mapping.name) == plain_name(name)
            if name
            else mapping.offset == bitmap_offset
        )
    ]
    for mapping in likely:
        yield mapping, len(likely) == 1
    for mapping in files:
        if mapping not in likely and not name:
            yield mapping, False
    if live.mapping.inode and not name:
        yield live.mapping, False


def _without_file(live: LiveHeader, delta: int, files: MappedFiles) -> Component:
    begin = live.address - delta
    certain = [image_name(file) for file, sure in _candidates(live, files.mappings) if sure]
    path = next(iter(certain), None) or image_name(live.mapping) or f"boot-{begin:x}.art"
    return Component(path, live.header.relocated(begin - live.header.image_begin), None)


def _foreign(path: str) -> BadFileError:
    return BadFileError(f"{path} is from another build than the image in memory; {_REMEDY}")


def _folders_of(image: StrPath | None) -> list[str]:
    """Where to look for the files that belong with ``--image``."""
    if image is None:
        return []
    path = Path(os.path.abspath(image))
    # ART's location for an image lacks the folder of the ABI.
    if not path.exists() and not any(path.parent.glob(f"*/{path.name}")):
        raise BadFileError(f"cannot read {path}: no such file or folder")
    folder = str(path if path.is_dir() else path.parent)
    return [folder, *filter(None, [_firmware_tree(str(path))])]


def _firmware_tree(path: str) -> str | None:
    """The outermost partition above an image file."""
    folders = PurePosixPath(path).parents[:6]
    partitions = [folder for folder in folders if folder.name in _PARTITIONS]
    return posixpath.normpath(partitions[-1]) if partitions else None


def _abi(target_abi: str | None, pointer_size: int) -> str | None:
    for family in _ABI_FAMILIES:
        if target_abi and target_abi.startswith(family[0]):
            return family[pointer_size == 8]
    return target_abi
