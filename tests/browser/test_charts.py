"""The trend charts."""

from dataclasses import replace
from itertools import pairwise

import pytest

from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.reports.formats import render
from tests.browser.pages import (
    PHONE,
    history_of,
    is_on_screen,
    judged,
)
from tests.budgets.reports import with_zygotes
from tests.reports.builders import dirty_object, process, report, varied


def test_a_trend_crosses_its_budget_line(show, red_build):
    figure = show(red_build).locator("figure").first
    assert figure.locator("figcaption").inner_text() == "dirty_pages[totals]\nchild3 on local"
    assert figure.locator("circle title").all_text_contents() == [
        "1.0: 21 (1 run)",
        "1.1: 10 (1 run)",
        "now: 50 (1 run)",
    ]
    assert figure.locator(".budget text").text_content() == "limit 40"
    budget = float(figure.locator(".budget line").get_attribute("y1"))
    heights = [float(dot.get_attribute("cy")) for dot in figure.locator("circle").all()]
    assert [height < budget for height in heights] == [False, False, True]
    assert figure.locator("circle.over").count() == 1


def values(figure):
    return figure.locator(".value").all_text_contents()


def test_values_and_whole_release_names_show_without_hovering(show, regression, tmp_path):
    names = [f"UP1A.231005.007-nightly-2026-12-0{day}" for day in range(1, 6)]
    history = history_of(tmp_path, dict.fromkeys(names, regression))
    page = show(render("html", [regression], judged(regression, tmp_path), history=history), PHONE)
    figure = page.locator("figure").first
    assert values(figure) == ["50"] * 6
    assert figure.locator(".release").all_text_contents() == [*names, "now"]
    frame = figure.locator("svg").bounding_box()
    boxes = [label.bounding_box() for label in figure.locator(".release").all()]
    assert all(a["x"] + a["width"] <= b["x"] for a, b in pairwise(boxes))
    assert all(box["y"] + box["height"] <= frame["y"] + frame["height"] for box in boxes)


def test_many_releases_are_all_listed(show, tmp_path):
    measured = report(process("app", [dirty_object("a.B.x", 1)]))
    history = history_of(tmp_path, {f"r{number}": measured for number in range(20)})
    page = show(render("html", [measured], history=history))
    page.click("text=All 21 values")
    assert set(page.locator("figure li").all_inner_texts()) == {
        f"{name}: 1 (1 run)" for name in ("now", *history.releases)
    }


@pytest.mark.parametrize("lister", ["fields: {%s}", "processes: {child3: {fields: {%s}}}"])
def test_unlisted_is_charted_by_the_files_other_rules(show, regression, tmp_path, lister):
    child3, new = regression.process("child3"), "fixture.Counters.regressed"
    listed = ", ".join(f"'{name}': {{dirty_objects: 99}}" for name in child3.fields if name != new)
    budgets = "unlisted: {fields: {dirty_objects: 0}}\n" + lister % listed
    healthy = [replace(o, changes=[c for c in o.changes if c.field != new]) for o in child3.objects]
    before = replace(regression, processes=[varied(child3, objects=healthy)])
    after = replace(regression, processes=[child3])
    history, verdicts = history_of(tmp_path, {"1.0": before}), judged(after, tmp_path, budgets)
    page = show(render("html", [after], verdicts, history=history))
    assert values(page.locator("figure", has_text="unlisted")) == ["0", "1"]

    # As when pytest selects this rule alone.
    alone = [each for each in verdicts if each.subject.section == "unlisted"]
    page = show(render("html", [after], alone, history=history))
    assert values(page.locator("figure", has_text="unlisted")) == ["0", "1"]


def test_every_failed_rule_has_a_chart_or_is_named(show, regression, tmp_path):
    fields = list(regression.process("child3").fields)[:14]
    rules = "".join(f"  '{name}': {{dirty_objects: 0}}\n" for name in fields)
    budgets = f"totals: {{dirty_pages: 40, dirty_objects: 999}}\nfields:\n{rules}"
    budgets += "classes: {'int[]': {own_changes: 0}}"
    verdicts = judged(regression, tmp_path, budgets)
    history = history_of(tmp_path, {"1.0": regression})
    page = show(render("html", [regression], verdicts, history=history))
    titles = [text.split("\n")[0] for text in page.locator("figcaption").all_inner_texts()]
    assert titles[:15] == ["dirty_pages[totals]", *(f"dirty_objects[fields:{n}]" for n in fields)]
    assert page.locator("#uncharted li").first.inner_text() == (
        "own_changes[classes:int[]] child3 on local: a history does not keep this figure"
    )


def test_a_zygote_is_charted_apart_from_its_child_zygote(show, regression, tmp_path):
    one = replace(regression, processes=regression.processes[:1])
    before, after = (with_zygotes(one, zygote64=pages, webview_zygote=150) for pages in (100, 120))
    history = history_of(tmp_path, {"1.0": before})
    verdicts = judged(after, tmp_path, "zygote: {totals: {differing_pages: 110}}")
    page = show(render("html", [after], verdicts, history=history))
    assert values(page.locator("figure", has_text="zygote64")) == ["100", "120"]
    assert values(page.locator("figure", has_text="webview_zygote")) == ["150", "150"]


def test_the_header_leads_to_the_trends(show, red_build):
    page = show(red_build)
    page.locator("nav").get_by_text("Trends").click()
    assert is_on_screen(page.locator("figcaption").first)


def test_each_process_that_is_over_or_has_doubled_is_charted_and_the_rest_counted(
    show, regression, tmp_path
):
    def apps(**pages):
        child = regression.processes[0]
        copies = [
            replace(child, pid=pid, name=name, totals=child.totals | {"dirty_pages": pages[name]})
            for pid, name in enumerate(pages, 100)
        ]
        return replace(regression, processes=copies)

    steady = {f"steady{n}": 20 + n for n in range(6)}
    before = apps(**{f"over{n}": 30 for n in range(5)}, **steady, small=2)
    after = apps(**{f"over{n}": 41 + n for n in range(5)}, **steady, small=10)
    verdicts = judged(after, tmp_path, "totals: {dirty_pages: 40}")
    page = show(render("html", [after], verdicts, history=history_of(tmp_path, {"1": before})))
    charted = [text.split()[0] for text in page.locator("figcaption .tag").all_inner_texts()]
    over = [f"over{n}" for n in reversed(range(5))]
    assert charted == [*over, "steady5", "steady4", "steady3", "small"]
    assert page.inner_text("#left-out li") == "dirty_pages 3 processes on local"


def test_a_new_write_has_the_chart_of_its_pages(show, regression, tmp_path):
    red = replace(regression, processes=[regression.process("child3")])
    green = replace(regression, processes=[replace(regression.process("child2"), name="child3")])
    history = history_of(tmp_path, {"1.0": green})

    def figure(measured):
        verdicts = judged(measured, tmp_path, draft_thresholds([green]))
        page = show(render("html", [measured], verdicts, history=history))
        assert page.locator("#uncharted").count() == 0
        return page.locator("figure", has_text="dirty_objects[new]").first

    assert "pages of fixture.Table.BIG" in (failed := figure(red)).inner_text()
    assert values(failed) == ["0", "16"]
    assert values(figure(green)) == [str(green.process().totals["dirty_objects"])] * 2
