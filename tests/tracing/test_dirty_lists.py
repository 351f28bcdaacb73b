"""Trace, write the list, rebuild the image with the real dex2oat, and trace again."""

import time
from dataclasses import replace

import pytest

from pytest_imgdiag import attach, save_snapshot
from pytest_imgdiag.packing.candidates import Choices
from pytest_imgdiag.packing.grammar import Grammar
from pytest_imgdiag.packing.planning import plan_list
from tests.packing.test_closed_loop import AGE_SECONDS, CHILDREN
from tests.support.command import imgdiag, imgdiag_json

APPS = ("Mail", "Browser", "Bank")
# Only locked, and only by the task ``locks``, which ``ordinary`` runs.
LOCKED_BY_ORDINARY = "java.lang.Math"


class Loop:
    """Each round's report, and the summary of the list from the traces until then."""

    def __init__(self, apps, children, folder):
        self.apps, self.children, self.folder = apps, children, folder
        self.flags, self.reports, self.summaries = [], [], []
        for name in ("first", "second", "third"):
            last = self.summaries[-1]["file"] if self.summaries else None
            self.reports.append(self.trace(name, last))
            self.flags.append(f"--snapshot={folder / name}.imgsnap")
            output = folder / f"{name}.list"
            self.summaries.append(imgdiag_json("dirty-list", *self.flags, "-o", output))

    def trace(self, name, dirty_list):
        art, image = self.apps.art, self.folder / name if dirty_list else ""
        if dirty_list:
            art.run("make-boot-image", image, f"--dirty-image-objects={dirty_list}")
        with (
            art.zygote("idle", image=image, classpath=self.apps.jar) as zygote,
            attach(children_of=zygote.pid) as target,
        ):
            with target.trace() as traced:
                for tasks in self.children:
                    zygote.fork(tasks)
                time.sleep(AGE_SECONDS)
            save_snapshot(traced.snapshot, self.folder / f"{name}.imgsnap")
            return traced.report


@pytest.fixture(scope="module")
def tasks(as_root, apps14, tmp_path_factory):
    return Loop(apps14, CHILDREN, tmp_path_factory.mktemp("tasks"))


@pytest.fixture(scope="module")
def apps(as_root, apps14, tmp_path_factory):
    return Loop(apps14, APPS, tmp_path_factory.mktemp("apps"))


def dirty_pages(report):
    return sum(process.totals["dirty_pages"] for process in report.processes)


def by_path(summary):
    return {entry["path"]: entry for entry in summary["entries"]}


def test_two_rounds_leave_at_most_12_pages(tasks):
    start, first, second = map(dirty_pages, tasks.reports)
    assert start >= 55
    assert second < first < 21
    assert second <= 12


def test_apps_keep_under_half_of_what_upstreams_objects_leave(apps, tmp_path):
    imgdiag_json("dirty-list", apps.flags[0], "--only-changed", "-o", tmp_path / "list")
    upstream = apps.trace("changed", tmp_path / "list")
    assert dirty_pages(apps.reports[2]) < dirty_pages(upstream) / 2


@pytest.mark.parametrize("name", ["tasks", "apps"])
def test_each_rebuild_falls_into_a_narrow_range(request, name):
    loop = request.getfixturevalue(name)
    for summary, rebuilt in zip(loop.summaries, loop.reports[1:], strict=False):
        low, high = summary["predicted_dirty_pages"].values()
        assert low <= dirty_pages(rebuilt) <= high
        # Without a trace it is a third.
        assert high - low <= dirty_pages(loop.reports[0]) / 4
        assert summary["warnings"] == []


def test_a_process_counts_once_with_its_latest_pages(tasks):
    for number, (summary, report) in enumerate(zip(tasks.summaries, tasks.reports, strict=True)):
        assert summary["earlier_runs"] == number * len(CHILDREN)
        assert summary["dirty_pages"] == dirty_pages(report)
        assert [each["pid"] for each in summary["processes"]] == [p.pid for p in report.processes]
    text = imgdiag("dirty-list", *tasks.flags[:2]).stdout
    assert "With the writes of 3 runs on earlier builds" in text


def test_an_object_keeps_its_writer_when_a_list_hides_the_write(tasks):
    first, second, third = map(by_path, tasks.summaries)
    assert first.keys() < second.keys() <= third.keys()
    hidden = tasks.reports[2].processes[1].pages
    assert LOCKED_BY_ORDINARY not in {page.writer.path for page in hidden}
    for entries in (first, second, third):
        lock = entries[LOCKED_BY_ORDINARY]
        assert (lock["reason"], lock["processes"]) == ("traced", 1)
        assert entries["java.lang.Thread"]["processes"] == len(CHILDREN)


def test_the_order_of_the_snapshots_does_not_matter(tasks):
    assert imgdiag_json("dirty-list", *tasks.flags[1::-1]) == tasks.summaries[1] | {"file": None}


def test_without_the_first_trace_its_objects_are_kept_by_guess(tasks):
    summary = imgdiag_json("dirty-list", tasks.flags[1], "--base-image", tasks.apps.art.image)
    assert by_path(summary).keys() == by_path(tasks.summaries[1]).keys()
    assert by_path(summary)[LOCKED_BY_ORDINARY]["reason"] == "kept"


def test_only_runs_of_one_process_on_two_builds_are_joined(tasks):
    def earlier_runs(before, after):
        return plan_list([before, after], Choices(), Grammar.PATHS).earlier_runs

    def with_only(report, number, **changes):
        return replace(report, processes=[replace(report.processes[number], **changes)])

    first, second, _ = tasks.reports
    assert earlier_runs(first, with_only(second, 1)) == 1
    assert earlier_runs(with_only(first, 1, trace=None), with_only(second, 1)) == 1
    assert earlier_runs(with_only(first, 1, trace=None), with_only(second, 1, trace=None)) == 0
    assert earlier_runs(with_only(first, 0), with_only(second, 1)) == 0
    assert earlier_runs(first, with_only(second, 1, name="another")) == 0
    assert earlier_runs(first, replace(first)) == 0
