"""How a threshold file spells processes, and which of them it knows."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pytest_imgdiag.patterns import PatternSet
from pytest_imgdiag.process_names import stable_name

GROUP_MARK = "@"

_TRANSIENT_NAME = re.compile(r"(usap|zygote)(32|64)?|<pre-initialized>")
# In a file these separate names, and a leading "@" marks a group.
_RESERVED = re.compile(r"[\s,;]|^@")


@lru_cache(maxsize=1 << 14)
def spelled_pattern(text: str) -> str:
    r"""Return a name or pattern from a file in the form in which names are matched.

    Characters that cannot be typed, or that would split a list, become escapes such as ``\x20``.
    """
    text = _RESERVED.sub(lambda found: f"\\x{ord(found[0]):02x}", stable_name(text))
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text) or "<empty>"


def spelled_name(name: str) -> str:
    """Return the text that stands for a process in a file, and matches no other process."""
    return spelled_pattern(name).replace("*", r"\x2a")


def is_transient_name(name: str) -> bool:
    """Tell whether a process of this name may become any app while it is being read."""
    return bool(_TRANSIENT_NAME.fullmatch(name))


class ProcessPatterns:
    """Names and patterns of processes, as a file has them."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self.patterns = tuple(dict.fromkeys(patterns))
        self._typed: dict[str, list[str]] = {}
        for pattern in self.patterns:
            self._typed.setdefault(spelled_pattern(pattern), []).append(pattern)
        self._spelled = PatternSet(self._typed)

    def matching(self, name: str) -> list[str]:
        """Return the patterns that match the name of a process."""
        found = self._spelled.matching(spelled_name(name))
        return [pattern for spelled in found for pattern in self._typed[spelled]]

    def __contains__(self, name: str) -> bool:
        return bool(self._spelled.matching(spelled_name(name)))

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def unmatched(self, names: Iterable[str]) -> list[str]:
        """Return the patterns that match none of these names."""
        matched = {pattern for name in names for pattern in self.matching(name)}
        return [pattern for pattern in self.patterns if pattern not in matched]
