"""Says what a native pointer, such as a method's entry point, points into."""

import posixpath
from bisect import bisect_right
from functools import cached_property

import numpy as np

from pytest_imgdiag.columns import Flags, Ints
from pytest_imgdiag.snapshot.model import UNTAGGED, CapturedProcess, Mapping


class NativePointers:
    def __init__(self, process: CapturedProcess) -> None:
        self._layers = [process.mappings, process.zygote.mappings if process.zygote else []]

    def describe(self, pointer: int) -> str | None:
        """``libart.so+0x1234``, or ``None`` for null and for memory that was not recorded."""
        mapping = self._mapping(pointer & UNTAGGED)
        if mapping is None:
            return None
        name = mapping.name if mapping.name.startswith("[") else posixpath.basename(mapping.name)
        offset = (pointer & UNTAGGED) - mapping.start + mapping.offset
        return f"{name or 'anonymous memory'}+{offset:#x}"

    def in_oat_file(self, pointer: int) -> bool:
        mapping = self._mapping(pointer & UNTAGGED)
        return mapping is not None and mapping.name.endswith(".oat")

    def in_jit_cache(self, pointers: Ints) -> Flags:
        found = np.zeros(len(pointers), np.bool_)
        for mapping in self._jit_caches:
            found |= (mapping.start <= pointers & UNTAGGED) & (pointers & UNTAGGED < mapping.end)
        return found

    @cached_property
    def _jit_caches(self) -> list[Mapping]:
        # Kernels that cannot name anonymous memory leave the JIT's code as the only such code.
        return [
            mapping
            for layer in self._layers
            for mapping in layer
            if "x" in mapping.permissions
            and (not mapping.name or "jit-" in mapping.name.rpartition("/")[2])
        ]

    def _mapping(self, address: int) -> Mapping | None:
        for layer in self._layers:
            row = bisect_right(layer, address, key=lambda mapping: mapping.start) - 1
            if row >= 0 and address < layer[row].end:
                return layer[row]
        return None
