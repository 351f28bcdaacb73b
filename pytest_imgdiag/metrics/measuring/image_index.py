"""What measuring needs to know of an image. It is built once, however many processes share it."""

from bisect import bisect_right
from functools import cached_property

import numpy as np

from pytest_imgdiag.art.header import BITMAP
from pytest_imgdiag.art.loading.pointer_slots import PointerSlots, pointer_slots
from pytest_imgdiag.art.loading.relocation import Relocation
from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.columns import Ints, expand, rows_holding
from pytest_imgdiag.metrics.catalog import Catalog
from pytest_imgdiag.metrics.census import Population
from pytest_imgdiag.metrics.measuring.holder_finder import HolderFinder
from pytest_imgdiag.metrics.measuring.suspects import SuspectFinder
from pytest_imgdiag.metrics.report import ComponentInfo, ImageInfo, SectionInfo
from pytest_imgdiag.metrics.runtime_owned import RuntimeOwned


class ImageIndex:
    # The number that a report gives to the table's first page.
    first_page = 0
    has_files = True

    def __init__(
        self, table: PageTable, paths: ImagePaths | None = None, owned: RuntimeOwned | None = None
    ) -> None:
        self.table = table
        self.paths = paths or ImagePaths(table.image)
        self.image = image = self.paths.image
        self.holders = HolderFinder(self.paths)
        self.population = Population(image)
        self.runtime_owned = owned or RuntimeOwned(self.paths)
        # Those that the table's pages lie in.
        self.components = self._describe_components()
        # The sections of all components, numbered consecutively.
        sections = [(part, section) for part in self.components for section in part.sections]
        self.section_names = [section.name for _, section in sections]
        self.section_components = [part.name for part, _ in sections]
        self._section_begin_list = [part.begin + section.offset for part, section in sections]
        self._section_begins = np.array(self._section_begin_list)
        self.page_sections = self.sections_at(table.addresses)
        self.objects = OnPages(table, image.objects.addresses, image.objects.sizes)
        self.methods = OnPages(table, image.methods, image.method_layout.size)
        self.has_methods = self.methods.stops > self.methods.firsts
        self.member_offsets, self.member_sizes = np.array([*image.method_layout.members.values()]).T
        self.objects_by_section = self._count_objects()
        self.suspects = SuspectFinder(self.paths, self.runtime_owned)
        self.info = self._describe()

    @property
    def method_ranges(self) -> list[tuple[int, int]]:
        return [component.section_range("ArtMethods") for component in self.image.components]

    def relocation(self, begins: tuple[int, ...]) -> Relocation:
        return Relocation(self.image, begins)

    @cached_property
    def pointer_slots(self) -> PointerSlots:
        return pointer_slots(self.image)

    def sections_at(self, addresses: Ints) -> Ints:
        """The section of each file address. Padding goes with the section before it."""
        return self._section_begins.searchsorted(addresses, "right") - 1

    def component_name_at(self, address: int) -> str:
        return self.section_components[bisect_right(self._section_begin_list, address) - 1]

    def members_at(self, addresses: Ints) -> tuple[Ints, Ints]:
        """For each file address, the method's row and the index of its member, which may be -1."""
        rows = rows_holding(self.image.methods, self.image.method_layout.size, addresses)
        members, inside = np.full(len(rows), -1), rows >= 0
        offsets = addresses[inside] - self.image.methods[rows[inside]]
        members[inside] = rows_holding(self.member_offsets, self.member_sizes, offsets)
        return rows, members

    def _describe(self) -> ImageInfo:
        image, catalog = self.image, Catalog(self.image, self.paths)
        missing = [*image.missing_components, *image.missing_dex_files]
        return ImageInfo(
            image.version, image.pointer_size, image.abi, self.components, missing, catalog
        )

    def _count_objects(self) -> Ints:
        objects = self.image.objects
        return np.diff(objects.addresses.searchsorted(self._section_begins), append=len(objects))

    def _describe_components(self) -> list[ComponentInfo]:
        return [self._describe_component(index) for index in range(len(self.image.components))]

    def _describe_component(self, index: int) -> ComponentInfo:
        component = self.image.components[index]
        sections = [
            SectionInfo(name, *section)
            for name, section in component.header.sections.items()
            if section.size and name != BITMAP
        ]
        return ComponentInfo(
            component.name,
            component.path,
            component.begin,
            component.header.image_size,
            int(self.table.firsts[index]),
            int(self.table.counts[index]),
            sorted(sections, key=lambda section: section.offset),
        )


class OnPages:
    """Which rows of a table of objects or methods touch each page."""

    def __init__(self, table: PageTable, addresses: Ints, sizes: Ints | int) -> None:
        self.addresses = addresses
        self.firsts = (addresses + sizes).searchsorted(table.addresses, "right")
        self.stops = addresses.searchsorted(table.addresses + table.page_size, "left")

    def on_page(self, page: int) -> slice:
        return slice(self.firsts[page], self.stops[page])

    def on_pages(self, pages: Ints) -> Ints:
        """The distinct rows that touch any of these sorted pages."""
        firsts, stops = self.ranges(pages, 0)
        return expand(firsts, stops - firsts, 1)

    def ranges(self, pages: Ints, added: Ints | int) -> tuple[Ints, Ints]:
        """Disjoint ranges of rows for sorted pages. What is ``added`` keeps processes apart."""
        stops = self.stops[pages] + added
        # A row that spans two of the pages goes with the first.
        firsts = np.maximum(self.firsts[pages] + added, np.concatenate(([0], stops))[:-1])
        return firsts, np.maximum(stops, firsts)
