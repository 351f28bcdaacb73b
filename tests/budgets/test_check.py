import json
from dataclasses import replace

import pytest

from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.budgets.verdict import Verdict, exit_status
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.metrics.names import CAUSE_METRICS
from pytest_imgdiag.snapshot.model import GoneProcess
from pytest_imgdiag.workflows.checking import check
from tests.budgets.reports import outcomes, with_image, with_names, with_process, with_totals


@pytest.mark.parametrize(
    ("limit", "outcome", "status"),
    [("20", "passed", 0), ("19", "failed", 1), ("{max: 20, warn: 19}", "warned", 0)],
)
def test_equal_to_the_limit_passes(good, judge_one, limit, outcome, status):
    verdict = judge_one(with_totals(good, dirty_pages=20), f"totals: {{dirty_pages: {limit}}}")
    assert (verdict.outcome, verdict.value, exit_status([verdict])) == (outcome, 20, status)


def test_the_headline_gives_rule_value_limit_and_excess(good, judge_one):
    report = with_names(with_totals(good, dirty_bytes=81920), "app\x1b")
    verdict = judge_one(report, "totals: {dirty_bytes: 64 KiB, reason: it is shared}")
    assert verdict.headline == (
        r"dirty_bytes[totals]: 80 KiB is over the limit of 64 KiB by 16 KiB in app\x1b (pid 1)"
    )
    assert verdict.details.startswith("reason: it is shared\n")
    assert Verdict.from_json(json.loads(json.dumps(verdict.to_json()))) == verdict


def test_a_bare_page_total_names_the_regression_within_its_cap(regressed, judge_one):
    verdict = judge_one(regressed, "totals: {dirty_pages: 30}")
    assert verdict.details.splitlines()[:2] == [
        "  fixture.Table.BIG had 16 elements written (16 pages)",
        "  fixture.Slots$S016.n was written: 0 -> 1 (15 pages, with 15 more like it)",
    ]
    assert verdict.details.count("\n") < 20
    assert "shadow$_monitor_" not in verdict.details
    whole = judge_one(regressed, "totals: {dirty_pages: 30}", max_culprits=None)
    assert "fixture.Counters.regressed was written: 0 -> 77" in whole.details
    assert "\n    [15872]: 0 -> 16, array_write, page " in whole.details
    assert "\n    java.lang.Object.shadow$_monitor_: 536870912 (unlocked) -> " in whole.details


def test_unlisted_and_over_limit_culprits_come_first(regressed, judge):
    text = """
    totals: {dirty_pages: 1}
    classes: {java.*: {dirty_objects: 99}, "*.icu.*": {dirty_objects: 99}}
    fields: {java.util.Locale.languageTag: {dirty_objects: 0}}
    """
    lines = judge(regressed, text)["dirty_pages[totals]"].details.splitlines()
    assert lines[0].startswith("  java.util.Locale.FRANCE was written: languageTag null -> ")
    assert lines[0].endswith("(over its limit)")
    assert lines[1].startswith("  fixture.Table.BIG")
    assert lines[1].endswith("unlisted)")


@pytest.mark.parametrize(
    ("section", "name", "metric", "value"),
    [
        ("classes", "fixture.Counters", "dirty_objects", 1),
        ("classes", "java.lang.Class<fixture.Counters>", "dirty_objects", 1),
        ("classes", "java.lang.Class<fixture.Mutable>", "dirty_objects", 0),
        # WRITTEN, REGRESSED, HASHED and INFLATED.
        ("classes", "fixture.Mutable", "dirty_objects", 4),
        ("classes", "fixture.Slots$*", "dirty_objects", 16),
        ("classes", "java.lang.Class<fixture.Slots*>", "dirty_objects", 16),
        ("classes", "java.util.AbstractMap", "dirty_objects", 0),
        ("classes", "int[]", "dirty_objects", 2),
        ("classes", "java.lang.Class<fixture.Table>", "clean_objects", 1),
        ("fields", "fixture.Mutable.i", "dirty_objects", 2),
        ("fields", "fixture.Mutable.*", "dirty_objects", 2),
        ("fields", "fixture.Counters.regressed", "differing_bytes", 1),
        ("fields", "java.util.ArrayList.size", "dirty_objects", 0),
        ("fields", "java.util.ArrayList.*", "dirty_objects", 0),
        ("objects", "fixture.Table.BIG", "touched_pages", 16),
        ("objects", "fixture.Mutable.UNTOUCHED", "dirty_objects", 0),
        ("objects", "fixture.Mutable.WRITTEN*", "dirty_objects", 3),
        ("objects", "fixture.Mutable.UNTOUCHED.*", "dirty_objects", 0),
        ("causes", "class_init", "dirty_objects", 2),
        ("causes", "jit", "touched_pages", 0),
    ],
)
def test_what_a_rule_covers(regressed, judge_one, section, name, metric, value):
    verdict = judge_one(regressed, f"{section}: {{'{name}': {{{metric}: {value}}}}}")
    assert (verdict.outcome, verdict.value) == ("passed", value), verdict.message


def test_a_rule_on_java_lang_class_covers_all_class_objects(regressed, judge_one):
    verdict = judge_one(regressed, "classes: {java.lang.Class: {dirty_objects: 0}}")
    assert verdict.value == regressed.processes[0].classes["java.lang.Class"]["dirty_objects"] > 16


def test_an_object_is_found_by_a_path_that_is_not_its_shortest(regressed, judge_one):
    text = "objects: {java.util.Locale.FRANCE.shadow$_klass_.FRANCE: {dirty_objects: 0}}"
    verdict = judge_one(regressed, text)
    assert (verdict.outcome, verdict.value) == ("failed", 1)
    assert "java.util.Locale.FRANCE was written: languageTag" in verdict.details


@pytest.mark.parametrize(
    ("section", "name", "suggestion"),
    [
        ("classes", "java.util.HashMapp", "java.util.HashMap"),
        ("classes", "HashMap", "java.util.HashMap"),
        ("classes", "java.util.HashMap.Node", "java.util.HashMap$Node"),
        ("classes", "java.lang.Class<fixture.Conters>", "java.lang.Class<fixture.Counters>"),
        ("classes", "fixtrue.*", "fixture.*"),
        ("fields", "java.util.HashMap.sise", "java.util.HashMap.size"),
        ("fields", "java.util.LinkedHashMap.size", "java.util.HashMap.size"),
        ("fields", "fixture.Conters.*", "fixture.Counters.*"),
        ("objects", "fixture.Table.BIGG", "fixture.Table.BIG"),
        ("objects", "fixture.Table.BIG.*", "fixture.Table.BIG"),
    ],
)
def test_a_name_that_matches_nothing_is_an_error(good, judge, section, name, suggestion):
    text = f"totals: {{dirty_pages: 99}}\n{section}: {{'{name}': {{dirty_objects: 0, NOTE}}}}"
    _, verdict = judge(good, text.replace(", NOTE", "")).values()
    assert verdict.outcome == "error"
    assert f"did you mean {suggestion}?" in verdict.headline
    verdicts = judge(good, text.replace("NOTE", "optional: true"))
    assert list(outcomes(verdicts).values()) == ["passed", "skipped"]


def test_an_optional_rule_may_be_the_only_one(good, judge_one):
    assert (
        judge_one(good, "classes: {a.B: {dirty_objects: 0, optional: true}}").outcome == "skipped"
    )


def test_a_run_that_judged_nothing_does_not_pass(good, judge_one):
    elsewhere = "when: {abi: arm}\ndex: {app: {file: app.apk, totals: {bytes: 9}}}"
    assert "no rule at all was judged" in judge_one(good, elsewhere).headline
    for report in (None, replace(good, processes=[])):
        assert "no process was measured" in judge_one(report, "totals: {dirty_pages: 9}").headline


@pytest.mark.parametrize(
    ("listed", "is_exempt"),
    [
        *((name, True) for name in ("fixture.Counters", "fixture.C*", "java.lang.Class")),
        ("java.lang.Class<fixture.Counters>", True),
        *((name, False) for name in ("java.lang.*", "java.*", "fixture.Mutable")),
    ],
)
def test_which_rules_list_a_class_object(good, judge, listed, is_exempt):
    text = f"classes: {{'{listed}': {{dirty_objects: 99}}}}\n"
    text += "unlisted: {classes: {dirty_objects: 0}}"
    verdict = judge(good, text)["dirty_objects[unlisted:classes]"]
    assert ("fixture.Counters (1)" not in verdict.details) == is_exempt


def test_unlisted_limits_each_field_alone_and_never_the_runtimes_own(good, judge_one):
    (process,) = good.processes
    highest = max(metrics["dirty_objects"] for metrics in process.fields.values())
    assert judge_one(good, f"unlisted: {{fields: {{dirty_objects: {highest}}}}}").ok
    owned = [dirty for dirty in process.objects if dirty.runtime_owned]
    assert owned
    for section in ("fields", "classes"):
        text = f"unlisted: {{{section}: {{dirty_objects: 0}}}}"
        assert judge_one(with_process(good, objects=owned), text).outcome == "passed"


def test_a_field_listed_for_one_process_is_unlisted_in_another(good, judge):
    text = """
    unlisted: {fields: {dirty_objects: 0}}
    processes: {a: {fields: {"*": {dirty_objects: 99}}}}
    """
    verdict = judge(with_names(good, "a", "b"), text)["dirty_objects[unlisted:fields]"]
    assert [(r.name, r.outcome) for r in verdict.readings] == [("b", "failed"), ("a", "passed")]


def test_each_process_is_judged_alone_also_when_names_repeat(both, judge_one):
    verdict = judge_one(with_process(both, name="app"), "totals: {dirty_pages: 30}")
    assert [(reading.pid, reading.outcome) for reading in verdict.readings] == [
        (both.process("regressed").pid, "failed"),
        (both.process("good").pid, "passed"),
    ]


def test_an_exact_name_beats_a_pattern_which_beats_the_base(good, judge):
    text = """
    totals: {dirty_pages: 1, dirty_objects: 99}
    processes: {"app*": {totals: {dirty_pages: 2}}, app1: {totals: {dirty_pages: 3}}}
    """
    verdicts = judge(with_names(good, "app1", "app2", "ui"), text)
    assert {key: [r.name for r in verdict.readings] for key, verdict in verdicts.items()} == {
        "dirty_pages[totals]": ["ui"],
        "dirty_objects[totals]": ["app1", "app2", "ui"],
        "dirty_pages[totals@app*]": ["app2"],
        "dirty_pages[totals@app1]": ["app1"],
    }


def test_two_patterns_that_set_one_rule_are_an_error(good, judge):
    text = 'processes: {"g*": {totals: {dirty_pages: 99}}, "*d": {totals: {dirty_pages: 99}}}'
    for verdict in judge(good, text).values():
        assert verdict.outcome == "error"
        assert "both set this rule" in verdict.headline


def test_a_process_key_must_match_unless_optional(good, judge):
    text = "totals: {dirty_pages: 99}\nprocesses: {god: {totals: {dirty_pages: 1}, optional: %s}}"
    rule = "dirty_pages[totals@god]"
    assert "did you mean good?" in judge(good, text % "false")[rule].headline
    assert judge(good, text % "true")[rule].outcome == "skipped"
    lost = replace(good, gone=[GoneProcess(7, "god", "has exited", has_ended=True)])
    assert "1 process gone: god (pid 7)" in judge(lost, text % "false")[rule].headline
    assert judge(lost, text % "true")[rule].outcome == "skipped"
    unread = replace(good, gone=[GoneProcess(7, "god", "cannot be read")])
    assert judge(unread, text % "true")[rule].outcome == "error"


def test_a_sum_needs_every_process(both, judge_one):
    total = sum(process.totals["dirty_pages"] for process in both.processes)
    verdict = judge_one(both, f"all_processes: {{dirty_pages: {total - 1}}}")
    assert (verdict.outcome, verdict.value) == ("failed", total)
    assert verdict.details.split()[0] == "regressed"
    lost = replace(both, gone=[GoneProcess(7, "ui", "has exited", has_ended=True)])
    verdict = judge_one(lost, "all_processes: {dirty_pages: 9999}")
    assert verdict.outcome == "error"
    assert "1 process gone: ui (pid 7): has exited" in verdict.headline
    verdict = judge_one(lost, "all_processes: {dirty_pages: 9999, optional: true}")
    assert (verdict.outcome, verdict.value) == ("passed", total)


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [
        ("has exited while it was read", "passed"),
        ("does not exist on this machine", "passed"),
        ("has been replaced by another program", "passed"),
        ("cannot be read: permission denied", "error"),
        ("cannot be measured against its zygote: process 3 has exited", "error"),
    ],
)
def test_a_sweep_may_lose_only_a_process_that_has_ended(good, judge_one, reason, outcome):
    # The first release stored the reason alone.
    stored = {**good.to_json(), "gone": [{"pid": 7, "name": "ui", "reason": reason}]}
    lost = replace(good, gone=report_from_json(stored, "a.json").gone)
    verdict = judge_one(lost, "totals: {dirty_pages: 9999}")
    assert verdict.outcome == outcome
    assert (f"ui (pid 7): {reason}" in verdict.headline) == (outcome == "error")


@pytest.mark.parametrize(
    ("gone", "outcome"),
    [
        (GoneProcess(7, "ui", "died", has_ended=True), "passed"),
        (GoneProcess(7, "ui", "has exited"), "error"),
    ],
)
def test_the_stored_kind_decides_and_not_the_reason(good, judge_one, gone, outcome):
    stored = report_from_json(replace(good, gone=[gone]).to_json(), "a.json")
    assert stored.gone == [gone]
    assert (
        judge_one(replace(good, gone=stored.gone), "totals: {dirty_pages: 9999}").outcome == outcome
    )


def test_own_changes_blames_nothing_that_the_runtime_owns(good, judge):
    text = "classes: {'*': {own_changes: 0, dirty_objects: 0}}"
    own, objects = judge(good, text, max_culprits=None).values()
    assert "runtime-owned" in objects.details
    assert "runtime-owned" not in own.details
    assert own.details.count(", page ") == own.value


def test_when_chooses_files_and_one_must_apply(good, write, tmp_path):
    other = write("when: {abi: arm64-v8a}\ntotals: {dirty_pages: 0}", "a.yaml")
    (verdict,) = check(good, load_thresholds(other))
    assert verdict.outcome == "error"
    assert "no threshold file applies to good" in verdict.headline
    write("when: {image_version: [74, 108], page_size: 4 KiB}\ntotals: {dirty_pages: 99}", "b.yaml")
    assert [v.outcome for v in check(good, load_thresholds(tmp_path))] == ["skipped", "passed"]
    undecided = check(with_image(good, abi=None), load_thresholds(tmp_path))
    assert exit_status(undecided) == 3


def test_a_base_applies_only_where_no_file_that_extends_it_does(good, write, tmp_path):
    write("totals: {dirty_pages: 0}", "base.yaml")
    write("extend: base.yaml\nwhen: {abi: x86_64}\ntotals: {dirty_pages: 99}", "host.yaml")
    thresholds = load_thresholds(tmp_path)
    assert [v.outcome for v in check(good, thresholds)] == ["skipped", "passed"]
    on_arm = check(with_image(good, abi="arm"), thresholds)
    assert [v.outcome for v in on_arm] == ["failed", "skipped"]


def test_a_dex_rule_follows_its_files_when_and_extend(good, write, tmp_path):
    write("when: {abi: arm}\ndex: {absent.apk: {totals: {pages: 1}}}", "arm.yaml")
    write("totals: {dirty_pages: 99}", "host.yaml")
    assert [v.outcome for v in check(good, load_thresholds(tmp_path))] == ["skipped", "passed"]
    base = write("dex: {absent.apk: {totals: {pages: 1}}}", "base.yaml")
    verdicts = check(None, load_thresholds(base, write("extend: base.yaml")))
    assert [verdict.outcome for verdict in verdicts] == ["skipped", "error"]


def test_the_load_is_a_cause_of_the_zygote(good, judge_one):
    for metric in CAUSE_METRICS:
        verdict = judge_one(good, f"zygote: {{causes: {{load: {{{metric}: 1e9}}}}}}")
        assert (verdict.outcome, verdict.value) == ("passed", good.zygotes[0].load[metric])


def test_another_reference_is_an_error(good, judge_one):
    verdict = judge_one(good, "against: image\ntotals: {dirty_pages: 9999}")
    assert verdict.outcome == "error"
    assert "measured against the zygote" in verdict.headline


def test_the_zygote_is_judged_once_and_must_exist(both, judge_one):
    text = "zygote: {classes: {java.lang.Class: {dirty_objects: 0}}}"
    verdict = judge_one(both, text)
    assert (verdict.outcome, [r.pid for r in verdict.readings]) == ("failed", [both.zygotes[0].pid])
    assert "no zygote" in judge_one(with_process(both, zygote_pid=None), text).headline


@pytest.mark.parametrize(
    "text",
    [
        "totals: {dirty_objects: 99}",
        "all_processes: {dirty_objects: 99}",
        "classes: {java.util.ArrayList: {touched_pages: 99}}",
        "fields: {a.B.c: {dirty_objects: 99, optional: true}}",
        "causes: {jit: {dirty_objects: 99}}",
        "unlisted: {fields: {dirty_objects: 99}}",
    ],
)
def test_what_was_not_measured_is_an_error_with_the_reason(good, judge_one, text):
    verdict = judge_one(with_totals(good, dirty_objects=None), text)
    assert verdict.outcome == "error"
    assert "no frame numbers" in verdict.headline


@pytest.mark.parametrize("section", ["totals", "all_processes"])
@pytest.mark.parametrize(("pages", "outcome"), [(9, "failed"), (12, "error"), (13, "passed")])
def test_swapped_pages_could_be_private(good, judge_one, section, pages, outcome):
    report = with_totals(good, private_dirty_bytes=10 * 4096, swapped_pages=3)
    text = f"{section}: {{private_dirty_bytes: {pages * 4096}}}"
    assert judge_one(report, text).outcome == outcome


def test_a_plugins_metric_must_be_a_number_in_the_report(good, write):
    thresholds = load_thresholds(write("totals: {ratio: 0.5}"), extra_metrics=None)
    reports = [*(with_totals(good, ratio=n) for n in (0.5, 0.6, float("nan"))), good]
    found = [check(report, thresholds)[0].outcome for report in reports]
    assert found == ["passed", "failed", "error", "error"]


def test_without_a_catalog_clean_cannot_be_told_from_misspelt(good, judge_one):
    text = "classes: {java.util.ArrayList: {dirty_objects: 0}}"
    assert "cannot tell" in judge_one(with_image(good, catalog=None), text).headline


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("classes: {a.B: {dirty_objects: 0, optional: true}}", "error"),
        ("classes: {java.util.ArrayList*: {dirty_objects: 0}}", "error"),
        ("classes: {java.util.ArrayList*: {dirty_objects: 1}}", "passed"),
        ("classes: {java.util.ArrayList: {dirty_objects: 0}}", "passed"),
        ("fields: {java.*: {dirty_objects: 9}}\nunlisted: {fields: {dirty_objects: 0}}", "error"),
        ("unlisted: {fields: {dirty_objects: 0}}", "failed"),
    ],
)
def test_a_rule_that_needs_missing_names_is_an_error(good, judge, text, outcome):
    dirty = next(d for d in good.processes[0].objects if d.path == "fixture.Mutable.WRITTEN")
    unnamed = "<unnamed>.framework-jar.type7"
    changes = [replace(dirty.changes[0], field=f"{unnamed}.<unnamed>field1")]
    report = with_process(good, objects=[replace(dirty, class_name=unnamed, changes=changes)])
    *_, verdict = judge(with_image(report, missing=["framework.jar"]), text).values()
    assert verdict.outcome == outcome
    assert ("framework.jar" in verdict.headline) == (outcome == "error")
