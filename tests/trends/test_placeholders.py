"""A placeholder of one build is never taken for the same one of another."""

from copy import copy
from dataclasses import replace

import pytest

from pytest_imgdiag import check, load_thresholds, measure
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.rules import Subject
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.metrics.catalog import is_of_one_build
from pytest_imgdiag.trends.comparison import compare
from pytest_imgdiag.trends.series import trends
from pytest_imgdiag.trends.timeline import timeline
from pytest_imgdiag.workflows.recording import record
from tests.budgets.reports import DEMO
from tests.support.bundled import bundled_image, write_bundled_image
from tests.support.command import imgdiag, imgdiag_json
from tests.support.imagined import imagined_snapshot


@pytest.fixture(scope="module")
def nameless(tmp_path_factory):
    return write_bundled_image(tmp_path_factory.mktemp("nameless") / "framework")


@pytest.fixture(scope="module")
def reports(nameless):
    """Without names: a child that wrote nothing, and one that wrote fixture.Counters.regressed."""
    classes = bundled_image().classes
    counters = classes.by_name["fixture.Counters"]
    (field,) = (each for each in classes.static_fields(counters) if each.name == "regressed")
    image = open_image(nameless)
    return [measure(imagined_snapshot(image, at)) for at in ([], [counters + field.offset])]


def rebuilt(report):
    (image,), (process,) = report.images.values(), report.processes
    zygote = copy(report.zygotes[0])
    zygote.image = "next"
    processes = [replace(process, image="next")]
    return replace(
        report, images={"next": image}, processes=processes, measure_zygotes=lambda: [zygote]
    )


def the_field(report):
    (name,) = report.process().fields
    assert is_of_one_build(name)
    return name


def thresholds(folder, text):
    (folder / "rules.yaml").write_text(text)
    return load_thresholds(folder / "rules.yaml")


def test_compare_matches_them_within_one_image_only(reports):
    idle, writer = reports
    same = compare(runs_of(idle, "a"), runs_of(writer, "b"))
    assert the_field(writer) in [found.name for found in same.processes[0].differences]
    assert not same.warnings
    other = compare(runs_of(idle, "a"), runs_of(rebuilt(writer), "b"))
    assert [found.name for found in other.processes[0].differences] == ["static_write"]
    assert other.processes[0].totals_after["dirty_objects"] == 1
    assert "0 and 2 placeholders of child2" in other.warnings[0]


def test_a_history_follows_one_within_its_image_only(reports, tmp_path):
    idle, writer = reports
    record([idle], "1", tmp_path)
    record([rebuilt(writer)], "2", tmp_path)
    history = load_history(tmp_path)
    (trend,) = trends(history, Subject("fields", the_field(writer), "dirty_objects"))
    assert [point.release for point in trend.points] == ["2"]
    (milestones,) = timeline(history, "child2").series.values()
    assert [item.name for item in milestones[1].first_dirty] == ["static_write"]


def test_a_growth_rule_on_one_needs_a_baseline_of_the_same_image(reports, tmp_path):
    writer = reports[1]
    record([writer], "1", tmp_path / "history")
    baseline = load_history(tmp_path / "history").baseline("1")
    rules = thresholds(
        tmp_path,
        "when: {image_id: '*'}\n"
        f"fields:\n  {the_field(writer)}: {{dirty_objects: {{growth: 0}}}}",
    )
    assert check(writer, rules, baseline)[0].outcome == "passed"
    (verdict,) = check(rebuilt(writer), rules, baseline)
    assert verdict.outcome == "error"
    assert "the baseline may be of another build" in verdict.headline


def test_a_draft_that_names_one_holds_for_its_image_only(reports, tmp_path):
    idle, writer = reports
    assert "image_id" not in draft_thresholds([idle])
    draft = draft_thresholds([writer])
    verdicts = check(writer, thresholds(tmp_path, draft))
    assert all(verdict.ok for verdict in verdicts)
    assert not any("placeholder" in text for verdict in verdicts for text in verdict.warnings)
    assert {v.outcome for v in check(rebuilt(writer), thresholds(tmp_path, draft))} == {"error"}
    unpinned = "\n".join(line for line in draft.splitlines() if not line.startswith("when:"))
    verdicts = check(rebuilt(writer), thresholds(tmp_path, unpinned))
    assert {verdict.outcome for verdict in verdicts if not verdict.subject.of_zygote} == {"error"}


def test_a_histogram_does_not_subtract_a_class_from_its_own_placeholder(nameless):
    arguments = ["heap", "histogram", "--snapshot", DEMO, "--name=good", "--baseline", nameless]
    change = imgdiag_json(*arguments)["difference"]
    assert change["classes"] == {}
    assert change["not_compared"]["before"] == change["not_compared"]["after"]
    assert change["not_compared"]["before"]["count"] > 1000
    assert "lack a name on one side or both" in imgdiag(*arguments).stdout


def test_a_histogram_of_two_releases_has_no_placeholder(test_data):
    old, new = (test_data / "firmware" / s for s in ("14-gsi_uq1a-arm64", "15-gsi_bp11-arm64"))
    change = imgdiag_json("heap", "histogram", "--image", new, "--baseline", old)["difference"]
    assert not [name for name in change["classes"] if "<unnamed>" in name]
    rows = sum(tally["count"] for tally in change["classes"].values())
    before, after = (change["not_compared"][side]["count"] for side in ("before", "after"))
    assert rows + after - before == change["totals"]["count"]


@pytest.mark.parametrize(
    ("then", "now", "is_rebuilt", "outcome"),
    [
        ("hits", "hits", False, "passed"),
        ("hits", "hits regressed", False, "failed"),
        ("hits", "hits regressed", True, "error"),
        ("hits", "regressed", True, "error"),
        ("", "regressed", True, "failed"),
    ],
)
def test_an_unlisted_one_does_not_grow_into_the_room_of_another(
    nameless, tmp_path, then, now, is_rebuilt, outcome
):
    def writing(names):
        classes = bundled_image().classes
        counters = classes.by_name["fixture.Counters"]
        at = [counters + f.offset for f in classes.static_fields(counters) if f.name in names]
        return measure(imagined_snapshot(open_image(nameless), at))

    record([writing(then.split())], "1", tmp_path / "history")
    baseline = load_history(tmp_path / "history").baseline("1")
    rules = thresholds(tmp_path, "unlisted: {fields: {dirty_objects: {growth: 0}}}")
    report = writing(now.split())
    (verdict,) = check(rebuilt(report) if is_rebuilt else report, rules, baseline)
    assert verdict.outcome == outcome
    assert ("--sysroot" in verdict.message) == (outcome == "error")


def test_a_name_does_not_pass_by_the_room_of_one_in_the_baseline(reports, tmp_path):
    classes = bundled_image().classes
    counters = classes.by_name["fixture.Counters"]
    (hits,) = (each for each in classes.static_fields(counters) if each.name == "hits")
    named = measure(imagined_snapshot(bundled_image(), [counters + hits.offset]))
    record([reports[1]], "1", tmp_path / "history")
    rules = thresholds(tmp_path, "unlisted: {fields: {dirty_objects: {growth: 0}}}")
    (verdict,) = check(named, rules, load_history(tmp_path / "history").baseline("1"))
    assert verdict.outcome == "error"
    assert "fixture.Counters.hits" in verdict.headline
