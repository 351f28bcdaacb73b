"""Tells a name that is clean from one that the image does not have, and suggests a better one."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

from pytest_imgdiag.budgets.rules import CLASSES, FIELDS, NAMING_SECTIONS, Rule
from pytest_imgdiag.dex.descriptors import class_object_key, represented_class
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics.catalog import Catalog
from pytest_imgdiag.metrics.report import ImageInfo
from pytest_imgdiag.name_index import NameIndex
from pytest_imgdiag.patterns import closest, is_pattern, matches, prefix_of
from pytest_imgdiag.text import and_more, did_you_mean

# A suggestion can compare every class of the image, and a file of another product misses them all.
MAX_SUGGESTIONS = 30
# Most patterns match one of the first names. Past this many in all, an index of a section pays.
_NAMES_TRIED = 2000


def missing_names(missing: list[str]) -> str:
    """Say which files' names an image lacks, and how to supply them."""
    files = " ".join([", ".join(missing[:5]), *and_more(len(missing) - 5)])
    return f"the names in {files or 'a dex file'} are missing (supply them with --sysroot)"


class UnknownNameError(MeasurementError):
    """A rule names something that the image does not have."""

    def __init__(self, message: str, *, may_be_misspelt: bool) -> None:
        super().__init__(message)
        self.may_be_misspelt = may_be_misspelt


class Lookup:
    """Looks up the names of rules in one image."""

    def __init__(self, image: ImageInfo) -> None:
        self._image = image
        self._found: dict[tuple[str, str], bool] = {}
        self._suggestions_left = MAX_SUGGESTIONS
        self._tries_left = dict.fromkeys(NAMING_SECTIONS, _NAMES_TRIED)
        self._indexes: dict[str, NameIndex] = {}

    def has(self, section: str, name: str) -> bool:
        if (section, name) not in self._found:
            self._found[section, name] = self._search(section, name)
        return self._found[section, name]

    def applies(self, rule: Rule) -> bool:
        """Whether a rule matches something. Only an optional one may not; otherwise it raises."""
        section, name = rule.subject[:2]
        if self.has(section, name):
            return True
        noun = {CLASSES: "class", FIELDS: "field"}.get(section, "object")
        problem = f"no {noun} in the image matches {name}"
        if self._image.missing:
            raise MeasurementError(f"{problem}, but {missing_names(self._image.missing)}")
        if rule.optional:
            return False
        self._suggestions_left -= 1
        close = self._suggest(section, name) if self._suggestions_left >= 0 else None
        advice = f"{did_you_mean(close)} Correct it" if close else "correct it"
        raise UnknownNameError(
            f"{problem}; {advice}, or add `optional: true`",
            may_be_misspelt=bool(close) or self._suggestions_left < 0,
        )

    @property
    def _catalog(self) -> Catalog:
        if self._image.catalog is None:
            raise MeasurementError(
                "a report read from JSON cannot tell a clean name from a misspelt one; "
                "check a snapshot or a live process"
            )
        return self._image.catalog

    @cached_property
    def _classes(self) -> list[str]:
        return sorted(self._catalog.class_names)

    def _search(self, section: str, name: str) -> bool:
        catalog = self._catalog
        if section == CLASSES:
            name = represented_class(name) or name
        if is_pattern(name):
            return any(self.matching(section, name))
        if section == CLASSES:
            return name in catalog.class_names
        if section == FIELDS:
            return catalog.has_field(name)
        return catalog.resolve_path(name) is not None

    def matching(self, section: str, pattern: str) -> Iterator[str]:
        """The classes, fields or shortest paths that a pattern matches, found as they are taken."""
        if section == CLASSES:
            candidates = self._classes_starting(prefix_of(pattern))
        elif section == FIELDS:
            fields_of = self._catalog.fields_of
            candidates = (name for owner in self._owners(pattern) for name in fields_of(owner))
        else:
            candidates = self._paths(pattern)
        found = set()
        for candidate in candidates if self._tries_left[section] > 0 else ():
            if matches(pattern, candidate):
                found.add(candidate)
                yield candidate
            self._tries_left[section] -= 1
            if self._tries_left[section] <= 0:
                break
        if self._tries_left[section] <= 0:
            yield from (n for n in self._index(section).matching(pattern) if n not in found)

    def _index(self, section: str) -> NameIndex:
        if section not in self._indexes:
            catalog, names = self._catalog, self._classes
            if section == FIELDS:
                names = [name for owner in names for name in catalog.fields_of(owner)]
            elif section != CLASSES:
                names = catalog.paths.paths_from(
                    map(catalog.image.classes.by_name.__getitem__, names)
                )
            self._indexes[section] = NameIndex(names)
        return self._indexes[section]

    def _classes_starting(self, prefix: str) -> Iterator[str]:
        rows = range(bisect_left(self._classes, prefix), len(self._classes))
        return takewhile(lambda name: name.startswith(prefix), (self._classes[i] for i in rows))

    def _owners(self, pattern: str) -> Iterator[str]:
        """The classes with which a matching field or path can start."""
        prefix = prefix_of(pattern)
        outer = (prefix[:end] for end, char in enumerate(prefix) if char == ".")
        yield from (name for name in outer if name in self._catalog.class_names)
        yield from self._classes_starting(prefix)

    def _paths(self, pattern: str) -> Iterator[str]:
        """The shortest paths that can match, by a walk down from their classes."""
        image, prefix = self._catalog.image, prefix_of(pattern)
        queue = [(image.classes.by_name[owner], owner) for owner in self._owners(pattern)]
        seen = {address for address, _ in queue}
        for address, path in queue:
            yield path
            for target in map(image.memory.word, self._catalog.paths.slots_of(address)):
                longer = None if target in seen else self._catalog.paths.path(target)
                if longer and longer.startswith(path) and prefix.startswith(longer[: len(prefix)]):
                    seen.add(target)
                    queue.append((target, longer))

    def _suggest(self, section: str, name: str) -> str | None:
        if section == CLASSES:
            represented = represented_class(name)
            close = self._close_class(represented or name)
            return class_object_key(close) if close and represented else close
        if section == FIELDS:
            return self._close_field(name)
        return self._close_path(name)

    def _close_class(self, name: str) -> str | None:
        if name in self._catalog.class_names:
            return name
        package, _, simple = name.rpartition(".")
        if simple == "*":
            packages = {known.rpartition(".")[0] for known in self._classes}
            close = closest(package, packages)
            return close and f"{close}.*"
        endings = (f".{simple}".lower(), f"${simple}".lower())
        namesakes = [known for known in self._classes if known.lower().endswith(endings)]
        return (
            closest(name, namesakes, cutoff=0)
            or closest(name, self._classes_starting(f"{package}."), cutoff=0.85)
            or self._index(CLASSES).closest(name, cutoff=0.75)
        )

    def _close_field(self, name: str) -> str | None:
        """A field of the nearest class, named through the class that declares it."""
        owner, _, simple = name.rpartition(".")
        classes = self._catalog.image.classes
        klass = classes.by_name.get(self._close_class(owner) or "")
        if klass is None:
            return None
        owners = map(classes.name, classes.hierarchy(klass))
        fields = {f.rpartition(".")[2]: f for o in owners for f in self._catalog.fields_of(o)}
        if simple == "*":
            return f"{classes.name(klass)}.*" if classes.name(klass) != owner else None
        return fields.get(closest(simple, fields) or "")

    def _close_path(self, name: str) -> str | None:
        """The nearest path from the longest class that the name starts with."""
        owners = [owner for owner in self._owners(name) if name.startswith(f"{owner}.")]
        if not owners:
            return self._close_field(name) or self._close_class(name)
        return closest(name, self._paths(f"{owners[-1]}.*"))
