"""Names and patterns. Only ``*`` is special, and it crosses dots."""

from collections import Counter
from collections.abc import Iterable

# More patterns than this with one prefix are told apart by a run of letters.
_FEW_PATTERNS = 8
_GRAM = 5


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
        self._by_gram = {
            prefix: _PatternsByGram(own)
            for prefix, own in self._by_prefix.items()
            if len(own) > _FEW_PATTERNS
        }
        self._found: dict[str, list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self.exact or self._by_prefix)

    def matching(self, name: str) -> list[str]:
        if name not in self._found:
            self._found[name] = ([name] if name in self.exact else []) + [
                pattern
                for length in self._prefix_lengths
                if length <= len(name)
                for pattern in self._candidates(name[:length], name)
                if matches(pattern, name)
            ]
        return self._found[name]

    def _candidates(self, prefix: str, name: str) -> Iterable[str]:
        if prefix in self._by_gram:
            return self._by_gram[prefix].candidates(name)
        return self._by_prefix.get(prefix, ())


class _PatternsByGram:
    """Files each pattern under the run of its letters that the fewest others have."""

    def __init__(self, patterns: list[str]) -> None:
        self._patterns = patterns
        grams = [
            [gram for part in pattern.split("*")[1:] if part for gram in _grams(part, _GRAM)]
            for pattern in patterns
        ]
        uses = Counter(gram for own in grams for gram in own)
        self._rows: dict[str, list[int]] = {}
        for row, own in enumerate(grams):
            rarest = min(own, key=lambda gram: (uses[gram], -len(gram)), default="")
            self._rows.setdefault(rarest, []).append(row)
        self._lengths = set(map(len, self._rows))

    def candidates(self, name: str) -> list[str]:
        """Return the patterns that may match a name, in their original order."""
        grams = {gram for length in self._lengths for gram in _grams(name, length)}
        rows = sorted(row for gram in self._rows.keys() & grams for row in self._rows[gram])
        return [self._patterns[row] for row in rows]


def _grams(text: str, length: int) -> list[str]:
    """Each run of so many letters, or else the whole of a shorter text."""
    return [text[start : start + length] for start in range(max(len(text) - length, 0) + 1)]
