"""Reads perf.data, the file that both simpleperf and Linux's perf write.

It is a header, the events' attributes, the kernel's records, and then a section for each feature.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_imgdiag.capture.targets.procfs import decode
from pytest_imgdiag.capture.tracing.symbols import Symbolizer, read_files, read_older_files
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot.trace import Frame

MAGIC = b"PERFILE2"

# The magic, two sizes, three sections, and a bit for each feature.
_HEADER = struct.Struct("<8s2Q6Q32s")
_SECTION = struct.Struct("<2Q")
# perf_event_attr's type, sample_type and flags.
_ATTRIBUTES = struct.Struct("<I20xQ8xQ")
_TYPE_TRACEPOINT, _SAMPLE_ID_ALL = 2, 1 << 18
_FEAT_TRACING_DATA, _FEAT_FILE, _FEAT_META_INFO, _FEAT_FILE2 = 1, 128, 129, 132

_RECORD_HEADER = struct.Struct("<IHH")
_MMAP, _LOST, _COMM, _FORK, _SAMPLE, _MMAP2, _LOST_SAMPLES = 1, 2, 3, 7, 9, 10, 13
_SIMPLEPERF_TYPES = 32768
# simpleperf changed the number of this record in Android 10.
_TRACING_DATA = (66, 32777)

# The bits of sample_type.
_IP, _TID, _TIME, _ADDR, _READ, _CALLCHAIN, _ID, _CPU, _PERIOD, _STREAM_ID, _RAW = (
    1 << bit for bit in range(11)
)
_IDENTIFIER = 1 << 16
_NEEDED = _TID | _TIME | _RAW
# In a call chain, the process's own addresses follow this one.
_CONTEXT_USER = 2**64 - 512

_ADDRESS_FIELD = re.compile(rb"field:[\w ]{1,40} address;\toffset:(\d{1,4});\tsize:8;")
_LOST_BY_SIMPLEPERF = re.compile(rb"userspace_lost_(?:non_)?samples=(\d{1,18})")


class WriteFault(NamedTuple):
    nanoseconds: int
    pid: int
    address: int
    thread: str | None
    stack: tuple[Frame, ...]


class Fork(NamedTuple):
    nanoseconds: int
    parent: int


@dataclass
class Recording:
    # By pid, each in the order of time.
    faults: dict[int, list[WriteFault]] = field(default_factory=dict)
    # By pid, the latest process that had it.
    forks: dict[int, Fork] = field(default_factory=dict)
    lost_samples: int = 0


def read_perf_data(data: bytes) -> Recording:
    """What a recording of one trace event holds. That event must have the field ``address``."""
    try:
        return _Reader(data).read()
    except (LookupError, ValueError, struct.error) as error:
        raise MeasurementError(
            f"the recorder's output is damaged ({error}); trace again"
        ) from error


class _Sample(NamedTuple):
    nanoseconds: int
    pid: int
    tid: int
    raw: bytes
    stack: tuple[Frame, ...]


class _ThreadEvent(NamedTuple):
    """A thread is given a name, or starts with that of the thread that made it."""

    nanoseconds: int
    tid: int
    name: str | None
    creator: int | None


class _Reader:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(MAGIC):
            raise ValueError("it is no perf.data file")
        self._data = data
        _, _, entry_size, *bounds, feature_bits = _HEADER.unpack_from(data)
        self._sample_type = _sample_type(self._section(*bounds[0:2]), entry_size)
        self._records = self._section(*bounds[2:4])
        self._features = self._read_features(int.from_bytes(feature_bits, "little"), bounds[2:4])
        self._symbolizer = Symbolizer(
            read_older_files(self._features.get(_FEAT_FILE, b""))
            | read_files(self._features.get(_FEAT_FILE2, b""))
        )
        self._event_format = self._features.get(_FEAT_TRACING_DATA, b"")
        self._samples: list[_Sample] = []
        self._thread_events: list[_ThreadEvent] = []
        self._forks: list[tuple[Fork, int]] = []
        self._lost: Counter[int] = Counter()

    def read(self) -> Recording:
        for kind, body in _split_records(self._records):
            self._take(kind, body)
        if not (address_field := _ADDRESS_FIELD.search(self._event_format)):
            raise ValueError("its event has no address")
        recording = Recording(
            forks={pid: fork for fork, pid in sorted(self._forks)}, lost_samples=self._count_lost()
        )
        names = self._thread_names()
        for sample in sorted(self._samples, key=lambda each: each.nanoseconds):
            (address,) = struct.unpack_from("<Q", sample.raw, int(address_field[1]))
            recording.faults.setdefault(sample.pid, []).append(
                WriteFault(
                    sample.nanoseconds, sample.pid, address, names.get(sample.tid), sample.stack
                )
            )
        return recording

    def _section(self, offset: int, size: int) -> bytes:
        if offset + size > len(self._data):
            raise ValueError("it is cut short")
        return self._data[offset : offset + size]

    def _read_features(self, bits: int, records: list[int]) -> dict[int, bytes]:
        """Read the feature sections that follow the records. A killed recorder has written none."""
        present = [number for number in range(bits.bit_length()) if bits >> number & 1]
        table = _SECTION.iter_unpack(self._section(sum(records), len(present) * _SECTION.size))
        return {
            number: self._section(*bounds) for number, bounds in zip(present, table, strict=True)
        }

    def _take(self, kind: int, body: bytes) -> None:
        if kind == _SAMPLE:
            self._samples.append(self._sample(body))
        elif kind == _MMAP:
            pid, start, size, offset = struct.unpack_from("<I4x3Q", body)
            self._symbolizer.map(pid, start, size, offset, 0, _text(body, 32))
        elif kind == _MMAP2:
            pid, start, size, offset, protection = struct.unpack_from("<I4x3Q24xI", body)
            self._symbolizer.map(pid, start, size, offset, protection, _text(body, 64))
        elif kind == _COMM:
            (tid,) = struct.unpack_from("<4xI", body)
            self._thread_events.append(_ThreadEvent(self._time(body), tid, _text(body, 8), None))
        elif kind == _FORK:
            pid, parent, tid, creator, time = struct.unpack_from("<4IQ", body)
            self._thread_events.append(_ThreadEvent(time, tid, None, creator))
            if pid != parent:
                self._forks.append((Fork(time, parent), pid))
                self._symbolizer.fork(parent, pid)
        elif kind in (_LOST, _LOST_SAMPLES):
            self._lost[kind] += struct.unpack_from("<8xQ" if kind == _LOST else "<Q", body)[0]
        elif kind in _TRACING_DATA:
            self._event_format = body

    def _sample(self, body: bytes) -> _Sample:
        at = self._size_of(_IDENTIFIER | _IP)
        pid, tid, time = struct.unpack_from("<2IQ", body, at)
        at += self._size_of(_TID | _TIME | _ADDR | _ID | _STREAM_ID | _CPU | _PERIOD)
        chain: tuple[int, ...] = ()
        if self._sample_type & _CALLCHAIN:
            (count,) = struct.unpack_from("<Q", body, at)
            chain = struct.unpack_from(f"<{count}Q", body, at + 8)
            at += 8 + 8 * count
        (size,) = struct.unpack_from("<I", body, at)
        own = chain[chain.index(_CONTEXT_USER) + 1 :] if _CONTEXT_USER in chain else ()
        return _Sample(time, pid, tid, body[at + 4 :][:size], self._symbolizer.stack(pid, own))

    def _time(self, body: bytes) -> int:
        """Every other record ends with some of a sample's fields."""
        from_end = self._size_of(_TIME | _ID | _STREAM_ID | _CPU | _IDENTIFIER)
        time: int = struct.unpack_from("<Q", body, -from_end)[0]
        return time

    def _size_of(self, fields: int) -> int:
        return 8 * (self._sample_type & fields).bit_count()

    def _thread_names(self) -> dict[int, str | None]:
        """Return each thread's last name, since a new one can write before it has named itself."""
        names: dict[int, str | None] = {}
        for event in sorted(self._thread_events, key=lambda each: each.nanoseconds):
            names[event.tid] = event.name if event.creator is None else names.get(event.creator)
        return names

    def _count_lost(self) -> int:
        # perf 6.1 and later repeat the kernel's losses at the end, in the second kind of record.
        by_kernel = max(self._lost.values(), default=0)
        counts = _LOST_BY_SIMPLEPERF.findall(self._features.get(_FEAT_META_INFO, b""))
        return by_kernel + sum(map(int, counts))


def _sample_type(entries: bytes, entry_size: int) -> int:
    """Return the flags that say which fields the samples have."""
    for at in range(0, len(entries), entry_size):
        event_type, sample_type, flags = _ATTRIBUTES.unpack_from(entries, at)
        is_readable = sample_type & (_NEEDED | _READ) == _NEEDED and flags & _SAMPLE_ID_ALL
        if event_type == _TYPE_TRACEPOINT and is_readable:
            return int(sample_type)
    raise ValueError("it has no trace event")


def _split_records(records: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(records):
        kind, misc, size = _RECORD_HEADER.unpack_from(records, at)
        if kind > _SIMPLEPERF_TYPES:
            size |= misc << 16
        if not _RECORD_HEADER.size <= size <= len(records) - at:
            raise ValueError(f"a record has the size {size}")
        yield kind, records[at + _RECORD_HEADER.size : at + size]
        at += size


def _text(body: bytes, at: int) -> str:
    return decode(body[at : body.index(0, at)])
