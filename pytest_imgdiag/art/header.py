"""The ImageHeader, which opens an image both in its file and in memory."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from pytest_imgdiag.art.versions import (
    NEWEST_VERSION,
    OLDEST_VERSION,
    ImageFormat,
    android_release,
    formats_to_try,
)
from pytest_imgdiag.columns import round_up
from pytest_imgdiag.errors import BadFileError

MAGIC = b"art\n"
OBJECT_ALIGNMENT = 8
# Files are aligned to 4 KiB, or to 16 KiB in builds that run with either page size.
MIN_ALIGNMENT, MAX_ALIGNMENT = 4096, 16384
BITMAP = "ImageBitmap"
# Enough to hold the header of any version.
MAX_HEADER_SIZE = 512
MAX_IMAGE_SIZE = 512 << 20

_ADDRESS_FIELDS = (
    *("image_begin", "oat_file_begin", "oat_data_begin", "oat_data_end", "oat_file_end"),
    *("boot_image_begin", "image_roots"),
)
_IN_ADDRESS_ORDER = ("Objects", "ArtFields", "ArtMethods", "InternedStrings", "ClassTable")


class Section(NamedTuple):
    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size


@dataclass(frozen=True)
class ImageHeader:
    """A parsed header. ``fields`` has every u32 under ART's own name."""

    version: str
    format: ImageFormat
    raw: bytes
    fields: Mapping[str, int]
    sections: Mapping[str, Section]

    @property
    def image_begin(self) -> int:
        return self.fields["image_begin"]

    @property
    def image_size(self) -> int:
        return self.fields["image_size"]

    @property
    def pointer_size(self) -> int:
        return self.fields["pointer_size"]

    @property
    def component_count(self) -> int:
        """How many components the group has that this header opens: 0 for the later ones."""
        return self.fields.get("component_count", 0)

    @property
    def is_app_image(self) -> bool:
        if "reservation_size" not in self.fields:
            return self.fields["boot_image_size"] != 0
        # A boot image also reserves room for its oat files.
        room = self.fields["reservation_size"] - self.image_size
        return self.fields["boot_image_size"] != 0 and any(
            room == -self.image_size % alignment for alignment in (MIN_ALIGNMENT, MAX_ALIGNMENT)
        )

    @property
    def file_size(self) -> int:
        bitmap = self.sections[BITMAP]
        # Before Android 10 the bitmap's offset is the one that it has in an uncompressed file.
        if self.fields.get("storage_mode"):
            return round_up(len(self.raw) + self.fields["data_size"], MIN_ALIGNMENT) + bitmap.size
        return bitmap.end

    @property
    def warning(self) -> str | None:
        """What to tell the user about a version that was read on trust."""
        number = int(self.version)
        if number <= NEWEST_VERSION and self.format is formats_to_try(number)[0]:
            return None
        return (
            f"image version {self.version} is newer than {NEWEST_VERSION:03} or custom; it passed "
            f"the cross-checks in the format of Android "
            f"{android_release(self.format.first_version)}"
        )

    def address_offsets(self) -> list[int]:
        """The offsets of the header's own addresses, which relocation moves."""
        leading = self.format.leading_fields
        methods = 8 + 4 * len(leading) + 8 * len(self.format.sections)
        return [
            *(8 + 4 * leading.index(name) for name in _ADDRESS_FIELDS),
            *range(methods, methods + 8 * self.format.image_method_count, 8),
        ]

    def relocated(self, delta: int) -> "ImageHeader":
        """Return this header as the loader leaves it after moving the image by ``delta``."""
        raw = bytearray(self.raw)
        for offset in self.address_offsets():
            if address := struct.unpack_from("<I", raw, offset)[0]:
                struct.pack_into("<I", raw, offset, (address + delta) % 2**32)
        return replace(self, raw=bytes(raw), fields=_unpack(raw, self.version, self.format).fields)

    def is_same_build(self, other: "ImageHeader") -> bool:
        """Whether both describe one file, wherever each of them is loaded."""
        return self.version == other.version and self._identity() == other._identity()

    def _identity(self) -> tuple[object, ...]:
        # The loader of Android 10 and 11 empties Metadata once it has used it.
        sections = [self.sections[name] for name in _IN_ADDRESS_ORDER]
        names = ("image_size", "image_checksum", "oat_checksum", "pointer_size")
        return (*sections, *(self.fields.get(name) for name in names))


def read_header(data: bytes, name: str) -> ImageHeader:
    """Parse the header at the start of ``data``. ``name`` is for messages."""
    digits = bytes(data[4:7])
    if data[:4] != MAGIC or not digits.isdigit() or data[7:8] != b"\0":
        raise BadFileError(f"{name} is not an ART image: it does not begin with ART's magic")
    version = digits.decode()
    if int(version) < OLDEST_VERSION:
        raise BadFileError(
            f"{name} has image version {version}, from Android {android_release(int(version))}; "
            f"the oldest that can be read is {OLDEST_VERSION:03}, from Android 7.1"
        )
    faults = []
    for image_format in formats_to_try(int(version)):
        if len(data) < _header_size(image_format):
            raise BadFileError(f"{name} is truncated: it ends inside its header")
        header = _unpack(data, version, image_format)
        fault = _fault_in(header)
        if fault is None:
            return header
        faults.append(fault)
    raise BadFileError(
        f"{name} is damaged, or its image version {version} has an unknown format: {faults[0]}"
    )


def _layout(image_format: ImageFormat) -> struct.Struct:
    words = len(image_format.leading_fields) + 2 * len(image_format.sections)
    methods = 8 * image_format.image_method_count
    return struct.Struct(f"<8x{words}I{methods}x{len(image_format.trailing_fields)}I")


def _header_size(image_format: ImageFormat) -> int:
    return round_up(_layout(image_format).size, OBJECT_ALIGNMENT)


def _unpack(data: bytes | bytearray, version: str, image_format: ImageFormat) -> ImageHeader:
    words = iter(_layout(image_format).unpack_from(data))
    fields = {name: next(words) for name in image_format.leading_fields}
    sections = {name: Section(next(words), next(words)) for name in image_format.sections}
    fields |= {name: next(words) for name in image_format.trailing_fields}
    raw = bytes(data[: _header_size(image_format)])
    return ImageHeader(version, image_format, raw, fields, sections)


def _fault_in(header: ImageHeader) -> str | None:
    if header.pointer_size not in (4, 8):
        return f"its pointer size is {header.pointer_size}"
    if not header.image_begin or header.image_begin % MIN_ALIGNMENT:
        return f"it begins at {header.image_begin:#x}, which is not a page's address"
    if header.image_size > min(MAX_IMAGE_SIZE, 2**32 - header.image_begin):
        return f"its size of {header.image_size:,} bytes is past the limit of {MAX_IMAGE_SIZE:,}"
    objects = header.sections["Objects"]
    if objects.offset or objects.size <= len(header.raw):
        return "its Objects section does not begin with the header"
    ordered = [header.sections[name] for name in _IN_ADDRESS_ORDER if header.sections[name].size]
    mapped = sorted(part for name, part in header.sections.items() if name != BITMAP and part.size)
    if any(a.end > b.offset for parts in (ordered, mapped) for a, b in pairwise(parts)):
        return "its sections overlap"
    if any(section.offset % 4 for section in mapped):
        return "its sections are not aligned"
    if not 0 <= header.image_size - mapped[-1].end < MAX_ALIGNMENT:
        return "its sections do not end where the image does"
    if header.sections[BITMAP].size * 64 < objects.size:
        return "its live bitmap is too small for its objects"
    return None
