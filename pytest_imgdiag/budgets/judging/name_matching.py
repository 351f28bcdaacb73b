"""Matches the names and patterns of a file's rules with the classes, fields and paths written."""

from collections.abc import Collection, Iterable, Sequence

from pytest_imgdiag.budgets.process_lists import ProcessPatterns
from pytest_imgdiag.budgets.rules import CLASSES, NAMING_SECTIONS, OBJECTS, Rule
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS, class_object_key, represented_class
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.catalog import Catalog, is_placeholder
from pytest_imgdiag.patterns import PatternSet, is_pattern


class NameMatcher:
    """The names under ``classes``, ``fields`` and ``objects`` of some rules."""

    def __init__(self, rules: Iterable[Rule], catalog: Catalog | None) -> None:
        self._catalog = catalog
        # The keys under ``processes`` that list a name, with None for the general rules.
        self._listers: dict[str, dict[str, set[str | None]]] = {s: {} for s in NAMING_SECTIONS}
        for rule in rules:
            if rule.subject.section in NAMING_SECTIONS:
                names = self._listers[rule.subject.section]
                names.setdefault(rule.subject.name, set()).add(rule.process)
        self._patterns = {section: PatternSet(names) for section, names in self._listers.items()}
        self._class_object_patterns = PatternSet(filter(represented_class, self._listers[CLASSES]))
        self._keys = {
            section: ProcessPatterns(key for keys in names.values() for key in keys if key)
            for section, names in self._listers.items()
        }

    def names(self, section: str) -> Collection[str]:
        return self._listers[section].keys()

    def keys_of(self, process: str, section: str) -> tuple[str, ...]:
        """Return the keys under ``processes`` that match a process and list names in a section."""
        return tuple(self._keys[section].matching(process))

    def lists(self, section: str, name: str, process: str) -> bool:
        """Tell whether a rule that applies to a process has this name."""
        return self._is_listed(section, name, self.keys_of(process, section))

    def codes_by_name(
        self, section: str, keys: Sequence[str], is_recorded: bool = False
    ) -> dict[str, list[int]]:
        """Return the positions of the class keys, fields or paths that each name covers."""
        aliases = self._aliases(keys, is_recorded) if section == OBJECTS else {}
        return grouped(
            (name, code)
            for code, key in self._matchable(section, keys)
            for name in {*self.covering(section, key), *aliases.get(key, ())}
        )

    def unlisted(self, section: str, key: str, process_keys: tuple[str, ...]) -> str | None:
        """Return the class or field that a key counts under, if no rule matches it."""
        represented = represented_class(key) if section == CLASSES else None
        names = self._patterns[section].matching(represented or key)
        if represented is not None:
            names = [*names, *self._class_object_patterns.matching(key), JAVA_LANG_CLASS]
        is_listed = any(self._is_listed(section, name, process_keys) for name in names)
        return None if is_listed else represented or key

    def keys_of_class(self, name: str, keys: Iterable[str]) -> list[str]:
        """Return the keys that a name under ``classes`` covers."""
        if is_pattern(name) or name == JAVA_LANG_CLASS:
            return [key for key in keys if name in self.covering(CLASSES, key)]
        return [name, class_object_key(name)]

    def _is_listed(self, section: str, name: str, process_keys: tuple[str, ...]) -> bool:
        return not self._listers[section].get(name, set()).isdisjoint((None, *process_keys))

    def _matchable(self, section: str, keys: Sequence[str]) -> Iterable[tuple[int, str]]:
        """Skip the keys that rules on single classes cannot match, since there are thousands."""
        names = self._listers[section]
        if section != CLASSES or JAVA_LANG_CLASS in names or any(map(is_pattern, names)):
            return enumerate(keys)
        wanted = {*names, *map(class_object_key, names)}
        return ((code, key) for code, key in enumerate(keys) if key in wanted)

    def covering(self, section: str, key: str) -> list[str]:
        """Return the names of a section that match a class key, field or path."""
        matching = self._patterns[section].matching
        if section != CLASSES or (represented := represented_class(key)) is None:
            return matching(key)
        own = self._class_object_patterns.matching(key)
        return [*matching(represented), *matching(JAVA_LANG_CLASS), *own]

    def _aliases(self, paths: Sequence[str], is_recorded: bool) -> dict[str, list[str]]:
        """Return the exact names that lead to the object of each path by another way."""
        if not (self._catalog and self._patterns[OBJECTS].exact):
            return {}
        spelled = self._catalog.respelled(self._patterns[OBJECTS].exact)
        aliases = grouped((shortest, name) for name, shortest in spelled.items())
        if not is_recorded:
            return aliases
        # A history may be of another build, in which placeholders and shortest paths differ.
        today = self._catalog.respelled(path for path in paths if not is_placeholder(path))
        return {path: aliases.get(shortest, []) for path, shortest in today.items()}
