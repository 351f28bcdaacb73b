"""How the formats for people name and order what a report holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress, count
from operator import attrgetter
from typing import TypeVar

from pytest_imgdiag.columns import Labels
from pytest_imgdiag.dex.descriptors import class_object_key
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics.change_table import ChangeTable, summed
from pytest_imgdiag.metrics.findings import Change, DirtyObject, Suspect, Value
from pytest_imgdiag.metrics.names import BEFORE, IMAGE, OWN_CHANGES
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.metrics.runtime import NO_ZYGOTE, NOT_CAPTURED
from pytest_imgdiag.text import counted, with_pid

RUNTIME_OWNED = "runtime-owned"

Item = TypeVar("Item")


def labelled(reports: Sequence[Report]) -> dict[str, Report]:
    """The reports by their targets' names or, since those can repeat, by their sources."""
    if len(reports) == 1:
        return {reports[0].target.name: reports[0]}
    return numbered((report.source or report.target.name, report) for report in reports)


def numbered(items: Iterable[tuple[str, Item]]) -> dict[str, Item]:
    """The items by name. The second of a name is ``name#2``."""
    by_name: dict[str, Item] = {}
    for name, item in items:
        candidates = chain([name], (f"{name}#{number}" for number in count(2)))
        by_name[next(label for label in candidates if label not in by_name)] = item
    return by_name


def describe_target(report: Report) -> str:
    """What the target is, and everything about the capture that can move the numbers."""
    target, conditions = report.target, report.conditions
    versions = sorted({image.image_version for image in report.images.values()})
    facts = [
        target.fingerprint,
        target.abi,
        versions and f"image version {' and '.join(versions)}",
        f"{target.page_size // 1024} KiB pages",
        f"captured {report.captured_at}",
        conditions.paused and "paused",
        conditions.settled and "settled",
        conditions.collected_garbage and "after a GC",
        conditions.min_age_seconds and f"at least {conditions.min_age_seconds:g} s old",
    ]
    return ", ".join(str(fact) for fact in facts if fact)


def describe_process(process: ProcessReport) -> str:
    reference = {IMAGE: "its image", BEFORE: "itself before"}.get(
        process.against, f"its zygote (pid {process.zygote_pid})"
    )
    return (
        f"{process.name} (pid {process.pid}, {process.age_seconds:.0f} s old) against {reference}"
    )


def _describe_unavailable(process: ProcessReport) -> list[str]:
    """Return one sentence for each reason why metrics are null."""
    # A gate that needs only the boot image reads no more, and a rule that needs more is an error.
    reasons = (
        each for each in process.unavailable.items() if each[1] not in (NO_ZYGOTE, NOT_CAPTURED)
    )
    metrics = grouped((reason, metric) for metric, reason in reasons)
    return [f"{', '.join(names)}: {reason}" for reason, names in metrics.items()]


def describe_problems(report: Report) -> list[str]:
    """The warnings, each once however many processes share it, and the processes that are gone."""
    sharers = defaultdict(list)
    for process in report.processes:
        unavailable = [f"not measured: {line}" for line in _describe_unavailable(process)]
        for problem in [*unavailable, *process.warnings]:
            sharers[problem].append(process)
    return [
        *report.warnings,
        *(f"{problem}{_whose(found, report)}" for problem, found in sharers.items()),
        *(f"{with_pid(gone.name, gone.pid)} is gone: {gone.reason}" for gone in report.gone),
    ]


def describe_all_problems(reports: Sequence[Report]) -> list[str]:
    """Return the problems of all targets. With several targets, each problem names its own."""
    return [
        f"{label}: {problem}" if len(reports) > 1 else problem
        for label, report in labelled(reports).items()
        for problem in describe_problems(report)
    ]


def describe_object(item: DirtyObject | Suspect) -> str:
    """Name an object by its path, or else by its address, and add its class."""
    if item.represents is not None:
        return class_object_key(item.represents)
    return f"{item.path or hex(item.address)} ({item.class_name})"


def describe_change(change: Change) -> str:
    """``static int a.B.count: 0 -> 7 (static_write)``"""
    return "{}: {} -> {} ({})".format(*change_parts(change))


def change_parts(change: Change) -> tuple[str, str, str, str]:
    """The declaration, the two values, and the cause with what else there is to know."""
    name = change.field if change.index is None else f"[{change.index}]"
    remarks = [
        change.cause,
        *([RUNTIME_OWNED] if change.runtime_owned else []),
        *(["the zygote moved"] if change.zygote_moved else []),
    ]
    return (
        f"{'static ' if change.static else ''}{change.type.rpartition('.')[2]} {name}",
        _describe_value(change.before, change.before_note, change.type),
        _describe_value(change.after, change.after_note, change.type),
        ", ".join(remarks),
    )


def runtime_owned_fields(*processes: ProcessReport) -> set[str]:
    """The fields that only ART changed."""
    return _runtime_owned(processes, attrgetter("fields"))


def runtime_owned_classes(*processes: ProcessReport) -> set[str]:
    """The classes whose instances only ART changed."""
    return _runtime_owned(processes, attrgetter("classes"))


def _runtime_owned(
    processes: Sequence[ProcessReport], labels_of: Callable[[ChangeTable], Labels[str]]
) -> set[str]:
    names, sums = summed([process.changes for process in processes], labels_of)
    return set(compress(names, sums[OWN_CHANGES] == 0)) if names else set()


def worst_processes(report: Report) -> list[ProcessReport]:
    """Sort the processes by dirty pages, or by differing pages if those were not measured."""

    def cost(process: ProcessReport) -> float:
        dirty = process.totals["dirty_pages"]
        return (process.totals["differing_pages"] or 0) if dirty is None else dirty

    return sorted(report.processes, key=cost, reverse=True)


def worst_objects(process: ProcessReport) -> list[DirtyObject]:
    """Sort the objects by the pages that a fix gives back, with the runtime-owned ones last."""
    sums = process.changes.sums_of_objects(("sole_pages", "touched_pages", "differing_bytes"))
    costs = {
        dirty: (not dirty.runtime_owned, *own.values())
        for dirty, own in zip(process.objects, sums, strict=True)
    }
    return sorted(costs, key=costs.__getitem__, reverse=True)


def _describe_value(value: Value, note: str | None, java_type: str) -> str:
    if value is None:
        text = "null"
    elif isinstance(value, bool):
        text = str(value).lower()
    else:
        text = f"'{value}'" if java_type == "char" else str(value)
    return f"{text} [{note}]" if note else text


def _whose(processes: Sequence[ProcessReport], report: Report) -> str:
    if len(processes) == len(report.processes):
        return ""
    first = f"{processes[0].name}, pid {processes[0].pid}"
    others = f", and {counted(len(processes) - 1, 'other')}" if len(processes) > 1 else ""
    return f" (in {first}{others})"
