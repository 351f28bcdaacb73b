"""Where a zygote has each class, so that two runs can tell which classes have moved."""

import base64
import zlib
from typing import NamedTuple

from pytest_imgdiag.art.versions import INITIALIZED_STATUSES
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.metrics.catalog import Catalog, is_placeholder
from pytest_imgdiag.snapshot.zygote_image import ZygoteImage

_MAX_BYTES = 64 << 20


class ClassPlace(NamedTuple):
    # Otherwise the zygote has loaded it into its heap.
    is_in_image: bool
    is_initialized: bool


def pack_class_places(catalog: Catalog | None) -> str | None:
    """Return the classes of a zygote as one text. A phone's 25,000 take about 200 KB."""
    if catalog is None or not isinstance(image := catalog.image, ZygoteImage):
        return None
    classes = image.class_addresses
    statuses = image.memory.words(classes + image.layout["status"]).tolist()
    is_in_image = (image.table.pages_at(classes) < 0).tolist()
    lines = sorted(
        f"{name} {in_image:d}{image.classes.status_name(status) in INITIALIZED_STATUSES:d}"
        for name, in_image, status in zip(
            image.classes.names(classes), is_in_image, statuses, strict=True
        )
        if not (name.endswith("[]") or is_placeholder(name))
    )
    return base64.b64encode(zlib.compress("\n".join(lines).encode(errors="replace"))).decode()


def class_places(packed: str) -> dict[str, ClassPlace]:
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(packed), _MAX_BYTES).decode()
    except (ValueError, zlib.error) as error:
        raise BadFileError(f"the classes of a run are damaged ({error}); restore it") from error
    return {
        line[:-3]: ClassPlace(line[-2:-1] == "1", line[-1:] == "1") for line in text.split("\n")
    }
