"""Spells names, lists and entries as a threshold file does."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from pytest_imgdiag.budgets.accepted import COUNTED_KINDS, Entry
from pytest_imgdiag.budgets.process_lists import GROUP_MARK
from pytest_imgdiag.text import printable

_PLAIN_KEY = re.compile(r"[A-Za-z_/][\w.$*\[\]<>/@-]*", re.ASCII)
# Inside {...} a bracket needs quotes. So do the words that other readers of YAML take for values.
_PLAIN_VALUE = re.compile(
    r"(?!(y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z_/][\w.$*<>/@-]*", re.ASCII | re.IGNORECASE
)
# An entry for more processes than this names a group instead.
_MOST_NAMES_IN_LINE = 5
_WIDTH = 100

# What a file says under a key: YAML text, or a mapping of such.
Tree = str | Mapping[str, "Tree"]


class GroupNames:
    """The ``process_groups`` of a file, which gain one for each long list of names."""

    def __init__(self, groups: Mapping[str, Sequence[str]] | None = None) -> None:
        self._names = {frozenset(members): name for name, members in (groups or {}).items()}
        self.added: dict[str, Sequence[str]] = {}
        taken = set(groups or ())
        self._unused = (name for n in count(1) if (name := f"group{n}") not in taken)

    def text_of(self, names: Sequence[str]) -> str:
        if len(names) <= _MOST_NAMES_IN_LINE:
            return ", ".join(names)
        if (key := frozenset(names)) not in self._names:
            self._names[key] = next(self._unused)
            self.added[self._names[key]] = names
        return GROUP_MARK + self._names[key]


def entry_text(entry: Entry, groups: GroupNames | None = None) -> str:
    """Return an entry's line, such as ``{object: a.B, field: c, in: mail}``."""
    kind, name, field, cause = entry.written
    is_counted, names = kind in COUNTED_KINDS, entry.processes.patterns
    values = {
        kind: str(entry.count) if is_counted else yaml_value(name),
        "field": yaml_value(field),
        "cause": cause,
        "count": "" if is_counted or entry.count in (1, None) else str(entry.count),
        "pages": str(entry.pages or ""),
        "traced": "true" if entry.traced else "",
        "sometimes": "true" if entry.sometimes else "",
        "not_in" if entry.processes.excluded else "in": yaml_value(
            groups.text_of(names) if groups else ", ".join(names)
        ),
        "reason": yaml_value(entry.reason or ""),
    }
    return flow_text({key: value for key, value in values.items() if value})


def flow_text(tree: Tree) -> str:
    """Return a mapping on one line."""
    if isinstance(tree, str):
        return tree
    return f"{{{', '.join(f'{yaml_value(key)}: {flow_text(own)}' for key, own in tree.items())}}}"


def list_text(names: Iterable[str], indent: int | None = None) -> str:
    """Return ``[a, b]``. With an indent for further lines, a long list is wrapped."""
    text = f"[{', '.join(map(yaml_value, names))}]"
    if indent is None or len(text) < _WIDTH - 20:
        return text
    # A spelled name has no space in it, so lines break only between names.
    lines = textwrap.wrap(
        text[1:-1], _WIDTH - indent, break_long_words=False, break_on_hyphens=False
    )
    return "".join(["[", *(f"\n{' ' * indent}{line}" for line in lines), "]"])


def yaml_key(name: str) -> str:
    return name if _PLAIN_KEY.fullmatch(name) else yaml_value(name)


def yaml_value(text: str) -> str:
    if not text or _PLAIN_VALUE.fullmatch(text):
        return text
    return json.dumps(printable(text), ensure_ascii=False)
