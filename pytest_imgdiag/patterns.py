"""Names and patterns. Only ``*`` is special, and it crosses dots."""

from collections.abc import Iterable


def is_pattern(name: str) -> bool:
    return "*" in name


def prefix_of(pattern: str) -> str:
    """What every match starts with."""
    return pattern.partition("*")[0]


def matches(pattern: str, name: str) -> bool:
    if not is_pattern(pattern):
        return pattern == name
    first, *middle, last = pattern.split("*")
    start, end = len(first), len(name) - len(last)
    if start > end or not name.startswith(first) or not name.endswith(last):
        return False
    for part in middle:
        found = name.find(part, start, end)
        if found < 0:
            return False
        start = found + len(part)
    return True


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches  # Local, since only a mistyped name needs it.

    return next(iter(get_close_matches(word, choices, n=1, cutoff=cutoff)), None)


class PatternSet:
    """Finds which of many names and patterns match, without trying each."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.exact: set[str] = set()
        self._by_prefix: dict[str, list[str]] = {}
        for pattern in dict.fromkeys(patterns):
            if is_pattern(pattern):
                self._by_prefix.setdefault(prefix_of(pattern), []).append(pattern)
            else:
                self.exact.add(pattern)
        self._prefix_lengths = sorted({len(prefix) for prefix in self._by_prefix})
        self._found: dict[str, list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self.exact or self._by_prefix)

    def matching(self, name: str) -> list[str]:
        if name not in self._found:
            self._found[name] = ([name] if name in self.exact else []) + [
                pattern
                for length in self._prefix_lengths
                if length <= len(name)
                for pattern in self._by_prefix.get(name[:length], ())
                if matches(pattern, name)
            ]
        return self._found[name]
