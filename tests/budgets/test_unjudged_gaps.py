"""What was not judged, or was judged on doubtful input, stops the gate unless its file opts out."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml

from pytest_imgdiag import check, load_history, load_snapshot, load_thresholds, measure
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.linting.lint import lint
from pytest_imgdiag.budgets.verdict import exit_status
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.tools.demo import SNAPSHOT, TRACED
from pytest_imgdiag.workflows.budgeting import accept
from pytest_imgdiag.workflows.recording import record
from tests.budgets.reports import DEMO, with_names, with_process, with_totals
from tests.budgets.test_accepted import NEW, only, together
from tests.support.bundled import bundled_image
from tests.support.command import imgdiag, imgdiag_json
from tests.support.imagined import imagined_snapshot
from tests.support.planted_spaces import without_spaces

RENDERER = "com.example.browser:sandboxed_process0:org.chromium.SandboxedProcessService0"


def outcomes(report, *paths, baseline=None):
    verdicts = check(report, load_thresholds(*paths), baseline)
    return {verdict.rule_id: verdict.outcome for verdict in verdicts if not verdict.ok}


@pytest.fixture
def sweep(good):
    counter = with_totals(only(good, "fixture.Counters.hits", name="mail"), dirty_pages=10)
    return together(
        counter, with_totals(only(good, "fixture.Mutable.i", name="bank"), dirty_pages=30)
    )


def test_a_newcomer_gets_the_highest_page_limit_and_the_entries_of_all(good, sweep, write):
    path = write(draft_thresholds([sweep]))

    def with_newcomer(pages, *fields):
        newcomer = with_totals(only(good, *fields, name="maps"), dirty_pages=pages)
        return outcomes(together(sweep, newcomer), path)

    assert with_newcomer(45, "fixture.Counters.hits", "fixture.Mutable.i") == {}
    assert with_newcomer(46, "fixture.Mutable.i") == {"dirty_pages[totals@bank]": "failed"}
    assert with_newcomer(9, "java.util.Locale.languageTag")["dirty_objects[new]"] == "failed"


def test_a_newcomer_is_held_to_the_rules_of_a_file_that_extends(good, sweep, write):
    write(draft_thresholds([sweep]), "base.yaml")
    path = write("extend: base.yaml\nfields: {fixture.Counters.hits: {dirty_objects: 0}}")
    renamed = replace(
        sweep, processes=[replace(sweep.processes[0], name="mail2"), sweep.processes[1]]
    )
    assert outcomes(renamed, path) == {
        "dirty_objects[fields:fixture.Counters.hits]": "failed",
        "dirty_pages[totals@mail]": "error",
    }


@pytest.mark.parametrize(
    ("head", "oom_score_adj", "is_judged"),
    [
        ("known_processes: [mail]", 0, True),
        ("known_processes: [mail]\nprocesses: {'*': {optional: true}}", 0, True),
        ("processes: {maps: {optional: true}}", 0, True),
        ("processes: {'*': {optional: true, totals: {dirty_objects: 999}}}", 0, True),
        ("", 900, True),
        ("", 0, False),
        ("known_processes: [mail, maps]", 0, False),
    ],
)
def test_a_process_that_a_baseline_may_lack_is_held_to_its_highest_figure(
    good, write, tmp_path, head, oom_score_adj, is_judged
):
    record([with_names(with_totals(good, dirty_pages=20), "mail")], "1", tmp_path / "history")
    baseline = load_history(tmp_path / "history").baseline("1")
    path = write(head + "\ntotals: {dirty_pages: {growth: 0}}")
    known = with_names(with_totals(good, dirty_pages=20), "mail")
    for pages, expected in ((20, {}), (21, {"dirty_pages[totals]": "failed"})):
        maps = with_names(with_totals(good, dirty_pages=pages), "maps")
        report = together(known, with_process(maps, oom_score_adj=oom_score_adj))
        expected = expected if is_judged else {"dirty_pages[totals]": "error"}
        assert outcomes(report, path, baseline=baseline) == expected


@pytest.mark.parametrize(
    "rule",
    [
        "totals: {dirty_objects: {max: %d, growth: 0}}",
        "classes: {'*': {dirty_objects: {max: %d, growth: 0}}}",
        "unlisted: {classes: {dirty_objects: {max: %d, growth: 0}}}",
    ],
)
def test_an_optional_process_that_a_baseline_lacks_has_only_its_max(good, write, tmp_path, rule):
    record([only(good, name="mail")], "1", tmp_path / "history")
    baseline = load_history(tmp_path / "history").baseline("1")
    report = together(only(good, name="mail"), with_names(good, "maps"))
    for most, stops in ((999, []), (1, ["failed"])):
        path = write("processes: {maps: {optional: true}}\n" + rule % most)
        assert list(outcomes(report, path, baseline=baseline).values()) == stops
    path = write(rule % 999)
    assert list(outcomes(report, path, baseline=baseline).values()) == ["error"]


def test_growth_in_a_file_of_its_own_knows_the_newcomers_of_the_other(good, write, tmp_path):
    record([with_names(good, "mail")], "1", tmp_path / "history")
    baseline = load_history(tmp_path / "history").baseline("1")
    growth = write("totals: {dirty_pages: {growth: 0}}", "growth.yaml")
    drafted = write("known_processes: [mail]\ntotals: {dirty_pages: 999}", "drafted.yaml")
    report = with_names(good, "mail", "maps")
    assert outcomes(report, growth, drafted, baseline=baseline) == {}
    assert outcomes(report, growth, baseline=baseline) == {"dirty_pages[totals]": "error"}


def test_numbered_renderers_are_one_process(good, regressed, write):
    first = together(
        with_names(good, f"{RENDERER}:1", f"{RENDERER}:2"), with_names(regressed, "ui")
    )
    path = write(draft_thresholds([first]))
    assert (
        outcomes(together(with_names(good, f"{RENDERER}:5"), with_names(regressed, "ui")), path)
        == {}
    )
    assert "dirty_objects[new]" in outcomes(with_names(regressed, f"{RENDERER}:6", "ui"), path)


@pytest.mark.parametrize(
    ("score", "is_required"), [(-800, True), (0, True), (None, True), (200, False)]
)
def test_a_process_of_every_run_is_required_unless_android_may_kill_it(
    good, write, score, is_required
):
    app = with_process(with_names(good, "app"), oom_score_adj=score)
    path = write(draft_thresholds([together(app, with_names(good, "ui"))] * 2))
    expected = {"dirty_pages[totals@app]": "error"} if is_required else {}
    assert outcomes(with_names(good, "ui"), path) == expected


@pytest.mark.parametrize("said", ["optional: false", "required: true"])
def test_a_file_can_require_what_its_base_calls_optional(good, write, said):
    write(
        "totals: {dirty_pages: 99}\nprocesses: {mail: {optional: true, totals: {dirty_pages: 9}}}",
        "base",
    )
    path = write(f"extend: base\nprocesses: {{mail: {{{said}, totals: {{dirty_objects: 9}}}}}}")
    assert set(outcomes(good, path).values()) == {"error"}


def test_a_key_with_no_rule_requires_its_process(good, write):
    path = write("totals: {dirty_pages: 99}\nprocesses: {mail: {required: true}}")
    assert outcomes(good, path) == {"required[processes@mail]": "error"}
    assert outcomes(with_names(good, "mail"), path) == {}


def test_an_unjudged_process_has_a_verdict_of_its_own_and_hides_no_failure(write):
    path = write("processes: {regressed: {totals: {dirty_pages: 1}}}")
    verdicts = json.loads(
        imgdiag("check", "--snapshot", DEMO, "--thresholds", path, "--format=json").stdout
    )["verdicts"]
    assert {each["rule_id"]: each["outcome"] for each in verdicts} == {
        "dirty_pages[totals@regressed]": "failed",
        "judged[processes]": "error",
    }


def test_a_process_that_is_younger_than_the_file_says_is_an_error(good, write):
    old = replace(
        with_process(good, age_seconds=12), conditions=replace(good.conditions, min_age_seconds=10)
    )
    path = write(draft_thresholds([old]))
    assert load_thresholds(path).min_age == 10
    assert exit_status(check(with_process(good, age_seconds=10), load_thresholds(path))) == 0
    assert exit_status(check(with_process(good, age_seconds=3), load_thresholds(path))) == 3


def test_a_live_gate_waits_for_the_age_that_the_file_says(art14, running, write):
    (child,) = running(art14.zygote("idle")).children
    path = write("min_age: 3\ntotals: {dirty_pages: 99}")
    report = imgdiag_json("check", "--pid", child, "--thresholds", path, "--detail")
    assert report["processes"][0]["age_seconds"] >= 3


@pytest.mark.parametrize("names", ["mail idle", "idle mail", '"idle; mail"', "[idle mail]"])
def test_names_without_a_comma_still_leave_each_process_out(good, write, names):
    path = write(f"{NEW}accepted: [{{object: fixture.Counters, field: hits, not_in: {names}}}]")
    assert outcomes(only(good, "fixture.Counters.hits", name="mail"), path) == {
        "dirty_objects[new]": "failed"
    }


@pytest.mark.parametrize("name", ["com.acme.mial", "mail", '"@core"'])
def test_a_misspelt_name_under_not_in_is_an_error(good, write, name):
    entry = f"{{object: fixture.Counters, field: hits, not_in: {name}}}"
    path = write(f"{NEW}known_processes: [com.acme.mail]\naccepted: [{entry}]")
    report = only(good, "fixture.Counters.hits", name="com.acme.mail")
    assert outcomes(report, path) == {"dirty_objects[new]": "error"}


def test_an_unknown_group_under_not_in_is_an_error_without_known_processes_too(good, write):
    path = write(NEW + 'accepted: [{object: fixture.Counters, field: hits, not_in: "@core"}]')
    assert outcomes(only(good, "fixture.Counters.hits"), path) == {"dirty_objects[new]": "error"}
    # In a file of the first release, the mark may be part of a process's name.
    marked = only(good, "fixture.Counters.hits", name="@core")
    assert outcomes(marked, path) == {"dirty_objects[new]": "failed"}


@pytest.mark.parametrize(
    ("when", "loose_when", "status"),
    [
        ('{image_version: "106"}', "{}", 3),
        ('{image_version: "106", abi: x86_64}', "{abi: x86_64}", 3),
        ('{image_version: "106"}', '{image_version: "108"}', 0),
        ('{image_version: "106", abi: arm64}', "{}", 0),
    ],
)
def test_an_update_does_not_switch_a_file_off_in_silence(good, write, when, loose_when, status):
    strict = write(f"when: {when}\ntotals: {{dirty_pages: 1}}", "strict.yaml")
    loose = write(f"when: {loose_when}\ntotals: {{dirty_pages: 999}}", "loose.yaml")
    assert exit_status(check(good, load_thresholds(strict, loose))) == status


@pytest.mark.parametrize("name", ["a\udc80b", "a*", "a, b", " ", "@group1"])
def test_an_entry_for_an_odd_name_is_for_no_other_process(good, regressed, write, name):
    others = ["axb", "a", "b", "ab"]
    path = write(
        draft_thresholds([together(with_names(regressed, name), with_names(good, *others))])
    )
    (new, *_) = check(with_names(regressed, name, *others), load_thresholds(path))
    assert {each.name for each in new.readings if each.outcome == "failed"} == set(others)


@pytest.mark.parametrize("name", ["Lfixture/Counters;", "fixture/Counters"])
def test_an_entry_spells_a_class_as_a_rule_may(good, write, name):
    path = write(f'{NEW}accepted: [{{object: "{name}", field: hits}}]')
    assert outcomes(only(good, "fixture.Counters.hits"), path) == {}


def test_a_holder_that_is_accepted_by_hand_covers_all_below_it(good, write):
    path = write(f"{NEW}accepted: [{{holder: fixture.Mutable}}]")
    assert outcomes(only(good, "fixture.Mutable.i"), path) == {}
    assert outcomes(only(good, "fixture.Counters.hits"), path) == {"dirty_objects[new]": "failed"}


def hashing(addresses):
    """A child that has taken the identity hashes of these objects of the bundled image."""
    snapshot = imagined_snapshot(bundled_image(), [])
    mapped = snapshot.processes[0].boot_image
    mapped.pages, rows = np.unique(mapped.table.pages_at(addresses), return_inverse=True)
    mapped.held = mapped.base.read_pages(mapped.pages)
    columns = (addresses - mapped.table.addresses[mapped.pages[rows]]) // 4 + 1
    mapped.held.view("<u4")[rows, columns] = 0x8000_0123
    return measure(snapshot)


def test_hashed_strings_are_counted_whichever_constant_holds_them(write):
    image = bundled_image()
    strings = image.objects.addresses[image.objects.classes == image.class_root("java.lang.String")]
    path = write(f"{NEW}accepted: []")
    accept(load_thresholds(path), [hashing(strings[[0, 500]])], "literals")
    assert "{string_hashes: 2," in path.read_text()
    assert outcomes(hashing(strings[[100, 900]]), path) == {}
    assert outcomes(hashing(strings[[0, 100, 500]]), path) == {"dirty_objects[new]": "failed"}


def test_an_entry_has_room_for_all_that_it_covers_though_others_name_some_of_it(write):
    addresses = bundled_image().objects.addresses
    chosen = addresses[np.random.default_rng(0).random(len(addresses)) < 0.04]
    first, second = hashing(chosen[::2]), hashing(chosen)
    path = write(draft_thresholds([first]))
    assert "dirty_objects[new]" not in outcomes(first, path)
    accept(load_thresholds(path), [second], "more")
    assert "dirty_objects[new]" not in outcomes(second, path)


def test_lint_finds_an_entry_whose_field_is_misspelt(write):
    path = write(f"{NEW}accepted: [{{object: fixture.Counters, field: hist}}]")
    (problem,) = imgdiag_json("budgets", "lint", path, "--snapshot", DEMO)["problems"]
    assert "fixture.Counters.hist" in problem["message"]


def test_a_pattern_under_processes_leaves_a_newcomer_the_entries_of_all(good, sweep, write):
    write(draft_thresholds([sweep]), "base.yaml")
    path = write('extend: base.yaml\nprocesses: {"ma*": {totals: {dirty_objects: 999}}}')
    newcomer = with_totals(only(good, "fixture.Mutable.i", name="maps"), dirty_pages=9)
    assert outcomes(together(sweep, newcomer), path) == {}


@pytest.mark.parametrize(("loose_when", "status"), [("{}", 3), ("{abi: [x86_64, arm64]}", 0)])
def test_another_abi_does_not_switch_a_list_off_in_silence(good, write, loose_when, status):
    strict = write(f"when: {{abi: arm64}}\n{NEW}accepted: []", "strict.yaml")
    loose = write(f"when: {loose_when}\ntotals: {{dirty_pages: 999}}", "loose.yaml")
    assert exit_status(check(good, load_thresholds(strict, loose))) == status


def test_one_run_that_measured_less_does_not_weaken_a_draft(good):
    snapshot = load_snapshot(TRACED)
    with pytest.raises(UsageError):
        draft_thresholds([measure(snapshot), measure(without_spaces(snapshot))])
    with pytest.raises(UsageError):
        draft_thresholds([good, with_totals(good, dirty_pages=None)])


@pytest.mark.parametrize("recording", [SNAPSHOT, TRACED])
def test_lint_has_nothing_to_say_of_a_draft(recording, write):
    report = measure(load_snapshot(recording))
    thresholds = load_thresholds(write(draft_thresholds([report])))
    assert lint(thresholds, list(report.runtime.images.values())) == []


def test_a_draft_names_its_spaces_even_if_it_has_only_the_boot_image():
    draft = draft_thresholds([measure(load_snapshot(SNAPSHOT))])
    assert yaml.safe_load(draft)["spaces"] == ["boot_image"]


def test_accept_works_beside_a_growth_in_percent(write):
    path = write("totals: {dirty_pages: {max: 1, growth: 5%, noise: 2}}")
    done = imgdiag("budgets", "accept", path, f"--snapshot={SNAPSHOT}", "--reason=wanted")
    assert done.returncode == 0, done.stderr
    assert max(rule.limit.max for rule in load_thresholds(path).rules) > 1
