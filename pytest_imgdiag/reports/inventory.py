"""An image's inventory as text."""

from typing import Any

from pytest_imgdiag.art.inventory import COUNTS
from pytest_imgdiag.reports.table import table
from pytest_imgdiag.text import printable


def render_inventory(inventory: dict[str, Any], *, detail: bool) -> str:
    """All counts, then the header and sections of the first component or, in detail, of each."""
    components = inventory["components"]
    lines = [
        f"{'App' if inventory['app_image'] else 'Boot'} image {inventory['id']}: version "
        f"{inventory['image_version']} (Android {inventory['android_release'] or 'unknown'}), "
        f"{8 * inventory['pointer_size']}-bit, ABI {inventory['abi'] or 'unknown'}",
        "",
    ]
    rows = [[name, *(part[count] for count in COUNTS)] for name, part in components.items()]
    rows.append(["total", *inventory["totals"].values()])
    lines += table(["component", "bytes", *COUNTS[1:]], rows)
    for component in list(components.values())[: None if detail else 1]:
        lines += ["", *_component(component)]
    return "\n".join(lines)


def _component(component: dict[str, Any]) -> list[str]:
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
