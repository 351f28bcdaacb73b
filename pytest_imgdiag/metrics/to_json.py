"""A process's report as the JSON that ``schemas/report.schema.json`` describes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import asdict, fields
from operator import attrgetter
from typing import Any

from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.candidates import find_every_candidate
from pytest_imgdiag.metrics.census import Census
from pytest_imgdiag.metrics.change_table import IN_METHOD, IN_OBJECT, KINDS, ProcessChanges
from pytest_imgdiag.metrics.device_wide import holder_costs, holder_json
from pytest_imgdiag.metrics.findings import (
    NO_HOLDER,
    Change,
    DirtyMethod,
    DirtyObject,
    DirtyPage,
    Holder,
    Suspect,
    Writer,
    own_class,
)
from pytest_imgdiag.metrics.holders import HolderCost, costs_by
from pytest_imgdiag.metrics.json_text import Encoded, encode, encoded_list, encoded_object
from pytest_imgdiag.metrics.names import CAUSE_METRICS, FIELD_METRICS
from pytest_imgdiag.metrics.process_report import (
    OF_DIRTY_CLASSES,
    Findings,
    ProcessReport,
    ranked,
    writes_in,
)
from pytest_imgdiag.metrics.runtime import JoinedFindings
from pytest_imgdiag.snapshot.spaces import ZYGOTE_HEAP, ZYGOTE_SPACES
from pytest_imgdiag.stored import Json

SCHEMA_VERSION = 1
_SPACE_SUMS = {
    "classes": (*FIELD_METRICS, "dirty_object_bytes"),
    "fields": FIELD_METRICS,
    "causes": CAUSE_METRICS,
}
_PAGE_FIGURES = attrgetter(*(f.name for f in fields(DirtyPage) if f.name != "suspects"))


class SharedText:
    """Siblings mostly write the same things, so each distinct one is encoded once."""

    def __init__(self) -> None:
        # The text, and the offsets that count in ``byte_offsets``.
        self._owners: dict[Hashable, tuple[str, list[int]]] = {}
        self._texts: dict[Hashable, str] = {}
        self._parts: dict[Hashable, Encoded] = {}

    def part(self, process: ProcessReport, name: str) -> Encoded:
        """One of ``_PARTS``."""
        # A trace gives each process's pages their own writers.
        key = (name, process.census, process if process.trace else process.findings.figures_key)
        if key not in self._parts:
            self._parts[key] = Encoded(["".join(self._encode_part(process, name))])
        return self._parts[key]

    def _encode_part(self, process: ProcessReport, name: str) -> Encoded:
        if name == "pages":
            return self.pages(process.pages)
        encode_part = self._components if name == "components" else self.rows
        return encode_part(_PARTS[name](process))

    def pages(self, pages: Iterable[DirtyPage]) -> Encoded:
        return encoded_list(map(self._page, pages))

    def owners(self, changes: ProcessChanges, kind: int) -> tuple[Encoded, list[int]]:
        texts, offsets = [], []
        for identity, row in changes.table.identities(changes.number, kind):
            if (known := self._owners.get(identity)) is None:
                owner, _ = changes.table.write(row)
                known = self._owners[identity] = encode(_owner(owner)), _counted_offsets([owner])
            texts.append(known[0])
            offsets += known[1]
        return encoded_list([text] for text in texts), offsets

    def rows(self, rows: Mapping[str, Json]) -> Encoded:
        """Figures by name, such as those of classes."""
        texts = []
        for name, row in rows.items():
            identity = (name, *row, *row.values())
            if (text := self._texts.get(identity)) is None:
                text = self._texts[identity] = f"{encode(name)}: {encode(row)}"
            texts.append(text)
        return Encoded(["{", ", ".join(texts), "}"])

    def _components(self, components: Json) -> Encoded:
        return encoded_object(
            {
                name: encoded_object({**part, "sections": self.rows(part["sections"])})
                for name, part in components.items()
            }
        )

    def _page(self, page: DirtyPage) -> list[str]:
        if page.writer:
            return [encode(_page(page))]
        # Siblings share the suspects, and the report keeps those alive.
        identity = (*_PAGE_FIGURES(page), *map(id, page.suspects))
        if identity not in self._texts:
            self._texts[identity] = encode(_page(page))
        return [self._texts[identity]]


def process_json(process: ProcessReport, detail: bool, shared: SharedText | None = None) -> Json:
    """Return a process as JSON. With ``shared``, some of the values may be ``Encoded`` already."""
    components = _part(process, "components", None if process.app_images else shared)
    for name, app in process.app_images.items():
        (own,) = app.components.values()
        components[name] = {**own.totals, "sections": own.sections, **_findings(app, detail)}
    return {
        "pid": process.pid,
        "name": process.name,
        "age_seconds": process.age_seconds,
        "oom_score_adj": process.oom_score_adj,
        "zygote_pid": process.zygote_pid,
        "warnings": process.warnings,
        "trace": process.trace and process.trace._asdict(),
        "totals": process.totals,
        "spaces": _spaces(process, shared),
        "components": components,
        **_findings(process, detail, shared),
    }


def _findings(process: ProcessReport, detail: bool, shared: SharedText | None = None) -> Json:
    if detail:
        find_every_candidate(process)
    (objects, class_offsets), (methods, method_offsets) = (
        _owners(process.findings, kind, shared) for kind in (IN_OBJECT, IN_METHOD)
    )
    findings: Json = {
        "image": process.image,
        "image_begin": process.image_begin,
        "against": process.against,
        "unavailable": process.unavailable,
        "holders": _part(process, "holders", shared),
        "classes": _part(process, "classes", shared),
        "fields": _part(process, "fields", shared),
        "causes": _part(process, "causes", shared),
        "candidates": {
            field: [store._asdict() for store in stores]
            for field, stores in process.candidates.items()
        },
        "objects": objects,
        "methods": methods,
        "tables": list(map(asdict, process.tables)),
        "pages": _part(process, "pages", shared),
        "byte_offsets": {
            "classes": _byte_offsets(class_offsets),
            "methods": _byte_offsets(method_offsets),
        },
    }
    if detail and process.census is not None:
        findings |= _detail(process, process.census)
    return findings


def _detail(process: ProcessReport, census: Census) -> Json:
    keys = grouped((own_class(key), key) for key in census.population.counts)
    unchanged = dict.fromkeys(OF_DIRTY_CLASSES, 0)
    others = {
        name: {**unchanged, **census.of_keys(keys[name])}
        for name in sorted(keys.keys() - process.classes.keys())
    }
    return {
        "classes": {**process.classes, **others},
        "false_dirty_method_names": census.false_dirty_method_names(),
    }


def _spaces(process: ProcessReport, shared: SharedText | None) -> object:
    spaces: Json = {name: figures._asdict() for name, figures in process.spaces.items()}
    if not (process.runtime and isinstance(process.runtime.findings, JoinedFindings)):
        return spaces
    for name in ZYGOTE_SPACES:
        space = spaces[name] | {"image": process.runtime.image}
        space |= _space(process.runtime.findings.zygote_spaces, name, shared)
        spaces[name] = encoded_object(space) if shared else space
    return encoded_object(spaces) if shared else spaces


def _space(findings: Findings, name: str, shared: SharedText | None) -> Json:
    """Objects lie in the zygote's heap, and all else in LinearAlloc."""
    changes, part = findings.changes, findings.components[name]
    table, is_heap = changes.table, name == ZYGOTE_HEAP
    kinds = KINDS[:IN_METHOD] if is_heap else KINDS[IN_METHOD:]
    holders = costs_by([changes], lambda _: table.of_kinds(table.holders, kinds))
    rows = {
        "sections": part.sections,
        "holders": {
            each.name: cost.figures() | holder_json(each) for each, cost in holders.items()
        },
        **{
            key: ranked(changes.sums_by(table.of_kinds(getattr(table, key), kinds), metrics))
            for key, metrics in _SPACE_SUMS.items()
        },
    }
    pages = [page for page in findings.pages if page.component == name]
    owners, _ = _owners(findings, kinds[0], shared)
    return {
        "totals": part.totals,
        **{key: shared.rows(each) if shared else each for key, each in rows.items()},
        "objects": owners if is_heap else [],
        "methods": [] if is_heap else owners,
        "tables": [] if is_heap else list(map(asdict, findings.tables)),
        "pages": shared.pages(pages) if shared else list(map(_page, pages)),
    }


def _owners(findings: Findings, kind: int, shared: SharedText | None) -> tuple[object, list[int]]:
    if shared:
        return shared.owners(findings.changes, kind)
    owners = findings.objects if kind == IN_OBJECT else findings.methods
    return list(map(_owner, owners)), _counted_offsets(owners)


def _holders(process: ProcessReport) -> Json:
    return _holders_json(holder_costs([process]))


def _holders_json(costs: Mapping[Holder, HolderCost]) -> Json:
    return {holder.name: cost.figures() | holder_json(holder) for holder, cost in costs.items()}


def _components(process: ProcessReport) -> Json:
    parts = process.components.items()
    return {name: {**part.totals, "sections": part.sections} for name, part in parts}


# The parts of a process's JSON that hold no written value, and so are alike in many siblings.
_PARTS: dict[str, Callable[[ProcessReport], Any]] = {
    "components": _components,
    "holders": _holders,
    "classes": lambda process: process.classes,
    "fields": lambda process: process.fields,
    "causes": lambda process: process.causes,
    "pages": lambda process: list(map(_page, process.pages)),
}


def _part(process: ProcessReport, name: str, shared: SharedText | None) -> Any:
    return shared.part(process, name) if shared else _PARTS[name](process)


def _owner(owner: DirtyObject | DirtyMethod) -> Json:
    return _method(owner) if isinstance(owner, DirtyMethod) else _object(owner)


def _counted_offsets(owners: Iterable[DirtyObject | DirtyMethod]) -> list[int]:
    """The differing offsets in methods and Class objects."""
    counted = (o for o in owners if isinstance(o, DirtyMethod) or o.represents is not None)
    return [at for _, change in writes_in(counted) for at in change.differing_offsets]


def _byte_offsets(offsets: list[int]) -> dict[str, int]:
    ranked = sorted(Counter(offsets).items(), key=lambda item: (-item[1], item[0]))
    return {str(offset): count for offset, count in ranked}


def _holder(holder: Holder) -> Json | None:
    if holder == NO_HOLDER:
        return None
    return {"name": holder.name, "class": holder.class_name, "jar": holder.jar}


def _object(dirty: DirtyObject) -> Json:
    return {
        "class": dirty.class_name,
        "represents": dirty.represents,
        "status": dirty.status,
        "path": dirty.path,
        "holder": _holder(dirty.holder),
        "address": dirty.address,
        "image_offset": dirty.image_offset,
        "component": dirty.component,
        "size": dirty.size,
        "runtime_owned": dirty.runtime_owned,
        "changes": list(map(_change, dirty.changes)),
    }


def _method(method: DirtyMethod) -> Json:
    return {
        "name": method.name,
        "class": method.declaring_class,
        "holder": _holder(method.holder),
        "address": method.address,
        "component": method.component,
        "size": method.size,
        "changes": list(map(_change, method.changes)),
    }


def _change(change: Change) -> Json:
    return {
        "field": change.field,
        "index": change.index,
        "static": change.static,
        "type": change.type,
        "before": change.before,
        "after": change.after,
        "before_note": change.before_note,
        "after_note": change.after_note,
        "cause": change.cause,
        "runtime_owned": change.runtime_owned,
        "zygote_moved": change.zygote_moved,
        "offset": change.offset,
        "differing_offsets": change.differing_offsets,
        "page": change.page,
    }


def _page(page: DirtyPage) -> Json:
    return {
        "page": page.page,
        "address": page.address,
        "component": page.component,
        "section": page.section,
        "state": page.state,
        "differing_bytes": page.differing_bytes,
        "private": page.private,
        "swapped": page.swapped,
        "suspects": list(map(_suspect, page.suspects)),
        "writer": page.writer and _writer(page.writer),
    }


def _writer(writer: Writer) -> Json:
    return {
        "by": writer.by,
        "effect": writer.effect,
        "address": writer.address,
        "class": writer.class_name,
        "represents": writer.represents,
        "path": writer.path,
        "holder": _holder(writer.holder),
        "image_offset": writer.image_offset,
        "method": writer.method,
        "field": writer.field,
        "index": writer.index,
        "thread": writer.thread,
        "seconds_since_fork": writer.seconds_since_fork,
        "stack": [frame._asdict() for frame in writer.stack],
    }


def _suspect(suspect: Suspect) -> Json:
    return {
        "class": suspect.class_name,
        "represents": suspect.represents,
        "path": suspect.path,
        "address": suspect.address,
        "image_offset": suspect.image_offset,
        "size": suspect.size,
        "reason": suspect.reason,
    }
