"""Times ``imgdiag heap histogram`` on HPROF dumps against reading them, and measures its memory.

    python benchmarks/hprof_histogram.py [DUMP...]

Without a DUMP it writes two of 200 MB: one shaped like the JDK's, in a single segment, and one like
Android's, with 4-byte ids and so more records. It exits 1 if a goal is missed.
"""

import random
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

DUMP_SIZE = 200_000_000
MAX_TIME_RATIO, MAX_MEMORY_RATIO = 20, 3
CLASS_COUNT, RUNS = 5000, 3

# A process of its own, since a child's peak memory starts from its parent's.
MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(bool(status))
"""


def write_dump(path: Path, id_size: int, records_per_segment: int | None) -> None:
    """Seven in ten objects are instances of random classes; the rest are short arrays."""
    choose = random.Random(0)

    def ident(number: int) -> bytes:
        return number.to_bytes(id_size, "big")

    def record(tag: int, body: bytes) -> bytes:
        return struct.pack(">BII", tag, 0, len(body)) + body

    names = ["[Ljava/lang/Object;", *(f"a/Class{number}" for number in range(1, CLASS_COUNT))]
    outer, classes = [record(1, ident(1) + b"field")], []
    for number, name in enumerate(names):
        klass, fields = ident(8 * number + 8), number % 6
        outer.append(record(1, klass + name.encode()))
        outer.append(record(2, bytes(4) + klass + bytes(4) + klass))
        tail = struct.pack(">IHHH", 8 + 4 * fields, 0, 0, fields) + (ident(1) + b"\2") * fields
        classes.append(b"\x20" + klass + bytes(4 + 6 * id_size) + tail)

    def random_object() -> bytes:
        kind, count, head = choose.random(), choose.randrange(1, CLASS_COUNT), bytes(id_size + 4)
        if kind < 0.7:
            values = choose.randbytes(count % 6 * id_size)
            return b"\x21" + head + ident(8 * count + 8) + struct.pack(">I", len(values)) + values
        if kind < 0.8:
            return (
                b"\x22"
                + head
                + struct.pack(">I", count % 9)
                + ident(8)
                + bytes(count % 9 * id_size)
            )
        return b"\x23" + head + struct.pack(">IB", count % 40, 8) + choose.randbytes(count % 40)

    objects = [random_object() for _ in range(12_800)]
    starts = np.cumsum([0, *map(len, objects)])
    tile = np.frombuffer(b"".join(objects), np.uint8).copy()
    tiles = -(-DUMP_SIZE // len(tile))
    with open(path, "wb") as stream:
        version = b"1.0.3\0" if id_size == 4 else b"1.0.2\0"
        stream.write(b"JAVA PROFILE " + version + struct.pack(">IQ", id_size, 0))
        stream.writelines([*outer, record(0x1C, b"".join(classes))])
        if records_per_segment is None:
            stream.write(struct.pack(">BII", 0x1C, 0, tiles * len(tile)))
        for number in range(tiles):
            ids = 0x1000_0000 + 64 * (number * len(objects) + np.arange(len(objects)))
            spelled = ids.astype(f">u{id_size}").view(np.uint8).reshape(-1, id_size)
            tile[starts[:-1, None] + 1 + np.arange(id_size)] = spelled
            if records_per_segment is None:
                stream.write(tile.tobytes())
            else:
                segments = np.split(tile, starts[records_per_segment:-1:records_per_segment])
                stream.writelines(record(0x1C, segment.tobytes()) for segment in segments)
        stream.write(record(0x2C, b""))


def read_seconds(path: Path) -> float:
    start = time.perf_counter()
    path.read_bytes()
    return time.perf_counter() - start


def histogram_cost(path: Path) -> tuple[float, int]:
    """The seconds and the peak resident bytes of the whole command."""
    command = [sys.executable, "-m", "pytest_imgdiag", "heap", "histogram", "--hprof", str(path)]
    seconds, peak = subprocess.check_output([sys.executable, "-c", MEASURE, *command]).split()
    return float(seconds), int(peak)


def meets_goals(path: Path) -> bool:
    size, reading = path.stat().st_size, min(read_seconds(path) for _ in range(RUNS))
    seconds, peak = min(histogram_cost(path) for _ in range(RUNS))
    print(
        f"{path.name}, {size / 1e6:.0f} MB: read in {reading:.2f} s, summed in {seconds:.2f} s, "
        f"{seconds / reading:.1f} times as long (goal {MAX_TIME_RATIO}); peak memory "
        f"{peak / 1e6:.0f} MB, {peak / size:.1f} times its size (goal {MAX_MEMORY_RATIO})"
    )
    return seconds <= MAX_TIME_RATIO * reading and peak < MAX_MEMORY_RATIO * size


def main(dumps: list[Path]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        if not dumps:
            dumps = [Path(folder, "jdk.hprof"), Path(folder, "android.hprof")]
            write_dump(dumps[0], id_size=8, records_per_segment=None)
            write_dump(dumps[1], id_size=4, records_per_segment=128)
        results = [meets_goals(dump) for dump in dumps]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
