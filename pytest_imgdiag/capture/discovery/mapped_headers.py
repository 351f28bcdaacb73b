"""Finds a process's images from its maps and its files, for a kernel that copies what is read.

Every image maps at least its live bitmap from its file, so the files tell which images there are.
"""

import posixpath
from collections.abc import Sequence

from pytest_imgdiag.art.header import MAX_HEADER_SIZE, ImageHeader, read_header
from pytest_imgdiag.art.loading.file_source import plain_name
from pytest_imgdiag.capture.discovery.file_search import is_boot_file
from pytest_imgdiag.capture.discovery.header_search import (
    LiveHeader,
    image_name,
    is_image_file,
    may_hold_image,
)
from pytest_imgdiag.capture.targets.base import ReadBlocks, Target
from pytest_imgdiag.capture.targets.procfs import ProcessError, VanishedError, proc_path
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.snapshot.model import Mapping


def headers_of_mapped_files(
    target: Target, pid: int, mappings: Sequence[Mapping]
) -> tuple[list[LiveHeader], list[BadFileError]]:
    """Return what ``find_headers`` does, without a read of the process's memory."""
    files = list(
        {(each.inode, each.name): each for each in mappings if is_image_file(each)}.values()
    )
    found, faults = [], []
    for file, start in zip(files, _starts(target, pid, files), strict=True):
        name = image_name(file) or file.name
        try:
            if start is None:
                raise BadFileError(f"cannot read {name}")
            found.append(_placed(read_header(start, name), file, mappings))
        except BadFileError as error:
            if is_boot_file(name) and start is None:
                raise VanishedError(pid, str(error)) from error
            if is_boot_file(name):
                raise ProcessError(pid, f"cannot be measured: {error}") from error
            faults.append(error)
    return sorted(found, key=lambda live: live.address), faults


def _starts(target: Target, pid: int, files: Sequence[Mapping]) -> list[bytes | None]:
    """Read the start of each mapped file.

    The link in ``map_files`` is sure to be the mapped file, but only root may follow it.
    """
    requests = [
        ReadBlocks(path, MAX_HEADER_SIZE, [(0, 1)])
        for file in files
        for path in (proc_path(pid, f"map_files/{file.start:x}-{file.end:x}"), file.name)
    ]
    results = [
        each if isinstance(each, bytes) else None
        for each in (target.read(requests) if requests else ())
    ]
    return [
        linked or (None if file.deleted else named)
        for file, linked, named in zip(files, results[::2], results[1::2], strict=True)
    ]


def _placed(header: ImageHeader, file: Mapping, mappings: Sequence[Mapping]) -> LiveHeader:
    name = image_name(file) or file.name
    regions = list(filter(may_hold_image, mappings))
    addresses = [
        each.start for each in regions if (each.inode, each.name) == (file.inode, file.name)
    ]
    # A compressed image is anonymous. Android's kernels show the name that ART has given it.
    addresses += [
        each.start
        for each in regions
        if not is_image_file(each) and _is_named_after(image_name(each), name)
    ]
    if not header.is_app_image:
        # A boot image and its oat file are moved together.
        oat_name = name.removesuffix(".art") + ".oat"
        addresses += [
            each.start - header.fields["oat_file_begin"] + header.image_begin
            for each in mappings
            if not each.offset and plain_name(each.name) == plain_name(oat_name)
        ]
    for address in addresses:
        for region in regions:
            if region.start <= address < region.end:
                return LiveHeader(address, header.relocated(address - header.image_begin), region)
    raise BadFileError(f"the maps do not tell where {name} lies")


def _is_named_after(location: str | None, path: str) -> bool:
    """Tell whether the name of a mapping stands for this image file.

    ART names a boot image without the folder of its ABI, and many apps' images are base.art.
    """
    if location is None or not is_boot_file(path):
        return location is not None and posixpath.normpath(location) == path
    return plain_name(location) == plain_name(path)
