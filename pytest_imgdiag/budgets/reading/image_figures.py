"""Reads from image files the figures that the rules under ``image:`` limit."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from os.path import abspath, realpath
from pathlib import Path

from pytest_imgdiag.art.component import INSTRUCTION_SETS
from pytest_imgdiag.art.contents import (
    ClassChanges,
    ImageContents,
    class_changes,
    element_name,
    jar_name,
    package_of,
)
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.budgets.limits import show
from pytest_imgdiag.budgets.reading.yaml_tree import remedy
from pytest_imgdiag.budgets.rules import TOTALS
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.name_index import NameIndex
from pytest_imgdiag.text import capped, did_you_mean

COMPONENTS, SECTIONS, PACKAGES = "components", "sections", "packages"
UNINITIALIZED = "uninitialized_classes"
CHANGE_METRICS = ("added_classes", "removed_classes", "no_longer_initialized_classes")
_NAMES_SHOWN = 5


@dataclass
class ImageFiles:
    """One entry's images, opened when a rule first asks, and once for all its rules."""

    path: Path
    earlier_path: Path | None
    sysroot: Path | None
    abi: str | None

    @cached_property
    def now(self) -> ImageContents:
        return self._open(self.path, self.sysroot)

    @cached_property
    def earlier(self) -> ImageContents:
        assert self.earlier_path is not None
        earlier = self._open(self.earlier_path, None)
        old, new = _describe(earlier.image), _describe(self.now.image)
        if old != new:
            raise MeasurementError(
                f"{self.path} is {new}, and before: is {old}; give two images of the same kind"
            )
        return earlier

    @cached_property
    def changes(self) -> ClassChanges:
        earlier, now = _with_all_names(self.earlier), _with_all_names(self.now)
        if _real_paths(now.image) == _real_paths(earlier.image):
            path = now.image.components[0].path
            raise MeasurementError(f"before: is {path} itself; give it an earlier build")
        return class_changes(earlier, now)

    @cached_property
    def classes_by_package(self) -> dict[str, list[str]]:
        return grouped((package_of(name), name) for name in _with_all_names(self.now).classes)

    @cached_property
    def packages(self) -> NameIndex:
        return NameIndex(list(self.classes_by_package))

    @cached_property
    def packages_of_both(self) -> NameIndex:
        now = self.classes_by_package
        return NameIndex(list({*now, *map(package_of, _with_all_names(self.earlier).classes)}))

    def _open(self, path: Path, sysroot: Path | None) -> ImageContents:
        image = open_image(path, sysroot, self.abi)
        if path.is_dir():
            _require_own_image(Path(abspath(path)), image, self.abi)
        if self.abi and image.abi not in (None, self.abi):
            raise MeasurementError(f"{path} is an image for {image.abi}, and abi: is {self.abi}")
        return ImageContents(image)


@dataclass(frozen=True)
class SizeReader:
    """A figure that needs no names, and so no jar."""

    files: ImageFiles
    part: str
    name: str
    metric: str

    def value(self) -> int:
        return sum(self._by_component().values())

    def culprits(self) -> list[str]:
        ranked = Counter(self._by_component()).most_common()
        return [f"{name}: {show(self.metric, value)}" for name, value in ranked if value]

    def holders(self) -> Counter[Holder]:
        caches = reversed(self.files.now.image.dex_caches)
        jars = {cache.component.name: jar_name(cache.location) for cache in caches}
        sizes = self._by_component()
        return +Counter({Holder(name, None, jars.get(name)): sizes[name] for name in sizes})

    def _by_component(self) -> dict[str, int]:
        contents = self.files.now
        components = contents.components
        if self.part == COMPONENTS and self.name in components:
            return {self.name: components[self.name][self.metric]}
        _require_components(contents)
        if self.part == TOTALS:
            return {name: counts[self.metric] for name, counts in components.items()}
        known = components if self.part == COMPONENTS else contents.sections(components)
        if self.name not in known:
            raise MeasurementError(
                f"{self.files.path} has no {self.name} among its {self.part}; "
                + remedy(self.name, known)
            )
        return {name: contents.sections([name])[self.name] for name in components}


@dataclass(frozen=True)
class ClassReader:
    """A count of classes that are told apart by name."""

    files: ImageFiles
    package: str
    metric: str

    def value(self) -> int:
        return len(self._names)

    def culprits(self) -> list[str]:
        by_package = grouped((package_of(name), name.rpartition(".")[2]) for name in self._names)
        return [
            f"{package}: {len(names):,} ({', '.join(capped(names, _NAMES_SHOWN))})"
            for package, names in sorted(by_package.items(), key=lambda item: -len(item[1]))
        ]

    def holders(self) -> Counter[Holder]:
        is_gone = self.metric == "removed_classes"
        classes = (self.files.earlier if is_gone else self.files.now).classes
        return Counter(
            Holder(element_name(name), element_name(name), classes[name].jar)
            for name in self._names
        )

    @cached_property
    def _names(self) -> list[str]:
        files, is_change = self.files, self.metric in CHANGE_METRICS
        packages = files.packages_of_both if is_change else files.packages
        covered = set(packages.matching(self.package))
        if not covered:
            advice = did_you_mean(packages.closest(self.package, 0.6)) or "check its spelling"
            raise MeasurementError(f"no package of the image matches {self.package}; {advice}")
        if is_change:
            changed = getattr(files.changes, self.metric)
            return [name for name in changed if package_of(name) in covered]
        names = sorted(name for package in covered for name in files.classes_by_package[package])
        if self.metric == UNINITIALIZED:
            return [name for name in names if not files.now.classes[name].is_initialized]
        return names


def _require_own_image(tree: Path, image: Image, abi: str | None) -> None:
    """A build that wrote no image must not pass by a sysroot's, a leftover or another ABI's."""
    folders = [Path(part.path).parent for part in image.components]
    is_device = (tree / "system/framework").is_dir()
    homes = [tree / "system", tree / "apex"] if is_device else [tree]
    if not any(folder.is_relative_to(home) for folder in folders for home in homes):
        raise MeasurementError(f"found no boot image in {homes[0]}")
    abis = {
        name
        for folder in folders
        for name in INSTRUCTION_SETS
        if folder.name == image.abi and folder != tree and any((folder.parent / name).glob("boot*"))
    }
    if abi is None and len(abis) > 1:
        raise MeasurementError(
            f"{tree} has boot images for {' and '.join(sorted(abis))}; "
            "write an entry for each, with abi:"
        )


def _real_paths(image: Image) -> list[str]:
    """A link such as ``released`` may have come to lead to the new build."""
    return [realpath(part.path) for part in image.components]


def _describe(image: Image) -> str:
    return f"a {8 * image.pointer_size}-bit {'app' if image.boot else 'boot'} image"


def _require_components(contents: ImageContents) -> None:
    if missing := contents.image.missing_components:
        raise MeasurementError(
            f"the image of {contents.image.components[0].path} lacks the component "
            f"{', '.join(missing)}; give a tree that has every file"
        )


def _with_all_names(contents: ImageContents) -> ImageContents:
    """A class without a name could be in any package, and be any class of another build."""
    _require_components(contents)
    if contents.unnamed:
        jars = capped([jar for jar in contents.unnamed if jar], _NAMES_SHOWN)
        raise MeasurementError(
            f"{contents.unnamed.total():,} classes of {contents.image.components[0].path} have no "
            f"name without {', '.join(jars) or 'their jars'}; give a tree that has them, or "
            "limit components instead"
        )
    return contents
