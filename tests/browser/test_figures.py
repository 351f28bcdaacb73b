"""Every figure of a chart or a headroom row is the gate's own, or that of ``imgdiag history``."""

import re
from dataclasses import replace

import pytest

from pytest_imgdiag.budgets.limits import show as shown
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.reports.formats import render
from tests.browser.pages import history_of, judged
from tests.support.command import imgdiag_json

CLEAN_FIELD = "java.lang.String.count"
BUDGETS = f"""
totals:
  dirty_pages: {{growth: 12%}}
  dirty_objects: {{max: 900, growth: 333%}}
  differing_pages: {{max: 60, warn: 30}}
all_processes: {{dirty_pages: {{growth: 7%}}}}
fields:
  {CLEAN_FIELD}: {{dirty_objects: {{max: 5, growth: 0}}}}
  fixture.Mutable.i: {{dirty_objects: {{growth: 0}}}}
  java.util.Locale.languageTag: {{dirty_objects: 3}}
  java.lang.Object.shadow$_monitor_: {{dirty_objects: 99}}
unlisted:
  fields:
    touched_pages: {{growth: 50%}}
    dirty_objects: {{growth: 0}}
    differing_bytes: {{growth: 5000}}
"""


@pytest.fixture(scope="module")
def gate(regression, tmp_path_factory):
    """The history, and the verdicts and report of a build that it is the baseline of."""
    folder = tmp_path_factory.mktemp("figures")
    child1, child2, _ = regression.processes

    def release(third):
        return replace(regression, processes=[child1, child2, replace(third, name="child3")])

    history = history_of(folder, {"14.1": release(child1), "14.2": release(child2)})
    history.add(runs_of(release(child1), "14.2"))
    verdicts = judged(regression, folder, BUDGETS, history.baseline("14.2"))
    return history, verdicts, render("html", [regression], verdicts, history=history)


def charts_of(page):
    """By title and process: the lines' labels, and each point's value."""
    figures = page.eval_on_selector_all(
        "figure",
        """figures => figures.map(figure => [
          figure.querySelector("figcaption").innerText,
          ...[".budget text", "circle title", "circle.baseline title", "circle.over title"].map(
            selector => [...figure.querySelectorAll(selector)].map(node => node.textContent)),
        ])""",
    )
    for caption, lines, *points in figures:
        title, where = caption.split("\n")
        each = (dict(re.match(r"(\S+): (.*) \(", text).groups() for text in own) for own in points)
        yield title, where.removesuffix(" on local"), lines, *each


def recorded(folder, verdict, reading):
    """The values that ``imgdiag history`` prints, or None if it has no such figure."""
    section, name, metric, _ = verdict.subject
    if section == "totals":
        series = imgdiag_json("history", "--history", folder)["series"]
        (points,) = (each["points"] for each in series if each["process"] == reading.name)
        return {point["release"]: point["totals"][metric] for point in points}
    if metric != "dirty_objects":
        return None
    watched = imgdiag_json("history", "--history", folder, "--field", reading.of or name)["watched"]
    (points,) = (each["points"] for each in watched if each["process"] == reading.name)
    return {point["release"]: point["value"] for point in points}


def test_every_chart_agrees_with_its_verdict_and_the_history(show, gate):
    history, verdicts, html = gate
    page, seen = show(html), set()
    for title, process, lines, values, baseline, over in charts_of(page):
        (verdict,) = (each for each in verdicts if each.rule_id == title.split(", for ")[0])
        (reading,) = (each for each in verdict.readings if each.name == process)
        metric = verdict.subject.metric
        seen.add((verdict.rule_id, process))
        assert title.partition(", for ")[2] == (reading.of or "")
        assert values.pop("now") == shown(metric, reading.value)
        assert ("now" in over) == (reading.outcome == "failed")
        assert reading.limit == int(reading.limit)
        assert lines[0].split(" (")[0] == f"limit {shown(metric, reading.limit)}"
        if reading.baseline is not None:
            assert baseline == {"14.2": shown(metric, reading.baseline)}
            assert lines[-1] == f"baseline {baseline['14.2']} in 14.2"
        if past := recorded(history.folder, verdict, reading):
            assert values == {release: shown(metric, value) for release, value in past.items()}
    broken = {(v.rule_id, r.name) for v in verdicts for r in v.readings if r.outcome != "passed"}
    assert seen > broken
    assert {rule for rule, _ in broken} >= {
        "dirty_pages[totals]",
        "dirty_pages[all_processes]",
        "touched_pages[unlisted:fields]",
        "dirty_objects[unlisted:fields]",
    }
    assert page.locator("#uncharted").count() == 0


def test_a_baseline_that_leaves_out_a_failed_run_is_drawn_apart(show, regression, tmp_path):
    child1, child2, child3 = regression.processes
    healthy = replace(regression, processes=[child1, child2, replace(child1, name=child3.name)])
    history = history_of(tmp_path, {"1": healthy})
    history.add([replace(run, failed=["a rule"]) for run in runs_of(regression, "1")])
    budgets = "all_processes: {dirty_pages: {growth: 0}}"
    (verdict,) = judged(regression, tmp_path, budgets, history.baseline("1"))
    figure = show(render("html", [regression], [verdict], history=history)).locator("figure").first
    mark = figure.locator("circle.baseline")
    assert mark.text_content().endswith(f" {verdict.readings[0].baseline}")
    line = figure.locator(".budget.skipped line")
    assert mark.get_attribute("cy") == line.get_attribute("y1")
    assert figure.locator(".note").count() == 1


def test_the_charts_of_a_failed_rule_under_new_end_in_a_failure(show, gate, regression, tmp_path):
    verdicts = judged(regression, tmp_path, "new: {dirty_objects: 0}\naccepted: []")
    page = show(render("html", [regression], verdicts, history=gate[0]))
    (verdict,) = verdicts
    charts = [each for each in charts_of(page) if each[0].startswith(verdict.rule_id)]
    marked = {process for _, process, *_, over in charts if "now" in over}
    assert marked == {each.name for each in verdict.readings if each.outcome == "failed"} != set()


def test_every_headroom_row_agrees_with_its_verdict(show, gate):
    _, verdicts, html = gate
    page = show(html)
    page.click("#headroom > summary")
    rows = {}
    for table in page.locator(".usages").all():
        cells = [row.split("\t") for row in table.locator("tbody tr").all_inner_texts()]
        used = [int(row[-1].removesuffix("%")) for row in cells]
        assert used == sorted(used, reverse=True)
        rows |= {row[0].split()[0]: row[1:4] for row in cells}
    assert rows == {
        each.rule_id: [shown(each.subject.metric, n) for n in (r.value, r.limit, r.limit - r.value)]
        for each in verdicts
        if each.outcome == "passed" and (r := each.nearest)
    }
    assert len(rows) == sum(each.outcome == "passed" for each in verdicts) == 5
    # One write to it would fail, whatever its ``max`` is.
    assert rows[f"dirty_objects[fields:{CLEAN_FIELD}]"] == ["0", "0", "0"]


def test_no_rule_without_room_is_folded_away(show, regression, tmp_path):
    fields = regression.process("child3").fields
    most = {
        f: max(p.fields.get(f, {}).get("dirty_objects", 0) for p in regression.processes)
        for f in fields
    }
    limits = {name: most[name] + row % 2 for row, name in enumerate(list(fields)[:20])}
    rules = "".join(f"  '{name}': {{dirty_objects: {n}}}\n" for name, n in limits.items())
    page = show(render("html", [regression], judged(regression, tmp_path, f"fields:\n{rules}")))
    assert page.locator(".usages tbody tr:visible td:nth-child(4)").all_inner_texts() == ["0"] * 10
