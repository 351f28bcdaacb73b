"""Finds where each record of an HPROF heap begins, without a Python step per record.

A record's position is known only from the one before it. So the heap is cut into lanes, which
numpy walks side by side. A lane begins at the start of a segment or at a guess, and its records
count only if the walk so far ends exactly there: a wrong guess costs time, never correctness.
"""

from array import array

import numpy as np

from pytest_imgdiag.columns import NO_INTS, Ints, expand, run_starts
from pytest_imgdiag.heap.hprof_records import CLASS_DUMP, INSTANCE, PRIMITIVE_ARRAY, RecordShapes

LANE_BYTES = 16 << 10
# A guess is the place that so many records in a row lead to, from an object tag in the window.
_GUESS_WINDOW, _GUESS_RECORDS = 256, 4
# More lanes at once fall out of the cache; fewer are quicker in Python.
_MAX_LANES, _MIN_LANES = 2048, 16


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
