"""Threshold files over the boot image, the zygote's heap and LinearAlloc."""

import json
from dataclasses import replace

import pytest

from pytest_imgdiag import ThresholdError, check, load_history, load_thresholds, measure
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.linting.lint import lint
from pytest_imgdiag.workflows.budgeting import accept, tighten
from pytest_imgdiag.workflows.recording import record
from tests.support.command import imgdiag
from tests.support.planted_spaces import WRITES, as_app, without_spaces

ALL_THREE = "spaces: [boot_image, zygote_heap, linear_alloc]\n"


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "rules.yaml").write_text(text)
        return load_thresholds(tmp_path / "rules.yaml")

    return write


def broken(report, thresholds, baseline=None):
    verdicts = check(report, thresholds, baseline, max_culprits=None)
    return {verdict.rule_id: verdict for verdict in verdicts if not verdict.ok}


def test_every_planted_write_fails_a_draft(planted, file):
    thresholds = file(draft_thresholds([as_app(planted, "Nothing")]))
    assert not broken(as_app(planted, "Nothing"), thresholds)
    failure = broken(as_app(planted, "Write"), thresholds)["dirty_objects[new]"]
    # A monitor, like any lock, shows only as a page. A map is named as a whole.
    paths = {path.partition(".table[")[0] for path, _, cause in WRITES if cause != "lock"}
    assert [path for path in paths if path not in failure.details] == []
    failure = broken(as_app(planted, "Spread"), thresholds)["runtime_dirty_pages[totals]"]
    assert "plant.State.BIG" in failure.details


@pytest.mark.parametrize("places", [("in_image", "in_heap"), ("in_heap", "in_image")])
@pytest.mark.parametrize("task", ["Write", "Spread"])
def test_a_class_that_moves_keeps_its_entries(places, task, file, request):
    before, after = (as_app(request.getfixturevalue(place), task) for place in places)
    # The zygote's own limits are of the boot image, which is not the same one.
    assert not [r for r in broken(after, file(draft_thresholds([before]))) if "zygote:" not in r]


def test_a_draft_limits_what_the_zygote_preloads_into_its_heap(in_heap, file):
    report = as_app(in_heap, "Nothing")
    (zygote,) = report.zygotes
    pages = zygote.totals["runtime_dirty_pages"]
    assert not any(v.warnings for v in check(report, file(draft_thresholds([report]))))
    grown = replace(zygote, totals=zygote.totals | {"runtime_dirty_pages": 2 * pages})
    later = replace(report, measure_zygotes=lambda: [grown])
    assert list(broken(later, file(draft_thresholds([report])))) == [
        "runtime_dirty_pages[zygote:totals]"
    ]


def test_a_file_reads_only_the_boot_image_unless_it_says_so(in_heap, file):
    report = as_app(in_heap, "Write")
    rules = "causes: {identity_hash: {dirty_objects: 0}}\n"
    assert not broken(report, file(rules))
    assert list(broken(report, file(ALL_THREE + rules))) == ["dirty_objects[causes:identity_hash]"]

    rules = "fields: {plant.State.hits: {dirty_objects: 0}}\n"
    for head, outcome in (("", "error"), (ALL_THREE, "failed")):
        assert [each.outcome for each in check(report, file(head + rules))] == [outcome]
    images = list(report.runtime.images.values())
    assert lint(file(ALL_THREE + rules), images) == []
    assert [problem.severity for problem in lint(file(rules), images)] == ["error"]

    totals = report.process().totals
    for metric in ("dirty_pages", "dirty_objects", "runtime_dirty_pages", "runtime_dirty_bytes"):
        for head in ("", ALL_THREE):
            (verdict,) = check(report, file(f"{head}totals: {{{metric}: 0}}"))
            assert verdict.value == totals[metric]


@pytest.mark.parametrize(
    "rules",
    [
        "totals: {runtime_dirty_pages: 1000}",
        ALL_THREE + "new: {dirty_objects: 1000}\naccepted: []",
        ALL_THREE + "unlisted: {fields: {dirty_objects: 1000}}",
    ],
)
def test_a_rule_on_a_space_that_a_snapshot_lacks_is_an_error(in_heap, file, rules):
    assert not broken(in_heap.report, file(rules))
    (verdict,) = check(measure(without_spaces(in_heap.snapshot)), file(rules))
    assert verdict.outcome == "error"
    assert "capture it again" in verdict.headline


def test_a_draft_of_a_snapshot_without_them_is_of_the_boot_image(in_heap, file):
    report = measure(without_spaces(in_heap.snapshot))
    thresholds = file(draft_thresholds([report]))
    assert not thresholds.needs_zygote_spaces
    assert not broken(report, thresholds)
    assert not broken(in_heap.report, thresholds)


def test_only_all_three_spaces_or_the_boot_image_can_be_chosen(file):
    with pytest.raises(ThresholdError, match=":1: spaces must be"):
        file("spaces: [zygote_heap]\ntotals: {dirty_pages: 1}")


def test_accept_and_tighten_follow_the_writes_in_the_heap(in_heap, file, tmp_path):
    nothing, spread = as_app(in_heap, "Nothing"), as_app(in_heap, "Spread")
    path = tmp_path / "rules.yaml"
    accept(file(draft_thresholds([nothing])), [spread], "it is wanted")
    assert not broken(spread, load_thresholds(path))
    tighten(load_thresholds(path), [spread] * 3)
    assert not broken(spread, load_thresholds(path))
    tighten(load_thresholds(path), [as_app(in_heap, "Nothing") for _ in range(3)])
    failed = {each.subject.metric for each in broken(spread, load_thresholds(path)).values()}
    assert failed == {"dirty_objects", "runtime_dirty_pages"}


def test_growth_is_of_the_same_spaces_on_both_sides(in_heap, file, tmp_path):
    nothing, spread = as_app(in_heap, "Nothing"), as_app(in_heap, "Spread")
    (process,) = (each for each in in_heap.snapshot.processes if each.name == "Nothing")
    old = without_spaces(replace(in_heap.snapshot, processes=[replace(process, name="app")]))
    for release, report in (("old", measure(old)), ("new", nothing)):
        record([report], release, tmp_path / "history")
    history = load_history(tmp_path / "history")
    thresholds = file(
        ALL_THREE + "totals: {runtime_dirty_pages: {growth: 5}}\n"
        "classes: {'int[]': {touched_pages: {growth: 5}}}"
    )
    for report, release, outcome in (
        (nothing, "new", "passed"),
        (spread, "new", "failed"),
        (spread, "old", "error"),
    ):
        verdicts = check(report, thresholds, history.baseline(release))
        assert [verdict.outcome for verdict in verdicts] == [outcome] * 2


@pytest.mark.parametrize("metric", ["dirty_pages", "runtime_dirty_pages"])
def test_check_reads_only_the_spaces_that_its_rules_need(in_heap, file, metric):
    path = file(f"totals: {{{metric}: 1000}}").files[0].path
    pid = in_heap.zygote.children[0]
    done = imgdiag("check", "--pid", pid, "--thresholds", path, "--format=json")
    assert (done.returncode, done.stderr) == (0, "")
    spaces = json.loads(done.stdout)["processes"][0]["spaces"]
    read = [name for name, space in spaces.items() if space["dirty_pages"] is not None]
    assert (
        read == ["boot_image", "zygote_heap", "linear_alloc"][: 1 if metric == "dirty_pages" else 3]
    )
