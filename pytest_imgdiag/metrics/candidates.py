"""The code that may have made a write, where no trace tells which did."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from pytest_imgdiag.art.fields import ELEMENTS
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject
from pytest_imgdiag.metrics.names import Cause
from pytest_imgdiag.metrics.process_report import ProcessReport, Write, writes_in
from pytest_imgdiag.text import and_more, capped

if TYPE_CHECKING:
    from pytest_imgdiag.dex.field_accesses import FieldAccess

_CAUSES_BY_STORE = (Cause.STATIC_WRITE, Cause.INSTANCE_WRITE, Cause.CLASS_INIT)
_CAUSES_BY_USE = (Cause.INSTANCE_WRITE, Cause.ARRAY_WRITE, Cause.LOCK, Cause.IDENTITY_HASH)
_METHODS_SHOWN, _LINES_SHOWN = 3, 3


class _Clues(NamedTuple):
    """The fields that lead to the code behind a write."""

    # The changed field, to which that code stores.
    stored: str | None
    # The holder's static field, from which that code gets to the changed object.
    read: str | None


def fields_to_seek(process: ProcessReport) -> set[str]:
    """Return the fields whose accesses can explain a process's writes, or its app images'."""
    return {
        field
        for changes in (
            p.changes for p in (process.runtime or process, *process.app_images.values())
        )
        for clues in changes.table.labels(_clues).values_in(changes.rows())
        for field in filter(None, clues)
    }


def candidates_for(
    process: ProcessReport, *writes: Write, may_search: bool = True
) -> list[FieldAccess]:
    """Return the candidates, the likeliest first. A process's first search reads its jars."""
    wanted = {
        (field, is_read): write[1]
        for write in writes
        if not ((writer := process.writer_of(write)) and writer.stack)
        for field, is_read in zip(_clues(*write), (False, True), strict=True)
        if field
    }
    ranks: dict[FieldAccess, tuple[int, bool]] = {}
    for (field, is_read), change in sorted(wanted.items()):
        if may_search and field not in process.candidates and process.find_accesses:
            found = process.find_accesses(process, field)
            if found is not None:
                process.candidates[field] = sorted(
                    found, key=lambda a: (a.is_read, _rank(a, change))
                )
        for access in process.candidates.get(field, ()):
            if access.is_read == is_read and not _ran_before(access, field, change):
                ranks.setdefault(access, (_rank(access, change), is_read))
    return sorted(ranks, key=ranks.__getitem__)


def find_every_candidate(process: ProcessReport) -> None:
    candidates_for(process, *writes_in((process.runtime or process).objects))


def describe_candidates(
    process: ProcessReport, writes: Iterable[Write], *, whole: bool = False, may_search: bool = True
) -> list[str]:
    """Return a line such as ``candidate: Tasks.regress (Tasks.java:81)`` for each method."""
    methods = by_method(candidates_for(process, *writes, may_search=may_search))
    shown = [f"candidate: {each}" for each in (methods if whole else methods[:_METHODS_SHOWN])]
    if rest := len(methods) - len(shown):
        shown[-1] += f", {and_more(rest)[0]}"
    return shown


def by_method(accesses: Iterable[FieldAccess]) -> list[str]:
    """Return each method once, with its lines, as in ``Tasks.regress (Tasks.java:81, 84)``."""
    described = []
    for method, own in grouped((access.method, access) for access in accesses).items():
        file = own[0].source_file or own[0].dex.rpartition("/")[2]
        numbers = sorted({access.line for access in own if access.line is not None})
        lines = ", ".join(capped(list(map(str, numbers)), _LINES_SHOWN))
        described.append(f"{method} ({file}{lines and ':'}{lines})")
    return described


def _clues(owner: DirtyObject | DirtyMethod, change: Change) -> _Clues:
    if not isinstance(owner, DirtyObject) or change.runtime_owned:
        return _Clues(None, None)
    holder = owner.holder
    hangs_from_static = holder.class_name not in (None, holder.name) and not change.static
    is_used = hangs_from_static and change.cause in _CAUSES_BY_USE and _is_named(holder.name)
    is_stored = change.cause in _CAUSES_BY_STORE and _is_named(change.field)
    # A library's own stores, such as those of a map to its table, do not tell who called it.
    if is_used and change.field.rpartition(".")[0].rpartition(".")[0] != (holder.package or ""):
        is_stored = False
    return _Clues(change.field if is_stored else None, holder.name if is_used else None)


def _is_named(field: str) -> bool:
    # No Java name has a "<". Placeholders and ART's own parts of an object do.
    return not field.endswith(ELEMENTS) and "<" not in field


def _ran_before(access: FieldAccess, field: str, change: Change) -> bool:
    """Tell whether an access is in a class initialiser that ran before the fork.

    The initialiser of a field's class has run long ago, unless running it is the change.
    """
    initializer = f"{field.rpartition('.')[0]}.<clinit>"
    return access.method == initializer and change.cause != Cause.CLASS_INIT


def _rank(access: FieldAccess, change: Change) -> int:
    """An image's objects were constructed when it was built, and so were most of its classes."""
    if access.method.endswith(".<clinit>"):
        return -1 if change.cause == Cause.CLASS_INIT else 1
    return int(access.method.endswith(".<init>") and not (change.static or access.is_read))
