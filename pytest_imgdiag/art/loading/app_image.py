"""Puts an app image on top of the boot image that it was written against."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.header import BITMAP
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.pointer_slots import pointer_slots
from pytest_imgdiag.art.loading.relocation import Relocation
from pytest_imgdiag.errors import BadFileError

_moved_boot_images: WeakKeyDictionary[Image, dict[int, Image]] = WeakKeyDictionary()


def open_app_image(component: Component, boot: Image) -> Image:
    """Index an app image. Its ``boot`` is a moved copy if it expects the boot image elsewhere.

    The runtime writes app images against the addresses of its own, relocated, boot image.
    """
    if component.header.version != boot.version:
        raise BadFileError(f"{component.path} is of another release than {boot.components[0].path}")
    delta = component.header.fields["boot_image_begin"] - boot.begin
    if not delta:
        return Image([component], boot, boot.abi)
    copies = _moved_boot_images.setdefault(boot, {})
    if delta not in copies:
        copies[delta] = _moved(boot, delta)
    return Image([component], copies[delta], boot.abi)


def _moved(boot: Image, delta: int) -> Image:
    begins = [component.begin + delta for component in boot.components]
    data = Relocation(boot, begins).apply(pointer_slots(boot))
    components = []
    for component in boot.components:
        header = component.header.relocated(delta)
        file = component.file
        if file is not None:
            content = data[component.begin - boot.begin :][: header.image_size]
            file = content.tobytes() + file[-header.sections[BITMAP].size :]
            header = replace(header, fields={**header.fields, "blocks_count": 0, "storage_mode": 0})
        components.append(Component(component.path, header, file))
    moved = Image(components, abi=boot.abi)
    moved.dex_names = boot.dex_names
    return moved
