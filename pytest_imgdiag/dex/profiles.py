"""Opens a profile of any form, and says which classes and methods of a dex it keeps."""

import os
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from pytest_imgdiag.columns import Column
from pytest_imgdiag.dex.binary_profile import (
    MAX_PROFILE_BYTES,
    PROFILE_MAGIC,
    entries_for,
    read_binary_profile,
)
from pytest_imgdiag.dex.bundles import modules_of
from pytest_imgdiag.dex.class_data import ClassMembers
from pytest_imgdiag.dex.containers import MAX_CONTAINER_BYTES
from pytest_imgdiag.dex.dex_file import DexFile
from pytest_imgdiag.dex.jar import Archive
from pytest_imgdiag.dex.text_profile import ProfileFit, TextProfile
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import StrPath, read_file
from pytest_imgdiag.text import byte_size

_ARCHIVED_PROFILES = (
    "assets/dexopt/baseline.prof",  # an APK
    "primary.prof",  # a dex metadata (.dm) file
    "BUNDLE-METADATA/com.android.tools.build.profiles/baseline.prof",  # an app bundle
    "base/assets/dexopt/baseline.prof",  # one that has it only as an asset
    "baseline-prof.txt",  # a library (.aar)
)
_ZIP_ENTRY = b"PK\3\4"


class ProfiledMembers(NamedTuple):
    """Masks over a dex's class defs, and over the methods of its ``ClassMembers``."""

    classes: Column
    hot_methods: Column


def select(
    path: StrPath, dex_files: Sequence[DexFile], members: Sequence[ClassMembers]
) -> tuple[list[ProfiledMembers], ProfileFit | None]:
    """Apply the profile at ``path`` to each dex, and say how well a text profile fits them.

    A binary profile has checksums, so one that does not fit is refused.
    """
    fit = None
    data, name = _read(path)
    if data.startswith(PROFILE_MAGIC):
        binary = read_binary_profile(data, name)
        if not any(entry.classes or entry.hot_methods for entry in binary):
            raise _empty(name)
        listed = [
            (
                {index for entry in entries for index in entry.classes},
                {index for entry in entries for index in entry.hot_methods},
            )
            for entries in entries_for(binary, dex_files, name)
        ]
    else:
        profile = TextProfile(data, name)
        if profile.is_empty:
            raise _empty(name)
        listed = list(map(profile.select, (dex.names for dex in dex_files), members))
        fit = profile.fit([dex.names for dex in dex_files])
    selections = [
        ProfiledMembers(
            np.isin(dex.names.class_def_types, list(types)),
            np.isin(defined.method_ids, list(methods)),
        )
        for dex, defined, (types, methods) in zip(dex_files, members, listed, strict=True)
    ]
    return selections, fit


def _read(path: StrPath) -> tuple[bytes, str]:
    name = os.fspath(path)

    def check_start(start: bytes) -> None:
        if not start.startswith(_ZIP_ENTRY):
            _check_size(os.path.getsize(path), name)

    data = read_file(path, limit=MAX_CONTAINER_BYTES, check_start=check_start)
    if data.startswith(_ZIP_ENTRY):
        data, name = _archived(Archive(data, name), name)
    if data.startswith(b"prm\0"):
        raise BadFileError(f"{name} is a profile's metadata; give the .prof file beside it")
    _check_size(len(data), name)
    return data, name


def _archived(archive: Archive, name: str) -> tuple[bytes, str]:
    inner = ((each.prefix, each.archive) for each in modules_of(archive))
    for prefix, holder in chain([("", archive)], inner):
        for entry_name in _ARCHIVED_PROFILES:
            if entry_name in holder:
                return holder.content(entry_name), f"{name}!{prefix}{entry_name}"
    raise BadFileError(f"{name} holds no profile: no baseline.prof or primary.prof")


def _empty(name: str) -> BadFileError:
    return BadFileError(
        f"{name} is empty: the profile lists no class and no hot method. "
        "Give one that was recorded while the app ran"
    )


def _check_size(size: int, name: str) -> None:
    if size > MAX_PROFILE_BYTES:
        raise BadFileError(f"{name} is past the limit of {byte_size(MAX_PROFILE_BYTES)}")
