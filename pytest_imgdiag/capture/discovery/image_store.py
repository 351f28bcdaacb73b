"""Indexes each image that a target's processes map, once."""

from collections.abc import Sequence

from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.app_image import open_app_image
from pytest_imgdiag.art.loading.dex_search import find_names
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.capture.discovery.compiler_filters import with_compiler_filters
from pytest_imgdiag.capture.discovery.file_search import FileSearch, FoundFile, ProcessFiles
from pytest_imgdiag.capture.discovery.header_search import LiveHeader, image_name, is_in_sdm
from pytest_imgdiag.capture.targets.base import Target
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import StrPath
from pytest_imgdiag.snapshot.spaces import SpaceTable

# A device reports its first ABI only; its second zygote runs the 32-bit one of the same family.
_ABI_FAMILIES = (("arm", "arm64"), ("x86", "x86_64"), ("mips", "mips64"))


class ImageStore:
    """The images indexed so far. A missing, damaged or foreign file is a ``BadFileError``."""

    def __init__(
        self,
        target: Target,
        sysroot: StrPath | None,
        image: StrPath | None,
        takes_app_images: bool = True,
    ) -> None:
        self.takes_app_images = takes_app_images
        self._target, self._info = target, target.info
        self._search = FileSearch(target, sysroot, image)
        self._tables: dict[tuple[object, ...], PageTable] = {}
        # By a zygote's pid and start time. They hold still from its first fork on.
        self.space_tables: dict[tuple[int, int], SpaceTable] = {}

    def boot_image(
        self, headers: Sequence[LiveHeader], files: ProcessFiles
    ) -> tuple[PageTable, list[FoundFile]]:
        """Find the files of a boot image. Only the first component needs its file."""
        if not self._search.is_known(headers[0]):
            files.expect_images()
        found = [self._required(headers[0], files)]
        delta = headers[0].address - found[0].component.begin
        for live in headers[1:]:
            found.append(self._search.find(live, files) or _without_file(live, delta, files))
            delta = live.address - found[-1].component.begin
        components = [file.component for file in found]
        key = tuple((part.header.raw, part.file is None) for part in components)
        if key not in self._tables:
            abi = _abi(self._info.abi, components[0].header.pointer_size)
            components = with_compiler_filters(self._target, components, files.mappings)
            self._tables[key] = self._index(Image(components, abi=abi), files)
        return self._tables[key], found

    def app_image(
        self, live: LiveHeader, boot: PageTable, files: ProcessFiles
    ) -> tuple[PageTable, list[FoundFile]]:
        if is_in_sdm(live.mapping):
            raise BadFileError(
                f"{image_name(live.mapping) or live.mapping.name} lies in the .sdm archive that "
                "came with the app, and such images are not read"
            )
        found = self._required(live, files)
        key = (found.component.header.raw, boot)
        if key not in self._tables:
            self._tables[key] = self._index(open_app_image(found.component, boot.image), files)
        return self._tables[key], [found]

    def _required(self, live: LiveHeader, files: ProcessFiles) -> FoundFile:
        found = self._search.find(live, files)
        if found is None:
            raise self._search.absence(live, files)
        return found

    def _index(self, image: Image, files: ProcessFiles) -> PageTable:
        self.find_names(image, files)
        return PageTable(image, self._info.page_size)

    def find_names(self, image: Image, files: ProcessFiles) -> None:
        mapped = files.dex_tables if image.boot else files.dex_containers
        find_names(image, [mapped, self._search.host])
        if image.missing_dex_files and image.boot is None:
            find_names(image, [files.neighbours])


def _without_file(live: LiveHeader, delta: int, files: ProcessFiles) -> FoundFile:
    begin = live.address - delta
    header = live.header.relocated(begin - live.header.image_begin)
    return FoundFile(Component(files.name_of(live) or f"boot-{begin:x}.art", header, None))


def _abi(target_abi: str | None, pointer_size: int) -> str | None:
    for family in _ABI_FAMILIES:
        if target_abi and target_abi.startswith(family[0]):
            return family[pointer_size == 8]
    return target_abi
