"""The records of an HPROF heap segment (the JDK's heapDumper.cpp, ART's hprof.cc).

A record's position is known only from the one before it. So the heap is cut into lanes, which
numpy walks side by side. A lane begins at the start of a segment or at a guess, and its records
count only if the walk so far ends exactly there: a wrong guess costs time, never correctness.
"""

from array import array
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.art.fields import ANY_REFERENCE
from pytest_imgdiag.columns import NO_INTS, Ints, expand, run_starts
from pytest_imgdiag.heap.graph import Kind
from pytest_imgdiag.heap.hprof.dump_file import HprofFile

CLASS_DUMP, INSTANCE, OBJECT_ARRAY, PRIMITIVE_ARRAY = 0x20, 0x21, 0x22, 0x23
# Android's: an array without its elements, the space of what follows, and a mark of garbage.
EMPTY_ARRAY, HEAP_INFO, UNREACHABLE = 0xC3, 0xFE, 0x90

OBJECT_TYPE = 2
TYPE_DESCRIPTORS = {OBJECT_TYPE: ANY_REFERENCE, **dict(enumerate("ZCFDBSIJ", start=4))}
LANE_BYTES = 16 << 10
# A guess is the place that so many records in a row lead to, from an object tag in the window.
_GUESS_WINDOW, _GUESS_RECORDS = 256, 4
# More lanes at once fall out of the cache; fewer are quicker in Python.
_MAX_LANES, _MIN_LANES = 2048, 16


class RootShape(NamedTuple):
    """The layout of a root's record.

    After the object's id come more ids, and then u32s for the thread and perhaps the frame.
    """

    kind: Kind
    ids: int = 0
    u32s: int = 0


# Kinds are as ART's FollowReferences reports each type of root.
ROOTS = {
    0x01: RootShape(Kind.JNI_GLOBAL, ids=1),
    0x02: RootShape(Kind.JNI_LOCAL, u32s=2),
    0x03: RootShape(Kind.STACK_LOCAL, u32s=2),
    0x04: RootShape(Kind.THREAD, u32s=1),  # native stack
    0x05: RootShape(Kind.SYSTEM_CLASS),
    0x06: RootShape(Kind.THREAD, u32s=1),  # thread block
    0x07: RootShape(Kind.MONITOR),
    0x08: RootShape(Kind.THREAD, u32s=2),
    0x89: RootShape(Kind.SYSTEM_CLASS),  # interned string
    0x8A: RootShape(Kind.OTHER),  # finalizing
    0x8B: RootShape(Kind.OTHER),  # debugger
    0x8C: RootShape(Kind.OTHER),  # reference cleanup
    0x8D: RootShape(Kind.OTHER),  # VM internal
    0x8E: RootShape(Kind.MONITOR, u32s=2),  # JNI monitor
    0xFF: RootShape(Kind.OTHER),
}


class ClassDump(NamedTuple):
    """The offsets of a class record's two lists, each with its u16 count, and of its end."""

    statics: int
    fields: int
    end: int


class RecordShapes:
    """Records' sizes and offsets, from their tags. No record begins where the size is 0."""

    def __init__(self, file: HprofFile) -> None:
        self.file = file
        id_size = file.id_size
        # Every object begins with its tag, its id and the serial number of a stack trace.
        self.instance_class = self.array_length = self.superclass = 5 + id_size
        self.instance_length = self.instance_class + id_size
        self.array_class = self.array_type = self.array_length + 4
        self.instance_size = self.superclass + 6 * id_size
        self.type_sizes = _by_byte(
            {OBJECT_TYPE: id_size, 4: 1, 5: 2, 6: 4, 7: 8, 8: 1, 9: 2, 10: 4, 11: 8}
        )
        # By tag: the size up to the elements or field values.
        self.heads = _by_byte(
            {
                **{
                    tag: 1 + id_size * (1 + root.ids) + 4 * root.u32s for tag, root in ROOTS.items()
                },
                INSTANCE: self.instance_length + 4,
                OBJECT_ARRAY: self.array_class + id_size,
                PRIMITIVE_ARRAY: self.array_type + 1,
                EMPTY_ARRAY: self.array_type + 1,
                HEAP_INFO: 5 + id_size,
                UNREACHABLE: 1 + id_size,
            }
        )
        self._counts_at = np.full(256, self.array_length, np.int64)
        self._counts_at[INSTANCE] = self.instance_length
        self._scales = _by_byte({INSTANCE: 1, OBJECT_ARRAY: id_size})
        self._type_sizes: list[int] = self.type_sizes.tolist()
        self._class_dumps: dict[int, ClassDump | None] = {}

    def sizes(self, positions: Ints) -> Ints:
        """The size of the record at each position. Class records count as none."""
        tags = self.file.bytes.take(positions, mode="clip")
        scales = self._scales.take(tags)
        arrays = np.flatnonzero(tags == PRIMITIVE_ARRAY)
        scales[arrays] = self.type_sizes.take(self.element_types(positions[arrays]))
        counts = self.file.u32s(positions + self._counts_at.take(tags))
        sizes: Ints = self.heads.take(tags) + counts * scales
        return sizes

    def size(self, position: int) -> int:
        """The size of one record of any kind."""
        data = self.file.data
        tag = data[position]
        if tag == CLASS_DUMP:
            dump = self.class_dump(position)
            return dump.end - position if dump else 0
        head, scale = self.heads.item(tag), self._scales.item(tag)
        if tag == PRIMITIVE_ARRAY and position + head <= len(data):
            scale = self._type_sizes[data[position + self.array_type]]
        size: int = head + (scale and scale * self.file.u32(position + self._counts_at.item(tag)))
        return size

    def element_types(self, primitive_arrays: Ints) -> Ints:
        types = self.file.bytes.take(primitive_arrays + self.array_type, mode="clip")
        return types.astype(np.int64)

    def class_dump(self, position: int) -> ClassDump | None:
        if position not in self._class_dumps:
            id_size = self.file.id_size
            statics = self._skip_values(position + self.instance_size + 4, key_size=2)
            fields = statics and self._skip_values(statics, key_size=id_size)
            end = fields + 2 + self.file.u16(fields) * (id_size + 1)
            self._class_dumps[position] = ClassDump(statics, fields, end) if fields else None
        return self._class_dumps[position]

    def _skip_values(self, position: int, key_size: int) -> int:
        """Pass a counted list of (key, type, value). The result is 0 if it is not one."""
        data, type_sizes = self.file.data, self._type_sizes
        count, position, end = self.file.u16(position), position + 2, len(data) - key_size
        for _ in range(count):
            if position >= end or not (size := type_sizes[data[position + key_size]]):
                return 0
            position += key_size + 1 + size
        return position


def _by_byte(values: dict[int, int]) -> Ints:
    table = np.zeros(256, np.int64)
    table[list(values)] = list(values.values())
    return table


def record_positions(shapes: RecordShapes) -> Ints:
    """The position of every record in the heap segments, in order."""
    begins, ends = np.array(shapes.file.segments, np.int64).T
    begins, ends = begins[begins < ends], ends[begins < ends]
    starts = np.sort(np.concatenate((begins, _guess_starts(shapes, begins, ends))))
    segments = np.searchsorted(begins, starts, "right") - 1
    stops = np.minimum(np.append(starts[1:], len(shapes.file.data)), ends[segments])
    lanes = np.stack((starts, stops, begins[segments], ends[segments]), axis=1)
    scan = _Scan(shapes)
    batches = range(0, len(lanes), _MAX_LANES)
    return np.concatenate([NO_INTS, *(scan.walk(lanes[at : at + _MAX_LANES]) for at in batches)])


def _guess_starts(shapes: RecordShapes, begins: Ints, ends: Ints) -> Ints:
    cuts = expand(begins + LANE_BYTES, np.maximum((ends - begins) // LANE_BYTES - 1, 0), LANE_BYTES)
    if not len(cuts):
        return NO_INTS
    tags = np.lib.stride_tricks.sliding_window_view(shapes.file.bytes, _GUESS_WINDOW)[cuts]
    windows, offsets = np.nonzero((tags >= INSTANCE) & (tags <= PRIMITIVE_ARRAY))
    positions = cuts[windows] + offsets
    for _ in range(_GUESS_RECORDS):
        sizes = shapes.sizes(positions)
        positions = positions + sizes
        fits = (sizes > 0) & (positions < cuts[windows] + LANE_BYTES)
        windows, positions = windows[fits], positions[fits]
    guesses: Ints = positions[run_starts(windows)]
    return guesses


class _Scan:
    def __init__(self, shapes: RecordShapes) -> None:
        self._shapes = shapes
        # Where the next record is known to begin.
        self._position = 0

    def walk(self, lanes: Ints) -> Ints:
        """The records of lanes that follow those walked before, each (start, stop, segment)."""
        steps, reached = self._walk_together(lanes[:, 0], lanes[:, 1], lanes[:, 3])
        is_right = np.zeros(len(lanes), bool)
        rest = array("q")
        for lane, (start, stop, begin, end) in enumerate(lanes.tolist()):
            if start in (begin, self._position):
                is_right[lane], self._position = True, reached.item(lane)
            self._walk_alone(stop, end, rest)
        found = [positions[is_right[walking]] for walking, positions in steps]
        return np.sort(np.concatenate([*found, np.array(rest, np.int64)]))

    def _walk_together(
        self, positions: Ints, stops: Ints, ends: Ints
    ) -> tuple[list[tuple[Ints, Ints]], Ints]:
        """Each step's lanes and records, and how far each lane came. One halts at a bad record."""
        shapes = self._shapes
        steps, reached, walking = [], positions.copy(), np.arange(len(positions))
        while len(walking) >= _MIN_LANES:
            sizes = shapes.sizes(positions)
            for row in np.flatnonzero(sizes == 0).tolist():
                if shapes.file.data[positions.item(row)] == CLASS_DUMP:
                    sizes[row] = shapes.size(positions.item(row))
            following = positions + sizes
            is_record = (sizes > 0) & (following <= ends)
            goes_on = is_record & (following < stops)
            if goes_on.all():
                steps.append((walking, positions))
                positions = following
                continue
            steps.append((walking[is_record], positions[is_record]))
            reached[walking] = np.where(is_record, following, positions)
            walking, positions = walking[goes_on], following[goes_on]
            stops, ends = stops[goes_on], ends[goes_on]
        return steps, reached

    def _walk_alone(self, stop: int, end: int, found: "array[int]") -> None:
        file, position = self._shapes.file, self._position
        while position < stop:
            size = self._shapes.size(position)
            if not size or position + size > end:
                fault = "overruns its segment" if size else "is of no known kind"
                raise file.damaged(f"the heap record at byte {position:,} {fault}")
            found.append(position)
            position += size
        self._position = position
