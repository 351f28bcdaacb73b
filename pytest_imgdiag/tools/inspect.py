"""What an image's files hold: headers, sections and counts."""

from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.contents import ImageContents
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.stored import Json
from pytest_imgdiag.table import table
from pytest_imgdiag.text import printable

SCHEMA_VERSION = 1
_ITEMS = ("objects", "classes", "strings", "methods", "fields")
COUNTS = ("image_size", *_ITEMS)


def inventory(image: Image) -> Json:
    """The document that ``imgdiag inspect --format json`` prints."""
    counts = ImageContents(image).components
    components = {
        part.name: _component(image, part, counts[part.name]) for part in image.components
    }
    return {
        "schema": SCHEMA_VERSION,
        "id": image.id,
        "image_version": image.version,
        "android_release": image.android_release,
        "pointer_size": image.pointer_size,
        "abi": image.abi,
        "app_image": image.boot is not None,
        "class_layout": dict(sorted(image.layout.offsets.items(), key=lambda item: item[1])),
        "totals": {name: sum(part[name] for part in components.values()) for name in COUNTS},
        "components": components,
        "missing": [*image.missing_components, *image.missing_dex_files],
        "warnings": image.warnings,
    }


def _component(image: Image, component: Component, counts: dict[str, int]) -> Json:
    header = component.header
    return {
        "path": component.path,
        "compressed": component.is_compressed,
        "image_size": header.image_size,
        **{name: counts[name] for name in _ITEMS},
        "dex_files": [cache.location for cache in image.dex_caches if cache.component is component],
        "header": dict(header.fields),
        "sections": {name: section._asdict() for name, section in header.sections.items()},
    }


def render_inventory(inventory: Json, *, detail: bool) -> str:
    """Render the counts, and the header and sections of the first or, in detail, each component."""
    components = inventory["components"]
    lines = [
        f"{'App' if inventory['app_image'] else 'Boot'} image {inventory['id']}: version "
        f"{inventory['image_version']} (Android {inventory['android_release'] or 'unknown'}), "
        f"{8 * inventory['pointer_size']}-bit, ABI {inventory['abi'] or 'unknown'}",
        "",
    ]
    rows = [[name, *(part[count] for count in COUNTS)] for name, part in components.items()]
    rows.append(["total", *inventory["totals"].values()])
    lines += table(["component", "bytes", *_ITEMS], rows)
    for component in list(components.values())[: None if detail else 1]:
        lines += ["", *_component_lines(component)]
    return "\n".join(lines)


def _component_lines(component: Json) -> list[str]:
    header = [
        (
            name,
            f"{value:#x}" if name.endswith(("begin", "end", "roots", "checksum")) else f"{value:,}",
        )
        for name, value in component["header"].items()
    ]
    sections = [
        (name, part["offset"], part["size"]) for name, part in component["sections"].items()
    ]
    return [
        printable(component["path"]) + (" (LZ4)" if component["compressed"] else ""),
        *table(["header", "value"], header, align="<>", indent="  "),
        "",
        *table(["section", "offset", "bytes"], sections, indent="  "),
    ]
