"""Reads back what ``to_json`` wrote. The result has no catalog or census: those need the image."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

from pytest_imgdiag.capture.snapshot import Conditions, GoneProcess
from pytest_imgdiag.capture.target import TargetInfo
from pytest_imgdiag.errors import BadFileError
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
    zygotes = [_process(zygote, images) for zygote in document.get("zygotes", ())]
    return Report(
        _record(TargetInfo, document["target"]),
        images,
        [_process(process, images) for process in document["processes"]],
        document["captured_at"],
        [GoneProcess(gone["pid"], gone["name"], gone["reason"]) for gone in document["gone"]],
        _record(Conditions, document["conditions"]),
        document["warnings"],
        lambda: zygotes,
    )


def _image(image: Json) -> ImageInfo:
    components = [
        _record(
            ComponentInfo,
            part,
            name=name,
            sections=[SectionInfo(n, s["offset"], s["size"]) for n, s in part["sections"].items()],
        )
        for name, part in image["components"].items()
    ]
    return _record(ImageInfo, image, components=components, catalog=None)


def _process(process: Json, images: dict[str, ImageInfo]) -> ProcessReport:
    parts = process["components"]
    boot = {name: part for name, part in parts.items() if "against" not in part}
    report = _findings(process, _metrics(process["totals"]), boot, images)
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
            name: ComponentReport(_totals(part), part["sections"])
            for name, part in components.items()
        },
        objects=[
            _record(DirtyObject, dirty, class_name=dirty["class"], changes=_changes(dirty))
            for dirty in process["objects"]
        ],
        methods=[
            _record(DirtyMethod, method, declaring_class=method["class"], changes=_changes(method))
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
    return [_record(Suspect, suspect, class_name=suspect["class"]) for suspect in page["suspects"]]


def _totals(component: Json) -> Metrics:
    return _metrics({name: value for name, value in component.items() if name in TOTAL_METRICS})


def _metrics(values: Json) -> Metrics:
    for name, value in values.items():
        if not isinstance(value, int | float | None):
            raise TypeError(f"{name} is {value!r}, not a number")
    return dict(values)


def _record(kind: Callable[..., Record], values: Json, **given: Any) -> Record:
    # Keys that a later release adds are passed over.
    names = (field.name for field in fields(kind) if field.name not in given)  # type: ignore[arg-type]
    return kind(**{name: values[name] for name in names}, **given)
