"""Finds the dex files that hold an image's names, and proves that they are the image's own."""

import posixpath
import re
from collections.abc import Iterator, Sequence

import numpy as np

from pytest_imgdiag.art.classes import DexCache
from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.file_source import FileSource
from pytest_imgdiag.art.records import DEX_METHOD_INDEX, FIELD_DEX_INDEX
from pytest_imgdiag.columns import Ints
from pytest_imgdiag.dex.containers import read_dex_files, read_vdex_checksums
from pytest_imgdiag.dex.dex_file import DexFile
from pytest_imgdiag.dex.names import DexNames
from pytest_imgdiag.errors import BadFileError

# framework.jar!classes2.dex, with ":" up to Android 8.0, or framework.jar!1 for a container.
_MULTIDEX = re.compile(
    r"(?P<jar>.*?)(?:[!:]classes(?P<number>\d{1,9})\.dex|!(?P<index>\d{1,9}))?", re.S
)
_FIRST_VERSION_WITH_VDEX = 31


def find_names(image: Image, sources: Sequence[FileSource]) -> None:
    """Fill ``image.dex_names``. A dex that is absent is left out; a foreign one is refused."""
    search = _DexSearch(image, sources)
    for cache in image.dex_caches:
        if cache.location in image.missing_dex_files and (names := search.names_for(cache)):
            image.dex_names[cache.location] = names


def names_fit(image: Image, cache: DexCache, names: DexNames) -> bool:
    """Whether the dex declares each class, field and method where the image says that it does."""
    words, layout = image.memory.words, image.layout

    def declared_in_place(records: Ints, classes: Ints, index_offset: int, types: Ints) -> bool:
        own = words(classes + layout["dexCache"]) == cache.address
        indexes = words(records[own] + index_offset)
        expected = words(classes[own] + layout["dexTypeIndex"])
        return bool((indexes < len(types)).all()) and np.array_equal(types[indexes], expected)

    def in_component(records: Ints) -> Ints:
        return records[slice(*records.searchsorted([cache.component.begin, cache.component.end]))]

    classes, fields, methods = map(
        in_component, (image.class_addresses, image.fields, image.methods)
    )
    method_index = image.method_layout[DEX_METHOD_INDEX]
    return (
        declared_in_place(classes, classes, layout["dexClassDefIndex"], names.class_def_types)
        and declared_in_place(fields, words(fields), FIELD_DEX_INDEX, names.field_classes)
        and declared_in_place(methods, words(methods), method_index, names.method_classes)
    )


class _DexSearch:
    def __init__(self, image: Image, sources: Sequence[FileSource]) -> None:
        self._image = image
        self._sources = sources
        self._files: dict[tuple[FileSource, str], bytes | None] = {}
        # Why the files found for the current dex were not used. A later one may still serve.
        self._refusals: list[BadFileError] = []

    def names_for(self, cache: DexCache) -> DexNames | None:
        location = _MULTIDEX.fullmatch(cache.location)
        assert location is not None
        position = (
            int(location["number"]) - 1 if location["number"] else int(location["index"] or 0)
        )
        refusals = self._refusals = []
        checksums: list[int] = []
        compiled = next(self._compiled_files(cache.component), None)
        if compiled is not None:
            path, data = compiled
            checksums = read_vdex_checksums(data, path) if path.endswith(".vdex") else []
            dex_files = read_dex_files(data, path)
            # One vdex can serve several jars, and then positions do not count from its start.
            for dex in (*dex_files[position : position + 1], *dex_files):
                if names_fit(self._image, cache, dex.names):
                    return dex.names
            if dex_files:
                refusals.append(self._foreign(path, cache))
        jars = self._jars(location["jar"], cache.component) if cache.has_location else ()
        for path, data in jars:
            try:
                dex_files = read_dex_files(data, path)
            except BadFileError as error:
                refusals.append(error)
                continue
            if position < len(dex_files) and self._belongs(dex_files[position], cache, checksums):
                return dex_files[position].names
            # A jar without any dex was stripped, which is no fault.
            if dex_files:
                refusals.append(self._foreign(path, cache))
        if refusals:
            raise refusals[0]
        return None

    def _belongs(self, dex: DexFile, cache: DexCache, checksums: list[int]) -> bool:
        is_recorded = not checksums or dex.location_checksum in checksums
        return is_recorded and names_fit(self._image, cache, dex.names)

    def _compiled_files(self, component: Component) -> Iterator[tuple[str, bytes]]:
        """The vdex, or in Android 7 the oat file, that was written with the component."""
        has_vdex = self._image.format.first_version >= _FIRST_VERSION_WITH_VDEX
        suffix = ".vdex" if has_vdex else ".odex" if self._image.boot else ".oat"
        beside = component.path.removesuffix(".art") + suffix
        name = posixpath.basename(beside)
        # <isa>/boot.vdex is often a link to the folder above. A firmware dump leaves a link out,
        # or saves it as a file that holds the path.
        above = posixpath.join(_ancestor(beside, 2), name)
        found = self._read(beside, first=[beside, above], last=[])
        return ((path, data) for path, data in found if not data.endswith(f"/{name}".encode()))

    def _jars(self, location: str, component: Component) -> Iterator[tuple[str, bytes]]:
        name = posixpath.basename(location)
        nearby = [posixpath.join(_ancestor(component.path, up), name) for up in (2, 3, 1)]
        absolute = [location] if posixpath.isabs(location) else []
        return self._read(location, first=[], last=[*absolute, *nearby])

    def _read(self, wanted: str, first: list[str], last: list[str]) -> Iterator[tuple[str, bytes]]:
        for source in self._sources:
            for path in dict.fromkeys((*first, *source.named(wanted), *last)):
                if (source, path) not in self._files:
                    try:
                        self._files[source, path] = source.read(path)
                    except BadFileError as error:
                        self._refusals.append(error)
                        continue
                if data := self._files[source, path]:
                    yield path, data

    @staticmethod
    def _foreign(path: str, cache: DexCache) -> BadFileError:
        return BadFileError(
            f"{path} is from another build than {cache.component.path}, which was compiled from "
            f"{cache.location}; give --sysroot the tree of the build that the image came from"
        )


def _ancestor(path: str, levels: int) -> str:
    return posixpath.normpath(posixpath.join(path, *[".."] * levels))
