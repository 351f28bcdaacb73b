"""Finds the dex files that hold an image's names, and proves that they are the image's own."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence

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
# 7b49e6cade0, Android 8.0: dex files move from the oat file to a vdex.
_FIRST_VERSION_WITH_VDEX = 31


def find_names(image: Image, sources: Sequence[FileSource]) -> None:
    """Fill ``image.dex_names``. A dex that is absent is left out; a foreign one is refused."""
    search = _DexSearch(image, sources)
    for cache in image.dex_caches:
        if cache.location in image.missing_dex_files and (names := search.names_for(cache)):
            # A sweep meets hundreds of apps, and names hold on to the whole of their file.
            kept = DexNames.from_bytes(names.to_bytes(), cache.location) if image.boot else names
            image.dex_names[cache.location] = kept


def names_fit(image: Image, cache: DexCache, names: DexNames) -> bool:
    """Whether the dex declares each class, field and method where the image says that it does."""
    words, layout = image.memory.words, image.layout

    def declared_in_place(records: Ints, classes: Ints, index_offset: int, types: Ints) -> bool:
        own = words(classes + layout["dexCache"]) == cache.address
        indexes = words(records[own] + index_offset)
        expected = words(classes[own] + layout["dexTypeIndex"])
        return bool((indexes < len(types)).all()) and np.array_equal(types[indexes], expected)

    def in_component(records: Ints) -> Ints:
        return records[slice(*records.searchsorted(image.range_of(cache)))]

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
        self._announced: set[tuple[FileSource, object]] = set()
        # Why the files found for the current dex were not used. A later one may still serve.
        self._refusals: list[BadFileError] = []

    def names_for(self, cache: DexCache) -> DexNames | None:
        location = _parts_of(cache)
        position = (
            int(location["number"]) - 1 if location["number"] else int(location["index"] or 0)
        )
        refusals = self._refusals = []
        checksums: list[int] = []
        compiled = next(self._compiled_files(cache), None) if cache.is_in_image else None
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
        for path, data in self._read(cache, self._jar_paths):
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

    def _compiled_files(self, cache: DexCache) -> Iterator[tuple[str, bytes]]:
        # A firmware dump may save a link as a file that holds the path.
        link_end = f"/{posixpath.basename(self._compiled_path(cache.component))}".encode()
        found = self._read(cache, self._compiled_paths)
        return ((path, data) for path, data in found if not data.endswith(link_end))

    def _compiled_path(self, component: Component) -> str:
        """The vdex, or in Android 7 the oat file, that was written with the component."""
        has_vdex = self._image.format.first_version >= _FIRST_VERSION_WITH_VDEX
        suffix = ".vdex" if has_vdex else ".odex" if self._image.boot else ".oat"
        return component.path.removesuffix(".art") + suffix

    def _compiled_paths(self, cache: DexCache, source: FileSource) -> list[str]:
        beside = self._compiled_path(cache.component)
        # <isa>/boot.vdex is often a link to the folder above, and a firmware dump leaves it out.
        above = posixpath.join(_ancestor(beside, 2), posixpath.basename(beside))
        named = source.named(beside)
        # Under the name that is known, a device's two zygotes read one file and not two links.
        return [*sorted((beside, above), key=lambda path: path not in named), *named]

    @staticmethod
    def _jar_paths(cache: DexCache, source: FileSource) -> list[str]:
        if not cache.has_location:
            return []
        jar = _parts_of(cache)["jar"]
        name = posixpath.basename(jar)
        nearby = [posixpath.join(_ancestor(cache.component.path, up), name) for up in (2, 3, 1)]
        return [*source.named(jar), *([jar] if posixpath.isabs(jar) else []), *nearby]

    def _read(
        self, cache: DexCache, paths_of: Callable[[DexCache, FileSource], list[str]]
    ) -> Iterator[tuple[str, bytes]]:
        for source in self._sources:
            if (source, paths_of) not in self._announced:
                # What one dex needs, the rest most likely need too.
                self._announced.add((source, paths_of))
                missing = self._image.missing_dex_files
                caches = [each for each in self._image.dex_caches if each.location in missing]
                source.expect([paths_of(each, source) for each in caches])
            for path in dict.fromkeys(paths_of(cache, source)):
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


def _parts_of(cache: DexCache) -> re.Match[str]:
    parts = _MULTIDEX.fullmatch(cache.location)
    assert parts is not None
    return parts


def _ancestor(path: str, levels: int) -> str:
    return posixpath.normpath(posixpath.join(path, *[".."] * levels))
