import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from pytest_imgdiag.budgets.rules import Subject
from pytest_imgdiag.errors import BadFileError, MeasurementError, UsageError
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.trends.comparison import compare
from pytest_imgdiag.trends.series import Point, trends
from pytest_imgdiag.workflows.recording import record
from tests.budgets.reports import DEMO, with_image, with_process, with_totals
from tests.support.command import imgdiag, imgdiag_json


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "history"


@pytest.fixture
def baseline_of(folder):
    def baseline_of(*reports):
        record(reports, "1.0", folder)
        return load_history(folder).baseline("1.0")

    return baseline_of


@pytest.mark.parametrize(
    ("limit", "pages", "outcome"),
    [
        *(("{growth: 10%}", 22, "passed"), ("{growth: 10%}", 23, "failed")),
        *(("{growth: 10%, noise: 4}", 24, "passed"), ("{growth: 10%, noise: 4}", 25, "failed")),
        *(("{growth: 25%, noise: 1}", 25, "passed"), ("{growth: 3}", 24, "failed")),
        *(("{max: 19, growth: 50%}", 20, "failed"), ("{noise: 1}", 22, "failed")),
    ],
)
def test_growth_is_over_the_median(good, baseline_of, judge_one, limit, pages, outcome):
    baseline = baseline_of(*(with_totals(good, dirty_pages=n) for n in (90, 20, 19)))
    text = f"totals: {{dirty_pages: {limit}}}"
    verdict = judge_one(with_totals(good, dirty_pages=pages), text, baseline)
    assert (verdict.outcome, verdict.readings[0].baseline) == (outcome, 20)


def test_what_was_clean_in_the_baseline_counts_0(good, regressed, baseline_of, judge):
    text = """
    totals: {dirty_pages: {growth: 0}}
    fields: {fixture.Counters.regressed: {dirty_objects: {growth: 500%}}}
    """
    total, field = judge(with_process(regressed, name="good"), text, baseline_of(good)).values()
    assert "1 is over the limit of 0 (0 in 1.0, growth 500%) by 1" in field.headline
    assert "fixture.Slots$S016.n: 1 object on 1 page, static_write, new since" in total.details


def test_a_run_keeps_every_figure_that_a_rule_can_limit(regressed, baseline_of, judge):
    spread = "dirty_objects: &g {growth: 0}, differing_bytes: *g, touched_pages: *g, sole_pages: *g"
    text = f"""
    classes: {{fixture.*: {{{spread}, dirty_object_bytes: *g}}}}
    fields: {{java.*: {{{spread}}}}}
    objects: {{fixture.Table.BIG: {{{spread}}}, fixture.Mutable.*: {{{spread}}}}}
    causes: {{static_write: {{{spread}}}}}
    unlisted: {{classes: {{{spread}}}, fields: {{{spread}}}}}
    all_processes: {{dirty_pages: *g}}
    zygote: {{fields: {{java.*: {{{spread}}}}}}}
    """
    verdicts = judge(regressed, text, baseline_of(regressed))
    assert len(verdicts) == 34
    for verdict in verdicts.values():
        assert verdict.outcome == "passed", verdict.message
        assert verdict.readings[0].baseline == verdict.value


def test_repeated_names_are_compared_with_their_worst(both, baseline_of, judge_one):
    report = with_process(both, name="app")
    assert judge_one(report, "totals: {dirty_pages: {growth: 0}}", baseline_of(report)).ok


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (lambda r: with_image(r, abi="arm64"), "the ABI arm64, not x86_64"),
        (lambda r: replace(r, target=replace(r.target, page_size=16384)), "page size 16384"),
        (lambda r: with_process(r, against="image"), "against the image"),
        (lambda r: with_process(r, name="other"), "no process named good"),
        (None, "needs a baseline"),
    ],
)
def test_an_unlike_baseline_is_an_error(good, baseline_of, judge, vary, message):
    text = """
    totals: {dirty_pages: {max: 99, growth: 5%}}
    classes: {java.util.ArrayList: {dirty_objects: {growth: 0}}}
    """
    for verdict in judge(good, text, vary and baseline_of(vary(good))).values():
        assert verdict.outcome == "error"
        assert message in verdict.headline


def test_a_metric_that_the_baseline_lacks_is_an_error(good, baseline_of, judge_one):
    baseline = baseline_of(with_totals(good, dirty_pages=None))
    verdict = judge_one(good, "totals: {dirty_pages: {growth: 5%}}", baseline)
    assert "in the baseline, dirty_pages could not be measured" in verdict.headline


def test_a_very_different_age_is_a_warning(good, baseline_of, judge_one):
    baseline, text = (
        baseline_of(with_process(good, age_seconds=60)),
        "totals: {dirty_pages: {growth: 0}}",
    )
    assert not judge_one(with_process(good, age_seconds=90), text, baseline).warnings
    verdict = judge_one(with_process(good, age_seconds=2), text, baseline)
    assert verdict.outcome == "passed"
    assert "is 2 s, but was 60 s" in verdict.warnings[0]


@pytest.fixture(scope="module")
def small(good):
    return replace(good, measure_zygotes=list)


@pytest.mark.parametrize(
    ("recorded", "ordered"),
    [
        (["14.10", "14.1", "14.2"], ["14.1", "14.2", "14.10"]),
        (["tiramisu", "../up", "..", "a/b", "=é\udc80"],) * 2,
    ],
)
def test_release_names_are_text(small, folder, recorded, ordered):
    for pages, release in enumerate(recorded):
        (path,) = record([with_totals(small, dirty_pages=pages)], release, folder)
        assert path.resolve().parents[3] == folder
    history = load_history(folder)
    (trend,) = trends(history, Subject("totals", "", "dirty_pages"))
    assert trend.points == [Point(name, *[recorded.index(name)] * 3, 1) for name in ordered]
    with pytest.raises(MeasurementError, match="has no release '14'"):
        history.baseline("14")
    with pytest.raises(UsageError, match="cannot name a release"):
        record([small], "", folder)


def test_a_release_too_long_for_a_number_is_text(small, folder):
    (path,) = record([small], "1", folder)
    path.write_text(path.read_text().replace('"release": "1"', f'"release": "{"9" * 5000}"'))
    assert load_history(folder).releases == ["9" * 5000]


def test_jobs_record_at_once_and_only_a_flag_replaces(small, folder):
    record([with_image(small, abi="arm")], "1", folder)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: record([small], "1", folder), range(8)))
    assert len(load_history(folder).runs) == 9
    record([small], "1", folder, replace=True)
    assert [run.abi for run in load_history(folder).runs] == ["arm", "x86_64"]


def test_a_run_file_is_sorted_and_holds_no_address(small, folder):
    (path,) = record([small], "1", folder)
    data = json.loads(path.read_text())
    assert json.dumps(data) == json.dumps(data, sort_keys=True)
    assert path.stat().st_size < 16_000
    assert "0x" not in path.read_text()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"schema": 1', '"schema": 2'),
        ('"gone": 0', "<<<<<<<"),
        ('"size": ', '"size": -'),
        ("abi", "a"),
    ],
)
def test_a_damaged_run_is_refused_by_name(small, folder, old, new):
    (path,) = record([small], "1", folder)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(BadFileError, match=path.name):
        load_history(folder).baseline("1")


def test_a_comparison_is_ranked_by_pages(good, regressed):
    (child, zygote) = compare(runs_of(good, "a"), runs_of(regressed, "b")).processes
    fields = {d.name: d.status for d in child.differences if d.section == "fields"}
    assert next(iter(fields)) == "int[].[]"
    assert (fields["fixture.Counters.regressed"], fields["fixture.Mutable.i"]) == ("new", "grown")
    assert "fixture.Counters.hits" not in fields
    assert not zygote.differences
    (child, _) = compare(runs_of(regressed, "b"), runs_of(good, "a")).processes
    fields = {d.name: d.status for d in child.differences if d.section == "fields"}
    assert (fields["fixture.Counters.regressed"], fields["fixture.Mutable.i"]) == ("gone", "shrunk")
    with pytest.raises(MeasurementError, match="ABI"):
        compare(runs_of(good, "a"), runs_of(with_image(good, abi="arm"), "b"))


def test_compare_takes_releases_reports_and_snapshots(good, folder, tmp_path):
    record([good], "1.0", folder)
    report = tmp_path / "report.json"
    imgdiag("report", "--snapshot", DEMO, "--name", "regressed", "--format", "json", "-o", report)
    assert "fixture.Table.BIG" in imgdiag("compare", "1.0", report, "--history", folder).stdout
    snapshot = tmp_path / "without-suffix"
    snapshot.write_bytes(DEMO.read_bytes())
    document = imgdiag_json("compare", report, snapshot)
    assert (document["new_processes"], document["processes"][0]["differences"]) == (["good"], [])
    missing = imgdiag("compare", "1.0", report)
    assert (missing.returncode, "--history" in missing.stderr) == (2, True)


def test_three_releases_with_a_rebuilt_image_find_the_regression(art14, tmp_path, folder, write):
    rebuilt, dirty_list = (
        tmp_path / "image",
        write("Lfixture/Counters;\nLfixture/Mutable;\n", "list"),
    )
    art14.run("make-boot-image", rebuilt, f"--dirty-image-objects={dirty_list}")
    gate = write("fields: {'*': {dirty_objects: {growth: 0, noise: 8}}}")
    addresses, statuses = [], []
    for release, image, tasks in (
        ("14.1", "", "text,known"),
        ("14.2", rebuilt, "text,known"),
        ("14.10", rebuilt, "text,known,regress"),
    ):
        with art14.zygote("-Xnorelocate", tasks, image=image) as zygote:
            target = ("--pid", f"app={zygote.children[0]}")
            objects = imgdiag_json("report", *target)["processes"][0]["objects"]
            addresses.append({dirty["path"]: dirty["address"] for dirty in objects})
            target += ("--history", folder)
            assert imgdiag("record", *target, "--release", release).returncode == 0
            checked = imgdiag("check", *target, "--thresholds", gate, "--baseline", "14.1")
            statuses.append(checked.returncode)
    assert any(addresses[1].get(path, address) != address for path, address in addresses[0].items())
    assert statuses == [0, 0, 1]
    first = imgdiag_json("history", "--history", folder)["series"][0]["first_dirty"]
    assert first["fields"]["fixture.Counters.regressed"] == "14.10"
    assert first["objects"]["fixture.Table.BIG"] == "14.10"
    assert "14.2" not in first["fields"].values()
    text = imgdiag("history", "--history", folder, "--class", "fixture.Slots*").stdout
    assert "fixture.Slots* is first dirty in 14.10, in app" in text
