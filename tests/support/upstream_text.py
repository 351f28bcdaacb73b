"""Reads the text that upstream's imgdiag prints."""

import re
from collections import Counter
from dataclasses import dataclass

_PAGES = {
    "differing_bytes": "differing bytes",
    "differing_int32s": "differing int32s",
    "differing_pages": "differing pages",
    "dirty_pages": "pages are dirty",
    "false_dirty_pages": "pages are false dirty",
    "private_pages": "pages are private",
    "private_dirty_pages": "pages are Private_Dirty",
}


@dataclass
class UpstreamComponent:
    metrics: dict
    private_dirty_by_section: dict
    dirty_by_class: Counter
    clean_by_class: Counter
    # In upstream's own, unrelocated, copy of the image.
    object_addresses: set


def parse_upstream(text):
    """One result per boot image component, in address order."""
    return [_component(part) for part in text.split("Mapping at [")[1:]]


def _component(text):
    pages, objects, methods = re.split(r"\n(?=\d+ different entries, )", text)[:3]
    metrics = {name: _number(pages, label) for name, label in _PAGES.items()}
    for kind, part in (("object", objects), ("method", methods)):
        metrics[f"dirty_{kind}s"] = _number(part, "different entries,")
        metrics[f"dirty_{kind}_bytes"] = _number(part, "different entry [bytes]")
    entries, _, by_class = objects.partition("Dirty object count by class:")
    dirty = by_class.partition("False-dirty object count")[0]
    clean = by_class.partition("Clean object count by class:")[2]
    sections = re.findall(r"Section(\w+) size=.* private dirty pages=(\d+)", pages)
    return UpstreamComponent(
        metrics,
        {name: int(count) for name, count in sections},
        _counts(r"java.lang.Class<(.+?)> \(objects: (\d+)", dirty),
        _counts(r"java.lang.Class<(.+?)> \((\d+)\)", clean),
        {int(a, 16) for a in re.findall(r"^    (?:Instance of|Class) \S+ (0x\w+)$", entries, re.M)},
    )


def _number(text, label):
    return int(re.search(rf"(\d+) {re.escape(label)}", text)[1])


def _counts(pattern, text):
    return +Counter({name: int(count) for name, count in re.findall(pattern, text)})
