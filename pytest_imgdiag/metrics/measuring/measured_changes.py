"""Makes one table of the differing bytes of all the processes of an image."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pytest_imgdiag.art import lock_word
from pytest_imgdiag.art.objects import LOCK_WORD
from pytest_imgdiag.columns import (
    Column,
    Flags,
    Ints,
    Labels,
    a_row_of_each,
    expand,
    numbered,
    rows_of,
    run_numbers,
    run_starts,
)
from pytest_imgdiag.metrics.change_table import IN_METHOD, IN_OBJECT, IN_TABLE, ChangeTable
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, Holder, TableChange
from pytest_imgdiag.metrics.measuring.causes import (
    CAUSES,
    cause_in_field,
    cause_in_section,
    causes_in_lock_words,
)
from pytest_imgdiag.metrics.measuring.changes import UNKNOWN_STATUS, ChangeDescriber, RawChange
from pytest_imgdiag.metrics.measuring.differences import ImageDifferences
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.measuring.pages import BIT_COUNTS, WORD
from pytest_imgdiag.metrics.measuring.sites import Sites
from pytest_imgdiag.metrics.names import Cause
from pytest_imgdiag.metrics.process_report import Write
from pytest_imgdiag.snapshot.model import MappedImage

_MASK_BY_SIZE = np.array([(1 << 8 * size) - 1 for size in range(WORD + 1)], np.uint64)
# The bytes of an object's first word: its class and its lock word.
_CLASS_BYTES, _LOCK_BYTES = 0x0F, 0xF0
# An owner, and its changes as measured, since a caller may alter its own list of them.
_Described = tuple[DirtyObject | DirtyMethod, tuple[Change, ...]]


class MeasuredChanges(ChangeTable):
    """Objects and methods are described when they are asked for, each once."""

    def __init__(
        self,
        index: ImageIndex,
        compared: Sequence[ImageDifferences],
        images: Sequence[MappedImage],
        *,
        against_zygote: bool,
    ) -> None:
        self._index = index
        self._compared = compared
        self._describer = ChangeDescriber(index, against_zygote=against_zygote)
        self._described: dict[int, _Described] = {}

        # A word and the bytes of it that differ, which siblings mostly have in common.
        counts = [len(each.words.addresses) for each in compared]
        addresses, masks, before, after = map(
            np.concatenate, zip(*(each.words for each in compared), strict=True)
        )
        patterns, pattern_rows = numbered(addresses << 8 | masks)
        self.sites, firsts, site_rows, site_masks = _sites_in(index, patterns)
        lengths = np.diff(firsts)[pattern_rows]
        words = np.arange(len(addresses)).repeat(lengths)
        parts = expand(firsts[pattern_rows], lengths)
        processes = np.arange(len(compared)).repeat(counts)[words]

        # A field lies in one word, but a table's site has many.
        places = processes * len(self.sites) + site_rows[parts]
        order = np.argsort(places, kind="stable")
        starts = run_starts(places[order])
        counted = BIT_COUNTS[site_masks][parts[order]]
        differing_bytes = np.add.reduceat(counted, starts) if len(starts) else counted
        order = order[starts]
        processes, words, parts = processes[order], words[order], parts[order]
        sites = self.site_rows = site_rows[parts]
        skipped = self.sites.addresses[sites] % WORD
        # A bit for each byte of the field, and its values as unsigned numbers.
        self._masks = site_masks[parts] >> skipped
        shifts, limits = (8 * skipped).view(np.uint64), _MASK_BY_SIZE[self.sites.sizes[sites]]
        self.before, self.after = (side[words] >> shifts & limits for side in (before, after))
        self.owner_starts = run_starts(processes << 40 | self.sites.owners[sites])
        is_owned = self.sites.runtime_owned[sites]
        locks = np.flatnonzero(is_owned & self.sites.is_lock_word[sites])
        hashed = locks[lock_word.differ_by_hash(*self._lock_words(locks))]
        is_owned[hashed] = self.sites.owners[sites[hashed]] == self.sites.index.runtime_owned.thread
        super().__init__(
            process_count=len(compared),
            processes=processes,
            kinds=self.sites.kinds[sites],
            owners=run_numbers(self.owner_starts, len(sites)),
            owner_sizes=self.sites.owner_sizes[sites],
            pages=self.sites.pages[sites],
            differing_bytes=differing_bytes,
            runtime_owned=is_owned,
        )
        self._statuses = self._class_statuses(images)

    def write(self, row: int) -> Write:
        number = self.owners.item(row)
        owner, changes = self._owner(number)
        return owner, changes[row - self._owner_bounds[number]]

    def described(self, process: int, kind: int) -> list[Any]:
        """A process's objects, or its methods."""
        return [self._owner(each)[0] for each in self._owners_of(process, kind)]

    def new_references(self, process: int) -> Ints:
        """The rows of a process's changed reference fields that are not null now."""
        rows = self.rows_of(process, IN_OBJECT, IN_OBJECT)
        is_reference = self.sites.fields.at(self.site_rows[rows]).where(lambda f: f.is_reference)
        found: Ints = rows.start + np.flatnonzero(is_reference & (self.after[rows] != 0))
        return found

    def owner_rows(self, process: int, kind: int) -> Ints:
        """A process's dirty objects, or methods, as rows of the image's table of those."""
        owners = self._owners_of(process, kind)
        return self.sites.owner_rows[self.site_rows[self.owner_starts[owners.start : owners.stop]]]

    def identities(self, process: int, kind: int) -> Iterator[tuple[Hashable, int]]:
        """Yield a key and the first row of each object or method. Only equal ones share a key."""
        differences, bounds = self._compared[process], self._owner_bounds
        rows = self.rows_of(process, kind, kind)
        content, width = self._raw[rows].tobytes(), self._raw.strides[0]
        # These are described with the help of the process's own mappings or heap.
        is_own = kind == IN_METHOD or differences.heap_notes
        context = (self, differences.relocation.begins, process if is_own else None)
        for number in self._owners_of(process, kind):
            first, stop = bounds[number] - rows.start, bounds[number + 1] - rows.start
            yield (context, content[first * width : stop * width]), bounds[number]

    def tables(self, process: int) -> list[TableChange]:
        rows, names = self.rows_of(process, IN_TABLE), self._index.section_names
        return [
            TableChange(names[section], cause_in_section(names[section]).value, page, count)
            for section, page, count in zip(
                self.sites.sections[self.site_rows[rows]].tolist(),
                self.pages[rows].tolist(),
                self.differing_bytes[rows].tolist(),
                strict=True,
            )
        ]

    def alike(self) -> Labels[int]:
        return self._alike

    @cached_property
    def _alike(self) -> Labels[int]:
        traits = (self.site_rows * len(CAUSES) + self.causes.codes) * 2 + self.runtime_owned
        kinds, codes = numbered(traits * 2 + self._zygote_moved)
        rows = a_row_of_each(codes, len(kinds))
        # The sites in tables come last.
        rows = rows[self.kinds[rows] != IN_TABLE]
        return Labels(rows.tolist(), np.where(codes < len(rows), codes, -1))

    def _fields(self) -> Labels[str]:
        return self.sites.fields.map(lambda field: field.qualified_name).at(self.site_rows)

    def _keys(self) -> Labels[str]:
        return self.sites.keys().at(self.site_rows)

    def _holders(self) -> Labels[Holder]:
        return self.sites.holders().at(self.site_rows)

    def _causes(self) -> Labels[str]:
        sites, rows = self.sites, self.site_rows
        by_field, by_section = (
            np.array([*map(CAUSES.index, causes), -1])
            for causes in (
                map(cause_in_field, sites.fields.values),
                map(cause_in_section, self._index.section_names),
            )
        )
        in_object, offsets = sites.kinds == IN_OBJECT, sites.addresses - sites.owners
        codes = np.where(in_object, by_field[sites.fields.codes], by_section[sites.sections])[rows]
        codes[self.kinds == IN_METHOD] = np.concatenate([c.method_causes for c in self._compared])
        locks = np.flatnonzero(sites.is_lock_word[rows])
        codes[locks] = causes_in_lock_words(*self._lock_words(locks))
        is_status = sites.in_class_object & (offsets == self._index.image.layout["status"])
        is_initialized = np.zeros(len(self.owner_starts), np.bool_)
        is_initialized[self.owners[is_status[rows]]] = True
        is_static = codes == CAUSES.index(Cause.STATIC_WRITE)
        codes[is_static & is_initialized[self.owners]] = CAUSES.index(Cause.CLASS_INIT)
        return Labels([cause.value for cause in CAUSES], codes)

    @cached_property
    def _zygote_moved(self) -> Flags:
        """Tell which changes the zygote made. The values in objects are compared later."""
        found = np.zeros(len(self.kinds), np.bool_)
        found[self.kinds == IN_METHOD] = np.concatenate(
            [each.method_has_file_value for each in self._compared]
        )
        places = [n << 32 | each.zygotes_pages for n, each in enumerate(self._compared)]
        pages = self.pages - self._index.first_page
        return found | (rows_of(np.concatenate(places), self.processes << 32 | pages) >= 0)

    @cached_property
    def _raw(self) -> Column:
        """A ``RawChange`` to a row."""
        columns = (
            *(self.sites.addresses[self.site_rows], self._masks, self.pages, self.causes.codes),
            *(self.before, self.after, self.runtime_owned, self._zygote_moved, self._statuses),
        )
        return np.stack(columns, axis=1, dtype=np.uint64, casting="unsafe")

    def _lock_words(self, rows: Ints) -> tuple[Ints, Ints]:
        return self.before[rows].astype(np.int64), self.after[rows].astype(np.int64)

    def _class_statuses(self, images: Sequence[MappedImage]) -> Ints:
        """Return, for each change in a Class object, the status of the class in that process."""
        statuses = np.zeros(len(self.kinds), np.int64)
        rows = np.flatnonzero(self.sites.in_class_object[self.site_rows])
        slots = self.sites.owners[self.site_rows[rows]] + self._index.image.layout["status"]
        for first, stop in pairwise([*run_starts(self.processes[rows]).tolist(), len(rows)]):
            image, own = images[self.processes[rows[first]]], slots[first:stop]
            is_unknown = image.unknown_pages()[image.table.pages_at(own)]
            statuses[rows[first:stop]] = np.where(is_unknown, UNKNOWN_STATUS, image.words(own))
        return statuses

    @cached_property
    def _owner_bounds(self) -> list[int]:
        return [*self.owner_starts.tolist(), len(self.owners)]

    def _owners_of(self, process: int, kind: int) -> range:
        owners = self.owners[self.rows_of(process, kind, kind)]
        return range(owners[0], owners[-1] + 1) if len(owners) else range(0)

    def _owner(self, number: int) -> _Described:
        if number not in self._described:
            first, stop = self._owner_bounds[number : number + 2]
            changes = list(map(RawChange._make, self._raw[first:stop].tolist()))
            is_object = self.kinds.item(first) == IN_OBJECT
            describe = self._describer.object if is_object else self._describer.method
            owner = describe(
                self.sites.owners.item(self.site_rows.item(first)),
                changes,
                self._compared[self.processes.item(first)],
            )
            self._described[number] = owner, tuple(owner.changes)
        return self._described[number]


def _sites_in(index: ImageIndex, patterns: Ints) -> tuple[Sites, Ints, Ints, Ints]:
    """Split each word's differing bytes by site: its first part, and each part's site and mask."""
    words, whole = patterns >> 8, patterns.astype(np.uint8)
    # Most changes are in headers, where the first differing byte can stand for each half.
    is_header = index.image.objects.rows_at(words) >= 0
    low, high = whole & _CLASS_BYTES, whole & _LOCK_BYTES
    looked_up = np.where(is_header, low & -low | high & -high, whole)
    bits = np.flatnonzero(np.unpackbits(looked_up, bitorder="little"))
    pattern_rows, offsets = bits >> 3, bits & 7
    halves = np.where(offsets < LOCK_WORD, low[pattern_rows], high[pattern_rows])
    covered = np.where(is_header[pattern_rows], halves, 1 << offsets)
    differing, byte_rows = numbered(words[pattern_rows] + offsets)
    sites = Sites(index, differing)
    site_rows = sites.of_bytes[byte_rows]
    starts = run_starts(pattern_rows * len(sites) + site_rows)
    masks = np.add.reduceat(covered, starts) if len(starts) else starts
    firsts = pattern_rows[starts].searchsorted(np.arange(len(patterns) + 1))
    return sites, firsts, site_rows[starts], masks
