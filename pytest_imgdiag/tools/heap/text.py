"""The text of ``heap histogram``, ``heap path`` and ``heap object``."""

import numpy as np

from pytest_imgdiag.dex.descriptors import class_object_key
from pytest_imgdiag.stored import Json
from pytest_imgdiag.table import Cell, table
from pytest_imgdiag.text import and_more, byte_size, counted, printable, quoted

_MAP_WIDTH = 64
_HEX_WIDTH = 16


def render_histogram(document: Json) -> str:
    totals, change = document["totals"], document.get("difference")
    lines = [f"{printable(document['source'])}: {_amount(totals)}"]
    if change:
        since = printable(change["baseline"])
        count, size = change["totals"]["count"], change["totals"]["bytes"]
        lines.append(f"Since {since}: {count:+,} objects, {size:+,} bytes")
        then, now = (change["not_compared"][side]["count"] for side in ("before", "after"))
        if then or now:
            lines.append(
                f"In no row, as their classes lack a name on one side or both: {then:,} objects "
                f"before, {now:,} now"
            )
    for key, heading in (("classes", "Class"), ("strings", "String")):
        if key in document:
            tallies = (change or document)[key].items()
            named = [(quoted(name) if key == "strings" else name, each) for name, each in tallies]
            lines += [
                "",
                *(_changes(named, heading) if change else _shares(named, heading, totals)),
            ]
    if "spaces" in document:
        lines += ["", "Spaces (# used, + partly used, . free)"]
        lines += [line for area in document["spaces"] for line in _area(area)]
    return "\n".join(lines)


def render_path(document: Json) -> str:
    if document["path"] is None:
        return _no_path(document)
    rows: list[list[Cell]] = []
    for before, step in zip([None, *document["steps"]], document["steps"], strict=False):
        if before and (skipped := step["depth"] - before["depth"] - 1):
            rows.append([f"... {skipped:,} more", "", None, ""])
        rows.append(
            [step["step"] or f"({document['root']})", step["address"], step["size"], _label(step)]
        )
    lines = [printable(document["path"]), "", *table(["Step", "Address", "Size", "Object"], rows)]
    if document["weak"]:
        lines += ["", "Only weak references lead to it."]
    return "\n".join(lines)


def render_object(document: Json) -> str:
    length = f", length {document['length']:,}" if document["length"] >= 0 else ""
    lines = [
        printable(f"{_label(document)} at {document['address']}"),
        printable(f"Size      {document['size']:,} bytes{length}, in {document['space']}"),
        f"Retains   {_amount(document['retained'])}",
        f"Path      {printable(document['path'] or 'none')}",
    ]
    if document["roots"]:
        lines.append(f"Root      {', '.join(document['roots'])}")
    if fields := document["fields"]:
        rows = [
            [field["index"], "static " * field["static"] + field["field"], _value(field)]
            for field in fields
        ]
        lines += ["", *table(["Index", "Field", "Value"], rows, align="><<")]
    if elements := document["elements"]:
        lines += ["", *table(["Index", "Value"], [[e["index"], _value(e)] for e in elements])]
        lines += and_more(document["length"] - len(elements), "... ")
    if referrers := document["referrers"]:
        rows = [[each["address"], _label(each), each["step"]] for each in referrers]
        lines += ["", *table(["Referrer", "Object", "Through"], rows)]
        lines += and_more(document["referrer_count"] - len(referrers), "... ")
    if document["hex"]:
        lines += ["", *_hex_dump(bytes.fromhex(document["hex"]))]
    return "\n".join(lines)


def _no_path(document: Json) -> str:
    return (
        f"No path leads to {printable(_label(document))} at {document['address']}: it is garbage, "
        "or only a stack or native code holds it."
    )


def _amount(tally: Json) -> str:
    return f"{counted(tally['count'], 'object')}, {counted(tally['bytes'], 'byte')}"


def _shares(named: list[tuple[str, Json]], heading: str, totals: Json) -> list[str]:
    rows = [
        (
            tally["count"],
            round(tally["bytes"] / tally["count"]),
            tally["bytes"],
            f"{tally['bytes'] / max(totals['bytes'], 1):.1%}",
            name,
        )
        for name, tally in named
    ]
    return table(["Count", "Size", "Total", "Share", heading], rows, align=">>>><")


def _changes(named: list[tuple[str, Json]], heading: str) -> list[str]:
    rows = [(f"{tally['count']:+,}", f"{tally['bytes']:+,}", name) for name, tally in named]
    return table(["Count", "Total", heading], rows, align=">><")


def _area(area: Json) -> list[str]:
    summary = (
        f"{area['name']} at {area['address']}: {byte_size(area['used_bytes'])} used, "
        f"{byte_size(area['free_bytes'])} free in {counted(area['free_blocks'], 'block')}, "
        f"the largest {byte_size(area['largest_free_block'])}"
    )
    offsets, sizes = np.array(area["used_blocks"], np.int64).reshape(-1, 2).T
    # The bytes in use below any offset rise along each block and are level between blocks.
    corners = np.append(0, np.stack((offsets, offsets + sizes), axis=1))
    used_below = np.append(0, np.stack((sizes.cumsum() - sizes, sizes.cumsum()), axis=1))
    cuts = np.linspace(0, area["size"], _MAP_WIDTH + 1)
    shares = np.diff(np.interp(cuts, corners, used_below)) * _MAP_WIDTH / max(area["size"], 1)
    picture = "".join("#" if share > 0.999 else "+" if share else "." for share in shares)
    return [printable(summary), f"  {picture}"]


def _label(found: Json) -> str:
    name: str = class_object_key(found["represents"]) if found["represents"] else found["class"]
    return name if found["string"] is None else f"{name} {quoted(found['string'])}"


def _value(member: Json) -> str:
    value = member["value"]
    if member["object"]:
        return f"{value} {_label(member['object'])}"
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _hex_dump(data: bytes) -> list[str]:
    lines = []
    for offset in range(0, len(data), _HEX_WIDTH):
        part = data[offset : offset + _HEX_WIDTH]
        text = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in part)
        lines.append(f"{offset:06x}  {part.hex(' '):{3 * _HEX_WIDTH}} {text}")
    return lines
