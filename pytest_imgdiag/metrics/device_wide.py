"""What each holder, class and field costs over all the processes of a target."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import Literal, Protocol

from pytest_imgdiag.metrics.change_table import summed
from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.metrics.holders import HolderCost, costs_by
from pytest_imgdiag.metrics.names import (
    INFORMATIONAL_METRICS,
    PAGE_METRICS,
    RUNTIME_DIRTY_PAGES,
    RUNTIME_METRICS,
    Cause,
    Metric,
    Metrics,
)
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.stacks import caller_of
from pytest_imgdiag.snapshot.model import TargetInfo
from pytest_imgdiag.stored import Json

# ``private_pages`` and the like would count a shared frame once for each process that maps it.
_SUMMED = (
    *(name for name in PAGE_METRICS if name not in INFORMATIONAL_METRICS),
    *("dirty_objects", "dirty_object_bytes", "dirty_methods"),
    *RUNTIME_METRICS,
)
_OF_COSTS = ("processes", "dirty_objects", "touched_pages", "sole_pages")


class _Report(Protocol):
    target: TargetInfo
    processes: list[ProcessReport]
    zygote_pages: dict[int, int | None]


def device_wide(report: _Report) -> Json:
    """The view as it stands in JSON."""
    page_size = report.target.page_size
    return {
        "totals": summed_totals(report),
        "pages_with_zygotes": pages_with_zygotes(report),
        "holders": {
            holder.name: _cost_json(cost, page_size) | holder_json(holder)
            for holder, cost in holder_costs(report.processes).items()
        },
        "packages": _groups_json(report, "package"),
        "jars": _groups_json(report, "jar"),
        "classes": costs(report, "classes"),
        "fields": costs(report, "fields"),
        "causes": costs(report, "causes"),
        "callers": caller_costs(report),
    }


def summed_totals(report: _Report) -> Metrics:
    """Sum the totals of all processes. A sum is ``None`` if any process lacks the metric."""
    sums: Metrics = {}
    for name in _SUMMED:
        values = [process.totals.get(name) for process in report.processes]
        sums[name] = None if None in values else sum(value or 0 for value in values)
    return sums


def pages_with_zygotes(report: _Report) -> int | None:
    """Return the runtime's dirty pages in all the processes and, once each, in their zygotes."""
    pages: dict[int, Metric] = dict(report.zygote_pages)
    for process in report.processes:
        # One that no zygote forked has inherited nothing but the boot image.
        metric = RUNTIME_DIRTY_PAGES if process.zygote_pid else "dirty_pages"
        if process.zygote_pid or process.pid not in pages:
            pages[process.pid] = process.totals.get(metric)
    return None if None in pages.values() else int(sum(count or 0 for count in pages.values()))


def holder_costs(processes: Iterable[ProcessReport]) -> dict[Holder, HolderCost]:
    """Costliest first."""
    return costs_by([process.changes for process in processes], attrgetter("holders"))


def group_costs(processes: Iterable[ProcessReport], kind: str) -> dict[str, HolderCost]:
    """Return the costs of each ``package`` or ``jar`` of the holders, the costliest first."""
    return costs_by([process.changes for process in processes], attrgetter(f"{kind}s"))


def holder_json(holder: Holder) -> Json:
    return {"class": holder.class_name, "package": holder.package, "jar": holder.jar}


def _groups_json(report: _Report, kind: str) -> Json:
    groups = group_costs(report.processes, kind)
    return {name: _cost_json(cost, report.target.page_size) for name, cost in groups.items()}


def _cost_json(cost: HolderCost, page_size: int) -> Json:
    return {
        "processes": cost.processes,
        **cost.figures(),
        "touched_bytes": cost.touched_pages * page_size,
        "sole_bytes": cost.sole_pages * page_size,
    }


def caller_costs(report: _Report) -> dict[str, Metrics]:
    """The dirty pages that each method was the first to write, costliest first."""
    page_size = report.target.page_size
    pages: Counter[str] = Counter()
    sharers: Counter[str] = Counter()
    for process in report.processes:
        traced = process.pages if process.trace else ()
        callers = [caller_of(page.writer) for page in traced if page.writer]
        pages.update(filter(None, callers))
        sharers.update(set(filter(None, callers)))
    return {
        name: {"processes": sharers[name], "dirty_pages": count, "dirty_bytes": count * page_size}
        for name, count in sorted(pages.items(), key=lambda item: (-item[1], item[0]))
    }


def costs(report: _Report, kind: Literal["classes", "fields", "causes"]) -> dict[str, Metrics]:
    """Costliest first. Each process pays for its own copy of a page, so pages add up."""
    names, columns = summed([process.changes for process in report.processes], attrgetter(kind))
    rows = zip(*(columns[metric].tolist() for metric in _OF_COSTS if names), strict=True)
    sums = {
        name: dict(zip(_OF_COSTS, row, strict=True)) for name, row in zip(names, rows, strict=True)
    }
    if kind == "causes" and (loads := [p.load for p in report.processes if p.load is not None]):
        totals = {metric: sum(load.get(metric) or 0 for load in loads) for metric in _OF_COSTS}
        sums[Cause.LOAD.value] = totals | {"processes": len(loads)}
    order = sorted(sums, key=lambda n: (-sums[n]["touched_pages"], -sums[n]["sole_pages"], n))
    return {
        name: {
            **sums[name],
            "touched_bytes": sums[name]["touched_pages"] * report.target.page_size,
            "sole_bytes": sums[name]["sole_pages"] * report.target.page_size,
        }
        for name in order
    }
