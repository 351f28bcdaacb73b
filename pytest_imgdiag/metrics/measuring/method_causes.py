"""Why members of ArtMethods changed. In columns, since loading rewrites nearly every method."""

from dataclasses import dataclass

import numpy as np

from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.records import (
    ACC_ABSTRACT,
    ACC_MEMORY_SHARED_METHOD,
    ACC_NATIVE,
    ACC_STATIC,
    ACCESS_FLAGS,
    DATA,
    ENTRY_POINT,
    HOTNESS,
)
from pytest_imgdiag.columns import Flags, Ints, rows_holding, rows_of, run_starts
from pytest_imgdiag.metrics.measuring.causes import CAUSES
from pytest_imgdiag.metrics.measuring.native_pointers import NativePointers
from pytest_imgdiag.metrics.measuring.pages import PageDiff
from pytest_imgdiag.metrics.names import Cause


@dataclass
class MemberChanges:
    """One row per ArtMethod member that differs, in address order."""

    method_rows: Ints
    # An index into ``MethodLayout.members``.
    members: Ints
    addresses: Ints
    sizes: Ints
    before: Ints
    after: Ints
    # An index into ``CAUSES``.
    causes: Ints

    def rows_holding(self, addresses: Ints) -> Ints:
        return rows_holding(self.addresses, self.sizes, addresses)


def member_changes(
    diff: PageDiff,
    differing: Ints,
    pointers: NativePointers,
    *,
    against_image: bool,
) -> MemberChanges:
    """Group the differing bytes that lie in methods by member, and give each member a cause."""
    image = diff.index.image
    offsets, sizes = diff.index.member_offsets, diff.index.member_sizes
    sections = diff.index.method_ranges
    inside = [differing[first:stop] for first, stop in differing.searchsorted(sections).tolist()]
    rows, members = diff.index.members_at(np.concatenate(inside))
    rows, members = rows[members >= 0], members[members >= 0]
    addresses = image.methods[rows] + offsets[members]
    firsts = run_starts(addresses)
    rows, members, addresses = rows[firsts], members[firsts], addresses[firsts]

    positions = diff.positions(addresses)
    before, after = (
        _values(side.view(np.uint16), positions // 2, sizes[members] // 2)
        for side in (diff.before, diff.after)
    )
    changes = MemberChanges(rows, members, addresses, sizes[members], before, after, members * 0)
    if len(rows):
        changes.causes = _causes(diff, changes, differing, pointers, against_image)
    return changes


def has_file_value(diff: PageDiff, changes: MemberChanges) -> Flags:
    """Tell which members have the value of the image file, apart from relocation."""
    if not diff.index.has_files:
        return np.zeros(len(changes.addresses), np.bool_)
    image, names = diff.index.image, diff.index.image.method_layout.members
    memory, methods = image.file_memory, image.methods[changes.method_rows]
    in_file = _values(
        memory.data.view(np.uint16), (changes.addresses - memory.begin) // 2, changes.sizes // 2
    )
    is_pointer = np.array([name in image.format.method_pointers for name in names])[changes.members]
    deltas = diff.relocation.to_live(methods) - methods
    found: Flags = changes.after == in_file + deltas * (is_pointer & (in_file != 0))
    return found


def _values(halves: np.ndarray, positions: Ints, counts: Ints) -> Ints:
    parts = np.arange(4)
    found = halves.take(positions[:, None] + parts, mode="clip") * (parts < counts[:, None])
    values: Ints = found.view(np.int64).ravel()
    return values


def _causes(
    diff: PageDiff,
    changes: MemberChanges,
    differing: Ints,
    pointers: NativePointers,
    against_image: bool,
) -> Ints:
    image = diff.index.image
    methods = image.methods[changes.method_rows]
    flags = image.memory.words(methods + image.method_layout[ACCESS_FLAGS])
    names = list(image.method_layout.members)
    is_flags, is_hotness, is_data, is_entry_point = (
        changes.members == names.index(name) for name in (ACCESS_FLAGS, HOTNESS, DATA, ENTRY_POINT)
    )
    is_native, is_abstract = flags & ACC_NATIVE != 0, flags & ACC_ABSTRACT != 0
    is_jit_code = pointers.in_jit_cache(changes.after) | pointers.in_jit_cache(changes.before)
    statuses = image.memory.words(methods) + image.layout["status"]
    class_initialized = rows_holding(differing & ~3, 4, statuses) >= 0
    loaded: Flags = np.full(len(methods), against_image)
    only_shared_flag = changes.before ^ changes.after == ACC_MEMORY_SHARED_METHOD
    is_compiled = (
        rows_of(changes.method_rows[is_entry_point & is_jit_code], changes.method_rows) >= 0
    )

    # The first that holds decides.
    rules = [
        (is_entry_point & is_jit_code, Cause.JIT),
        # Static methods go through a trampoline until their class is initialised.
        (is_entry_point & class_initialized & (flags & ACC_STATIC != 0), Cause.CLASS_INIT),
        (is_entry_point & loaded, Cause.LOAD),
        (is_entry_point & class_initialized, Cause.CLASS_INIT),
        (is_data & is_native, Cause.JNI_BINDING),
        # Class hierarchy analysis keeps an abstract method's single implementation here.
        (is_entry_point | (is_data & is_abstract), Cause.METHOD_LINKING),
        (is_data & loaded & image.format.data_is_code_item, Cause.LOAD),
        # Up to Android 11 it points to the JIT's ProfilingInfo.
        (is_data, Cause.JIT),
        (
            is_hotness & loaded & (changes.after == _hotness_at_load(changes, is_hotness, image)),
            Cause.LOAD,
        ),
        (is_hotness, Cause.HOTNESS),
        (is_flags & loaded & only_shared_flag & image.format.resets_hotness, Cause.LOAD),
        (is_flags & is_compiled, Cause.JIT),
        (is_flags, Cause.ACCESS_FLAGS),
    ]
    codes = np.full(len(methods), CAUSES.index(Cause.UNKNOWN))
    for holds, cause in reversed(rules):
        codes[holds] = CAUSES.index(cause)
    return codes


def _hotness_at_load(changes: MemberChanges, is_hotness: Flags, image: Image) -> int:
    """The JIT threshold, to which loading resets the counters: the commonest new value."""
    if not image.format.resets_hotness or not is_hotness.any():
        return -1
    return int(np.bincount(changes.after[is_hotness]).argmax())
