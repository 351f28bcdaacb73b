"""Names and entries as a threshold file spells them."""

import json
import re

from pytest_imgdiag.budgets.accepted import COUNTED_KINDS, Entry
from pytest_imgdiag.text import printable

_PLAIN_KEY = re.compile(r"[A-Za-z_/][\w.$*\[\]<>/@-]*", re.ASCII)
# Inside {...} a bracket needs quotes. So do the words that other readers of YAML take for values.
_PLAIN_VALUE = re.compile(
    r"(?!(y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z_/][\w.$*<>/@-]*", re.ASCII | re.IGNORECASE
)


def process_pattern(name: str) -> str:
    """What cannot be typed, and outer spaces, become wildcards."""
    return re.sub(r"^ +| +$|^$", "*", "".join(c if c.isprintable() else "*" for c in name))


def yaml_key(name: str) -> str:
    name = process_pattern(name)
    return name if _PLAIN_KEY.fullmatch(name) else json.dumps(name, ensure_ascii=False)


def entry_text(entry: Entry) -> str:
    """``{object: a.B, field: c, in: mail}``."""
    kind, name, field, cause = entry.written
    is_counted = kind in COUNTED_KINDS
    processes_key = "not_in" if entry.processes.excluded else "in"
    values = {
        kind: str(entry.count) if is_counted else yaml_value(name),
        "field": yaml_value(field),
        "cause": cause,
        "count": "" if is_counted or entry.count == 1 else str(entry.count),
        "pages": str(entry.pages or ""),
        "traced": "true" if entry.traced else "",
        processes_key: yaml_value(", ".join(entry.processes.names)),
        "reason": yaml_value(entry.reason or ""),
    }
    pairs = ", ".join(f"{key}: {value}" for key, value in values.items() if value)
    return f"{{{pairs}}}"


def yaml_value(text: str) -> str:
    if not text or _PLAIN_VALUE.fullmatch(text):
        return text
    return json.dumps(printable(text), ensure_ascii=False)
