"""The ranked tables and summaries that several formats share."""

from collections.abc import Container, Mapping
from functools import cache
from typing import NamedTuple

from pytest_imgdiag.metrics.device_wide import (
    caller_costs,
    costs,
    group_costs,
    holder_costs,
    summed_totals,
)
from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.metrics.holders import HolderCost
from pytest_imgdiag.metrics.names import PROCESS_METRICS, Metric, Metrics
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.reports import wording
from pytest_imgdiag.table import Cell, cell_text
from pytest_imgdiag.text import byte_size, counted, with_pid

# Each column's heading, by metric.
_SPREAD = {"sole_pages": "Sole pages", "touched_pages": "Pages", "dirty_objects": "Objects"}
_FIELDS = {**_SPREAD, "differing_bytes": "Bytes"}
_HOLDERS = {**_SPREAD, "dirty_methods": "Methods"}
_CAUSES = {**_HOLDERS, "differing_bytes": "Bytes"}
_COSTS = ("Memory", "Sole memory", "Processes", "Objects")
_TOTALS = {
    "dirty_pages": "Dirty pages",
    "false_dirty_pages": "False dirty",
    "private_dirty_pages": "Private dirty",
    "differing_pages": "Differing",
    "dirty_objects": "Objects",
    "dirty_methods": "Methods",
}


class Ranking(NamedTuple):
    """Each row is figures and then a name. Names come last, where a long one moves no column."""

    headers: list[str]
    rows: list[list[Cell]]

    @property
    def align(self) -> str:
        return ">" * (len(self.headers) - 1) + "<"


def of_process(process: ProcessReport) -> list[Ranking]:
    """Rank the holders, fields, classes and causes of one process."""
    holders: list[list[Cell]] = [
        [*map(cost.figures().get, _HOLDERS), _owned(holder.name, cost)]
        for holder, cost in sorted(holder_costs([process]).items(), key=lambda h: -h[1].sole_pages)
    ]
    return [
        Ranking([*_HOLDERS.values(), "Holder"], holders),
        _ranking("Field", process.fields, _FIELDS, wording.runtime_owned_fields(process)),
        _ranking("Class", process.classes, _FIELDS, wording.runtime_owned_classes(process)),
        _ranking("Cause", process.causes, _CAUSES),
    ]


def of_components(process: ProcessReport) -> Ranking:
    totals = {name: component.totals for name, component in process.components.items()}
    return _ranking("Component", totals, _TOTALS)


def of_spaces(process: ProcessReport) -> Ranking:
    rows: list[list[Cell]] = [[*figures[:2], name] for name, figures in process.spaces.items()]
    return Ranking(["Dirty pages", "Private dirty", "Space"], rows)


def of_device(report: Report) -> list[Ranking]:
    """Rank the processes, and what each holder, field and class costs over all of them."""
    processes: list[list[Cell]] = [
        [*map(process.totals.get, _TOTALS), with_pid(process.name, process.pid)]
        for process in wording.worst_processes(report)
    ]
    owned_fields = wording.runtime_owned_fields(*report.processes)
    owned_classes = wording.runtime_owned_classes(*report.processes)
    return [
        Ranking([*_TOTALS.values(), "Process"], processes),
        of_holders(report, holder_costs(report.processes), "Holder, over all processes"),
        _cost_ranking("Field, over all processes", costs(report, "fields"), owned_fields),
        _cost_ranking("Class, over all processes", costs(report, "classes"), owned_classes),
    ]


def of_holders(report: Report, costs: Mapping[Holder, HolderCost], title: str) -> Ranking:
    by_name = {holder.name: cost for holder, cost in costs.items()}
    return _holder_ranking(title, by_name, report.target.page_size)


def of_groups(report: Report) -> list[Ranking]:
    """The holders' packages and jars."""
    return [
        _holder_ranking(kind.title(), group_costs(report.processes, kind), report.target.page_size)
        for kind in ("package", "jar")
    ]


def of_callers(report: Report) -> Ranking:
    """The methods that wrote to a page first. It has no rows without Java stacks."""
    rows: list[list[Cell]] = [
        [byte_size(cost["dirty_bytes"] or 0), cost["dirty_pages"], cost["processes"], name]
        for name, cost in caller_costs(report).items()
    ]
    return Ranking(["Memory", "Pages", "Processes", "Caller, first to write a page"], rows)


def metrics_by_section(process: ProcessReport) -> dict[str, dict[str, Metrics]]:
    """Every figure of a process, by section and name."""
    return {
        "totals": {"": process.totals},
        "spaces": {
            name: {"dirty_pages": dirty, "private_dirty_pages": private}
            for name, (dirty, private, _) in process.spaces.items()
        },
        "components": {name: part.totals for name, part in process.components.items()},
        "app_images": {name: app.totals for name, app in process.app_images.items()},
        "classes": process.classes,
        "fields": process.fields,
        "causes": process.causes,
    }


def device_summary(report: Report) -> str:
    processes = counted(len(report.processes), "process", "processes")
    return f"{processes} together: {'; '.join(summary(summed_totals(report)))}"


def summary(totals: Metrics) -> list[str]:
    """The pages, their content, and what plugins add. A null metric is never shown as 0."""
    pages = [
        _amount(totals["dirty_pages"], "dirty page", totals["dirty_bytes"]),
        _amount(totals["false_dirty_pages"], "false-dirty page"),
        _amount(totals["private_dirty_pages"], "private dirty page", totals["private_dirty_bytes"]),
    ]
    pages += [
        _amount(totals[metric], noun)
        for metric, noun in (
            ("swapped_pages", "swapped page"),
            ("uncertain_pages", "uncertain page"),
        )
        if totals.get(metric)
    ]
    content = [
        _amount(totals["dirty_objects"], "dirty object", totals["dirty_object_bytes"]),
        _amount(totals["dirty_methods"], "dirty method"),
        f"{_amount(totals['differing_bytes'], 'differing byte')}"
        f" on {_amount(totals['differing_pages'], 'page')}",
    ]
    added = [f"{name} {cell_text(n)}" for name, n in totals.items() if name not in PROCESS_METRICS]
    return [", ".join(phrases) for phrases in (pages, content, added) if phrases]


def _amount(count: Metric, noun: str, size: Metric = None) -> str:
    if count is None:
        return f"{noun}s not measured"
    return counted(int(count), noun) + (f" ({byte_size(size)})" if size else "")


def _marked(name: str, runtime_owned: Container[str]) -> str:
    return f"{name} ({wording.RUNTIME_OWNED})" if name in runtime_owned else name


def _owned(name: str, cost: HolderCost) -> str:
    return _marked(name, [name] if cost.runtime_owned else [])


def _holder_ranking(title: str, costs: Mapping[str, HolderCost], page_size: int) -> Ranking:
    """What ART rewrites by itself is nobody's to fix, and comes last."""
    size_of = cache(lambda pages: byte_size(pages * page_size))
    rows: list[list[Cell]] = [
        [
            size_of(cost.touched_pages),
            size_of(cost.sole_pages),
            cost.processes,
            cost.dirty_objects,
            _owned(name, cost),
        ]
        for name, cost in sorted(costs.items(), key=lambda item: item[1].runtime_owned)
    ]
    return Ranking([*_COSTS, title], rows)


def _ranking(
    title: str,
    items: Mapping[str, Metrics],
    columns: Mapping[str, str],
    runtime_owned: Container[str] = (),
) -> Ranking:
    rows: list[list[Cell]] = [
        [*map(metrics.get, columns), _marked(name, runtime_owned)]
        for name, metrics in items.items()
    ]
    return Ranking([*columns.values(), title], rows)


def _cost_ranking(
    title: str, costs: Mapping[str, Metrics], runtime_owned: Container[str]
) -> Ranking:
    rows: list[list[Cell]] = [
        [
            byte_size(cost["touched_bytes"] or 0),
            byte_size(cost["sole_bytes"] or 0),
            cost["processes"],
            cost["dirty_objects"],
            _marked(name, runtime_owned),
        ]
        for name, cost in costs.items()
    ]
    return Ranking([*_COSTS, title], rows)
