"""The JSON file of one run: sorted, with one line for each dirty object."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple, cast

from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import read_file
from pytest_imgdiag.history.runs import Run
from pytest_imgdiag.metrics.findings import Change, DirtyObject, TableChange, own_class
from pytest_imgdiag.metrics.names import CAUSE_METRICS, represented_class
from pytest_imgdiag.metrics.report import ProcessReport, writes_in
from pytest_imgdiag.metrics.stored_metrics import (
    NOT_STORED,
    stored_metrics,
    stored_reasons,
    stored_totals,
)
from pytest_imgdiag.stored import StoredReader

SCHEMA = 1
MAX_FILE_BYTES = 256 << 20
_read = StoredReader(range(2**63))


class _StoredObject(NamedTuple):
    size: int
    path: str | None
    # The differing bytes, by field and page.
    fields: dict[str, dict[str, int]]


def run_to_text(run: Run) -> str:
    data = {
        "schema": SCHEMA,
        "release": run.release,
        "device": run.device,
        "abi": run.abi,
        "page_size": run.page_size,
        "fingerprint": run.fingerprint,
        "recorded_at": run.recorded_at,
        "gone": run.gone,
        "figures": run.figures,
        "processes": [_process_to_json(p) for p in sorted(run.processes, key=lambda p: p.name)],
        "zygotes": [_process_to_json(p) for p in sorted(run.zygotes, key=lambda p: p.name)],
    }
    return _lines(data, depth=0) + "\n"


def read_run(path: Path) -> Run:
    content = read_file(path, limit=MAX_FILE_BYTES)
    try:
        data = json.loads(content)
        if data["schema"] != SCHEMA:
            raise BadFileError(f"{path} has schema {data['schema']!r}; upgrade pytest-imgdiag")
        return _run_from_json(data)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BadFileError(
            f"{path} is not a run of a history ({cause}); restore it or remove it"
        ) from error


def _run_from_json(data: Any) -> Run:
    return _read.record(
        Run,
        data,
        processes=[_process_from_json(process) for process in data["processes"]],
        zygotes=[_process_from_json(zygote) for zygote in data["zygotes"]],
        # Without this key, a run that lost a process would look whole.
        gone=_read.key(int, data, "gone"),
    )


def _process_to_json(process: ProcessReport) -> dict[str, Any]:
    elsewhere: Counter[str] = Counter()
    for _, change in writes_in(process.methods):
        elsewhere[str(change.page)] += len(change.differing_offsets)
    for table in process.tables:
        elsewhere[str(table.page)] += table.differing_bytes
    objects = sorted(process.objects, key=lambda dirty: (dirty.path or "", dirty.key))
    return {
        "name": process.name,
        "against": process.against,
        "age_seconds": round(process.age_seconds, 1),
        "totals": {
            metric: value if value is not None and math.isfinite(value) else None
            for metric, value in process.totals.items()
        },
        "unavailable": process.unavailable,
        "causes": process.causes,
        "objects": [_object_to_json(dirty) for dirty in objects],
        "other_bytes": elsewhere,
    }


def _object_to_json(dirty: DirtyObject) -> dict[str, Any]:
    fields: dict[str, Counter[str]] = {}
    for change in dirty.changes:
        pages = fields.setdefault(change.field, Counter())
        pages[str(change.page)] += len(change.differing_offsets)
    data = {"class": dirty.key, "path": dirty.path, "size": dirty.size, "fields": fields}
    owned = {change.field for change in dirty.changes if change.runtime_owned}
    return {**data, "runtime_owned": sorted(owned)} if owned else data


def _process_from_json(data: Any) -> ProcessReport:
    other_bytes = _read.key(dict[str, int], data, "other_bytes")
    process = ProcessReport(
        pid=0,
        name=_read.key(str, data, "name"),
        age_seconds=_read.key(float, data, "age_seconds"),
        image="",
        against=_read.key(str, data, "against"),
        zygote_pid=None,
        image_begin=0,
        totals=stored_totals(data["totals"]),
        unavailable=stored_reasons(data["unavailable"], data["totals"]),
        components={},
        objects=[_object_from_json(dirty) for dirty in data["objects"]],
        methods=[],
        tables=[TableChange("", "", int(p), n) for p, n in other_bytes.items()],
        pages=[],
    )
    process.causes = {}
    for cause, metrics in data["causes"].items():
        process.causes[cause] = stored_metrics(metrics, CAUSE_METRICS)
        for metric in CAUSE_METRICS:
            if metric not in metrics:
                process.unavailable.setdefault(metric, NOT_STORED)
    return process


def _object_from_json(data: Any) -> DirtyObject:
    key = _read.key(str, data, "class")
    stored = _read.record(_StoredObject, data)
    owned = _read.key(list[str], data, "runtime_owned") if "runtime_owned" in data else []
    changes = [
        # Only the number of differing bytes is kept, which a range holds without memory.
        Change(field, "", None, None, "", 0, cast("list[int]", range(count)), int(page))
        for field, pages in stored.fields.items()
        for page, count in pages.items()
    ]
    for change in changes:
        change.runtime_owned = change.field in owned
    return DirtyObject(
        class_name=own_class(key),
        address=0,
        image_offset=-1,
        component="",
        size=stored.size,
        path=stored.path,
        changes=changes,
        represents=represented_class(key),
        runtime_owned=all(change.runtime_owned for change in changes),
    )


def _lines(value: object, depth: int) -> str:
    """Indented JSON in which each object and each cause of a process stays on one line."""
    if depth == 4 or not value or not isinstance(value, dict | list):
        return json.dumps(value, sort_keys=True)
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {_lines(value[key], depth + 1)}" for key in sorted(value)]
    else:
        items = [_lines(item, depth + 1) for item in value]
    opening, closing = ("{", "}") if isinstance(value, dict) else ("[", "]")
    indent = "\n" + " " * depth
    return f"{opening}{indent} {f',{indent} '.join(items)}{indent}{closing}"
