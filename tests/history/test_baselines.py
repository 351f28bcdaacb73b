"""Rules that limit growth over a recorded release."""

from dataclasses import replace

import pytest

from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.trends.comparison import compare
from pytest_imgdiag.trends.series import series_of
from pytest_imgdiag.workflows.recording import record
from tests.budgets.reports import with_image, with_names, with_process, with_totals, with_zygotes
from tests.budgets.test_accepted import together
from tests.reports.builders import varied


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


@pytest.mark.parametrize(
    ("now", "then"),
    [
        *(("zygote64", 100), ("webview_zygote", 150), ("webview_zygote32", 200)),
        *(("renamed", 100), ("com.example_zygote", 100)),
    ],
)
def test_a_zygote_does_not_grow_into_the_room_of_a_child_zygote(
    good, baseline_of, judge_one, now, then
):
    baseline = baseline_of(
        with_zygotes(good, zygote64=100, webview_zygote=150, webview_zygote32=200)
    )
    text = "zygote: {totals: {differing_pages: {growth: 0}}}"
    verdict = judge_one(with_zygotes(good, **{now: then + 1}), text, baseline)
    assert (verdict.outcome, verdict.readings[0].baseline) == ("failed", then)


def test_a_child_zygote_is_no_baseline_for_its_parent(good, baseline_of, judge_one):
    baseline = baseline_of(with_zygotes(good, webview_zygote=150))
    text = "zygote: {totals: {differing_pages: {growth: 0}}}"
    verdict = judge_one(with_zygotes(good, zygote64=120), text, baseline)
    assert verdict.outcome == "error"
    assert "has no zygote" in verdict.message


def test_what_was_clean_in_the_baseline_counts_0(good, regressed, baseline_of, judge):
    text = """
    totals: {dirty_pages: {growth: 0}}
    fields: {fixture.Counters.regressed: {dirty_objects: {growth: 500%}}}
    """
    total, field = judge(with_process(regressed, name="good"), text, baseline_of(good)).values()
    assert "1 is over the limit of 0 (0 in 1.0, growth 500%) by 1" in field.headline
    *new, pages, old, _ = total.details.splitlines()
    assert [line.split()[0] for line in new] == [
        *("fixture.Counters.regressed", "fixture.Table.BIG", "fixture.Slots$S016.n"),
        "fixture.Mutable.REGRESSED",
    ]
    assert pages.startswith("  1 more page was locked or rewritten")
    assert old.endswith(" other writes are in the baseline")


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


@pytest.mark.parametrize(
    ("section", "new", "old"),
    [
        ("fields", "fixture.Counters.regressed", "fixture.Counters.hits"),
        ("classes", "fixture.Slots$S016", "fixture.Counters"),
    ],
)
def test_each_unlisted_name_grows_from_its_own_figure(
    good, regressed, baseline_of, judge_one, section, new, old
):
    baseline, now = baseline_of(good), with_process(regressed, name="good")
    text = f"unlisted: {{{section}: {{dirty_objects: {{growth: 0}}}}}}"
    assert judge_one(good, text, baseline).ok
    verdict = judge_one(now, text, baseline, max_culprits=None)
    assert verdict.outcome == "failed"
    assert new in verdict.message
    assert old not in verdict.headline
    assert judge_one(now, text.replace("growth: 0", "growth: 1"), baseline).ok


@pytest.mark.parametrize(
    ("section", "name", "fewer", "outcome"),
    [
        ("classes", "java.util.HashMap$Node", 1, "passed"),
        ("fields", "java.util.HashMap$Node.next", 1, "passed"),
        ("classes", "java.util.HashMap$Node", 7, "failed"),
        ("classes", "java.util.HashMap", 1, "failed"),
    ],
)
def test_hash_tables_that_a_start_fills_in_another_order_have_not_grown(
    good, baseline_of, judge_one, section, name, fewer, outcome
):
    def with_objects(count):
        (zygote,) = good.zygotes
        one = next(each for each in zygote.objects if each.key == "java.util.HashMap$Node")
        change = replace(one.changes[0], field="java.util.HashMap$Node.next")
        key = name if section == "classes" else one.key
        objects = [
            replace(one, class_name=key, image_offset=n, address=n, changes=[change])
            for n in range(count)
        ]
        return replace(good, measure_zygotes=lambda: [varied(zygote, objects=objects)])

    text = f"zygote: {{unlisted: {{{section}: {{dirty_objects: {{growth: 0}}}}}}}}"
    verdict = judge_one(with_objects(2 + fewer), text, baseline_of(with_objects(2)))
    assert verdict.outcome == outcome
    assert (name in verdict.headline) == (outcome == "failed")


@pytest.mark.parametrize(
    ("then", "now"), [(["mail", "bank"], ["mail"]), (["app", "app", "app"], ["app", "app"])]
)
def test_absent_processes_leave_a_sum_no_room(good, baseline_of, judge_one, then, now):
    baseline = baseline_of(with_names(with_totals(good, dirty_pages=20), *then))

    def outcome(pages, more=""):
        report = with_names(with_totals(good, dirty_pages=pages), *now)
        text = f"all_processes: {{dirty_pages: {{growth: 0{more}}}}}"
        return judge_one(report, text, baseline).outcome

    assert (outcome(20), outcome(21)) == ("passed", "failed")
    assert outcome(21, ", optional: true") == "passed"


@pytest.mark.parametrize("section", ["totals", "all_processes"])
def test_the_baseline_of_another_device_needs_an_optional_rule(
    good, baseline_of, judge_one, section
):
    elsewhere = replace(good, target=replace(good.target, name="tablet"))
    baseline = baseline_of(with_process(elsewhere, age_seconds=9000))
    text = f"{section}: {{dirty_pages: {{growth: 0, optional: %s}}}}"
    assert judge_one(good, text % "false", baseline).outcome == "error"
    device, age = judge_one(good, text % "true", baseline).warnings
    assert "another device, tablet" in device
    assert "was 9000 s" in age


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


RENDERER = "app:sandboxed_process0:org.chromium.SandboxedProcessService0"


def test_a_numbered_process_is_held_to_its_predecessor(good, baseline_of, judge):
    baseline = baseline_of(with_process(good, name=f"{RENDERER}:1"))
    text = "totals: {dirty_pages: {growth: 0}}\nall_processes: {dirty_pages: {growth: 0}}"
    later, pages = with_process(good, name=f"{RENDERER}:5"), good.process().totals["dirty_pages"]
    assert [v.outcome for v in judge(later, text, baseline).values()] == ["passed"] * 2
    worse = with_totals(later, dirty_pages=pages + 1)
    assert [v.outcome for v in judge(worse, text, baseline).values()] == ["failed"] * 2


def test_a_numbered_process_is_one_series(good, folder):
    for number in (1, 2):
        record([with_names(good, "mail", f"{RENDERER}:{number}")], str(number), folder)
    history = load_history(folder)
    result = compare(history.runs_of("1"), history.runs_of("2"))
    assert (result.new_processes, result.gone_processes) == ([], [])
    releases = {key.process: list(own) for key, own in series_of(history.runs).items()}
    assert releases == {"mail": ["1", "2"], RENDERER: ["1", "2"]}


@pytest.mark.parametrize(("pages", "outcome"), [(20, "passed"), (21, "failed")])
def test_a_new_name_takes_an_absent_ones_place_in_a_sum(
    good, baseline_of, judge_one, pages, outcome
):
    small, large = (with_totals(good, dirty_pages=count) for count in (20, 90))
    then = together(with_names(small, "mail", "bank"), with_names(large, "maps"))
    now = with_names(with_totals(good, dirty_pages=pages), "mail", "wallet")
    rule = "all_processes: {dirty_pages: {growth: 0}}"
    assert judge_one(now, rule, baseline_of(then)).outcome == outcome
