"""Opens images from this machine's disk: a file, a folder or a whole firmware tree."""

import os
from collections.abc import Iterable
from pathlib import Path

from pytest_imgdiag.art.component import INSTRUCTION_SETS, Component, read_component
from pytest_imgdiag.art.header import read_header
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.app_image import open_app_image
from pytest_imgdiag.art.loading.dex_search import find_names
from pytest_imgdiag.art.loading.file_source import MAX_FILE_SIZE, FileSource, host_tree, plain_name
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import StrPath, read_file, with_slashes

_PRIMARY = "boot.art"
# Where a device keeps image files; the folder above one of these is the root of its tree.
_PARTITIONS = ("system", "apex", "data")
# Enough for mnt/expand/VOLUME/app/~~RANDOM/PACKAGE/oat/arm64/FILE, on adopted storage.
_MAX_APP_DEPTH = 9
# Unpacking a super image names each partition with its slot.
_SYSTEM_FOLDERS = ("system", "system_a", "system_b")


def open_image(path: StrPath, sysroot: StrPath | None = None, abi: str | None = None) -> Image:
    """Open the boot image at ``path``, with all its components and names.

    ``path`` is any of its files, a folder or tree that holds it, or ART's location for it, which
    lacks the ABI's folder. Of several boot images in a tree, ``abi`` picks one; the default is a
    64-bit one. A file that is an app image gives that, on top of the boot image found near it.
    """
    given = _existing(Path(os.path.abspath(path)), abi)
    named = _read(with_slashes(given)) if given.is_file() else None
    sources = _sources(given, sysroot, is_app_image=bool(named and named.header.is_app_image))
    near = given.parent if named else given
    paths = [*map(with_slashes, sorted(near.glob("*.art"))), *(p for s in sources for p in s.paths)]
    folders = _boot_folders(paths)
    if named is None or named.header.is_app_image:
        components = _boot_components(folders, _choose_folder(folders, given, abi or _abi(named)))
    else:
        components = _boot_components(folders, with_slashes(near))
        components = [part for part in components if part.begin != named.begin] + [named]
    boot = Image(components, lost=_lost_components(components))
    find_names(boot, sources)
    if named is None or not named.header.is_app_image:
        return boot
    app = open_app_image(named, boot)
    find_names(app, sources)
    return app


def _existing(path: Path, abi: str | None) -> Path:
    with_abi = [path.parent / name / path.name for name in ([abi] if abi else INSTRUCTION_SETS)]
    for candidate in (path, *sorted(with_abi, key=lambda found: "64" not in found.parent.name)):
        if os.path.exists(candidate):
            return candidate
    raise BadFileError(f"cannot read {path}: no such file or folder")


def _sources(given: Path, sysroot: StrPath | None, *, is_app_image: bool) -> list[FileSource]:
    partitions = [folder for folder in given.parents[:6] if folder.name in _PARTITIONS]
    trees = [tree for tree in partitions if (tree / "framework").is_dir()][:1]
    if given.is_dir() and not trees:
        trees = [given]
    is_in_oat_folder = given.is_file() and given.parent.parent.name == "oat"
    if is_in_oat_folder and not trees and len(given.parents) > 4:
        # The TREE of TREE/APP/oat/ABI/FILE, unless that is the root of the file system.
        trees = [given.parents[3]]
    if is_app_image:
        trees = list(dict.fromkeys([*trees, *_boot_trees_above(given)]))
    return [host_tree(*trees), *([host_tree(sysroot)] if sysroot is not None else [])]


def _boot_trees_above(app_image: Path) -> list[Path]:
    """An app on any partition runs on the boot image of the nearest system partition."""
    for root in app_image.parents[:_MAX_APP_DEPTH]:
        # A dump of a device whose root is its system partition has system/system.
        for system in (root / name / inner for name in _SYSTEM_FOLDERS for inner in ("", "system")):
            if os.path.isdir(system / "framework"):
                return [tree for tree in (system, root / "apex") if os.path.isdir(tree)]
    return []


def _boot_folders(paths: Iterable[str]) -> dict[str, list[str]]:
    folders: dict[str, list[str]] = {}
    for path in dict.fromkeys(paths):
        name = plain_name(path)
        if name == _PRIMARY or (name.startswith("boot-") and name.endswith(".art")):
            folders.setdefault(os.path.dirname(path), []).append(path)
    return folders


def _choose_folder(folders: dict[str, list[str]], given: Path, abi: str | None) -> str:
    candidates = [folder for folder in folders if abi in (None, os.path.basename(folder))]
    if not candidates:
        problem = f"found no boot image{f' for {abi}' if abi else ''} at or near {given}"
        if given.is_file():
            problem += "; give --sysroot the tree of the build that the app image came from"
        elif not folders and (others := [f for f in given.rglob("*.art") if f.is_file()]):
            problem += f"; for an app image give its file, such as {min(others)}"
        raise BadFileError(problem)
    return min(
        candidates,
        key=lambda folder: (
            not Path(folder).is_relative_to(given),
            not _has_primary(folders[folder]),
            "64" not in os.path.basename(folder),
            len(folder),
        ),
    )


def _boot_components(folders: dict[str, list[str]], folder: str) -> list[Component]:
    """Android 11 and 12 keep the primary image in the ART APEX and its extension elsewhere."""
    paths = list(folders.get(folder, ()))
    for other, other_paths in folders.items():
        same_abi = os.path.basename(other) == os.path.basename(folder)
        if same_abi and not {*map(plain_name, paths)} & {*map(plain_name, other_paths)}:
            paths += other_paths
    return [_read(path) for path in paths]


def _lost_components(components: list[Component]) -> list[str]:
    """dex2oat writes an image with each oat and vdex file, so one left alone tells of a loss."""
    folders = {Path(part.path).parent for part in components}
    abis = {part.abi for part in components if part.abi}
    # Android 11 and 12 may have lost the whole extension, which lies outside the APEX.
    roots = {up.parent for folder in folders for up in folder.parents[:3] if up.name == "apex"}
    folders |= {root / "framework" / abi for root in roots for abi in abis}
    # The ABIs share their vdex files, one folder up.
    folders |= {folder.parent for folder in folders if folder.name in abis}
    expected = {
        f"{file.stem}.art"
        for folder in folders
        for file in folder.glob("boot-*")
        if file.suffix in (".oat", ".vdex")
    }
    return sorted(expected - {part.name for part in components})


def _has_primary(paths: Iterable[str]) -> bool:
    return _PRIMARY in map(plain_name, paths)


def _abi(component: Component | None) -> str | None:
    return component.abi if component else None


def _read(path: str) -> Component:
    data = read_file(path, limit=MAX_FILE_SIZE, check_start=lambda start: read_header(start, path))
    return read_component(path, data)
