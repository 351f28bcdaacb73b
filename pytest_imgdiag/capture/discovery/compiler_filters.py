"""Reads from a boot image's oat files which compiler filter each component was built with."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pytest_imgdiag.art.component import Component
from pytest_imgdiag.art.loading.file_source import plain_name
from pytest_imgdiag.capture.targets.base import ReadBlocks, Target
from pytest_imgdiag.snapshot.model import Mapping

# The oat header ends with its keys and values. A long class path comes before the filter.
_BLOCK_SIZE, _MAX_BLOCKS = 4096, 8
_FILTER = re.compile(rb"\0compiler-filter\0([a-z-]{1,40})\0")


def with_compiler_filters(
    target: Target, components: Sequence[Component], mappings: Sequence[Mapping]
) -> list[Component]:
    """Return the components with the compiler filters that their oat files name.

    Only the first oat file of a group names the filter. An unreadable one leaves it unknown.
    """
    oat_files = {plain_name(each.name): each.name for each in mappings if each.inode}
    firsts = [components[0], *(part for part in components[1:] if part.header.component_count)]
    requests = {
        part.name: _oat_header(path, part)
        for part in firsts
        if (path := oat_files.get(part.name.removesuffix(".art") + ".oat"))
    }
    results = target.read(list(requests.values())) if requests else []
    headers = dict(zip(requests, results, strict=True))
    found, name = [], None
    for part in components:
        if any(part is first for first in firsts):
            header = headers.get(part.name)
            match = _FILTER.search(header) if isinstance(header, bytes) else None
            name = match[1].decode() if match else None
        found.append(replace(part, compiler_filter=name))
    return found


def _oat_header(path: str, component: Component) -> ReadBlocks:
    fields = component.header.fields
    first, stop = (
        max(fields[name] - fields["oat_file_begin"], 0) // _BLOCK_SIZE
        for name in ("oat_data_begin", "oat_data_end")
    )
    return ReadBlocks(path, _BLOCK_SIZE, [(first, min(max(stop - first, 1), _MAX_BLOCKS))])
