"""Says what a native pointer, such as a method's entry point, points into."""

import posixpath
from bisect import bisect_right
from functools import cached_property

import numpy as np

from pytest_imgdiag.columns import Flags, Ints
from pytest_imgdiag.snapshot.model import UNTAGGED, Mapping


class NativePointers:
    def __init__(self, mappings: list[Mapping], zygote: "NativePointers | None" = None) -> None:
        """A child's mappings add to its zygote's, which its siblings share."""
        self._mappings, self._zygote = mappings, zygote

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
        own = [
            mapping
            for mapping in self._mappings
            if "x" in mapping.permissions
            and (not mapping.name or "jit-" in mapping.name.rpartition("/")[2])
        ]
        return own + self._zygote._jit_caches if self._zygote else own

    def _mapping(self, address: int) -> Mapping | None:
        row = bisect_right(self._mappings, address, key=lambda mapping: mapping.start) - 1
        if row >= 0 and address < self._mappings[row].end:
            return self._mappings[row]
        return self._zygote._mapping(address) if self._zygote else None
