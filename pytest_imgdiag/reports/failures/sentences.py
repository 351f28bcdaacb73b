"""Says what was done to the image in plain sentences, one for each cause."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytest_imgdiag.budgets.judging.blame import Relevance
from pytest_imgdiag.budgets.verdict import Culprit
from pytest_imgdiag.columns import Ints
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.candidates import describe_candidates
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject, Value
from pytest_imgdiag.metrics.names import ZYGOTE, Cause
from pytest_imgdiag.metrics.process_report import ProcessReport, Write
from pytest_imgdiag.metrics.stacks import describe_stack
from pytest_imgdiag.metrics.write_sites import DEX_CACHE, Site
from pytest_imgdiag.metrics.writes import ProcessRows
from pytest_imgdiag.snapshot.spaces import ZYGOTE_SPACES
from pytest_imgdiag.text import capped, counted, printable

_FIELDS_SHOWN = 3
_VALUE_LENGTH = 60
# More names than this that differ only in digits share a line, so that they crowd out no other.
_MOST_ALIKE = 3
# Stands for the cause of any write to the fields and elements in an array or a collection.
_CONTENT = "content"
_DEEDS: dict[str, str] = {
    Cause.IDENTITY_HASH.value: "was given an identity hash",
    Cause.LOCK.value: "was locked",
    Cause.GC.value: "was marked by the garbage collector",
    Cause.DEX_CACHE.value: "was filled, as code of its jar ran",
    Cause.JIT.value: "was compiled by the JIT",
    Cause.HOTNESS.value: "ran, and ART counted that for the JIT",
    Cause.JNI_BINDING.value: "was bound to its native code",
    Cause.METHOD_LINKING.value: "was given another entry point",
    Cause.ACCESS_FLAGS.value: "had its access flags changed",
}


_NOTES = {
    Relevance.REFUSED: "unlisted",
    Relevance.OVER_LIMIT: "over its limit",
    Relevance.UNLISTED: "unlisted",
    Relevance.RUNTIME_OWNED: "runtime-owned",
}


@dataclass
class WriteGroup:
    """The writes of one cause to one static field, object, collection, class or method."""

    name: str
    cause: str
    # The rows in the process's table of writes, and the same writes as objects.
    rows: list[int]
    writes: list[Write]
    relevance: Relevance
    pages: int
    sole_pages: int
    # How many others it stands for. Their writes follow the ``own_count`` that are its own.
    alike: int
    own_count: int


def by_cause(own: ProcessRows, rows: Ints, relevances: Ints, *, whole: bool) -> list[WriteGroup]:
    """Group rows for a reader: the likeliest first, and of those the ones with most pages."""
    writes: dict[int, Write] = {row: own.table.write(row) for row in rows.tolist()}

    def summed(parts: Sequence[tuple[str, str, list[list[int]]]]) -> list[WriteGroup]:
        members = [[row for each in lists for row in each] for *_, lists in parts]
        numbers = np.arange(len(parts)).repeat([len(each) for each in members])
        flat = np.array([row for each in members for row in each], np.int64)
        sums = own.table.sums(flat, numbers, range(len(parts))).of(own.number)
        groups = (
            WriteGroup(
                name,
                cause,
                each,
                [writes[row] for row in each],
                Relevance(relevances[each].min()),
                int(sums[number]["touched_pages"] or 0),
                int(sums[number]["sole_pages"] or 0),
                len(lists) - 1,
                len(lists[0]),
            )
            for number, ((name, cause, lists), each) in enumerate(zip(parts, members, strict=True))
        )
        return sorted(groups, key=_rank)

    sites = own.table.sites
    by_key = grouped((_key(sites.values[sites.codes[row]], *w), row) for row, w in writes.items())
    groups = summed([(*key, [each]) for key, each in by_key.items()])
    if whole:
        return groups
    similar = grouped(((re.sub(r"\d+", "", g.name), g.cause, g.relevance), g) for g in groups)
    folded = (
        part
        for alike in similar.values()
        for part in ([alike] if len(alike) > _MOST_ALIKE else ([each] for each in alike))
    )
    return summed([(part[0].name, part[0].cause, [g.rows for g in part]) for part in folded])


def culprit_of(
    process: ProcessReport, group: WriteGroup, *, whole: bool, with_candidates: bool
) -> Culprit:
    """Put a group into a sentence, with its code and, if ``whole``, each changed word as it is."""
    own = group.writes[: group.own_count]
    code = _raw_changes(process, own) if whole else _first_stack(process, own)
    # The initialiser is the only candidate for a class's initialisation.
    if with_candidates and (whole or not (code or group.cause == Cause.CLASS_INIT)):
        code += describe_candidates(process, own, whole=whole)
    return Culprit(
        process.pid,
        group.name,
        list(dict.fromkeys(change.page for _, change in group.writes)),
        list(dict.fromkeys(owner.address for owner, _ in group.writes)),
        list(dict.fromkeys(change.field for _, change in group.writes)),
        cause=group.cause,
        sentence=f"{group.name} {_deed(process, group.cause, own)}",
        remarks=_remarks(group, own),
        code="\n".join(map(printable, code)),
        is_likely=group.relevance <= Relevance.NEW,
    )


def _rank(group: WriteGroup) -> tuple[Relevance, bool, int, bool, int, str]:
    # A dex cache is filled because something else ran, and a static field names its own code.
    is_side_effect, is_static = group.cause == Cause.DEX_CACHE, group.cause == Cause.STATIC_WRITE
    tier = max(group.relevance, Relevance.OVER_LIMIT)
    return tier, is_side_effect, -group.sole_pages, not is_static, -group.pages, group.name


def _key(site: Site, owner: DirtyObject | DirtyMethod, change: Change) -> tuple[str, str]:
    """Return the name and the cause under which a write is shown."""
    if site.collection and change.cause in (Cause.INSTANCE_WRITE, Cause.ARRAY_WRITE):
        return site.collection, _CONTENT
    return _written_name(owner, change), _main_cause(owner, change)


def _main_cause(owner: DirtyObject | DirtyMethod, change: Change) -> str:
    """Return the cause to name for a change.

    The JIT also changes a method's counter and flags, so those changes count as the JIT's.
    """
    if isinstance(owner, DirtyMethod) and change.cause in (Cause.HOTNESS, Cause.ACCESS_FLAGS):
        causes = {each.cause for each in owner.changes}
        return next((c.value for c in (Cause.JIT, Cause.HOTNESS) if c in causes), change.cause)
    return change.cause


def _written_name(owner: DirtyObject | DirtyMethod, change: Change) -> str:
    if isinstance(owner, DirtyMethod):
        return owner.declaring_class if change.cause == Cause.CLASS_INIT else owner.name
    if change.cause == Cause.STATIC_WRITE:
        return change.field
    if owner.class_name == DEX_CACHE and owner.holder.jar:
        return f"the DexCache of {owner.holder.jar}"
    if owner.represents is not None:
        return owner.represents + ("" if change.cause == Cause.CLASS_INIT else ".class")
    return owner.path or f"an unnamed {owner.class_name}"


def _remarks(group: WriteGroup, own: list[Write]) -> str:
    objects = len({owner for owner, _ in own if isinstance(owner, DirtyObject)})
    facts = [f"with {group.alike:,} more like it"] if group.alike else []
    if objects > 1:
        facts.append(counted(objects, "object"))
    if group.relevance in _NOTES:
        facts.append(_NOTES[group.relevance])
    return ", ".join(facts)


def _deed(process: ProcessReport, cause: str, writes: list[Write]) -> str:
    changes = [change for _, change in writes]
    if all(change.zygote_moved for change in changes):
        # In an image, that is only inferred from the value.
        is_proven = all(owner.component in ZYGOTE_SPACES for owner, _ in writes)
        doubt = "" if is_proven else ", or was set back to its value in the image"
        return f"was changed by the zygote after the fork{doubt}"
    if cause == Cause.CLASS_INIT:
        statics = capped([_member(change) for change in changes if change.static], _FIELDS_SHOWN)
        when = " after the fork" if process.against == ZYGOTE else ""
        return (
            _class_deed(writes) + when + (f", and {', '.join(statics)} changed" if statics else "")
        )
    # Only a trace sees these.
    if not any(change.differing_offsets for change in changes):
        return "was locked and released" if cause == Cause.LOCK else "was written and restored"
    if cause in _DEEDS:
        return _DEEDS[cause]
    if [change.field for change in changes] == [f"{JAVA_LANG_CLASS}.name"]:
        return "had its name cached, as getName() does"
    if {change.field for change in changes} == {"java.lang.String.hash"}:
        return "holds a String that cached its hash code, as hashCode() and a switch do"
    if cause == Cause.STATIC_WRITE:
        return f"was written: {_in_short(changes[0])}"
    if all(change.index is not None for change in changes) and len(changes) > 1:
        return f"had {len(changes):,} elements written"
    parts = {_member(change): change for change in changes}
    if len(parts) > 1:
        return f"was written: {', '.join(capped(sorted(parts), _FIELDS_SHOWN))}"
    return f"was written: {_member(changes[0])} {_in_short(changes[0])}"


def _class_deed(writes: list[Write]) -> str:
    """ART also writes to a class that it only verifies, or whose initialiser throws."""
    status = next((o.status for o, _ in writes if isinstance(o, DirtyObject) and o.status), None)
    if status is None or status.endswith("Initialized"):
        return "was initialised"
    return f"reached the status {status}"


def _member(change: Change) -> str:
    return change.field.rpartition(".")[2] if change.index is None else f"[{change.index}]"


def _in_short(change: Change) -> str:
    """An address tells a reader nothing, and differs in every run."""
    before, after = (
        _clipped(note) if note else _text(value)
        for value, note in ((change.before, change.before_note), (change.after, change.after_note))
    )
    return f"{before} -> {'another' if before == after else after}"


def _first_stack(process: ProcessReport, writes: list[Write]) -> list[str]:
    stacks = (describe_stack(process.writer_of(write)) for write in writes)
    return next(filter(None, stacks), [])


def _raw_changes(process: ProcessReport, writes: list[Write]) -> list[str]:
    lines = []
    for owner, change in writes:
        place = change.field if change.index is None else f"[{change.index}]"
        if isinstance(owner, DirtyMethod):
            place = f"{owner.name}, {place}"
        elif owner.path is None:
            place += f" at {owner.address:#x}"
        before, after = (
            _text(value) + (f" ({_clipped(note)})" if note else "")
            for value, note in (
                (change.before, change.before_note),
                (change.after, change.after_note),
            )
        )
        values = f"{before} -> {after}" if change.differing_offsets else "unchanged"
        stack = describe_stack(process.writer_of((owner, change)), whole=True)
        lines += [f"{place}: {values}, {change.cause}, page {change.page}"]
        lines += [f"  {line}" for line in stack]
    return lines


def _text(value: Value) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _clipped(note: str) -> str:
    return note if len(note) <= _VALUE_LENGTH else f"{note[:_VALUE_LENGTH]}..."
