"""One ``.art`` file: its header, its content and its live bitmap."""

import posixpath
import struct
from dataclasses import dataclass, field

import numpy as np

from pytest_imgdiag.art.header import BITMAP, OBJECT_ALIGNMENT, ImageHeader, read_header
from pytest_imgdiag.columns import NO_INTS, Bytes, Ints
from pytest_imgdiag.errors import BadFileError

INSTRUCTION_SETS = ("arm", "arm64", "x86", "x86_64", "riscv64", "mips", "mips64")

_UNCOMPRESSED, _LZ4, _LZ4HC = 0, 1, 2
_BLOCK = struct.Struct("<5I")
# No LZ4 block inflates by more than this.
_MAX_LZ4_RATIO = 256


@dataclass(frozen=True)
class Component:
    """A component of a boot image, or an app image.

    ``file`` is the file's content. It is ``None`` for a component that a process maps but whose
    file cannot be had: its pages can be compared, but its objects are unknown.
    """

    path: str
    header: ImageHeader
    file: bytes | None = field(repr=False)
    # Such as ``speed-profile``, from its oat file. Only a capture of a boot image reads that.
    compiler_filter: str | None = None

    @property
    def name(self) -> str:
        """``boot-core-libart.art``, also for a copy in the dalvik-cache."""
        name = posixpath.basename(self.path)
        *folders, last = name.split("@")
        return f"{folders[-1]}@{last}" if folders and self.header.is_app_image else last

    @property
    def abi(self) -> str | None:
        folder = posixpath.basename(posixpath.dirname(self.path))
        return folder if folder in INSTRUCTION_SETS else None

    @property
    def begin(self) -> int:
        return self.header.image_begin

    @property
    def end(self) -> int:
        return self.header.image_begin + self.header.image_size

    @property
    def is_compressed(self) -> bool:
        fields = self.header.fields
        return bool(fields.get("blocks_count") or fields.get("storage_mode"))

    def section_range(self, name: str) -> tuple[int, int]:
        """The addresses of a section. It is empty if this version or this component lacks it."""
        section = self.header.sections.get(name)
        if section is None or self.file is None or not section.size:
            return self.begin, self.begin
        return self.begin + section.offset, self.begin + section.end

    def object_addresses(self) -> Ints:
        """Return the address of each object, from the live bitmap."""
        if self.file is None:
            return NO_INTS
        # From the file's end: in a compressed file the section's offset is not an image offset.
        bitmap = np.frombuffer(self.file, np.uint8)[-self.header.sections[BITMAP].size :]
        marks = np.unpackbits(bitmap, bitorder="little").view(np.bool_)
        offsets = np.flatnonzero(marks) * OBJECT_ALIGNMENT
        if offsets[-1] + OBJECT_ALIGNMENT > self.header.sections["Objects"].size:
            raise self.damage("its live bitmap marks objects past the Objects section")
        return offsets + self.begin

    def load_into(self, memory: Bytes) -> None:
        """Fill ``memory``, which is as long as the image, as ART's loader would."""
        if self.file is None:
            return
        file = np.frombuffer(self.file, np.uint8)
        memory[: len(self.header.raw)] = file[: len(self.header.raw)]
        for mode, file_offset, stored_size, offset, size in self._blocks(self.file):
            stored = file[file_offset : file_offset + stored_size]
            memory[offset : offset + size] = self._inflate(stored, size) if mode else stored

    def damage(self, fault: str) -> BadFileError:
        """The error for a component that fails a cross-check."""
        kind = "damaged, or in an unknown format" if self.header.warning else "damaged"
        return BadFileError(f"{self.path} is {kind}: {fault}")

    def _blocks(self, file: bytes) -> list[tuple[int, ...]]:
        fields, header_size = self.header.fields, len(self.header.raw)
        body = self.header.image_size - header_size
        blocks: list[tuple[int, ...]]
        if fields.get("blocks_count"):
            size = _BLOCK.size * fields["blocks_count"]
            table = file[fields["blocks_offset"] :][:size]
            if len(table) != size:
                raise self.damage("its table of compressed blocks is outside the file")
            blocks = sorted(_BLOCK.iter_unpack(table), key=lambda block: block[3])
        else:
            mode = fields.get("storage_mode", _UNCOMPRESSED)
            blocks = [(mode, header_size, fields["data_size"] if mode else body, header_size, body)]
        covered = header_size
        for mode, file_offset, stored_size, offset, size in blocks:
            if mode not in (_UNCOMPRESSED, _LZ4, _LZ4HC):
                raise self.damage(f"its storage mode {mode} is unknown")
            fits = size <= stored_size * _MAX_LZ4_RATIO if mode else size == stored_size
            if not fits or offset != covered or file_offset + stored_size > len(file):
                raise self.damage("a block of its content is out of place")
            covered += size
        if covered != self.header.image_size:
            raise self.damage("its blocks do not add up to the image")
        return blocks

    def _inflate(self, stored: Bytes, size: int) -> Bytes:
        import lz4.block  # Local, since most images are not compressed.

        try:
            inflated = lz4.block.decompress(stored.data, uncompressed_size=size)
        except lz4.block.LZ4BlockError as error:
            raise self.damage("an LZ4 block does not decompress") from error
        if len(inflated) != size:
            raise self.damage("an LZ4 block is too short")
        return np.frombuffer(inflated, np.uint8)


def read_component(path: str, file: bytes) -> Component:
    """Check an image file's header against its length and bitmap. ``path`` names it in reports."""
    header = read_header(file, path)
    expected = header.file_size
    if len(file) != expected:
        fault = "truncated" if len(file) < expected else "damaged"
        raise BadFileError(
            f"{path} is {fault}: it has {len(file):,} bytes and its header says {expected:,}"
        )
    component = Component(path, header, file)
    first_bit = len(header.raw) // OBJECT_ALIGNMENT
    marks = int.from_bytes(file[header.file_size - header.sections[BITMAP].size :][:16], "little")
    if marks & -marks != 1 << first_bit:
        raise component.damage("its live bitmap does not begin with the first object")
    return component
