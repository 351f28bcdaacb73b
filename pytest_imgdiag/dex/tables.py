"""Fetches of an APK, jar or vdex only what the names of its dex files need."""

import zipfile
from itertools import count, takewhile
from typing import cast

import numpy as np

from pytest_imgdiag.columns import Ints
from pytest_imgdiag.dex.containers import MAX_DEX_FILES, multidex_name, read_vdex, within_file
from pytest_imgdiag.dex.dex_file import DEX_MAGICS, ID_TABLES, DexFile
from pytest_imgdiag.dex.excerpt import BLOCK_SIZE, Excerpt, ExcerptStream
from pytest_imgdiag.dex.jar import ZIP_MAGIC, content_start, zip_entries
from pytest_imgdiag.dex.names import MAX_PARAMETERS

# A vdex's header and its checksums.
_START_SIZE = 2 * BLOCK_SIZE
# More than the header of a dex or of a zip entry.
_HEADER_SIZE = 256
# That of a class file's longest name, and of its length.
_MAX_NAME_SIZE = (1 << 16) + 8

# A dex that lies in the file as it is, or the bytes of one that must be fetched whole.
Located = DexFile | range


def fetch_headers(excerpt: Excerpt, name: str) -> list[Located] | None:
    """Fetch what locates each dex, with its checksum. ``None`` for any other kind of file."""
    excerpt.fetch([0, excerpt.size - BLOCK_SIZE], [_START_SIZE, excerpt.size])
    start = excerpt.buffer[:_START_SIZE]
    with within_file(name):
        if start.startswith(ZIP_MAGIC):
            return _in_zip(excerpt, name)
        if start.startswith(b"vdex"):
            return _in_vdex(excerpt, start, name)
        if start.startswith(DEX_MAGICS):
            return _members(excerpt, range(excerpt.size), name)
    return None


def fetch_tables(excerpt: Excerpt, located: list[Located]) -> None:
    """Fetch the id tables, and then the strings and parameter lists that they name."""
    dex_files = [each for each in located if isinstance(each, DexFile)]
    ranges = [each for each in located if isinstance(each, range)]
    for dex in dex_files:
        for table in ID_TABLES:
            start = dex.base + getattr(dex.header, f"{table}_off")
            ranges.append(range(start, start + dex.table(table).nbytes))
    excerpt.fetch([each.start for each in ranges], [each.stop for each in ranges])
    if dex_files:
        excerpt.fetch(*np.concatenate(list(map(_named_data, dex_files)), axis=1))


def _named_data(dex: DexFile) -> Ints:
    """A row of starts and a row of stops."""
    offsets = dex.table("string_ids").astype(np.int64)
    members = (dex.table(table)["name_idx"] for table in ("field_ids", "method_ids"))
    indexes = np.concatenate([dex.table("type_ids"), *members])
    strings = offsets[indexes[indexes < len(offsets)]]
    # A string ends before the next one begins.
    ordered = np.append(np.sort(offsets), dex.end - dex.data_base)
    following = ordered[ordered[:-1].searchsorted(strings, "right")]
    lists = dex.table("proto_ids")["parameters_off"].astype(np.int64)
    stops = [np.minimum(following, strings + _MAX_NAME_SIZE), lists + 4 + 2 * MAX_PARAMETERS]
    ranges: Ints = np.array([np.concatenate([strings, lists]), np.concatenate(stops)])
    return ranges + dex.data_base


def _in_zip(excerpt: Excerpt, name: str) -> list[Located]:
    by_name = zip_entries(ExcerptStream(excerpt), name)
    numbered = takewhile(by_name.__contains__, map(multidex_name, count()))
    entries = [by_name[entry_name] for entry_name in numbered]
    offsets = np.array([entry.header_offset for entry in entries], np.int64)
    excerpt.fetch(offsets, offsets + _HEADER_SIZE)
    starts = [
        content_start(_as_bytes(excerpt), each, f"{name}!{each.filename}") for each in entries
    ]
    excerpt.fetch(starts, [start + _HEADER_SIZE for start in starts])
    located: list[Located] = []
    for entry, start in zip(entries, starts, strict=True):
        if entry.compress_type == zipfile.ZIP_STORED:
            bounds = range(start, start + entry.file_size)
            located += _members(excerpt, bounds, f"{name}!{entry.filename}")
        else:
            located.append(range(start, start + entry.compress_size))
    return located


def _in_vdex(excerpt: Excerpt, start: bytes, name: str) -> list[Located]:
    vdex = read_vdex(start, name)
    located: list[Located] = []
    if (position := vdex.dex_at) is not None:
        for _ in vdex.checksums:
            dex = _dex_at(excerpt, position + vdex.dex_prefix, range(excerpt.size), name)
            located.append(dex)
            position = dex.next_in_vdex
    return located


def _members(excerpt: Excerpt, bounds: range, source: str) -> list[Located]:
    located: list[Located] = []
    begin: int | None = bounds.start
    # Past the limit the file is refused when it is read.
    while begin is not None and len(located) <= MAX_DEX_FILES:
        located.append(dex := _dex_at(excerpt, begin, bounds, source))
        begin = dex.next_in_container
    return located


def _dex_at(excerpt: Excerpt, begin: int, bounds: range, source: str) -> DexFile:
    excerpt.fetch(begin, begin + _HEADER_SIZE)
    return DexFile(_as_bytes(excerpt), begin, bounds, name=source, source=source)


def _as_bytes(excerpt: Excerpt) -> bytes:
    """Let an excerpt's buffer pass for bytes.

    Headers and tables are only sliced and unpacked, which a mapping allows too.
    """
    return cast(bytes, excerpt.buffer)
