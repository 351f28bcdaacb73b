"""Profiles as text: profman's rules, baseline profiles with wildcards, and lists of classes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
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


class ProfileRule(NamedTuple):
    """A line that lists a class or a hot method."""

    line: int
    text: str
    # The descriptor of its class, which may have wildcards.
    owner: str


class ProfileFit(NamedTuple):
    """How many rules of a text profile match something, and those that match nothing."""

    matched: int
    stale: list[ProfileRule]


class _Patterns:
    """Names and patterns, each with the rule that gave it. A match adds its rule to ``used``."""

    def __init__(self, used: set[ProfileRule]) -> None:
        self._used = used
        self._exact: dict[str, ProfileRule] = {}
        self._wild: dict[str, tuple[re.Pattern[str], ProfileRule]] = {}

    def add(self, text: str, rule: ProfileRule) -> ProfileRule:
        """Return the first rule that gave this text, so that a repeated line counts once."""
        if _WILDCARD.search(text):
            return self._wild.setdefault(text, (_compile(text), rule))[1]
        return self._exact.setdefault(text, rule)

    def match(self, text: str) -> bool:
        rules = [rule for pattern, rule in self._wild.values() if pattern.fullmatch(text)]
        if text in self._exact:
            rules.append(self._exact[text])
        self._used.update(rules)
        return bool(rules)


class TextProfile:
    def __init__(self, data: bytes, name: str) -> None:
        self._rules: set[ProfileRule] = set()
        self._used: set[ProfileRule] = set()
        new_patterns = partial(_Patterns, self._used)
        self._classes, self._wholly_hot = new_patterns(), new_patterns()
        # By owner: the hot methods that are spelt out, and those of rules with a wildcard.
        self._named_methods: dict[str, _Patterns] = defaultdict(new_patterns)
        self._wild_methods: dict[str, _Patterns] = defaultdict(new_patterns)
        self.is_empty = True
        for number, line in _lines(data, name):
            self.is_empty = False
            self._add(line, number, f"{name}:{number}")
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
        named = [self._named_methods.get(owner) for owner in owners]
        rules = [self._wild_rules(owner) for owner in owners]
        wholly_hot = [self._wholly_hot.match(owner) for owner in owners]
        listed = {types[row] for row, owner in enumerate(owners) if self._classes.match(owner)}
        hot = set()
        columns = (members.method_owners, members.method_ids, members.code_offsets)
        for owner, method, code in zip(*(column.tolist() for column in columns), strict=True):
            if code and wholly_hot[owner]:
                hot.add(method)
            if rules[owner] or named[owner]:
                returns, parameters = names.method_prototype(method)
                signature = f"{names.method_name(method)}({''.join(parameters)}){returns}"
                if sum(methods.match(signature) for methods in rules[owner]):
                    hot.add(method)
                    listed.add(types[owner])
                if (spelt_out := named[owner]) and spelt_out.match(signature):
                    hot.add(method)
        return listed, hot

    def fit(self, all_names: Sequence[DexNames]) -> ProfileFit:
        """Say which rules are stale, once ``select`` has seen each of these dex files.

        A recorded profile also lists arrays and the platform's classes, and a boot profile covers
        several jars. Rules for such code are not stale, unless most of the profile is about it.
        """
        matched = self._rules & self._used
        unused = {rule for rule in self._rules - matched if not rule.owner.startswith("[")}
        defined = {n.type_descriptor(i) for n in all_names for i in n.class_def_types.tolist()}
        mentioned = {n.type_descriptor(i) for n in all_names for i in range(n.type_count)}
        stale = {rule for rule in unused if rule.owner in defined or rule.owner not in mentioned}
        packages = {owner.rpartition("/")[0] for owner in defined}
        # A class that has moved to another package is now one that the profile does not list.
        unlisted = {owner.rpartition("/")[2] for owner in defined - {r.owner for r in matched}}

        def is_of_another_file(rule: ProfileRule) -> bool:
            package, _, name = rule.owner.rpartition("/")
            return not (package in packages or name in unlisted or _WILDCARD.search(rule.owner))

        foreign = set(filter(is_of_another_file, stale))
        return ProfileFit(
            len(matched), sorted(stale if len(foreign) > len(matched) else stale - foreign)
        )

    def _wild_rules(self, owner: str) -> list[_Patterns]:
        rules = [methods for pattern, methods in self._wild_owners if pattern.fullmatch(owner)]
        return [*rules, self._wild_methods[owner]] if owner in self._wild_methods else rules

    def _add(self, line: str, number: int, place: str) -> None:
        # After an @, profman can list the packages that use the class or method.
        rule = _RULE.fullmatch(line.partition("@")[0])
        if not rule:
            if not _JAVA_NAME_OR_ARRAY.fullmatch(line):
                raise BadFileError(
                    f"{place}: '{printable(line[:80])}' is not a profile rule; "
                    "write a class as Lpkg/Name; and a method as HSPLpkg/Name;->run(I)V"
                )
            owner = descriptor(line) if "[" not in line else "["
            self._rules.add(self._classes.add(owner, ProfileRule(number, line, owner)))
            return
        flags, owner, method = rule.groups()
        if any(len(re.findall(r"\*\*?", part or "")) > MAX_STARS for part in (owner, method)):
            raise BadFileError(f"{place}: past the limit of {MAX_STARS} * or ** in a name")
        is_hot = "H" in flags or not flags
        source = ProfileRule(number, line, owner)
        if method in (None, _WHOLE_CLASS):
            self._rules.add(self._classes.add(owner, source))
        if is_hot and method == _WHOLE_CLASS:
            self._wholly_hot.add(owner, source)
        elif is_hot and method:
            is_wild = _WILDCARD.search(owner + method)
            methods = (self._wild_methods if is_wild else self._named_methods)[owner]
            self._rules.add(methods.add(method, source))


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
