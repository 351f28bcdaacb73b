"""A boot image, or an app image on top of one: its components, indexed together."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from pytest_imgdiag.art.address_space import AddressSpace, Memory
from pytest_imgdiag.art.class_layout import CLASS_ROOT_NAMES, ClassLayout, discover_class_layout
from pytest_imgdiag.art.classes import Classes, DexCache
from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.header import BITMAP, MAX_ALIGNMENT, MIN_ALIGNMENT
from pytest_imgdiag.art.objects import ARRAY_DATA, ARRAY_LENGTH, Objects, SizeRules, index_objects
from pytest_imgdiag.art.records import field_addresses, method_addresses, method_layout
from pytest_imgdiag.art.versions import android_release
from pytest_imgdiag.columns import Flags, Ints, distinct, round_up
from pytest_imgdiag.dex.containers import multidex_name
from pytest_imgdiag.dex.names import DexNames
from pytest_imgdiag.errors import BadFileError

_DEX_CACHES, _CLASS_ROOTS = 0, 1
_MAX_ROOT_ARRAY = 4096
_USUAL_ABSENTEE = "boot-framework.art"


class Image:
    """The components of one image. All addresses are those of the files, not of a process.

    An app image is an ``Image`` of one component whose ``boot`` is the image that it points into.
    Its tables list its own objects only. ``dex_names`` starts empty: see ``dex_search``.
    ``lost`` names components that other files tell of, since no header tells of a last extension.
    """

    def __init__(
        self,
        components: Iterable[Component],
        boot: "Image | None" = None,
        abi: str | None = None,
        lost: Iterable[str] = (),
    ) -> None:
        self._lost = tuple(lost)
        self.components = tuple(sorted(components, key=lambda component: component.begin))
        self.boot = boot
        first = self.components[0]
        self.version = first.header.version
        self.format = first.header.format
        self.pointer_size = first.header.pointer_size
        self.begin = first.begin
        self.abi = first.abi or abi
        self.method_layout = method_layout(self.format, self.pointer_size)
        # By dex location, as the DexCaches give it.
        self.dex_names: dict[str, DexNames] = {}
        self._check_components()
        below = boot.file_memory if boot else None
        self.file_memory: AddressSpace = AddressSpace(self.components, below)
        self.memory: Memory = self.file_memory
        self.class_roots: Ints = boot.class_roots if boot else self._read_class_roots()
        self.layout: ClassLayout = boot.layout if boot else self._discover_layout()
        self.size_rules = SizeRules(
            self.memory,
            self.layout,
            self.class_root("java.lang.Class"),
            self.class_root("java.lang.String"),
            self.format.compresses_strings,
        )
        self.objects: Objects = index_objects(self.components, self.size_rules)
        self.classes: Classes = Classes(self)

    @cached_property
    def id(self) -> str:
        """Return an id that is the same for the same files, wherever they are stored."""
        headers = b"".join(component.header.raw for component in self.components)
        return f"{self.version}-{zlib.crc32(headers):08x}"

    @property
    def android_release(self) -> str | None:
        """``None`` for an image version that is newer than those known, or custom."""
        return None if self.components[0].header.warning else android_release(int(self.version))

    def class_root(self, name: str) -> int:
        """The address of one of ``CLASS_ROOT_NAMES``."""
        return int(self.class_roots[CLASS_ROOT_NAMES.index(name)])

    @cached_property
    def class_addresses(self) -> Ints:
        """The Class objects, in address order."""
        is_class: Flags = self.objects.classes == self.class_root("java.lang.Class")
        return self.objects.addresses[is_class]

    @cached_property
    def fields(self) -> Ints:
        """The address of every ArtField, in order."""
        return np.concatenate([field_addresses(part, self.file_memory) for part in self.components])

    @cached_property
    def methods(self) -> Ints:
        """The address of every ArtMethod that has a class, in order."""
        return np.concatenate(
            [
                method_addresses(part, self.file_memory, self.method_layout)
                for part in self.components
            ]
        )

    @cached_property
    def dex_caches(self) -> tuple[DexCache, ...]:
        """One per dex file, in boot class path order."""
        return tuple(
            self._dex_cache(address, component, position)
            for component in self.components
            if component.file is not None
            for position, address in enumerate(self._root_array(component, _DEX_CACHES).tolist())
        )

    @cached_property
    def missing_components(self) -> tuple[str, ...]:
        """Each component whose file was not found: its name, or else where it belongs."""
        return () if self.boot else self._lost or missing_components(self.components)

    @property
    def missing_dex_files(self) -> tuple[str, ...]:
        """The locations of the dex files that classes need for their names but were not found."""
        return tuple(name for name in self._needed_dex_files if name not in self.dex_names)

    @cached_property
    def _needed_dex_files(self) -> list[str]:
        used = distinct(self.memory.words(self.class_addresses + self.layout["dexCache"])).tolist()
        return [cache.location for cache in self.dex_caches if cache.address in used]

    @property
    def warnings(self) -> list[str]:
        """What makes a report on this image less than complete."""
        warnings = [self.components[0].header.warning or ""]
        missing_locations = self.missing_dex_files
        jars = (
            cache.location.rpartition("/")[2].partition("!")[0]
            if cache.has_location
            else f"(that of {cache.component.name})"
            for cache in self.dex_caches
            if cache.location in missing_locations
        )
        for kind, missing in (
            ("image component", self.missing_components),
            ("dex file", list(dict.fromkeys(jars))),
        ):
            if missing:
                warnings.append(
                    f"missing {kind}{'s' * (len(missing) > 1)} {', '.join(missing)}: some names "
                    "are placeholders; give --sysroot a build tree that has the files"
                )
        return [warning for warning in warnings if warning]

    def native_address(self, slot: int) -> int:
        """Return where a long field, such as a class's ``sFields``, points to in ``memory``."""
        return self.memory.word(slot)

    def range_of(self, cache: DexCache) -> tuple[int, int]:
        """Return the addresses between which the classes of a dex and their records lie."""
        return cache.component.begin, cache.component.end

    def component_at(self, address: int) -> Component:
        """The component that holds an address of this image."""
        return next(part for part in reversed(self.components) if part.begin <= address)

    def _check_components(self) -> None:
        first = self.components[0]
        for before, after in pairwise(self.components):
            if after.begin < before.end:
                raise BadFileError(f"{after.path} overlaps {before.path}: they are of two builds")
        for other in (*self.components, *(self.boot.components[:1] if self.boot else ())):
            if (other.header.version, other.header.pointer_size) != (
                self.version,
                self.pointer_size,
            ):
                raise BadFileError(f"{other.path} is of another release or ABI than {first.path}")
        if self.boot is None:
            check_one_build(self.components)
        elif first.begin < self.boot.components[-1].end:
            raise BadFileError(f"{first.path} was not built on {self.boot.components[0].path}")

    def _root_array(self, component: Component, index: int) -> Ints:
        word = self.memory.word
        array = word(component.header.fields["image_roots"] + ARRAY_DATA + 4 * index)
        length = word(array + ARRAY_LENGTH)
        if length > _MAX_ROOT_ARRAY:
            raise component.damage("its image roots are not arrays")
        return self.memory.words(array + ARRAY_DATA + 4 * np.arange(length, dtype=np.int64))

    def _read_class_roots(self) -> Ints:
        for component in self.components:
            roots = self._root_array(component, _CLASS_ROOTS)
            # java.lang.Class is its own class.
            if len(roots) > len(CLASS_ROOT_NAMES) and self.memory.word(roots[0]) == roots[0] != 0:
                return roots
        raise BadFileError(
            f"cannot find java.lang.Class from {self.components[0].path}: the file is damaged, or "
            "the primary boot image (boot.art and the files beside it) is missing"
        )

    def _discover_layout(self) -> ClassLayout:
        java_lang_class = self.class_root("java.lang.Class")
        layout = discover_class_layout(self.file_memory, java_lang_class)
        if layout is None:
            raise self.component_at(java_lang_class).damage("java.lang.Class has an unknown layout")
        return layout

    def _dex_cache(self, address: int, component: Component, position: int) -> DexCache:
        # The location is a DexCache's only String, at one of two offsets by release.
        for offset in (8, 12):
            reference = self.memory.word(address + offset)
            if self.memory.word(reference) == self.class_root("java.lang.String"):
                return DexCache(address, self.classes.string(reference), component)
        suffix = f"!{multidex_name(position)}" if position else ""
        return DexCache(address, component.name + suffix, component, has_location=False)


def check_one_build(components: Sequence[Component]) -> None:
    """Refuse an extension that was compiled against other components than those before it."""
    checksum, count = 0, 0
    for component in components:
        fields = component.header.fields
        if component.header.is_app_image:
            raise BadFileError(f"{component.path} is an app image, not part of a boot image")
        if not component.header.component_count:
            continue
        builds_on_these = count and fields.get("boot_image_component_count") == count
        if builds_on_these and fields["boot_image_checksum"] != checksum:
            raise BadFileError(
                f"{component.path} extends another build than {components[0].path}: "
                "its boot image checksum differs"
            )
        checksum ^= fields["image_checksum"]
        count += component.header.component_count


def missing_components(components: Sequence[Component]) -> tuple[str, ...]:
    """Name the components that are absent, as far as the headers of the others tell."""
    unread = [component.path for component in components if component.file is None]
    gaps = [f"at {address:#x}, after {before.name}" for before, address in _gaps(components)]
    # No header names its neighbours, but this one is on every device.
    if gaps and all(component.name != _USUAL_ABSENTEE for component in components):
        return (*unread, f"{_USUAL_ABSENTEE} or another ({'; '.join(gaps)})")
    return (*unread, *gaps)


def _gaps(components: Sequence[Component]) -> Iterator[tuple[Component, int]]:
    # A group's images lie end to end, and its first oat file follows the last of them.
    oat_files = sorted(component.header.fields["oat_file_begin"] for component in components)
    followers = [*(component.begin for component in components[1:]), 2**32]
    for component, follower in zip(components, followers, strict=True):
        oat_file = next((begin for begin in oat_files if begin >= component.end), component.end)
        # Before Android 10 the bitmap is given room too.
        has_groups = "component_count" in component.header.fields
        bitmap = 0 if has_groups else component.header.sections[BITMAP].size
        if min(follower, oat_file) - component.end >= MAX_ALIGNMENT + bitmap:
            yield component, round_up(component.end, MIN_ALIGNMENT)
