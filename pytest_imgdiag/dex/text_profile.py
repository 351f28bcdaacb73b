"""Profiles as text: profman's rules, baseline profiles with wildcards, and lists of classes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from pytest_imgdiag.dex.class_data import ClassMembers
from pytest_imgdiag.dex.descriptors import descriptor
from pytest_imgdiag.dex.names import DexNames
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.text import printable, saved_lines

MAX_STARS = 6

# From dex 040 on, the name of a class or method can hold spaces.
_RULE = re.compile(
    r"""(?:\{[^}]*\})?                          # the package that a boot profile's sample came from
    (?P<flags>[HSP]*)(?P<owner>[L*?[][^\t;()>]*[;*?]|\*)
    (?:->(?P<method>\*|[^\t()]+
        \((?:[^\t()]*[;*])?[^\s();*]*\)
        (?=[^+])(?:[^\t()+]*[;*])?[^\s()+;*]*
    )(?:\+[^\t]*)?)?                            # inline caches
    """,
    re.VERBOSE,
)
_JAVA_NAME_OR_ARRAY = re.compile(r"[\w$.-]+|(?:\{[^}]*\})?\[+[\w$./-]+;?")
_WILDCARD = re.compile(r"[*?]")
_WHOLE_CLASS = "*"


class _Patterns(NamedTuple):
    exact: set[str]
    wild: list[re.Pattern[str]]

    def add(self, text: str) -> None:
        if _WILDCARD.search(text):
            self.wild.append(_compile(text))
        else:
            self.exact.add(text)

    def match(self, text: str) -> bool:
        return text in self.exact or any(pattern.fullmatch(text) for pattern in self.wild)


class TextProfile:
    def __init__(self, data: bytes, name: str) -> None:
        self._classes = _Patterns(set(), [])
        self._wholly_hot = _Patterns(set(), [])
        # By owner: the hot methods that are spelt out, and those of rules with a wildcard.
        self._named_methods: dict[str, set[str]] = defaultdict(set)
        self._wild_methods: dict[str, _Patterns] = defaultdict(lambda: _Patterns(set(), []))
        self.is_empty = True
        for number, line in _lines(data, name):
            self.is_empty = False
            self._add(line, f"{name}:{number}")
        self._wild_owners = [
            (_compile(owner), methods)
            for owner, methods in self._wild_methods.items()
            if _WILDCARD.search(owner)
        ]

    def select(self, names: DexNames, members: ClassMembers) -> tuple[set[int], set[int]]:
        """Return the type indexes of this dex's listed classes, and its hot method ids.

        A rule with a wildcard is written by hand, often with no class rule beside it, so it also
        lists each class in which it matches a method.
        """
        types = names.class_def_types.tolist()
        owners = [names.type_descriptor(index) for index in types]
        named = [self._named_methods.get(owner, ()) for owner in owners]
        rules = [self._wild_rules(owner) for owner in owners]
        wholly_hot = [self._wholly_hot.match(owner) for owner in owners]
        listed = {types[row] for row, owner in enumerate(owners) if self._classes.match(owner)}
        hot = set()
        columns = (members.method_owners, members.method_ids, members.code_offsets)
        for owner, method, code in zip(*(column.tolist() for column in columns), strict=True):
            if code and wholly_hot[owner]:
                hot.add(method)
            elif rules[owner] or named[owner]:
                returns, parameters = names.method_prototype(method)
                signature = f"{names.method_name(method)}({''.join(parameters)}){returns}"
                if any(methods.match(signature) for methods in rules[owner]):
                    hot.add(method)
                    listed.add(types[owner])
                elif signature in named[owner]:
                    hot.add(method)
        return listed, hot

    def _wild_rules(self, owner: str) -> list[_Patterns]:
        rules = [methods for pattern, methods in self._wild_owners if pattern.fullmatch(owner)]
        return [*rules, self._wild_methods[owner]] if owner in self._wild_methods else rules

    def _add(self, line: str, place: str) -> None:
        # After an @, profman can list the packages that use the class or method.
        rule = _RULE.fullmatch(line.partition("@")[0])
        if not rule:
            if not _JAVA_NAME_OR_ARRAY.fullmatch(line):
                raise BadFileError(
                    f"{place}: '{printable(line[:80])}' is not a profile rule; "
                    "write a class as Lpkg/Name; and a method as HSPLpkg/Name;->run(I)V"
                )
            self._classes.add(descriptor(line))
            return
        flags, owner, method = rule.groups()
        if any(len(re.findall(r"\*\*?", part or "")) > MAX_STARS for part in (owner, method)):
            raise BadFileError(f"{place}: past the limit of {MAX_STARS} * or ** in a name")
        is_hot = "H" in flags or not flags
        if method in (None, _WHOLE_CLASS):
            self._classes.add(owner)
        if is_hot and method == _WHOLE_CLASS:
            self._wholly_hot.add(owner)
        elif is_hot and method:
            is_wild = _WILDCARD.search(owner + method)
            (self._wild_methods if is_wild else self._named_methods)[owner].add(method)


def _lines(data: bytes, name: str) -> Iterator[tuple[int, str]]:
    try:
        lines = saved_lines(data)
    except UnicodeDecodeError:
        raise BadFileError(f"{name} is neither a binary profile nor UTF-8 text") from None
    for number, line in enumerate(lines, 1):
        if rule := line.partition("#")[0].strip():
            yield number, rule


def _compile(pattern: str) -> re.Pattern[str]:
    """What follows a star is matched as early as it can be, and then never tried elsewhere.

    That loses no match, and keeps the time from growing as a power of the number of stars.
    """
    group_numbers = count()

    def joined(gap: str, first: str, *others: str) -> str:
        # An atomic group, as Python 3.10 has to spell it.
        named = zip(others, group_numbers, strict=False)
        return first + "".join(f"(?=(?P<g{n}>{gap}{part}))(?P=g{n})" for part, n in named)

    stretches = [
        ["[^/]".join(map(re.escape, piece.split("?"))) for piece in stretch.split("*")]
        for stretch in pattern.split("**")
    ]
    stretches[-1][-1] += r"\Z"
    return re.compile(joined(".*?", *(joined("[^/]*?", *pieces) for pieces in stretches)))
