"""The modules of an app bundle (.aab) or of a set of APKs (.apks, .xapk, .apkm)."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_imgdiag.dex.jar import Archive
from pytest_imgdiag.text import printable

_DEX_FOLDER = re.compile(r"([^/]+/dex/)classes\.dex")
# bundletool repeats the code for each range of releases, as base-master_2.apk and in standalones/.
# Only the first of these forms that an archive has is read, so that no code counts twice.
_APK_FORMS = (
    # With --mode=system, the base lies apart from the other modules.
    re.compile(r"splits/[^/]+-master\.apk|system/system\.apk"),
    # macOS keeps a file's attributes beside it, in ._NAME.
    re.compile(r"(?!\._)[^/]+\.apk", re.IGNORECASE),
)
_BASE = re.compile(r"base/|splits/base-master\.|system/system\.|base\.apk", re.IGNORECASE)


class Module(NamedTuple):
    """A module of a bundle. Its dex files lie in ``folder``, and get names with ``prefix``."""

    prefix: str
    archive: Archive
    folder: str = ""


def modules_of(archive: Archive) -> Iterator[Module]:
    """The base module first. A jar or APK is its own only module."""
    if "classes.dex" in archive:
        yield Module("", archive)
        return
    names = sorted(archive, key=lambda name: (not _BASE.match(name), name))
    folders = [match[1] for name in names if (match := _DEX_FOLDER.fullmatch(name))]
    if folders:
        yield from (Module(printable(folder), archive, folder) for folder in folders)
        return
    apks = next(filter(None, (list(filter(form.fullmatch, names)) for form in _APK_FORMS)), [])
    yield from (Module(f"{printable(apk)}!", archive.inner(apk)) for apk in apks)


def why_no_dex(archive: Archive) -> str:
    """What to give in place of an archive whose modules have no dex file."""
    apks = [name for name in archive if name.endswith(".apk")]
    is_apk = "AndroidManifest.xml" in archive
    if apks and not is_apk and not list(modules_of(archive)):
        return f"it is no known set of APKs. Unpack it and give one, such as {printable(apks[0])}"
    if any(name == "classes.jar" or name.endswith(".class") for name in archive):
        return "it has Java class files. Give the APK built from it, or convert it with d8"
    return "it has no classes.dex. If it was stripped, give its vdex"
