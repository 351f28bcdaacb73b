"""Comparisons and histories of builds whose classes lie in different spaces."""

from dataclasses import replace

import pytest

from pytest_imgdiag import attach, load_history, measure
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.tools.compare import comparison_json, render_comparison
from pytest_imgdiag.trends.comparison import compare
from pytest_imgdiag.workflows.recording import record
from tests.support.planted_spaces import as_app, without_spaces

PAGE = 4096


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_class_that_leaves_the_image_has_moved_and_gains_nothing(
    in_image, in_heap, is_recorded, tmp_path
):
    reports = {"in": as_app(in_image, "Spread"), "out": as_app(in_heap, "Spread")}
    sides = [runs_of(report, name) for name, report in reports.items()]
    if is_recorded:
        for name, report in reports.items():
            record([report], name, tmp_path)
        sides = [load_history(tmp_path).runs_of(name) for name in reports]
    comparison = compare(*sides)

    (process, _) = comparison.processes
    before, after = (report.process().totals for report in reports.values())
    assert before["dirty_pages"] - after["dirty_pages"] >= 22
    assert process.totals_before["dirty_pages"] == before["dirty_pages"]
    change = after["runtime_dirty_bytes"] - before["runtime_dirty_bytes"]
    assert comparison.memory.change_bytes == change
    assert abs(change) < 11 * PAGE
    assert None not in (*comparison.memory.zygotes_bytes, *comparison.memory.whole_processes_bytes)
    moved = {d.name: (d.status, d.moved_to) for d in process.differences if d.section == "objects"}
    assert moved["plant.State.BIG"] == moved["plant.State.REFS"] == ("moved", "zygote_heap")
    assert "plant.State" in comparison.classes.moved_to_zygote_heap
    assert "plant.State" in compare(*reversed(sides)).classes.moved_to_boot_image
    assert "plant.State" in comparison_json(comparison)["classes"]["moved_to_zygote_heap"]
    assert "  plant.State\n" in render_comparison(comparison, detail=True)


def test_classes_that_the_zygote_has_no_more_are_named(in_image, in_heap, art14, running):
    zygote = running(art14.zygote("idle"))
    with attach(f"app={zygote.children[0]}") as target:
        plain = runs_of(target.report(), "plain")
    moves = compare(runs_of(as_app(in_image, "Nothing"), "in"), plain).classes
    assert {"plant.State", "plant.Late"} <= set(moves.left_boot_image)
    moves = compare(runs_of(as_app(in_heap, "Nothing"), "out"), plain).classes
    assert "plant.State" in moves.left_preload_list
    assert "plant.Late" not in moves.left_preload_list
    assert moves.left_boot_image == []


def test_against_an_older_run_only_the_boot_image_is_compared(in_heap):
    old = runs_of(measure(without_spaces(in_heap.snapshot)), "old")
    comparison = compare(old, runs_of(in_heap.report, "new"))
    assert (comparison.memory.metric, comparison.memory.change_bytes) == ("dirty_bytes", 0)
    assert not any(process.differences for process in comparison.processes)
    assert comparison.classes is None
    assert len(comparison.warnings) == 1


@pytest.mark.parametrize("part", ["zygotes_bytes", "whole_processes_bytes"])
def test_a_larger_loss_elsewhere_is_in_the_headline(in_heap, part):
    runs = runs_of(as_app(in_heap, "Write"), "1")
    same = compare(runs, runs)
    old, _ = getattr(same.memory, part)
    grown = replace(same, memory=replace(same.memory, **{part: (old, old + (32 << 20))}))
    assert ["32 MiB" in render_comparison(c).splitlines()[0] for c in (same, grown)] == [
        False,
        True,
    ]
