"""A zygote's images, heap and LinearAlloc, indexed as one image so that all are named alike."""

from functools import cached_property

import numpy as np

from pytest_imgdiag.art.classes import Classes, DexCache
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.objects import Objects
from pytest_imgdiag.art.records import ACC_PROXY, FIELD_SIZE
from pytest_imgdiag.art.versions import UNLINKED_STATUSES
from pytest_imgdiag.art.zygote_space import walk_zygote_space
from pytest_imgdiag.columns import Bytes, Ints, expand
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.snapshot.heap import ProcessMemory
from pytest_imgdiag.snapshot.model import UNTAGGED, CapturedProcess
from pytest_imgdiag.snapshot.spaces import SpaceTable


class ZygoteImage(Image):
    """Everything that a child inherits and can name, with the zygote's addresses and values.

    Only LinearAlloc has other addresses, those of the ``table``. ``components`` and
    ``file_memory`` are still the boot image's files, at the addresses that those were written for.
    """

    memory: ProcessMemory

    def __init__(self, zygote: CapturedProcess, table: SpaceTable, content: Bytes) -> None:
        """``content`` has a row for each page of the table."""
        boot = table.image
        self.table = table
        self.components, self.file_memory, self.boot = boot.components, boot.file_memory, None
        self.version, self.format, self.abi = boot.version, boot.format, boot.abi
        self.pointer_size, self.layout = boot.pointer_size, boot.layout
        self.method_layout, self.missing_components = boot.method_layout, boot.missing_components
        self.id, self.begin = table.id, zygote.boot_image.begins[0]
        self.memory = memory = ProcessMemory(zygote, table.addresses, content)
        # The boot image's, then those of the zygote's app images.
        self.relocations = memory.relocations
        self.size_rules = memory.size_rules
        self.class_roots = self.relocations[0].to_live(boot.class_roots)
        self.dex_names = dict(table.dex_names)
        for each in self.relocations:
            self.dex_names |= each.image.dex_names
        self.objects = self._index_objects()
        self.classes = Classes(self)
        # A proxy class borrows the DexCache of java.lang.reflect.Proxy, which lacks its names.
        flags = memory.words(self.heap_classes + self.layout["accessFlags"])
        proxies = self.heap_classes[flags & ACC_PROXY != 0]
        memory.all_words[memory.word_indexes(proxies + self.layout["dexCache"])] = 0

    @cached_property
    def heap_classes(self) -> Ints:
        """The linked classes that the zygote has loaded itself."""
        classes = self._heap_instances("java.lang.Class")
        statuses = self.memory.words(classes + self.layout["status"]).tolist()
        is_linked = [self.classes.status_name(each) not in UNLINKED_STATUSES for each in statuses]
        return classes[np.array(is_linked, np.bool_)]

    @cached_property
    def class_addresses(self) -> Ints:
        return self._with_images("class_addresses", self.heap_classes)

    @cached_property
    def fields(self) -> Ints:
        return self._with_images("fields", self.heap_fields)

    @cached_property
    def methods(self) -> Ints:
        return self._with_images("methods", self.heap_methods)

    @cached_property
    def heap_fields(self) -> Ints:
        """The ArtFields of ``heap_classes``, in order."""
        return self._records(self.layout.field_arrays, 4, FIELD_SIZE)

    @cached_property
    def heap_methods(self) -> Ints:
        """The ArtMethods of ``heap_classes``, in order."""
        return self._records((self.layout["methods"],), self.pointer_size, self.method_layout.size)

    @cached_property
    def dex_caches(self) -> tuple[DexCache, ...]:
        of_images = [
            cache._replace(address=each.live_address(cache.address))
            for each in self.relocations
            for cache in each.image.dex_caches
        ]
        of_heap = [
            self._dex_cache(address, self.components[-1], 0)._replace(is_in_image=False)
            for address in self._heap_instances("java.lang.DexCache").tolist()
        ]
        return (*of_images, *(cache for cache in of_heap if cache.has_location))

    def pointers(self, slots: Ints) -> Ints:
        """Return the zygote's pointer in each long field."""
        words = self.memory.words
        return (words(slots) | words(slots + 4) << 32) & UNTAGGED

    def native_address(self, slot: int) -> int:
        pointer = self.pointers(np.array([slot]))
        return int(self.table.linear_alloc_addresses(pointer)[0] or pointer[0])

    def range_of(self, cache: DexCache) -> tuple[int, int]:
        return 0, UNTAGGED

    def _index_objects(self) -> Objects:
        bounds, words = self.table.bounds, self.memory.words
        large = np.array([span.begin for span in bounds.large_objects], np.int64)
        heap = np.append(walk_zygote_space(self.size_rules, *bounds.zygote_space), large)
        parts = [(heap, self.size_rules.sizes(heap, words(heap)), np.zeros(len(heap), np.bool_))]
        for each in self.relocations:
            own = each.image.objects
            parts.append((each.to_live(own.addresses), own.sizes, own.class_is_missing))
        addresses, sizes, class_is_missing = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(addresses, kind="stable")
        addresses, sizes = addresses[order], sizes[order]
        if (np.diff(addresses) < sizes[:-1]).any():
            raise BadFileError("the objects of the zygote's heap overlap")
        return Objects(addresses, words(addresses), sizes, class_is_missing[order])

    def _heap_instances(self, class_root: str) -> Ints:
        found: Ints = self.objects.addresses[self.objects.classes == self.class_root(class_root)]
        return found[self.table.pages_at(found) >= 0]

    def _with_images(self, column: str, of_heap: Ints) -> Ints:
        of_images = (each.to_live(getattr(each.image, column)) for each in self.relocations)
        return np.sort(np.concatenate([*of_images, of_heap]))

    def _records(self, offsets: tuple[int, ...], prefix_size: int, size: int) -> Ints:
        slots = np.concatenate([self.heap_classes + offset for offset in offsets])
        arrays = np.sort(self.table.linear_alloc_addresses(self.pointers(slots)))
        arrays = arrays[arrays != 0]
        counts = self.memory.words(arrays)
        ends = np.append(arrays[1:], self.table.addresses[-1] + self.table.page_size)
        if (arrays + prefix_size + counts * size > ends).any():
            raise BadFileError("the fields or methods of the zygote's classes overlap")
        return expand(arrays + prefix_size, counts, size)
