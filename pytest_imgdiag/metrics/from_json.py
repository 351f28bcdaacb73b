"""Reads back what ``to_json`` wrote. The result has no catalog or census: those need the image."""

from dataclasses import replace

from pytest_imgdiag.dex.field_accesses import FieldAccess
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.metrics.findings import (
    NO_HOLDER,
    DirtyMethod,
    DirtyObject,
    DirtyPage,
    Holder,
    Suspect,
    TableChange,
    Writer,
)
from pytest_imgdiag.metrics.names import CAUSE_METRICS, PROCESS_METRICS, TOTAL_METRICS, Cause
from pytest_imgdiag.metrics.process_report import (
    ComponentReport,
    ListedFindings,
    ProcessReport,
    SpaceFigures,
    TraceInfo,
)
from pytest_imgdiag.metrics.report import ComponentInfo, ImageInfo, Report, SectionInfo
from pytest_imgdiag.metrics.runtime import join_spaces, joined_totals
from pytest_imgdiag.metrics.stored_metrics import stored_metrics, stored_reasons, stored_totals
from pytest_imgdiag.metrics.to_json import SCHEMA_VERSION
from pytest_imgdiag.snapshot.model import stored_gone
from pytest_imgdiag.snapshot.spaces import ZYGOTE_HEAP, ZYGOTE_SPACES
from pytest_imgdiag.stored import Json, StoredReader

# A Java double that a process wrote can have any size.
_read = StoredReader(range(1 - 2**63, 2**63), any_float=True)


def report_from_json(document: object, name: str) -> Report:
    """Return the report that parsed JSON holds. ``name`` says where it came from."""
    if not isinstance(document, dict) or "schema" not in document:
        raise BadFileError(f"{name} is not a report; write one with `imgdiag report --format json`")
    if document["schema"] != SCHEMA_VERSION:
        raise BadFileError(
            f"{name} has report schema {document['schema']!r}, and this release reads "
            f"{SCHEMA_VERSION}; upgrade pytest-imgdiag"
        )
    if "targets" in document:
        raise BadFileError(f"{name} holds the reports of several targets; give the report of one")
    try:
        return _report(document)
    except KeyError as error:
        raise BadFileError(f"{name} is not a whole report: it lacks {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise BadFileError(f"{name} is not a valid report: {error}") from error


def _report(document: Json) -> Report:
    images = {key: _image(image) for key, image in document["images"].items()}
    extended = {key: _image(each) for key, each in document.get("zygote_images", {}).items()}
    processes = [_process(process, images | extended) for process in document["processes"]]
    mapped = {process.image: images[process.image] for process in processes}
    zygotes = [_process(zygote, mapped) for zygote in document.get("zygotes", ())]
    return _read.record(
        Report,
        document,
        images=images,
        processes=processes,
        gone=list(stored_gone(_read, document)),
        measure_zygotes=lambda: zygotes,
        source=None,
        zygote_images=extended,
        zygote_pages={
            int(pid): pages
            for pid, pages in _read.value(
                dict[str, int | None], document.get("zygote_pages", {}), "zygote_pages"
            ).items()
        },
    )


def _image(image: Json) -> ImageInfo:
    components = [
        _read.record(
            ComponentInfo,
            part,
            name=name,
            sections=[_read.record(SectionInfo, s, name=n) for n, s in part["sections"].items()],
        )
        for name, part in image["components"].items()
    ]
    if not components:
        raise ValueError("an image has no component")
    return _read.record(ImageInfo, image, components=components, catalog=None)


def _process(process: Json, images: dict[str, ImageInfo]) -> ProcessReport:
    parts = process["components"]
    boot = {name: part for name, part in parts.items() if "against" not in part}
    report = _findings(process, process["totals"], boot, images)
    for name, part in parts.items():
        if name not in boot:
            app = {**process, **part, "warnings": [], "trace": None}
            report.app_images[name] = _findings(app, _totals_in(part), {name: part}, images)
    spaces = process.get("spaces", {})
    report.spaces = _read.value(dict[str, SpaceFigures], spaces, "spaces")
    if "image" in spaces.get(ZYGOTE_HEAP, ()):
        join_spaces({report: _zygote_spaces(report, spaces, images)})
    return report


def _zygote_spaces(
    boot: ProcessReport, spaces: Json, images: dict[str, ImageInfo]
) -> ProcessReport:
    parts = {name: spaces[name] for name in ZYGOTE_SPACES}
    if (image := parts[ZYGOTE_HEAP]["image"]) not in images:
        raise KeyError(image)
    lists = {
        key: [item for part in parts.values() for item in part[key]]
        for key in ("objects", "methods", "tables", "pages")
    }
    findings = _listed(lists, {name: part | part["totals"] for name, part in parts.items()})
    totals = joined_totals(*(part.totals for part in findings.components.values()))
    return replace(boot, image=image, totals=totals, findings=findings)


def _listed(process: Json, components: Json) -> ListedFindings:
    return ListedFindings(
        components={name: _component(part) for name, part in components.items()},
        objects=[
            _read.record(DirtyObject, dirty, class_name=_class(dirty), holder=_holder(dirty))
            for dirty in process["objects"]
        ],
        methods=[
            _read.record(
                DirtyMethod, method, declaring_class=_class(method), holder=_holder(method)
            )
            for method in process["methods"]
        ],
        tables=_read.key(list[TableChange], process, "tables"),
        pages=[
            _read.record(DirtyPage, page, suspects=_suspects(page), writer=_writer(page))
            for page in process["pages"]
        ],
    )


def _findings(
    process: Json, totals: Json, components: Json, images: dict[str, ImageInfo]
) -> ProcessReport:
    if process["image"] not in images:
        raise KeyError(process["image"])
    load, trace = process["causes"].get(Cause.LOAD.value), process.get("trace")
    # An app image has only the totals of a component.
    expected = PROCESS_METRICS if totals is process["totals"] else TOTAL_METRICS
    report = _read.record(
        ProcessReport,
        process,
        totals=stored_totals(totals, expected),
        unavailable=stored_reasons(process["unavailable"], totals, expected),
        findings=_listed(process, components),
        spaces={},
        runtime=None,
        load=None if load is None else stored_metrics(load, CAUSE_METRICS),
        app_images={},
        census=None,
        candidates=_read.value(
            dict[str, list[FieldAccess]], process.get("candidates", {}), "candidates"
        ),
        find_accesses=None,
        unlisted_pages={},
        retained_bytes={},
        trace=None if trace is None else _read.record(TraceInfo, trace),
    )
    # The counts of unchanged objects cannot be worked out again without the image.
    for name, metrics in report.classes.items():
        metrics.update(stored_metrics(process["classes"][name]))
    return report


def _component(part: Json) -> ComponentReport:
    sections = {name: stored_metrics(row, TOTAL_METRICS) for name, row in part["sections"].items()}
    totals = stored_totals(_totals_in(part), TOTAL_METRICS)
    return _read.record(ComponentReport, part, totals=totals, sections=sections)


def _suspects(page: Json) -> list[Suspect]:
    return [
        _read.record(Suspect, suspect, class_name=_class(suspect)) for suspect in page["suspects"]
    ]


def _writer(page: Json) -> Writer | None:
    if (writer := page.get("writer")) is None:
        return None
    class_name = _read.key(str | None, writer, "class")
    return _read.record(Writer, writer, class_name=class_name, holder=_holder(writer))


def _holder(held: Json) -> Holder:
    if (holder := held.get("holder")) is None:
        return NO_HOLDER
    return _read.record(Holder, holder, class_name=_read.key(str | None, holder, "class"))


def _class(owner: Json) -> str:
    name: str = _read.key(str, owner, "class")
    return name


def _totals_in(component: Json) -> Json:
    """A component's totals stand among its other keys."""
    return {name: component[name] for name in TOTAL_METRICS if name in component}
