"""A file of a sweep judges the processes that it knows, and those that it does not."""

from dataclasses import replace

import pytest

from pytest_imgdiag import ThresholdError, check, load_snapshot, load_thresholds, measure
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.snapshot.model import GoneProcess
from pytest_imgdiag.snapshot.selection import Selection
from pytest_imgdiag.workflows.budgeting import accept
from tests.budgets.reports import DEMO, with_names, with_process
from tests.capture.helpers import capture
from tests.support.command import imgdiag
from tests.support.recordings import RecordedTarget

RULES = "totals: {dirty_pages: 1}\nknown_processes: [%s]\n"


def outcomes(verdict):
    return {reading.name: reading.outcome for reading in verdict.readings}


def test_a_newcomer_is_held_to_every_general_rule(good, judge_one):
    verdict = judge_one(with_names(good, "new", "com.a", "ui"), RULES % "ui, com.*")
    assert outcomes(verdict) == {"new": "failed", "com.a": "failed", "ui": "failed"}
    (note,) = verdict.notes
    assert note.endswith(": new (pid 1)")


def test_a_sweep_without_a_known_process_is_an_error(good, judge_one):
    assert judge_one(good, "totals: {dirty_pages: 99}\nknown_processes: [ui]").outcome == "error"


def test_a_known_process_that_is_absent_is_named(good, judge_one):
    text = "totals: {dirty_pages: 99}\nknown_processes: [system_server, ui, com.*, org.*]"
    report = with_names(good, "ui", "com.a")
    assert judge_one(report, text).notes == [
        "known processes that are absent: system_server, org.*"
    ]
    assert judge_one(with_process(report, selected_by_name=True), text).notes == []


def test_a_device_with_no_app_yet_is_no_pass(good, judge_one):
    text = "totals: {dirty_pages: 99}\nknown_processes: [%s]"
    pool = with_names(good, "usap64", "<pre-initialized>")
    verdict = judge_one(pool, text % "system_server")
    assert verdict.outcome == "error"
    assert "none of known_processes was measured" in verdict.headline
    assert judge_one(pool, text % "usap*").outcome == "passed"


def test_a_member_of_a_usap_pool_gets_no_rule_of_its_own(good, write):
    text = draft_thresholds([with_names(good, "usap64", "ui")], of_sweep=True)
    assert {rule.process for rule in load_thresholds(write(text)).rules} == {None, "ui"}


def test_a_process_that_was_asked_for_is_not_excused(good, judge_one):
    named = with_process(with_names(good, "new", "ui"), selected_by_name=True)
    assert outcomes(judge_one(named, RULES % "ui"))["new"] == "failed"


def test_a_rule_for_the_process_itself_holds(good, judge_one):
    text = "known_processes: [ui]\nprocesses: {'*': {totals: {dirty_pages: 1}}}"
    assert outcomes(judge_one(with_names(good, "new", "ui"), text))["new"] == "failed"


def test_a_file_adds_to_the_names_of_its_base(write):
    write(RULES % "ui", "base.yaml")
    (file,) = load_thresholds(write("extend: base.yaml\nknown_processes: [mail]")).files
    assert file.known_processes.patterns == ("ui", "mail")


@pytest.mark.parametrize("value", ["", "[]", "ui, mail", "{ui: 1}", "[[ui]]"])
def test_only_a_list_of_names_will_do(write, value):
    with pytest.raises(ThresholdError, match="known_processes"):
        load_thresholds(write(f"totals: {{dirty_pages: 1}}\nknown_processes: {value}"))


def test_a_process_that_exited_is_named(good, judge_one):
    lost = replace(good, gone=[GoneProcess(7, "ui", "has exited", has_ended=True)])
    notes = judge_one(lost, "totals: {dirty_pages: 99}").notes
    assert notes == ["not judged, since it exited during the sweep: ui (pid 7)"]


@pytest.mark.parametrize(
    ("flags", "lists"), [([], True), (["--all"], True), (["--name=g*"], False)]
)
def test_only_the_file_of_a_sweep_lists_them(flags, lists):
    text = imgdiag("budgets", "init", "--snapshot", DEMO, *flags).stdout
    assert ("known_processes: [good, regressed]\n" in text) == lists
    assert ("known_processes" in text) == lists


@pytest.mark.parametrize("name", ["a_zygote", "zygote64"])
def test_no_zygote_is_excused_for_being_unknown(judge_one, name):
    snapshot = load_snapshot(DEMO)
    snapshot.processes[0].zygote.name = name
    text = "known_processes: [good]\nzygote: {totals: {dirty_objects: 1}}"
    assert judge_one(measure(snapshot), text).outcome == "failed"


@pytest.mark.parametrize(
    "known", ["known_processes: [good]", "known_processes:\n- good", "extend: base.yaml"]
)
def test_accept_makes_a_newcomer_known(write, both, known):
    write("known_processes: [good]", "base.yaml")
    path = write(f"{known}\ntotals: {{dirty_pages: {both.processes[0].totals['dirty_pages']}}}\n")
    accept(load_thresholds(path), [both], "a new app")
    thresholds = load_thresholds(path)
    assert sorted(thresholds.files[0].known_processes.patterns) == ["good", "regressed"]
    assert {(v.outcome, *v.notes) for v in check(both, thresholds)} == {("passed",)}


@pytest.mark.parametrize(("optional", "errors"), [("true", 0), ("false", 1)])
def test_an_exit_during_min_age_is_an_error_only_if_not_optional(
    test_data, judge, monkeypatch, optional, errors
):
    target = RecordedTarget(test_data, "recordings-14/b-zygote")
    folder = f"/proc/{target.pids['child2']}/"
    target.files[f"{folder}cmdline"] = b"ui\0"

    def exit_meanwhile(seconds):
        target.files = {k: v for k, v in target.files.items() if not k.startswith(folder)}
        target.files["/proc/uptime"] = b"99.00 0.00\n"

    monkeypatch.setattr("pytest_imgdiag.capture.waiting.time.sleep", exit_meanwhile)
    report = measure(capture(Selection(all_processes=True), target, min_age=60))
    rules = "totals: {dirty_pages: 999}"
    verdicts = judge(report, f"{rules}\nprocesses: {{ui: {{{rules}, optional: {optional}}}}}")
    assert [each.name for each in report.gone] == ["ui"]
    assert [verdict.outcome for verdict in verdicts.values()].count("error") == errors
