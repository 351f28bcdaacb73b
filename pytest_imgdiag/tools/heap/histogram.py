"""Chooses the objects to count, and assembles a histogram or the difference of two."""

from dataclasses import dataclass

import numpy as np

from pytest_imgdiag.columns import Flags
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.heap.explorer import HeapRows
from pytest_imgdiag.heap.histogram import (
    ClassCount,
    class_histogram,
    comparable,
    difference,
    ranked,
    string_histogram,
    used_blocks,
)
from pytest_imgdiag.stored import Json
from pytest_imgdiag.text import printable
from pytest_imgdiag.tools.heap.documents import (
    blocks_json,
    document,
    tallies_json,
    totals_json,
)


@dataclass(frozen=True)
class HistogramOptions:
    sort: str = "total"
    top: int | None = None
    by_length: bool = False
    strings: bool = False
    with_map: bool = False
    spaces: tuple[str, ...] = ()
    reachable: bool = False


def histogram_document(
    heap: HeapRows, options: HistogramOptions, baseline: HeapRows | None = None
) -> Json:
    for space in options.spaces:
        if space not in heap.graph.space_names:
            known = ", ".join(heap.graph.space_names)
            raise UsageError(printable(f"{heap.graph.name} has no space {space}, only {known}"))
    is_counted = _counted(heap, options)
    tallies = _tallies(heap, is_counted, options)
    content = _ranked_json(tallies, options)
    if options.with_map:
        content["spaces"] = [
            blocks_json(blocks)
            for blocks in used_blocks(heap.graph, is_counted)
            if not options.spaces or blocks.area.space in options.spaces
        ]
    if baseline is not None:
        before = _tallies(baseline, _counted(baseline, options), options)
        changes = {key: difference(tallies[key], before[key]) for key in tallies}
        totals = totals_json(changes["classes"])
        new = comparable(tallies["classes"], heap.graph, baseline.graph)
        old = comparable(before["classes"], baseline.graph, heap.graph)
        changes["classes"] = difference(new, old)
        content["difference"] = {
            "baseline": baseline.graph.name,
            **_ranked_json(changes, options),
            "totals": totals,
            "not_compared": {
                "before": totals_json(difference(before["classes"], old)),
                "after": totals_json(difference(tallies["classes"], new)),
            },
        }
        warnings = heap.graph.warnings
        warnings.extend(text for text in baseline.graph.warnings if text not in warnings)
    return document(heap, **content)


def _counted(heap: HeapRows, options: HistogramOptions) -> Flags:
    is_counted = heap.links.is_reachable if options.reachable else np.ones(len(heap.graph), bool)
    if options.spaces:
        return is_counted & heap.graph.in_spaces(*options.spaces)
    return is_counted


def _tallies(
    heap: HeapRows, is_counted: Flags, options: HistogramOptions
) -> dict[str, dict[str, ClassCount]]:
    tallies = {"classes": class_histogram(heap.graph, is_counted, options.by_length)}
    if options.strings:
        tallies["strings"] = string_histogram(heap.graph, is_counted)
    return tallies


def _ranked_json(tallies: dict[str, dict[str, ClassCount]], options: HistogramOptions) -> Json:
    tables = {key: ranked(table, options.sort) for key, table in tallies.items()}
    return {
        "totals": totals_json(tallies["classes"]),
        **{key: tallies_json(table, options.top) for key, table in tables.items()},
    }
