"""The ``image:`` section of threshold files. Its rules need no process."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import abspath
from pathlib import Path

from pytest_imgdiag.art.component import INSTRUCTION_SETS
from pytest_imgdiag.art.contents import (
    COUNTS,
    ClassChanges,
    ImageContents,
    class_changes,
    element_name,
    jar_name,
    package_of,
)
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.budgets.limits import is_size, parse_amount, show
from pytest_imgdiag.budgets.reading.sections import Context, read_limits
from pytest_imgdiag.budgets.reading.yaml_tree import Node, remedy
from pytest_imgdiag.budgets.rules import TOTALS, Rule
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.files import note_input
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.name_index import NameIndex
from pytest_imgdiag.text import capped, did_you_mean

_SECTION = "image"
_COMPONENTS, _SECTIONS, _PACKAGES = "components", "sections", "packages"
_UNINITIALIZED = "uninitialized_classes"
_CHANGES = ("added_classes", "removed_classes", "no_longer_initialized_classes")
_METRICS_BY_PART = {
    TOTALS: (*COUNTS, *_CHANGES),
    _COMPONENTS: COUNTS,
    _SECTIONS: ("bytes",),
    _PACKAGES: ("classes", _UNINITIALIZED, *_CHANGES),
}
_PATHS = ("file", "before", "sysroot")
_KEYS = (*_PATHS, "abi", "reason", *_METRICS_BY_PART)
_EXAMPLE = "out/system: {totals: {bytes: 32 MiB}}"
_NAMES_SHOWN = 5


@dataclass
class _ImageFiles:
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
                f"{self.path} is {new}, and before: is {old}; give two of a kind"
            )
        return earlier

    @cached_property
    def changes(self) -> ClassChanges:
        earlier, now = _named(self.earlier), _named(self.now)
        if (path := now.image.components[0].path) == earlier.image.components[0].path:
            raise MeasurementError(f"before: is {path} itself; give it an earlier build")
        return class_changes(earlier, now)

    @cached_property
    def classes_by_package(self) -> dict[str, list[str]]:
        return grouped((package_of(name), name) for name in _named(self.now).classes)

    @cached_property
    def packages(self) -> NameIndex:
        return NameIndex(list(self.classes_by_package))

    @cached_property
    def packages_of_both(self) -> NameIndex:
        now = self.classes_by_package
        return NameIndex(list({*now, *map(package_of, _named(self.earlier).classes)}))

    def _open(self, path: Path, sysroot: Path | None) -> ImageContents:
        image = open_image(path, sysroot, self.abi)
        if path.is_dir():
            _require_own_image(Path(abspath(path)), image, self.abi)
        if self.abi and image.abi not in (None, self.abi):
            raise MeasurementError(f"{path} is an image for {image.abi}, and abi: is {self.abi}")
        return ImageContents(image)


@dataclass(frozen=True)
class _SizeReader:
    """A figure that needs no names, and so no jar."""

    files: _ImageFiles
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
        if self.part == _COMPONENTS and self.name in components:
            return {self.name: components[self.name][self.metric]}
        _require_components(contents)
        if self.part == TOTALS:
            return {name: counts[self.metric] for name, counts in components.items()}
        known = components if self.part == _COMPONENTS else contents.sections(components)
        if self.name not in known:
            raise MeasurementError(
                f"{self.files.path} has no {self.name} among its {self.part}; "
                + remedy(self.name, known)
            )
        return {name: contents.sections([name])[self.name] for name in components}


@dataclass(frozen=True)
class _ClassReader:
    """A count of classes that are told apart by name."""

    files: _ImageFiles
    package: str
    metric: str

    def value(self) -> int:
        return len(self._names)

    def culprits(self) -> list[str]:
        by_package: dict[str, list[str]] = {}
        for name in self._names:
            by_package.setdefault(package_of(name), []).append(name.rpartition(".")[2])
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
        files, is_change = self.files, self.metric in _CHANGES
        packages = files.packages_of_both if is_change else files.packages
        covered = set(packages.matching(self.package))
        if not covered:
            advice = did_you_mean(packages.closest(self.package, 0.6)) or "check its spelling"
            raise MeasurementError(f"no package of the image matches {self.package}; {advice}")
        if is_change:
            changed = getattr(files.changes, self.metric)
            return [name for name in changed if package_of(name) in covered]
        names = sorted(name for package in covered for name in files.classes_by_package[package])
        if self.metric == _UNINITIALIZED:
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


def _describe(image: Image) -> str:
    return f"a {8 * image.pointer_size}-bit {'app' if image.boot else 'boot'} image"


def _require_components(contents: ImageContents) -> None:
    if missing := contents.image.missing_components:
        raise MeasurementError(
            f"the image of {contents.image.components[0].path} lacks the component "
            f"{', '.join(missing)}; give a tree that has every file"
        )


def _named(contents: ImageContents) -> ImageContents:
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


def read_image_rules(node: Node, context: Context) -> Iterator[Rule]:
    for name, entry in node.mapping(_SECTION, f"{_SECTION}: {{{_EXAMPLE}}}").items():
        if name in (*_METRICS_BY_PART, *_PATHS) and not _has_parts(entry):
            raise entry.error(f"{name} belongs under an image's name, as in '{_EXAMPLE}'")
        if loose := entry.mapping(name, _EXAMPLE).keys() & set(_METRICS_BY_PART[TOTALS]):
            raise entry.error(f"{min(loose)} belongs under totals")
        entries = entry.entries(name, _EXAMPLE, _KEYS)
        files, noted = _read_files(name, entry, entries), context.with_notes(entries)
        rules: dict[str, Rule] = {}
        for part, key, limits in _limits(entries):
            subject = f"{name}:{key}" if key else name
            for rule in read_limits(limits, _SECTION, subject, _METRICS_BY_PART[part], noted):
                metric = rule.subject.metric
                if metric in _CHANGES and files.earlier_path is None:
                    raise limits.error(f"{metric} needs an earlier image; add before: under {name}")
                if not is_size(metric):
                    _require_counts(rule, limits)
                if rule.optional:
                    raise limits.error("an image rule cannot be optional; remove that key")
                if rule.id in rules:
                    raise limits.error(f"{rule.id} is also on line {rules[rule.id].line}")
                rules[rule.id] = replace(
                    rule,
                    figure_reader=_ClassReader(files, key or "*", metric)
                    if part == _PACKAGES or metric in _CHANGES
                    else _SizeReader(files, part, key, metric),
                )
        if not rules:
            raise entry.error(f"{name} has no rule; write it as in '{_EXAMPLE}'")
        yield from rules.values()


def _require_counts(rule: Rule, limits: Node) -> None:
    """A plugin may have a metric called ``classes``, so the table of metrics cannot say this."""
    for spelling in rule.spellings.values():
        try:
            parse_amount("dirty_objects", spelling.text)
        except ValueError:
            raise limits.error(
                f"{spelling.text!r} is not a limit for {rule.subject.metric}; write a whole "
                "number, without a unit or separators"
            ) from None


def _has_parts(entry: Node) -> bool:
    return isinstance(entry.value, dict) and not entry.value.keys().isdisjoint(_METRICS_BY_PART)


def _limits(entries: Mapping[str, Node]) -> Iterator[tuple[str, str, Node]]:
    """Each mapping of metrics, with its part and the name that it stands under."""
    for part, node in entries.items():
        if part == TOTALS:
            yield part, "", node
        elif part in _METRICS_BY_PART:
            example = f"{part}: {{NAME: {{{_METRICS_BY_PART[part][0]}: 100}}}}"
            for key, limits in node.mapping(part, example).items():
                if not key:
                    raise limits.error(f"a name under {part} is empty")
                yield part, key.replace("/", ".") if part == _PACKAGES else key, limits


def _read_files(name: str, entry: Node, entries: Mapping[str, Node]) -> _ImageFiles:
    folder = entry.path.parent
    paths = {key: folder / entries[key].text(key) for key in _PATHS if key in entries}
    paths.setdefault("file", folder / name)
    for path in paths.values():
        note_input(path)
    abi = entries["abi"].text("abi") if "abi" in entries else None
    if abi is not None and abi not in INSTRUCTION_SETS:
        raise entries["abi"].error(f"abi is {abi!r}; {remedy(abi, INSTRUCTION_SETS)}")
    return _ImageFiles(paths["file"], paths.get("before"), paths.get("sysroot"), abi)
