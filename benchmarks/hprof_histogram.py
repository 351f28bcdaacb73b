"""Sums two generated HPROF dumps of 200 MB, against reading them."""

import random
import struct
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import IMGDIAG, Cost, Result, side_by_side, time_ratio

DUMP_SIZE = 200_000_000
CLASS_COUNT, RUNS = 5000, 3
# HPROF's tags: those of records, and those of what a heap dump segment holds.
_STRING, _LOAD_CLASS, _SEGMENT, _DUMP_END = 0x01, 0x02, 0x1C, 0x2C
_CLASS, _INSTANCE, _OBJECT_ARRAY, _PRIMITIVE_ARRAY = b"\x20", b"\x21", b"\x22", b"\x23"


def results() -> Iterator[Result]:
    # The JDK writes one segment. Android writes many, and with 4-byte ids more records.
    for shape, id_size, records_per_segment in (("the JDK's", 8, None), ("Android's", 4, 128)):
        with tempfile.TemporaryDirectory() as folder:
            dump = Path(folder, "heap.hprof")
            write_dump(dump, id_size, records_per_segment)
            reading = Cost(min(timeit.repeat(dump.read_bytes, number=1, repeat=RUNS)), 0)
            (ours,) = side_by_side([(*IMGDIAG, "heap", "histogram", "--hprof", dump)], runs=RUNS)
            size = dump.stat().st_size
        work = f"200 MB of HPROF in {shape} shape"
        yield time_ratio(f"{work}, against reading it", ours, reading, 20)
        yield Result(f"{work}, memory against its size", ours.peak_bytes / size, 3, "times")


def write_dump(path: Path, id_size: int, records_per_segment: int | None) -> None:
    """Seven in ten objects are instances of random classes; the rest are short arrays."""
    choose = random.Random(0)

    def ident(number: int) -> bytes:
        return number.to_bytes(id_size, "big")

    def record(tag: int, body: bytes) -> bytes:
        return struct.pack(">BII", tag, 0, len(body)) + body

    names = ["[Ljava/lang/Object;", *(f"a/Class{number}" for number in range(1, CLASS_COUNT))]
    outer, classes = [record(_STRING, ident(1) + b"field")], []
    for number, name in enumerate(names):
        klass, fields = ident(8 * number + 8), number % 6
        outer.append(record(_STRING, klass + name.encode()))
        outer.append(record(_LOAD_CLASS, bytes(4) + klass + bytes(4) + klass))
        tail = struct.pack(">IHHH", 8 + 4 * fields, 0, 0, fields) + (ident(1) + b"\2") * fields
        classes.append(_CLASS + klass + bytes(4 + 6 * id_size) + tail)

    def random_object() -> bytes:
        kind, count, head = choose.random(), choose.randrange(1, CLASS_COUNT), bytes(id_size + 4)
        if kind < 0.7:
            values = choose.randbytes(count % 6 * id_size)
            return _INSTANCE + head + ident(8 * count + 8) + struct.pack(">I", len(values)) + values
        if kind < 0.8:
            length = count % 9
            elements = bytes(length * id_size)
            return _OBJECT_ARRAY + head + struct.pack(">I", length) + ident(8) + elements
        length = count % 40
        return _PRIMITIVE_ARRAY + head + struct.pack(">IB", length, 8) + choose.randbytes(length)

    # The dump repeats one tile of objects, each time with new ids.
    objects = [random_object() for _ in range(12_800)]
    starts = np.cumsum([0, *map(len, objects)])
    tile = np.frombuffer(b"".join(objects), np.uint8).copy()
    tiles = -(-DUMP_SIZE // len(tile))
    with open(path, "wb") as stream:
        version = b"1.0.3\0" if id_size == 4 else b"1.0.2\0"
        stream.write(b"JAVA PROFILE " + version + struct.pack(">IQ", id_size, 0))
        stream.writelines([*outer, record(_SEGMENT, b"".join(classes))])
        if records_per_segment is None:
            stream.write(struct.pack(">BII", _SEGMENT, 0, tiles * len(tile)))
        for number in range(tiles):
            ids = 0x1000_0000 + 64 * (number * len(objects) + np.arange(len(objects)))
            spelled = ids.astype(f">u{id_size}").view(np.uint8).reshape(-1, id_size)
            tile[starts[:-1, None] + 1 + np.arange(id_size)] = spelled
            if records_per_segment is None:
                stream.write(tile.tobytes())
            else:
                segments = np.split(tile, starts[records_per_segment:-1:records_per_segment])
                stream.writelines(record(_SEGMENT, segment.tobytes()) for segment in segments)
        stream.write(record(_DUMP_END, b""))
