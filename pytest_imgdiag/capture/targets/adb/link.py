"""A connection to a command on the device, and the deadline that bounds it."""

import struct
import time
from enum import IntEnum
from socket import socket

from pytest_imgdiag.art.loading.file_source import MAX_FILE_SIZE
from pytest_imgdiag.capture.targets.base import Output
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.text import byte_size

_PACKET_HEADER = struct.Struct("<BI")
_MAX_PACKET_SIZE = 1 << 24
# Long enough for a checksum on a slow device, or for someone to answer su's prompt.
_MAX_SILENCE_SECONDS = 20


class LinkDroppedError(MeasurementError):
    """A connection was refused or cut. Another attempt may succeed."""


class Deadline:
    """Bounds a whole exchange. A socket's own timeout would let a trickle run for ever."""

    def __init__(self, seconds: float, spent: float = 0, *, allows_silence: bool = False) -> None:
        self.seconds = seconds
        self._allows_silence = allows_silence
        self._end = time.monotonic() + seconds - spent

    @property
    def remaining(self) -> float:
        return self._end - time.monotonic()

    @property
    def timeout_cause(self) -> str:
        """Why a wait has just timed out, and what to do."""
        if self.remaining > 1:
            return f"the link stalled for {_MAX_SILENCE_SECONDS} s; check the connection"
        return (
            f"the link is stalled, or too slow for the limit of {self.seconds:g} s; "
            "check the connection, or raise --timeout"
        )

    def next_wait(self) -> float:
        """How long to wait for the next bytes. A stalled link need not use up the deadline."""
        if (remaining := self.remaining) <= 0:
            raise TimeoutError
        return remaining if self._allows_silence else min(remaining, _MAX_SILENCE_SECONDS)


class _Packet(IntEnum):
    STDIN = 0
    STDOUT = 1
    STDERR = 2
    EXIT = 3


class ShellStream:
    """A running command, over shell protocol v2: no pty, separate streams, a real exit status."""

    def __init__(self, connection: socket) -> None:
        self._connection = connection
        self._streams = {_Packet.STDOUT: bytearray(), _Packet.STDERR: bytearray()}
        self._status: int | None = None

    def write(self, data: bytes) -> None:
        self._connection.sendall(_PACKET_HEADER.pack(_Packet.STDIN, len(data)) + data)

    def read_until(self, text: bytes, deadline: Deadline) -> bytes | None:
        """What the command printed before ``text``, or ``None`` if it ended without printing it."""
        stdout = self._streams[_Packet.STDOUT]
        while text not in stdout and self._status is None:
            self._receive_packet(deadline)
        before, found, _ = stdout.partition(text)
        return bytes(before) if found else None

    def finish(self, deadline: Deadline) -> Output:
        while self._status is None:
            self._receive_packet(deadline)
        return Output(self._status, *map(bytes, self._streams.values()))

    def close(self) -> None:
        self._connection.close()

    def _receive_packet(self, deadline: Deadline) -> None:
        kind, size = _PACKET_HEADER.unpack(self._receive(_PACKET_HEADER.size, deadline))
        if kind == _Packet.EXIT and size == 1:
            (self._status,) = self._receive(size, deadline)
        elif kind not in self._streams or size > _MAX_PACKET_SIZE:
            raise ConnectionError("the stream is garbled")
        elif len(self._streams[kind]) + size > MAX_FILE_SIZE:
            raise MeasurementError(f"the device sent over {byte_size(MAX_FILE_SIZE)} in one reply")
        else:
            self._streams[kind] += self._receive(size, deadline)

    def _receive(self, size: int, deadline: Deadline) -> bytearray:
        data = bytearray(size)
        unfilled = memoryview(data)
        while unfilled:
            self._connection.settimeout(deadline.next_wait())
            if not (received := self._connection.recv_into(unfilled)):
                raise ConnectionError("the stream ended early")
            unfilled = unfilled[received:]
        return data
