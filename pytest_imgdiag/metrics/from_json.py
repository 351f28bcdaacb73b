"""Reads back what ``to_json`` wrote. The result has no catalog or census: those need the image."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pytest_imgdiag.capture.snapshot import Conditions, GoneProcess
from pytest_imgdiag.capture.target import TargetInfo
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.metrics.catalog import Catalog
from pytest_imgdiag.metrics.census import Census
from pytest_imgdiag.metrics.findings import (
    Change,
    DirtyMethod,
    DirtyObject,
    DirtyPage,
    Suspect,
    TableChange,
)
from pytest_imgdiag.metrics.names import TOTAL_METRICS, Cause, Metrics
from pytest_imgdiag.metrics.report import (
    ComponentInfo,
    ComponentReport,
    ImageInfo,
    ProcessReport,
    Report,
    SectionInfo,
)
from pytest_imgdiag.metrics.to_json import SCHEMA_VERSION, Json

Record = TypeVar("Record")

_MAX_NUMBER = 1 << 63


def report_from_json(document: object, name: str) -> Report:
    """``document`` is parsed JSON, and ``name`` says where it came from."""
    if not isinstance(document, dict) or "schema" not in document:
        raise BadFileError(f"{name} is not a report; write one with `imgdiag report --format json`")
    if document["schema"] != SCHEMA_VERSION:
        raise BadFileError(
            f"{name} has report schema {document['schema']!r}, and this release reads "
            f"{SCHEMA_VERSION}; upgrade pytest-imgdiag"
        )
    if "targets" in document:
        raise BadFileError(f"{name} joins the reports of several targets; give that of one")
    try:
        return _report(document)
    except KeyError as error:
        raise BadFileError(f"{name} is not a whole report: it lacks {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise BadFileError(f"{name} is not a valid report: {error}") from error


def _report(document: Json) -> Report:
    images = {key: _image(image) for key, image in document["images"].items()}
    processes = [_process(process, images) for process in document["processes"]]
    mapped = {process.image: images[process.image] for process in processes}
    zygotes = [_process(zygote, mapped) for zygote in document.get("zygotes", ())]
    return Report(
        _record(TargetInfo, document["target"]),
        images,
        processes,
        _checked(document["captured_at"], str, "captured_at"),
        [_record(GoneProcess, gone) for gone in document["gone"]],
        _record(Conditions, document["conditions"]),
        _checked(document["warnings"], list[str], "warnings"),
        lambda: zygotes,
    )


def _image(image: Json) -> ImageInfo:
    components = [
        _record(
            ComponentInfo,
            part,
            name=name,
            sections=[_record(SectionInfo, s, name=n) for n, s in part["sections"].items()],
        )
        for name, part in image["components"].items()
    ]
    if not components:
        raise ValueError("an image has no component")
    return _record(ImageInfo, image, components=components, catalog=None)


def _process(process: Json, images: dict[str, ImageInfo]) -> ProcessReport:
    parts = process["components"]
    boot = {name: part for name, part in parts.items() if "against" not in part}
    # Plugins add metrics of their own to the totals.
    totals = _totals(process["totals"]) | _metrics(process["totals"])
    report = _findings(process, totals, boot, images)
    for name in (name for name in parts if name not in boot):
        app = {**process, **parts[name], "warnings": []}
        report.app_images[name] = _findings(app, _totals(parts[name]), {name: parts[name]}, images)
    return report


def _findings(
    process: Json, totals: Metrics, components: Json, images: dict[str, ImageInfo]
) -> ProcessReport:
    if process["image"] not in images:
        raise KeyError(process["image"])
    load = process["causes"].get(Cause.LOAD.value)
    report = _record(
        ProcessReport,
        process,
        totals=totals,
        components={
            name: _record(ComponentReport, part, totals=_totals(part))
            for name, part in components.items()
        },
        objects=[
            _record(DirtyObject, dirty, class_name=_class(dirty), changes=_changes(dirty))
            for dirty in process["objects"]
        ],
        methods=[
            _record(DirtyMethod, method, declaring_class=_class(method), changes=_changes(method))
            for method in process["methods"]
        ],
        tables=[_record(TableChange, table) for table in process["tables"]],
        pages=[_record(DirtyPage, page, suspects=_suspects(page)) for page in process["pages"]],
        load=None if load is None else _metrics(load),
        app_images={},
        census=None,
    )
    # The counts of unchanged objects cannot be worked out again without the image.
    for name, metrics in report.classes.items():
        metrics.update(_metrics(process["classes"][name]))
    return report


def _changes(owner: Json) -> list[Change]:
    return [_record(Change, change) for change in owner["changes"]]


def _suspects(page: Json) -> list[Suspect]:
    return [_record(Suspect, suspect, class_name=_class(suspect)) for suspect in page["suspects"]]


def _class(owner: Json) -> str:
    name: str = _checked(owner["class"], str, "class")
    return name


def _totals(values: Json) -> Metrics:
    return _metrics({name: values[name] for name in TOTAL_METRICS})


def _metrics(values: Json) -> Metrics:
    for name, value in values.items():
        if value is not None and not abs(_checked(value, float, name)) < _MAX_NUMBER:
            raise ValueError(f"{name} is out of range")
    return dict(values)


def _record(kind: Callable[..., Record], values: Json, **given: Any) -> Record:
    # Keys that a later release adds are passed over.
    hints = {name: hint for name, hint in _hints(kind).items() if name not in given}
    return kind(**{name: _checked(values[name], hints[name], name) for name in hints}, **given)


@cache
def _hints(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind, localns={"Catalog": Catalog, "Census": Census})


def _checked(value: Any, hint: Any, name: str) -> Any:
    if not _fits(value, hint):
        raise ValueError(f"{name} cannot be {value!r:.40}")
    return value


def _fits(value: Any, hint: Any) -> bool:
    container, inner = get_origin(hint), get_args(hint)
    if container is None:
        if type(value) is int:
            return hint in (int, float) and abs(value) < _MAX_NUMBER
        return type(value) is hint and (hint is not float or math.isfinite(value))
    if container not in (list, dict):
        return any(_fits(value, alternative) for alternative in inner)
    items = value.values() if isinstance(value, dict) else value
    return type(value) is container and all(_fits(item, inner[-1]) for item in items)
