"""The JSON file of one run: sorted, with one line for each dirty object."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any, TypeVar, cast

from pytest_imgdiag.budgets.limits import Number
from pytest_imgdiag.budgets.runs import Run
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import read_file
from pytest_imgdiag.metrics.findings import Change, DirtyObject, TableChange, own_class
from pytest_imgdiag.metrics.names import CAUSE_METRICS, Metrics, represented_class
from pytest_imgdiag.metrics.report import ProcessReport, writes_in

SCHEMA = 1
MAX_FILE_BYTES = 256 << 20
_MAX_NUMBER = 1 << 63
_T = TypeVar("_T")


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
    return Run(
        release=_typed(data["release"], str),
        device=_typed(data["device"], str),
        abi=_typed(data["abi"], str),
        page_size=data["page_size"] and _count(data["page_size"]),
        fingerprint=data["fingerprint"] and _typed(data["fingerprint"], str),
        recorded_at=_typed(data["recorded_at"], str),
        processes=[_process_from_json(process) for process in data["processes"]],
        zygotes=[_process_from_json(zygote) for zygote in data["zygotes"]],
        gone=_count(data["gone"]),
        figures={rule: _number(value) for rule, value in data["figures"].items()},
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
    process = ProcessReport(
        pid=0,
        name=_typed(data["name"], str),
        age_seconds=_number(data["age_seconds"]),
        image="",
        against=_typed(data["against"], str),
        zygote_pid=None,
        image_begin=0,
        totals=_metrics(data["totals"]),
        unavailable={metric: _typed(why, str) for metric, why in data["unavailable"].items()},
        components={},
        objects=[_object_from_json(dirty) for dirty in data["objects"]],
        methods=[],
        tables=[TableChange("", "", int(p), _count(n)) for p, n in data["other_bytes"].items()],
        pages=[],
    )
    process.causes = {
        cause: dict.fromkeys(CAUSE_METRICS) | _metrics(metrics)
        for cause, metrics in data["causes"].items()
    }
    return process


def _object_from_json(data: Any) -> DirtyObject:
    key, owned = _typed(data["class"], str), _typed(data.get("runtime_owned", []), list)
    changes = [
        # Only the number of differing bytes is kept, which a range holds without memory.
        Change(field, "", None, None, "", 0, cast("list[int]", range(_count(count))), int(page))
        for field, pages in data["fields"].items()
        for page, count in pages.items()
    ]
    for change in changes:
        change.runtime_owned = change.field in owned
    return DirtyObject(
        class_name=own_class(key),
        address=0,
        image_offset=-1,
        component="",
        size=_count(data["size"]),
        path=None if data["path"] is None else _typed(data["path"], str),
        changes=changes,
        represents=represented_class(key),
        runtime_owned=all(change.runtime_owned for change in changes),
    )


def _metrics(data: Any) -> Metrics:
    return {metric: None if value is None else _number(value) for metric, value in data.items()}


def _number(value: object) -> Number:
    if not isinstance(value, int | float) or not abs(value) < _MAX_NUMBER:
        raise ValueError(f"{value!r:.40} is not a number in range")
    return value


def _count(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < _MAX_NUMBER:
        raise ValueError(f"{value!r:.40} is not a count")
    return value


def _typed(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r:.40} is not a {kind.__name__}")
    return value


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
