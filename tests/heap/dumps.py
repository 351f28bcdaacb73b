"""Writes small HPROF dumps."""

import struct

import numpy as np

OBJECT, BYTE = 2, 8


class Dump:
    """A JDK dump with 8-byte ids. Each method returns the id of what it adds."""

    def __init__(self):
        self.outer, self.heap = [], []
        self._next = 0x1000
        self.object_class = self.add_class("java/lang/Object", parent=0)
        self.add_class("java/lang/Class")
        self.array_class = self.add_class("[Ljava/lang/Object;")

    def new_id(self, count=1):
        self._next += 16 * count
        return self._next - 16 * count

    def add_class(self, name, fields=(), statics=None, parent=None, header=(0, 0, 0)):
        """All fields are references. ``header`` is the loader, signers and protection domain."""
        klass, statics = self.new_id(), statics or {}
        self.outer.append(record(2, struct.pack(">IQIQ", 0, klass, 0, self._name(name))))
        parent = self.object_class if parent is None else parent
        self.heap.append(
            struct.pack(">BQI4Q16xIHH", 0x20, klass, 0, parent, *header, 0, 0, len(statics))
            + b"".join(struct.pack(">QBQ", self._name(n), OBJECT, v) for n, v in statics.items())
            + struct.pack(">H", len(fields))
            + b"".join(struct.pack(">QB", self._name(field), OBJECT) for field in fields)
        )
        return klass

    def add_instance(self, klass, *values, at=None):
        at = at or self.new_id()
        layout = f">BQIQI{len(values)}Q"
        self.heap.append(struct.pack(layout, 0x21, at, 0, klass, 8 * len(values), *values))
        return at

    def add_array(self, *values, at=None):
        at = at or self.new_id()
        layout = f">BQIIQ{len(values)}Q"
        self.heap.append(struct.pack(layout, 0x22, at, 0, len(values), self.array_class, *values))
        return at

    def add_bytes(self, data):
        at = self.new_id()
        self.heap.append(struct.pack(">BQIIB", 0x23, at, 0, len(data), BYTE) + data)
        return at

    def add_ring(self, klass, count):
        """Instances with one field, each pointing to the next and the last to the first."""
        nodes = np.zeros(count, "u1,>u8,>u4,>u8,>u4,>u8")
        ids = self.new_id(count) + 16 * np.arange(count)
        nodes["f0"], nodes["f1"], nodes["f3"], nodes["f4"] = 0x21, ids, klass, 8
        nodes["f5"] = np.roll(ids, -1)
        self.heap.append(nodes.tobytes())
        return int(ids[0])

    def add_root(self, tag, target, rest=b""):
        self.heap.append(struct.pack(">BQ", tag, target) + rest)

    def to_bytes(self, records_per_segment=1 << 30):
        firsts = range(0, len(self.heap), records_per_segment)
        segments = [record(0x1C, b"".join(self.heap[at:][:records_per_segment])) for at in firsts]
        header = b"JAVA PROFILE 1.0.2\0" + struct.pack(">IQ", 8, 0)
        return b"".join([header, *self.outer, *segments, record(0x2C, b"")])

    def _name(self, text):
        name = len(self.outer) + 1
        self.outer.append(record(1, struct.pack(">Q", name) + text.encode()))
        return name


def record(tag, body):
    return struct.pack(">BII", tag, 0, len(body)) + body
