"""A list from traces against a lock that is new, in the demo's process ``good``."""

from dataclasses import replace
from functools import cache

import pytest

from pytest_imgdiag import check, load_snapshot, load_thresholds, measure
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.snapshot.trace import TRACE_EXTRA, trace_of
from pytest_imgdiag.tools.demo import TRACED
from pytest_imgdiag.workflows.budgeting import accept

LOCKED = (
    "java.nio.charset.Charset.cache2",
    "android.icu.util.ULocale",
    "android.icu.util.MeasureUnit",
)
NEW = ("dirty_objects", "sole_pages", "dirty_methods", "unexplained_pages")


@cache
def snapshot():
    whole = load_snapshot(TRACED)
    return replace(whole, processes=[each for each in whole.processes if each.name == "good"])


@cache
def healthy():
    return measure(snapshot())


def with_trace(without=None, **changes):
    """``without`` is the path of an object whose write the recorder missed."""
    (process,) = snapshot().processes
    trace = trace_of(process)
    missed = {p.writer.address for p in healthy().process().pages if p.writer.path == without}
    trace.writes = [write for write in trace.writes if write.address not in missed]
    extras = {TRACE_EXTRA: replace(trace, **changes).to_bytes()}
    return measure(replace(snapshot(), processes=[replace(process, extras=extras)]))


def untraced():
    return measure(replace(snapshot(), processes=[replace(snapshot().processes[0], extras={})]))


@cache
def list_without(*paths):
    lines = draft_thresholds([healthy()]).partition("\naccepted:\n")[2].splitlines(keepends=True)
    kept = [line for line in lines if not any(f"{path}, cause: lock" in line for path in paths)]
    assert len(kept) == len(lines) - len(paths)
    return "".join(kept)


def file_without(*paths, new="dirty_objects: 0, sole_pages: 0, dirty_methods: 0"):
    return f"new: {{{new}, unexplained_pages: 2}}\naccepted:\n{list_without(*paths)}"


def verdicts(report, path):
    return {each.rule_id.partition("[")[0]: each for each in check(report, load_thresholds(path))}


def outcomes(report, path):
    found = verdicts(report, path)
    return [found[metric].outcome for metric in NEW]


def test_a_single_new_lock_fails_by_name(write):
    path = write(file_without(LOCKED[0]))
    assert outcomes(healthy(), path) == ["failed", "failed", "passed", "passed"]
    assert LOCKED[0] in verdicts(healthy(), path)["dirty_objects"].message


def test_naming_a_lock_does_not_take_its_page_out_of_the_count(write):
    path = write(file_without(*LOCKED, new="dirty_objects: 9"))
    traced, counted = (verdicts(r, path)["unexplained_pages"] for r in (healthy(), untraced()))
    assert [(v.outcome, v.readings[0].value) for v in (traced, counted)] == [("failed", 3)] * 2
    assert all(name in traced.message for name in LOCKED)
    accept(load_thresholds(path), [healthy()], "wanted")
    assert verdicts(healthy(), path)["unexplained_pages"].readings[0].value == 0


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"without": LOCKED[0], "lost_samples": 1}, "lost 1 sample, so 1 page may hide a new lock"),
        ({"writes": []}, "recorded no write of the process"),
    ],
)
def test_a_lock_that_the_recorder_missed_does_not_pass(write, changes, reason):
    path, report = write(file_without(LOCKED[0])), with_trace(**changes)
    assert outcomes(report, path) == ["error", "error", "passed", "passed"]
    assert reason in verdicts(report, path)["dirty_objects"].message
    assert "traced: true" not in draft_thresholds([report])


def test_a_loss_that_hides_no_new_page_changes_nothing(write):
    report = with_trace(without=LOCKED[0], lost_samples=1)
    assert outcomes(report, write(file_without())) == ["passed"] * 4


def test_a_run_without_a_trace_counts_the_pages_of_locks(write):
    def pages(report, *paths):
        return verdicts(report, write(file_without(*paths)))["unexplained_pages"].value

    for report in (untraced(), with_trace(has_exact_addresses=False)):
        assert (pages(report, LOCKED[0]), pages(report)) == (1, 0)


@pytest.mark.parametrize(("count", "outcome"), [(1, "failed"), (2, "passed")])
def test_an_entry_accepts_only_its_count_of_unnamed_locks(write, count, outcome):
    report = with_trace()
    for page in report.process().pages:
        if page.writer.path in LOCKED[:2]:
            page.writer = replace(page.writer, path=None, class_name="java.lang.Object")
    entry = f"  - {{class: java.lang.Object, cause: lock, count: {count}}}\n"
    assert outcomes(report, write(file_without(*LOCKED[:2]) + entry))[0] == outcome
