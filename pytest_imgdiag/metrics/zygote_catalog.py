"""What a zygote's children inherit and can name, and on which of a report's pages it lies."""

import numpy as np

from pytest_imgdiag.art.pages import PageTable
from pytest_imgdiag.columns import Ints, rows_holding
from pytest_imgdiag.metrics.catalog import Catalog
from pytest_imgdiag.metrics.zygote_owned import ZygoteOwned
from pytest_imgdiag.snapshot.zygote_image import ZygoteImage


class ZygoteCatalog(Catalog):
    """The names in a boot image and in the zygote's heap. Addresses are the zygote's."""

    image: ZygoteImage

    def __init__(self, image: ZygoteImage, owned: ZygoteOwned, boot: PageTable) -> None:
        super().__init__(image, owned.paths)
        self.owned, self._boot = owned, boot

    def page_at(self, addresses: Ints) -> Ints:
        """Return the number of the page that each address lies on, or -1."""
        live = self.image.relocations[0].to_live(self._boot.addresses)
        in_image = rows_holding(live, self._boot.page_size, addresses)
        in_spaces = self.image.table.pages_at(addresses)
        return np.where(in_spaces >= 0, in_spaces + len(self._boot), in_image)
