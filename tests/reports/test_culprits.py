"""A failure says each culprit once, and then each broken rule."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from pytest_imgdiag import check, load_thresholds, measure
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.reports.junit import render_junit
from pytest_imgdiag.snapshot.file import load_snapshot
from pytest_imgdiag.tools.demo import SNAPSHOT

WRITE = "fixture.Table.BIG had 16 elements written"


@pytest.fixture(scope="module")
def apps():
    """Makes a report of so many copies of the traced demo's ``good`` or ``regressed``."""
    demo = load_snapshot(SNAPSHOT.with_name("traced.imgsnap"))

    def report(name, count=3):
        (process,) = (each for each in demo.processes if each.name == name)
        copies = [replace(process, pid=n, name=f"app{n}") for n in range(1, count + 1)]
        return measure(replace(demo, processes=copies))

    return report


def judged(folder, report, text, baseline=None):
    (folder / "t.yaml").write_text(text)
    return check(report, load_thresholds(folder / "t.yaml"), baseline)


@pytest.fixture
def failures(apps, tmp_path):
    text = draft_thresholds([apps("good")]) + "owners: {fixture.Table.*: tables}\n"
    return [each for each in judged(tmp_path, apps("regressed"), text) if not each.ok]


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_a_write_in_three_apps_is_said_once_before_the_rules(failures, output_format):
    text = render(output_format, [], failures)
    assert len(failures) > 1
    assert text.count("fixture.Table.BIG") == 1
    lines = [line.strip() for line in text[text.index(WRITE) :].splitlines()]
    assert lines[0] == f"{WRITE} (owner: tables)"
    assert lines[1] == "48 pages in 3 processes: app1 16, app2 16, app3 16"
    assert lines[2].startswith("in Tasks.regress ")
    rules = [line for line in lines if line][-len(failures) - (output_format == "text") :]
    for verdict, line in zip(failures, rules, strict=False):
        assert verdict.headline in line
        assert verdict.location in line


def test_each_junit_case_stands_alone(failures):
    cases = ElementTree.fromstring(render_junit(failures).encode()).iter("failure")
    for verdict, case in zip(failures, cases, strict=True):
        assert case.text.count(WRITE) == 1
        assert "in Tasks.regress" in case.text
        assert verdict.location in case.text


def test_a_culprit_counts_all_of_many_processes(apps, tmp_path):
    verdicts = judged(tmp_path, apps("regressed", 40), "fields: {'int[].[]': {touched_pages: 2}}")
    assert "640 pages in 40 processes" in render("text", [], verdicts)


def test_where_not_every_process_is_explained_it_says_so(apps, tmp_path):
    (verdict,) = judged(tmp_path, apps("regressed", 200), "totals: {dirty_pages: 2}")
    explained = len({culprit.pid for culprit in verdict.culprits})
    assert 3 < explained < 200
    assert f"those of the {explained} worst processes" in render("text", [], [verdict])


def test_the_culprits_of_a_warning_do_not_bury_a_failures(apps, tmp_path):
    rules = (
        "totals: {dirty_pages: {warn: 2}}\nfields: {fixture.Counters.regressed: {dirty_objects: 0}}"
    )
    warned, failed = judged(tmp_path, apps("regressed"), rules)
    assert WRITE in render("text", [], [warned])
    assert WRITE not in render("text", [], [warned, failed])


def test_a_limit_from_a_percentage_has_no_fraction(apps, tmp_path):
    history = load_history(tmp_path / "history")
    history.add(runs_of(apps("good"), "1"))
    rules = "totals: {dirty_pages: {growth: 12%}, differing_bytes: {growth: 3.3%}}"
    verdicts = judged(tmp_path, apps("regressed"), rules, history.baseline("1"))
    for verdict in verdicts:
        reading = verdict.readings[0]
        exact = reading.baseline * (1 + verdict.limit.growth / 100)
        assert reading.limit == int(exact) < exact
        assert f"the limit of {reading.limit}" in verdict.headline
