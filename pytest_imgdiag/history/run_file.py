"""The JSON file of one run: sorted, with one line for each dirty object."""

import json
import math
import sys
from collections import Counter
from collections.abc import Sequence, Sized
from dataclasses import asdict
from functools import cache
from itertools import chain
from operator import itemgetter, methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from pytest_imgdiag.columns import Ints
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.files import read_file
from pytest_imgdiag.history.object_columns import ObjectColumns
from pytest_imgdiag.history.runs import RecordedPage, RecordedProcess, Run
from pytest_imgdiag.metrics.findings import RecordedObject
from pytest_imgdiag.metrics.names import CAUSE_METRICS
from pytest_imgdiag.metrics.stored_metrics import (
    NOT_STORED,
    stored_metrics,
    stored_reasons,
    stored_totals,
)
from pytest_imgdiag.stored import StoredReader, refusal

SCHEMA = 1
MAX_FILE_BYTES = 256 << 20
# The run, its processes, a process and its objects or causes are each a level deeper.
_ONE_LINE_DEPTH = 4
# What a process has a second time, over all three of the runtime's spaces.
_OF_RUNTIME = ("totals", "unavailable", "causes", "other_bytes", "false_dirty_pages")

_read = StoredReader(range(2**63))
_flat = chain.from_iterable
_page_number = cache(int)


def run_to_text(run: Run) -> str:
    data = {
        "schema": SCHEMA,
        "release": run.release,
        "device": run.device,
        "abi": run.abi,
        "page_size": run.page_size,
        "fingerprint": run.fingerprint,
        "image": run.image,
        "former_paths": run.former_paths,
        "classes": run.classes,
        "recorded_at": run.recorded_at,
        "gone": run.gone,
        "failed": run.failed,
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
        catalog=None,
    )


def _process_to_json(process: RecordedProcess) -> dict[str, Any]:
    data = _figures_to_json(process)
    data["spaces"] = {name: figures._asdict() for name, figures in process.spaces.items()}
    if process.zygote_spaces:
        runtime = _figures_to_json(process.zygote_spaces)
        data["zygote_heap_objects"] = runtime["objects"]
        data["runtime"] = {key: runtime[key] for key in _OF_RUNTIME}
    return data


def _figures_to_json(process: RecordedProcess) -> dict[str, Any]:
    objects = sorted(process.objects, key=lambda dirty: (dirty.path or "", dirty.key))
    pages = process.false_dirty_pages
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
        "other_bytes": {str(page): count for page, count in process.other_bytes.items()},
        "false_dirty_pages": None if pages is None else list(map(asdict, pages)),
    }


def _object_to_json(dirty: RecordedObject) -> dict[str, Any]:
    fields: dict[str, Counter[str]] = {}
    for change in dirty.changes:
        pages = fields.setdefault(change.field, Counter())
        pages[str(change.page)] += change.differing_bytes
    data = {"class": dirty.key, "path": dirty.path, "size": dirty.size, "fields": fields}
    owned = {change.field for change in dirty.changes if change.runtime_owned}
    return {**data, "runtime_owned": sorted(owned)} if owned else data


def _process_from_json(data: Any) -> RecordedProcess:
    other_bytes = _read.key(dict[str, int], data, "other_bytes")
    process = _read.record(
        RecordedProcess,
        data,
        totals=stored_totals(data["totals"]),
        unavailable=stored_reasons(data["unavailable"], data["totals"]),
        objects=_objects_from_json(data["objects"]),
        causes={name: stored_metrics(row, CAUSE_METRICS) for name, row in data["causes"].items()},
        other_bytes=Counter(
            dict(zip(map(_page_number, other_bytes), other_bytes.values(), strict=True))
        ),
        false_dirty_pages=None,
        zygote_spaces=None,
    )
    if "runtime" in data:
        common = {key: value for key, value in data.items() if key != "runtime"}
        own = {key: data["runtime"][key] for key in _OF_RUNTIME}
        own["objects"] = data["zygote_heap_objects"]
        process.zygote_spaces = _process_from_json(common | own)
    if data.get("false_dirty_pages") is not None:
        process.false_dirty_pages = _read.key(list[RecordedPage], data, "false_dirty_pages")
    for metric in CAUSE_METRICS:
        if any(metric not in row for row in data["causes"].values()):
            process.unavailable.setdefault(metric, NOT_STORED)
    return process


def _objects_from_json(objects: Any) -> ObjectColumns:
    """Reading a history is mostly this, so it uses ``map``, which is quicker than a loop."""

    def column(name: str) -> list[Any]:
        return list(map(itemgetter(name), objects))

    by_field = _require(dict, column("fields"), "fields")
    by_page = _require(dict, list(_flat(map(dict.values, by_field))), "fields")
    owned = list(map(methodcaller("get", "runtime_owned", []), objects))
    _require(str, list(_flat(_require(list, owned, "runtime_owned"))), "runtime_owned")
    # A field is one change for each page that it lies on.
    fields = list(map(sys.intern, _flat(by_field)))
    rows = np.arange(len(by_field)).repeat(_lengths(by_field))
    is_owned = np.zeros(len(fields), bool)
    indexes = np.flatnonzero(_lengths(owned)[rows])
    pairs = zip(indexes.tolist(), rows[indexes].tolist(), strict=True)
    is_owned[indexes] = [fields[index] in owned[row] for index, row in pairs]
    page_counts = _lengths(by_page)
    paths = _read.value(list[str | None], column("path"), "path")
    return ObjectColumns(
        list(map(sys.intern, _read.value(list[str], column("class"), "class"))),
        _read.value(list[int], column("size"), "size"),
        [path and sys.intern(path) for path in paths],
        rows.repeat(page_counts),
        np.fromiter(fields, object, len(fields)).repeat(page_counts).tolist(),
        list(map(_page_number, _flat(by_page))),
        _read.value(list[int], list(_flat(map(dict.values, by_page))), "fields"),
        is_owned.repeat(page_counts),
    )


def _require(kind: type, values: list[Any], name: str) -> list[Any]:
    if set(map(type, values)) - {kind}:
        raise refusal(name, next(value for value in values if type(value) is not kind))
    return values


def _lengths(values: Sequence[Sized]) -> Ints:
    return np.fromiter(map(len, values), np.int64, len(values))


def _lines(value: object, depth: int) -> str:
    """Indented JSON in which each object and each cause of a process stays on one line."""
    if depth == _ONE_LINE_DEPTH or not value or not isinstance(value, dict | list):
        return json.dumps(value, sort_keys=True)
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {_lines(value[key], depth + 1)}" for key in sorted(value)]
    else:
        items = [_lines(item, depth + 1) for item in value]
    opening, closing = ("{", "}") if isinstance(value, dict) else ("[", "]")
    indent = "\n" + " " * depth
    body = ",".join(f"{indent} {item}" for item in items)
    return f"{opening}{body}{indent}{closing}"
