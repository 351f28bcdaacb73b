"""budgets init, tighten and lint, and the threshold files that the project ships."""

from dataclasses import replace

import pytest

from benchmarks.budget_stability import capture_all, judge
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.budgets.verdict import exit_status
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.snapshot.model import GoneProcess
from pytest_imgdiag.workflows.attachment import attach
from pytest_imgdiag.workflows.budgeting import tighten
from pytest_imgdiag.workflows.checking import check
from tests.budgets.reports import DEMO, SHIPPED, with_names, with_process, with_totals
from tests.support.command import imgdiag, imgdiag_json
from tests.support.recordings import recorded_snapshot

LOOSE = """\
# Überblick
totals:
  dirty_bytes: "1 MiB"   # generous
  dirty_pages: {warn: 90, max: 100, growth: 5%}
fields:
  fixture.Mutable.i: {reason: é 7, dirty_objects: &n 7}
  fixture.Counters.regressed: {dirty_objects: *n}
  fixture.Counters.hits: {dirty_objects: 0}
"""
TIGHT = (
    LOOSE.replace("1 MiB", "104 KiB")
    .replace("warn: 90, max: 100", "warn: 26, max: 26")
    .replace("&n 7", "&n 1")
)


def failures(report, path):
    verdicts = check(report, load_thresholds(path))
    assert exit_status(verdicts) != 3, [verdict.headline for verdict in verdicts]
    return "\n".join(verdict.message for verdict in verdicts if not verdict.ok)


def test_init_keeps_writes_exact_and_gives_the_runtime_room(good, regressed, write):
    path = write(draft_thresholds([with_totals(good, dirty_pages=20)]))
    limits = {rule.id: rule.limit.max for rule in load_thresholds(path).rules}
    assert limits["dirty_pages[totals]"] == 35
    assert limits["dirty_objects[new]"] == 0
    assert "  - {object: fixture.Mutable.WRITTEN, field: i}\n" in path.read_text()
    assert "Daemon" not in path.read_text()
    assert not failures(good, path)
    assert "fixture.Counters.regressed" in failures(regressed, path)


def test_init_gives_room_for_dex_cache_arrays_in_the_image(test_data, write):
    report = measure(recorded_snapshot(test_data, "recordings-10/b-zygote"))
    idle = replace(report, processes=[report.process("child1")], measure_zygotes=list)
    # The fewest and the most that a healthy idle child of ART 10 was seen to have.
    path = write(draft_thresholds([with_totals(idle, dirty_pages=17)]))
    assert not failures(with_totals(idle, dirty_pages=30), path)
    assert "over the limit of 32 by 1" in failures(with_totals(idle, dirty_pages=33), path)


@pytest.mark.parametrize("field", ["java.util.Locale.languageTag", "fixture.Mutable.i"])
def test_init_leaves_no_room_for_one_more_write_to_a_listed_field(good, write, field):
    (process,) = good.processes
    owner, change = next(w for w in process.writes_by_field[field] if not w[1].runtime_owned)
    fewer = replace(owner, changes=[other for other in owner.changes if other is not change])
    objects = [fewer if dirty is owner else dirty for dirty in process.objects]
    path = write(draft_thresholds([with_process(good, objects=objects)]))
    assert "dirty_objects[new]" in failures(good, path)


def test_init_against_the_image_names_a_hash_table_by_its_holder(both, write):
    zygote = replace(both, processes=both.zygotes, measure_zygotes=list)
    path = write(draft_thresholds([zygote]))
    assert "{object: android.system.OsConstants, cause: class_init}" in path.read_text()
    assert (
        "{holder: android.icu.impl.ICUResourceBundle.BUNDLE_CACHE.map, pages: " in path.read_text()
    )
    assert ".table[" not in path.read_text()
    assert not failures(zygote, path)


def test_init_gives_unlike_processes_their_own_rules(both, regressed, write):
    path = write(draft_thresholds([both]))
    assert not failures(both, path)
    swapped = with_names(regressed, "good", "regressed")
    assert "fixture.Counters.regressed" in failures(swapped, path)


@pytest.mark.parametrize("name", ["a: b #", "no", "*x", "[é😀]", " a\n\udc80", "", "a:b"])
def test_init_writes_any_process_name(good, regressed, write, name):
    reports = [with_names(regressed, name), with_names(good, "zzz")]
    assert not failures(reports[0], write(draft_thresholds(reports)))


def test_init_replaces_a_file_only_when_forced(write):
    path = write("# mine")
    command = ("budgets", "init", "--snapshot", DEMO, "--name", "good", "-o", path)
    assert (imgdiag(*command).returncode, path.read_text()) == (2, "# mine")
    assert imgdiag(*command, "--force").returncode == 0
    assert imgdiag_json("budgets", "lint", path, "--snapshot", DEMO)["problems"] == []


@pytest.fixture(scope="module")
def twenty_pages(good):
    return with_totals(good, dirty_pages=20, dirty_bytes=20 * 4096)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_tighten_changes_nothing_but_the_numbers(twenty_pages, write, encoding, newline):
    path = write(LOOSE.replace("\n", newline).encode(encoding))
    adjustments = tighten(load_thresholds(path), [twenty_pages]).adjustments
    assert path.read_bytes() == TIGHT.replace("\n", newline).encode(encoding)
    assert [adjustment.new for adjustment in adjustments] == [106496, 26, 1, None]
    assert not any(a.new for a in tighten(load_thresholds(path), [twenty_pages]).adjustments)


def test_tighten_keeps_a_byte_order_mark_before_a_limit(good, write):
    text = "\ufefffields: {fixture.Mutable.i: {dirty_objects: 55}}"
    path = write(text)
    tighten(load_thresholds(path), [good])
    assert path.read_text(encoding="utf-8") == text.replace("55", "1")


def test_tighten_raises_a_limit_only_when_told_and_never_unlisted(write):
    text = "fields: {fixture.Mutable.i: {dirty_objects: 1}}\nunlisted: {fields: {dirty_objects: 0}}"
    path = write(text)
    command = ("budgets", "tighten", path, "--snapshot", DEMO)
    assert "stays 1: 2 was measured" in imgdiag(*command).stdout
    assert path.read_text() == text
    assert [a["new"] for a in imgdiag_json(*command, "--allow-raise")["adjustments"]] == [2, None]
    rules = load_thresholds(path).rules
    assert [(rule.process, rule.limit.max) for rule in rules] == [
        (None, 1),
        (None, 0),
        ("regressed", 2),
    ]


def test_tighten_leaves_a_base_that_other_devices_use(twenty_pages, write, tmp_path):
    base = write("totals: {dirty_pages: 100}", "base.yaml")
    heir = write("extend: base.yaml\nwhen: {abi: x86_64}", "host.yaml")
    for given in (heir, tmp_path):
        assert tighten(load_thresholds(given), [twenty_pages]).adjustments == []
    assert base.read_text() == "totals: {dirty_pages: 100}"


def test_tighten_is_an_error_when_it_measured_nothing(good, write):
    with pytest.raises(MeasurementError, match="no frame numbers"):
        tighten(
            load_thresholds(write("totals: {dirty_pages: 99}")),
            [with_totals(good, dirty_pages=None)],
        )


def test_tighten_keeps_the_limits_of_a_process_that_was_lost(twenty_pages, write):
    text = "totals: {dirty_pages: 100}\nprocesses: {good: {totals: {dirty_bytes: 1 MiB}}}"
    path = write(text)
    lost = replace(twenty_pages, gone=[GoneProcess(7, "ui", "has exited", has_ended=True)])
    tighten(load_thresholds(path), [lost])
    assert path.read_text() == text.replace("1 MiB", "104 KiB")


def test_lint_checks_names_only_with_an_image(art14, write):
    path = write("version: 1\nclasses:\n  java.util.HashMapp: {dirty_objects: 0}")
    assert imgdiag("budgets", "lint", path).returncode == 0
    done = imgdiag("budgets", "lint", path, "--image", art14.image)
    assert done.returncode == 2
    assert f"{path}:3: error: " in done.stdout
    assert "did you mean java.util.HashMap?" in done.stdout
    assert imgdiag_json("budgets", "lint", SHIPPED, "--image", art14.image)["problems"] == []


def test_lint_warns_of_rules_that_cannot_work(write):
    path = write("when: {abi: amr64}\nzygote: {totals: {dirty_pages: 9}}")
    abi, pages = imgdiag_json("budgets", "lint", path)["problems"]
    assert "no image has the abi amr64" in abi["message"]
    assert "use differing_pages" in pages["message"]


@pytest.mark.parametrize(("image", "flag"), [("", "-Xrelocate"), ("lz4", "-Xnorelocate")])
def test_the_shipped_files_gate_live_children(art, running, image, flag):
    zygote = running(art.zygote(flag, "idle", "text,known", "text,known,regress", image=image))
    targets = [running(attach(pid)) for pid in zygote.children]
    for _ in range(2):
        idle, healthy, regressed = (failures(target.report(), SHIPPED) for target in targets)
        assert (idle, healthy) == ("", "")
        assert "fixture.Counters.regressed" in regressed
        assert "fixture.Table.BIG" in regressed
        zygote.fork("idle")


def test_the_zygote_section_catches_a_regression_that_no_child_shows(art14, running, write):
    def report_of(*flags):
        return running(attach(running(art14.zygote(*flags, "idle")).children[0])).report()

    thresholds = load_thresholds(write(draft_thresholds([report_of()])))
    verdicts = check(report_of("--warm=preload,collections,regress"), thresholds)
    failed = [verdict for verdict in verdicts if not verdict.ok]
    text = "\n".join(verdict.message for verdict in failed)
    assert {(v.subject.of_zygote, v.outcome) for v in failed} == {(True, "failed")}, text
    assert "fixture.Table.BIG" in text


def test_budgets_from_three_runs_hold_and_catch_a_regression(art14, tmp_path):
    capture_all(art14, tmp_path, zygotes=3, oldest=6, regressions=["static"])
    (outcome,) = judge(tmp_path, [range(3)])
    assert (outcome.children, outcome.broken_rules, outcome.missed) == (75, {}, [])


# Keep this the folder's last test, so that it has the least left to wait.
def test_age_changes_no_verdict_of_the_shipped_files(ageing):
    young = ageing.young_outcomes
    assert [set(each) & {"failed", "error"} for each in young] == [set(), set(), {"failed"}] * 2
    # ART 14's daemons dirty their last page at about 33 seconds.
    ageing.wait_until_older_by(40)
    assert ageing.outcomes() == young
    for zygote in ageing.zygotes:
        zygote.fork("idle")
    assert ageing.outcomes() == young
