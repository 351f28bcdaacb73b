"""The places of an image that any of its processes changed, each looked up once."""

from functools import cached_property

import numpy as np

from pytest_imgdiag.art.field_columns import fields_at
from pytest_imgdiag.art.fields import Field
from pytest_imgdiag.art.objects import LOCK_WORD
from pytest_imgdiag.columns import Flags, Ints, Labels, numbered, rows_of, run_numbers, run_starts
from pytest_imgdiag.dex.descriptors import class_object_key
from pytest_imgdiag.metrics.change_table import IN_METHOD, IN_OBJECT, IN_TABLE
from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex


class Sites:
    """One row for each field, element or ArtMethod member, and each section's part of a page."""

    def __init__(self, index: ImageIndex, differing: Ints) -> None:
        """Look up the site of each differing byte.

        ``differing`` has sorted, distinct file addresses. ``of_bytes`` has the site of each.
        """
        self.index = index
        image = index.image
        object_rows = image.objects.rows_holding(differing)
        in_object = np.flatnonzero(object_rows >= 0)
        kinds, owner_rows = np.full(len(differing), IN_TABLE), object_rows
        owners, addresses = np.zeros_like(differing), differing.copy()
        parts = np.full(len(differing), -1)

        owners[in_object] = image.objects.addresses[object_rows[in_object]]
        fields, offsets = fields_at(image, owners[in_object], differing[in_object])
        kinds[in_object], parts[in_object] = IN_OBJECT, fields.codes
        addresses[in_object] = owners[in_object] + offsets

        rest = np.flatnonzero(object_rows < 0)
        methods, members = index.members_at(differing[rest])
        is_member = members >= 0
        in_method, in_table = rest[is_member], rest[~is_member]
        kinds[in_method], parts[in_method] = IN_METHOD, members[is_member]
        owner_rows[in_method] = methods[is_member]
        owners[in_method] = image.methods[methods[is_member]]
        addresses[in_method] = owners[in_method] + index.member_offsets[members[is_member]]

        pages, sections = index.table.pages_at(differing), index.sections_at(differing)
        # A table's site goes by its first byte, though other sites may lie between its bytes.
        starts = run_starts(pages[in_table] * len(index.section_names) + sections[in_table])
        addresses[in_table] = differing[in_table[starts]][run_numbers(starts, len(in_table))]

        order = np.argsort(kinds << 40 | addresses, kind="stable")
        # The gap after a small static field has that field's address, but another name.
        starts = run_starts(
            addresses[order] * (len(differing) + len(index.member_sizes) + 1) + parts[order]
        )
        self.of_bytes = np.empty_like(differing)
        self.of_bytes[order] = run_numbers(starts, len(order))
        firsts = order[starts]
        # By site. They come by kind, and then by file address.
        self.kinds, self.addresses = kinds[firsts], addresses[firsts]
        self.pages, self.sections = pages[firsts] + index.first_page, sections[firsts]
        # The file address of the object or method, and its row in the image's table of those.
        self.owners, self.owner_rows = owners[firsts], owner_rows[firsts]
        # An element's ``Field`` is that of any element of its class.
        self.fields: Labels[Field] = Labels(
            fields.values, np.where(self.kinds == IN_OBJECT, parts[firsts], -1)
        )
        self.members = np.where(self.kinds == IN_METHOD, parts[firsts], -1)
        field_sizes = np.array([*(field.size for field in fields.values), 0])
        self.sizes = field_sizes[self.fields.codes] + np.append(index.member_sizes, 0)[self.members]
        self.is_lock_word = (self.kinds == IN_OBJECT) & (self.addresses - self.owners == LOCK_WORD)
        self._in_objects = slice(int(self.kinds.searchsorted(IN_METHOD)))
        self.owner_sizes = np.where(self.kinds == IN_METHOD, image.method_layout.size, 0)
        self.owner_sizes[self._in_objects] = image.objects.sizes[self.owner_rows[self._in_objects]]

    def __len__(self) -> int:
        return len(self.kinds)

    @cached_property
    def runtime_owned(self) -> Flags:
        owned, fields = self.index.runtime_owned, self.fields
        # Most sites are lock words, and those are ART's only in an object that it lists.
        is_listed = rows_of(np.sort([0, *owned.fields_by_object]), self.owners) >= 0
        is_listed |= owned.owns_unlisted_objects
        rows = np.flatnonzero((is_listed | ~self.is_lock_word) & (self.kinds == IN_OBJECT))
        names = (fields.values[code].name for code in fields.codes[rows].tolist())
        found = np.zeros(len(self), np.bool_)
        found[rows] = list(map(owned.owns, self.owners[rows].tolist(), names))
        return found

    @cached_property
    def in_class_object(self) -> Flags:
        image = self.index.image
        is_class: Flags = image.memory.words(self.owners) == image.size_rules.java_lang_class
        is_class[self._in_objects.stop :] = False
        return is_class

    def keys(self) -> Labels[str]:
        image, own = self.index.image, self._in_objects
        owners = self.owners[own]
        # Addresses are even, so an odd number can stand for a Class object.
        classes, codes = numbered(
            np.where(self.in_class_object[own], owners + 1, image.memory.words(owners))
        )
        names = zip(image.classes.names(classes & ~1), (classes & 1).tolist(), strict=True)
        keys = (class_object_key(name) if is_class else name for name, is_class in names)
        return Labels.of(keys).at(self._padded(codes))

    def holders(self) -> Labels[Holder]:
        own = slice(int(self.kinds.searchsorted(IN_TABLE)))
        owners = self.owners[own]
        objects = np.where(
            self.kinds[own] == IN_METHOD, self.index.image.memory.words(owners), owners
        )
        statics = np.where(self.fields.where(lambda f: f.is_static), self.addresses, 0)[own]
        holders = self.index.holders.of_all(objects, statics)
        return Labels(holders.values, self._padded(holders.codes))

    def _padded(self, codes: Ints) -> Ints:
        return np.append(codes, np.full(len(self) - len(codes), -1))
