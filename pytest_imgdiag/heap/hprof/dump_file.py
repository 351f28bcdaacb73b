"""The outer records of an HPROF file: its strings, class names and heap segments."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_imgdiag.columns import Ints
from pytest_imgdiag.dex.names import decode_mutf8
from pytest_imgdiag.errors import BadFileError

MAGIC = b"JAVA PROFILE "
MAX_FILE_SIZE = 16 << 30

_VERSIONS = (b"1.0.1\0", b"1.0.2\0", b"1.0.3\0")
_HEADER = struct.Struct(">13s6sI8x")
_RECORD = struct.Struct(">B4xI")
_STRING, _LOAD_CLASS, _HEAP_DUMP, _HEAP_DUMP_SEGMENT, _HEAP_DUMP_END = 0x01, 0x02, 0x0C, 0x1C, 0x2C


def check_start(data: bytes, name: str) -> None:
    """Refuse what does not begin as a heap dump."""
    if data.startswith(b"\x1f\x8b"):
        raise BadFileError(f"{name} is compressed; unpack it with gunzip first")
    if data.startswith(b"PK\3\4"):
        raise BadFileError(f"{name} is not an HPROF heap dump but a zip archive; unzip it first")
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise BadFileError(f"{name} is not an HPROF heap dump")


class HprofFile:
    """A dump's outer records, by position in ``data``. Ids are signed, like all addresses."""

    def __init__(self, data: bytes, name: str) -> None:
        self.data = data
        self.name = name
        self.is_android, self.id_size = self._read_header()
        self.id_format = "I" if self.id_size == 4 else "q"
        self._id = struct.Struct(f">{self.id_format}")
        self.bytes = np.frombuffer(data, np.uint8)
        self._u32s = self._at_every_byte(">u4")
        self._ids = self._at_every_byte(">u4" if self.id_size == 4 else ">i8")
        self._string_records: dict[int, int] = {}
        # The string id of each class's name, by the id of its Class object.
        self.class_names: dict[int, int] = {}
        self.segments: list[tuple[int, int]] = []
        # Where each part begins. Shark's writer ends the dump at every flush, and then goes on.
        self.parts: list[int] = []
        self._read_records()

    def u32s(self, positions: Ints) -> Ints:
        """Read a u32 at each position.

        Past the end of the file the value is arbitrary, here and in ``ids``.
        """
        return self._u32s[np.minimum(positions, len(self._u32s) - 1)].astype(np.int64)

    def ids(self, positions: Ints) -> Ints:
        return self._ids[np.minimum(positions, len(self._ids) - 1)].astype(np.int64)

    def u32(self, position: int) -> int:
        return int.from_bytes(self.data[position : position + 4], "big")

    def u16(self, position: int) -> int:
        return int.from_bytes(self.data[position : position + 2], "big")

    def id(self, position: int) -> int:
        value: int = self._id.unpack_from(self.data, position)[0]
        return value

    def string(self, string_id: int) -> str:
        if string_id not in self._string_records:
            raise self.damaged(f"it uses the name {string_id:#x}, which it does not define")
        body = self._string_records[string_id]
        try:
            return decode_mutf8(self.data[body + self.id_size : body + self.u32(body - 4)])
        except UnicodeDecodeError:
            raise self.damaged(f"the name at byte {body:,} is not modified UTF-8") from None

    def damaged(self, cause: str) -> BadFileError:
        return BadFileError(f"{self.name} is damaged: {cause}")

    def several_dumps(self) -> BadFileError:
        return BadFileError(f"{self.name} holds several heap dumps; give one at a time")

    def _truncated(self, cause: str) -> BadFileError:
        return BadFileError(
            f"{self.name} is truncated: {cause}; copy it again once the dump has finished"
        )

    def _at_every_byte(self, kind: str) -> NDArray[Any]:
        count = len(self.data) - np.dtype(kind).itemsize + 1
        return np.ndarray(count, kind, self.data, strides=(1,))

    def _read_header(self) -> tuple[bool, int]:
        check_start(self.data, self.name)
        if len(self.data) < _HEADER.size:
            raise self._truncated("it ends inside its header")
        _, version, id_size = _HEADER.unpack_from(self.data)
        if version not in _VERSIONS or id_size not in (4, 8):
            raise self.damaged("its header gives an unknown version or id size")
        return version == _VERSIONS[-1], id_size

    def _read_records(self) -> None:
        data, id_size, position = self.data, self.id_size, _HEADER.size
        is_open = False
        while position < len(data):
            body = position + _RECORD.size
            tag, size = _RECORD.unpack_from(data, position) if body <= len(data) else (0, 0)
            if tag == MAGIC[0] and data.startswith(MAGIC, position):
                raise self.several_dumps()
            if body + size > len(data):
                raise self._truncated(f"it ends inside the record at byte {position:,}")
            if tag == _STRING and size >= id_size:
                self._string_records[self.id(body)] = body
            elif tag == _LOAD_CLASS and size >= 8 + 2 * id_size:
                self.class_names[self.id(body + 4)] = self.id(body + 8 + id_size)
            elif tag in (_HEAP_DUMP, _HEAP_DUMP_SEGMENT):
                if not is_open:
                    self.parts.append(body)
                self.segments.append((body, body + size))
                is_open = tag == _HEAP_DUMP_SEGMENT
            elif tag == _HEAP_DUMP_END:
                is_open = False
            position = body + size
        if is_open or not self.segments:
            raise self._truncated(f"its heap dump has no {'end' if is_open else 'objects'}")
