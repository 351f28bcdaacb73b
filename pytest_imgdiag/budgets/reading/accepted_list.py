"""Reads the ``accepted`` list of one threshold file."""

import re
from collections.abc import Mapping
from functools import lru_cache

from pytest_imgdiag.art.fields import ELEMENTS
from pytest_imgdiag.budgets.accepted import (
    CLASS,
    COUNTED_KINDS,
    ENTRY_CAUSES,
    HOLDER,
    KINDS,
    METHOD,
    OBJECT,
    PAGE_KINDS,
    Entry,
    EntryProcesses,
    Written,
)
from pytest_imgdiag.budgets.limits import parse_amount
from pytest_imgdiag.budgets.process_lists import GROUP_MARK
from pytest_imgdiag.budgets.reading import typed_names
from pytest_imgdiag.budgets.reading.sections import read_flag, read_reason
from pytest_imgdiag.budgets.reading.yaml_tree import Node, remedy
from pytest_imgdiag.budgets.rules import PROCESS_GROUPS
from pytest_imgdiag.metrics.names import UNEXPLAINED_PAGES
from pytest_imgdiag.patterns import is_pattern

ACCEPTED = "accepted"
# The names or patterns of each group.
Groups = Mapping[str, tuple[str, ...]]

_EXAMPLE = "- {object: java.util.Locale.US, field: languageTag}"
_DETAILS = {
    OBJECT: ("field", "cause", "count", "pages", "sometimes"),
    HOLDER: ("pages", "sometimes"),
    CLASS: ("field", "cause", "count", "sometimes"),
    METHOD: ("sometimes",),
    **dict.fromkeys(PAGE_KINDS, ("traced",)),
}
ENTRY_KEYS = {kind: (kind, *_DETAILS.get(kind, ()), "in", "not_in", "reason") for kind in KINDS}


def read_groups(node: Node | None) -> Groups:
    groups = node.mapping(PROCESS_GROUPS, "apps: [mail, bank]") if node else {}
    return {name: _names_in(members, name) for name, members in groups.items()}


def read_accepted(node: Node, groups: Groups) -> list[Entry]:
    if not isinstance(node.value, list):
        raise node.error(
            f"{ACCEPTED} must be a list of lines such as '{_EXAMPLE}'; restore it, or write "
            f"{ACCEPTED}: [] if nothing is accepted"
        )
    return [_read_entry(item, groups) for item in node.value]


def _read_entry(node: Node, groups: Groups) -> Entry:
    kinds = [key for key in node.mapping("an entry", _EXAMPLE) if key in ENTRY_KEYS]
    if len(kinds) != 1:
        raise node.error(f"an entry needs exactly one of {', '.join(KINDS)}, as in '{_EXAMPLE}'")
    kind = kinds[0]
    values = node.entries("an entry", _EXAMPLE, ENTRY_KEYS[kind])
    count_key = kind if kind in COUNTED_KINDS else "count"
    written = Written(kind) if kind in COUNTED_KINDS else _read_written(node, kind, values)
    usual_count = None if kind == HOLDER else 1
    return Entry(
        written,
        _read_processes(node, values, groups),
        _read_count(values[count_key], count_key) if count_key in values else usual_count,
        _read_pages(values["pages"], written) if "pages" in values else None,
        read_reason(values["reason"]) if "reason" in values else None,
        "traced" in values and read_flag(values["traced"], "traced"),
        "sometimes" in values and read_flag(values["sometimes"], "sometimes"),
        node.path,
        node.line,
    )


def _read_written(node: Node, kind: str, values: dict[str, Node]) -> Written:
    name = values[kind].text(kind)
    field = values["field"].text("field") if "field" in values else ""
    if is_pattern(name + field):
        raise node.error("an entry names one thing, so it takes no *; write a line for each")
    if kind == METHOD:
        return Written(kind, name)
    name = typed_names.class_name(name) if kind == CLASS else typed_names.member_name(name)
    if kind == HOLDER:
        return Written(kind, name)
    if bool(field) == ("cause" in values):
        raise node.error(f"{name} needs either a field or a cause, as in '{_EXAMPLE}'")
    if field:
        # Reports name a field through its class, and people copy that.
        return Written(kind, name, typed_names.member_name(field).rpartition(".")[2])
    cause = typed_names.cause_name(values["cause"].text("cause"))
    if cause not in ENTRY_CAUSES:
        raise node.error(f"an entry cannot have the cause {cause}; {remedy(cause, ENTRY_CAUSES)}")
    return Written(kind, name, cause=cause)


def _read_count(node: Node, key: str) -> int:
    text = node.text(key)
    try:
        return int(parse_amount(UNEXPLAINED_PAGES, text))
    except ValueError as error:
        raise node.error(f"{key} is {text[:60]!r}; write a whole number of 0 or more") from error


def _read_pages(node: Node, written: Written) -> int:
    pages = _read_count(node, "pages")
    if not pages or not (written.kind == HOLDER or written.field == ELEMENTS):
        raise node.error(
            f'pages must be 1 or more, and goes only with field: "{ELEMENTS}" or with a holder'
        )
    return pages


def _read_processes(node: Node, values: dict[str, Node], groups: Groups) -> EntryProcesses:
    if "in" in values and "not_in" in values:
        raise node.error("an entry has both in and not_in; keep one of the two")
    key = "in" if "in" in values else "not_in"
    names: tuple[str, ...] = ()
    for name in _names_in(values[key], key) if key in values else ():
        group = name.removeprefix(GROUP_MARK)
        if groups and group != name and group not in groups:
            raise node.error(f"{PROCESS_GROUPS} has no {group}; {remedy(group, groups)}")
        names += groups[group] if groups and group != name else (name,)
    return _shared(names, excluded=key == "not_in")


def _names_in(node: Node, key: str) -> tuple[str, ...]:
    """Return the names in a list or a text. ``a b`` is one name or two, so it stands for all."""
    names = [name.strip() for text in node.texts(key) for name in text.split(",")]
    parts = (part for name in names for part in (name, *re.split(r"[\s;]+", name)))
    return tuple(dict.fromkeys(filter(None, parts)))


@lru_cache(maxsize=4096)
def _shared(names: tuple[str, ...], *, excluded: bool) -> EntryProcesses:
    """Entries for the same processes share one object, and so its answers."""
    return EntryProcesses(names, excluded=excluded)
