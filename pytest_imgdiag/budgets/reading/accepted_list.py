"""Reads the ``accepted`` list of one threshold file."""

from functools import lru_cache

from pytest_imgdiag.art.fields import ELEMENTS
from pytest_imgdiag.budgets.accepted import (
    CLASS,
    COUNTED_KINDS,
    ENTRY_CAUSES,
    KINDS,
    METHOD,
    OBJECT,
    Entry,
    ProcessNames,
    Written,
)
from pytest_imgdiag.budgets.limits import parse_amount
from pytest_imgdiag.budgets.reading import typed_names
from pytest_imgdiag.budgets.reading.sections import read_flag, read_reason
from pytest_imgdiag.budgets.reading.yaml_tree import Node, remedy
from pytest_imgdiag.metrics.names import UNEXPLAINED_PAGES
from pytest_imgdiag.patterns import is_pattern

ACCEPTED = "accepted"

_EXAMPLE = "- {object: java.util.Locale.US, field: languageTag}"
_DETAILS = {
    OBJECT: ("field", "cause", "count", "pages"),
    CLASS: ("field", "cause", "count"),
    UNEXPLAINED_PAGES: ("traced",),
}
_KEYS = {kind: (kind, *_DETAILS.get(kind, ()), "in", "not_in", "reason") for kind in KINDS}


def read_accepted(node: Node) -> list[Entry]:
    if not isinstance(node.value, list):
        raise node.error(
            f"{ACCEPTED} must be a list of lines such as '{_EXAMPLE}'; restore it, or write "
            f"{ACCEPTED}: [] if nothing is accepted"
        )
    return [_read_entry(item) for item in node.value]


def _read_entry(node: Node) -> Entry:
    kinds = [key for key in node.mapping("an entry", _EXAMPLE) if key in _KEYS]
    if len(kinds) != 1:
        raise node.error(f"an entry needs exactly one of {', '.join(KINDS)}, as in '{_EXAMPLE}'")
    kind = kinds[0]
    values = node.entries("an entry", _EXAMPLE, _KEYS[kind])
    count_key = kind if kind in COUNTED_KINDS else "count"
    written = Written(kind) if kind in COUNTED_KINDS else _read_written(node, kind, values)
    return Entry(
        written,
        _read_processes(node, values),
        _read_count(values[count_key], count_key) if count_key in values else 1,
        read_reason(values["reason"]) if "reason" in values else None,
        "traced" in values and read_flag(values["traced"], "traced"),
        node.path,
        node.line,
        _read_pages(values["pages"], written) if "pages" in values else 0,
    )


def _read_written(node: Node, kind: str, values: dict[str, Node]) -> Written:
    name = values[kind].text(kind)
    field = values["field"].text("field") if "field" in values else ""
    if is_pattern(name + field):
        raise node.error("an entry names one thing, so it takes no *; write a line for each")
    if kind == METHOD:
        return Written(kind, name)
    if bool(field) == ("cause" in values):
        raise node.error(f"{name} needs either a field or a cause, as in '{_EXAMPLE}'")
    if field:
        return Written(kind, name, field)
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
    if written.field != ELEMENTS or not pages:
        raise node.error(f'pages must be 1 or more, and goes only with field: "{ELEMENTS}"')
    return pages


def _read_processes(node: Node, values: dict[str, Node]) -> ProcessNames:
    if "in" in values and "not_in" in values:
        raise node.error("an entry has both in and not_in; keep one of the two")
    key = "in" if "in" in values else "not_in"
    texts = values[key].texts(key) if key in values else ()
    return _process_names(",".join(texts), excluded=key == "not_in")


@lru_cache(maxsize=4096)
def _process_names(text: str, *, excluded: bool) -> ProcessNames:
    """Entries for the same processes share one object, and so its answers."""
    return ProcessNames(tuple(filter(None, map(str.strip, text.split(",")))), excluded=excluded)
