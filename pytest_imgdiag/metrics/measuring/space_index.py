"""What measuring needs to know of a zygote's heap and LinearAlloc. All its children share it."""

from functools import cached_property

import numpy as np

from pytest_imgdiag.art.loading.relocation import Relocation
from pytest_imgdiag.art.paths import ImagePaths, PathEdges
from pytest_imgdiag.art.records import FIELD_SIZE
from pytest_imgdiag.columns import Ints, rows_holding
from pytest_imgdiag.metrics.measuring.image_index import ImageIndex
from pytest_imgdiag.metrics.report import ComponentInfo, ImageInfo, SectionInfo
from pytest_imgdiag.metrics.zygote_catalog import ZygoteCatalog
from pytest_imgdiag.metrics.zygote_owned import LIST_NODES, ZygoteOwned
from pytest_imgdiag.snapshot.model import CapturedProcess
from pytest_imgdiag.snapshot.spaces import ADDRESS_LIMIT, LINEAR_ALLOC, ZYGOTE_HEAP, SpaceTable
from pytest_imgdiag.snapshot.zygote_image import ZygoteImage

# The rest of LinearAlloc is ART's method tables, and what a child has allocated there itself.
_SECTIONS = ("Objects", "ArtFields", "ArtMethods", "DexCacheArrays", "Other")


class SpaceIndex(ImageIndex):
    """Its pages are numbered on from the boot image's, and ``info`` describes all three spaces."""

    table: SpaceTable
    image: ZygoteImage
    runtime_owned: ZygoteOwned
    has_files = False

    def __init__(self, zygote: CapturedProcess, boot: ImageIndex) -> None:
        mapped = zygote.zygote_spaces
        assert mapped
        assert isinstance(mapped.table, SpaceTable)
        self._boot, self.first_page = boot, len(boot.table)
        image = ZygoteImage(zygote, mapped.table, mapped.read_pages(np.arange(len(mapped.table))))
        paths = ZygotePaths(image, boot.paths)
        super().__init__(mapped.table, paths, ZygoteOwned(paths))

    def _describe(self) -> ImageInfo:
        image, boot = self.image, self._boot.info
        missing = [*image.missing_components, *image.missing_dex_files]
        catalog = ZygoteCatalog(image, self.runtime_owned, self._boot.table)
        parts = [*boot.components, *self.components]
        return ImageInfo(boot.image_version, boot.pointer_size, boot.abi, parts, missing, catalog)

    def _describe_components(self) -> list[ComponentInfo]:
        table, size = self.table, self.table.page_size
        heap_pages, native_pages = table.heap_pages, len(table) - table.heap_pages
        # The sections lie mixed, so each has the offset of its first part and the size of all.
        native = [
            SectionInfo(
                name, int(begins[0]) - ADDRESS_LIMIT if len(begins) else 0, int(sizes.sum())
            )
            for name, (begins, sizes) in zip(_SECTIONS[1:], self._records, strict=False)
        ]
        rest = native_pages * size - sum(section.size for section in native)
        native.append(SectionInfo(_SECTIONS[-1], 0, max(rest, 0)))
        heap = [SectionInfo(_SECTIONS[0], 0, heap_pages * size)]
        return [
            ComponentInfo(name, "", begin, count * size, self.first_page + first, count, sections)
            for name, begin, first, count, sections in (
                (ZYGOTE_HEAP, table.begins[0], 0, heap_pages, heap),
                (LINEAR_ALLOC, ADDRESS_LIMIT, heap_pages, native_pages, native),
            )
        ]

    def _count_objects(self) -> Ints:
        count = np.count_nonzero(self.table.pages_at(self.image.objects.addresses) >= 0)
        return np.array([count, *[0] * len(_SECTIONS[1:])])

    @cached_property
    def _records(self) -> list[tuple[Ints, Ints]]:
        """The addresses and sizes of the ArtFields, the ArtMethods and the DexCaches' arrays."""
        image = self.image
        begins, ends = np.array(self.table.bounds.dex_cache_arrays, np.int64).reshape(-1, 2).T
        return [
            (image.heap_fields, np.full(len(image.heap_fields), FIELD_SIZE)),
            (image.heap_methods, np.full(len(image.heap_methods), image.method_layout.size)),
            (self.table.linear_alloc_addresses(begins), ends - begins),
        ]

    @property
    def method_ranges(self) -> list[tuple[int, int]]:
        return [(ADDRESS_LIMIT, 2 * ADDRESS_LIMIT)]

    def sections_at(self, addresses: Ints) -> Ints:
        tests = [rows_holding(begins, sizes, addresses) >= 0 for begins, sizes in self._records]
        return np.select([addresses < ADDRESS_LIMIT, *tests], range(len(tests) + 1), len(tests) + 1)

    def component_name_at(self, address: int) -> str:
        return ZYGOTE_HEAP if address < ADDRESS_LIMIT else LINEAR_ALLOC

    def relocation(self, begins: tuple[int, ...]) -> Relocation:
        return _SpaceRelocation(self.image)


class ZygotePaths(ImagePaths):
    """An object of the boot image keeps the path that its files give it.

    So it has one name in every report, whatever the zygote has made of the references to it.
    """

    image: ZygoteImage

    def __init__(self, image: ZygoteImage, boot: ImagePaths) -> None:
        super().__init__(image)
        self._boot = boot

    def _edges(self) -> PathEdges:
        objects, to_live = self.image.objects, self.image.relocations[0].to_live
        live, in_files = super()._edges(), self._boot.shortest_edges()
        holders, targets = (
            objects.rows_at(to_live(self._boot.image.objects.addresses[rows]))
            for rows in (in_files.holders, in_files.targets)
        )
        is_open = np.ones(len(objects), np.bool_)
        is_open[targets] = False
        # The order of ART's lists is an accident, so no path leads through them.
        is_open &= ~np.isin(objects.classes, [self.resolve(name) or 0 for name in LIST_NODES])
        is_used = is_open[live.targets]
        kept = (holders, to_live(in_files.slots), targets)
        joined = PathEdges(*(np.append(a, b[is_used]) for a, b in zip(kept, live, strict=True)))
        order = np.argsort(joined.slots, kind="stable")
        return PathEdges(*(column[order] for column in joined))


class _SpaceRelocation(Relocation):
    """Children have these spaces where the zygote has. Only LinearAlloc is indexed elsewhere."""

    image: ZygoteImage

    def __init__(self, image: ZygoteImage) -> None:
        self.image, self.begins = image, image.table.begins

    @property
    def moves_anything(self) -> bool:
        return False

    def to_live(self, addresses: Ints) -> Ints:
        table = self.image.table
        pages = table.pages_at(addresses)
        live = table.live_addresses[pages] + addresses % table.page_size
        return np.where(pages >= 0, live, addresses)

    def live_address(self, address: int) -> int:
        return address if address < ADDRESS_LIMIT else int(self.to_live(np.array([address]))[0])

    def to_file(self, address: int) -> int | None:
        return address if self.image.objects.row_at(address) >= 0 else None
