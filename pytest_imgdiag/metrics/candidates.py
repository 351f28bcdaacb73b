"""The code that may have changed a field, where no trace tells which did."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pytest_imgdiag.art.fields import ELEMENTS
from pytest_imgdiag.metrics.findings import Change, DirtyMethod, DirtyObject
from pytest_imgdiag.metrics.names import Cause
from pytest_imgdiag.metrics.process_report import ProcessReport, Write, writes_in
from pytest_imgdiag.text import and_more

if TYPE_CHECKING:
    from pytest_imgdiag.dex.field_stores import FieldStore

_CAUSES_IN_BYTECODE = (Cause.STATIC_WRITE, Cause.INSTANCE_WRITE, Cause.CLASS_INIT)
_STORES_SHOWN = 3


def stored_fields(process: ProcessReport) -> set[str]:
    """The changed fields that bytecode can have stored to, with those of the app images."""
    return {
        field
        for changes in (part.changes for part in (process, *process.app_images.values()))
        for field in changes.table.labels(_stored_field).values_in(changes.rows())
    }


def candidates_for(process: ProcessReport, write: Write) -> list[FieldStore]:
    """The likeliest first. The first call for a process reads its jars and APKs."""
    change, writer = write[1], process.writer_of(write)
    if not _may_be_stored(change) or (writer and writer.stack):
        return []
    if change.field not in process.candidates and process.find_stores:
        stores = process.find_stores(process, change.field)
        if stores is not None:
            process.candidates[change.field] = sorted(stores, key=lambda s: _rank(s, change))
    return process.candidates.get(change.field, [])


def find_every_candidate(process: ProcessReport) -> None:
    for write in writes_in(process.objects):
        candidates_for(process, write)


def describe_candidates(
    process: ProcessReport, writes: Iterable[Write], *, whole: bool = False
) -> list[str]:
    """``candidate: Tasks.regress (Tasks.java:81)``, for each line that stores to their fields."""
    by_field = sorted(writes, key=lambda write: write[1].field)
    stores = (store for write in by_field for store in candidates_for(process, write))
    lines = list(dict.fromkeys(f"candidate: {describe_store(store)}" for store in stores))
    shown = lines if whole else lines[:_STORES_SHOWN]
    if rest := len(lines) - len(shown):
        shown[-1] += f", {and_more(rest)[0]}"
    return shown


def describe_store(store: FieldStore) -> str:
    file = store.source_file or store.dex.rpartition("/")[2]
    return f"{store.method} ({file}{'' if store.line is None else f':{store.line}'})"


def _stored_field(owner: DirtyObject | DirtyMethod, change: Change) -> str | None:
    return change.field if isinstance(owner, DirtyObject) and _may_be_stored(change) else None


def _may_be_stored(change: Change) -> bool:
    # No Java name has a "<". Placeholders and ART's own parts of an object do.
    is_field = not change.field.endswith(ELEMENTS) and "<" not in change.field
    return is_field and change.cause in _CAUSES_IN_BYTECODE and not change.runtime_owned


def _rank(store: FieldStore, change: Change) -> int:
    """An image's objects were constructed when it was built, and so were most of its classes."""
    if store.method.endswith(".<clinit>"):
        return -1 if change.cause == Cause.CLASS_INIT else 1
    return int(store.method.endswith(".<init>") and not change.static)
