"""The page as a user meets it, in Chromium."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from pytest_imgdiag.budgets.judging.check import check
from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.text import printable
from tests.reports.builders import (
    AWKWARD,
    awkward_report,
    crowded_report,
    dirty_object,
    process,
    read_back,
    report,
    verdict,
)

BUDGETS = """
version: 1
totals: {dirty_pages: 40}
fields:
  fixture.Counters.regressed: {dirty_objects: 0}
  java.util.Locale.languageTag: {dirty_objects: 1}
"""


@pytest.fixture(scope="module")
def browser(test_data):
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Chromium on PATH: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(viewport={"width": 1280, "height": 900})


@pytest.fixture
def show(tab, tmp_path):
    """Opens a page from a file. It must raise no error, and ask for nothing else."""
    file, events = tmp_path / "report.html", []
    listeners = {name: lambda event: events.append(event) for name in ("pageerror", "console")}
    listeners["request"] = lambda asked: asked.url == file.as_uri() or events.append(asked.url)
    for name, listener in listeners.items():
        tab.on(name, listener)

    def opened(html):
        file.write_text(html, encoding="utf-8")
        tab.goto(file.as_uri())
        return tab

    yield opened
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert events == []


def judged(measured, folder, budgets=BUDGETS):
    (folder / "budgets.yaml").write_text(budgets)
    return check(measured, load_thresholds(folder / "budgets.yaml"))


@pytest.fixture(scope="module")
def red_build(regression, recorded_report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("red_build")
    history = load_history(folder / "history")
    for release, scenario in (("1.0", "b-zygote"), ("1.1", "f-listed-offsets")):
        history.add(runs_of(recorded_report(f"recordings-14/{scenario}"), release))
    return render("html", [regression], judged(regression, folder), history=history)


def column(page, table, number):
    return page.locator(f"#{table} tbody td:nth-child({number})").all_inner_texts()


def chosen_scope(page):
    return page.locator("#scope option:checked").inner_text()


def test_from_a_red_build_to_the_guilty_field(show, red_build):
    page = show(red_build)
    assert page.title() == "Over budget: imgdiag report"
    assert "3 rules: 2 failed, 1 passed" in page.inner_text("#verdicts")
    assert chosen_scope(page) == "child3 (pid 8181)"
    page.get_by_label("Search names").fill("COUNTERS regr")
    assert column(page, "ranking", 1) == ["fixture.Counters.regressed"]
    page.click("#ranking summary")
    change = page.locator("#ranking .changes").inner_text()
    assert change == "static int fixture.Counters.regressed 0 → 77 static_write"


def test_the_map_has_every_page_in_its_section_and_state(show, red_build, regression):
    page, child = show(red_build), regression.process("child3")
    components = regression.images[child.image].components
    assert page.locator(".pages i").count() == sum(part.page_count for part in components)
    marked = page.eval_on_selector_all(
        ".pages i:not(.clean)",
        "cells => cells.map(c => [c.id, c.className, c.closest('.section').ariaLabel])",
    )
    assert sorted(marked) == sorted([f"page-0-{p.page}", p.state, p.section] for p in child.pages)


def test_a_click_lists_the_objects_of_a_page(show, red_build, regression):
    page, child = show(red_build), regression.process("child3")
    (big,) = (dirty for dirty in child.objects if dirty.path == "fixture.Table.BIG")
    page.click(f"#page-0-{big.changes[1].page}")
    assert (
        page.inner_text("#page .entries")
        == "fixture.Table.BIG (int[])\nint [1536] 0 → 2 array_write"
    )
    assert "1 \N{MULTIPLICATION SIGN} int[]" in page.inner_text("#page")

    page.locator(".pages .false_dirty").last.click()
    assert "fixture.Table.RESTORED (long[])" in page.inner_text("#page")
    page.locator(".pages .clean").first.click()
    assert "All objects on this page" in page.inner_text("#page")


def test_the_keyboard_reaches_everything(show):
    objects = [dirty_object("a.B.x", 3, path="a.B.ONE"), dirty_object("a.C.y", 40, path="a.C.TWO")]
    page = show(render("html", [report(process("app", objects))]))

    def after(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.get_attribute("[role=listbox]", "aria-activedescendant")

    assert after("Tab", "Tab", "n") == "page-0-40"
    assert "a.C.TWO" in page.inner_text("#page")
    assert after("ArrowLeft", "ArrowLeft") == "page-0-38"
    assert after("p") == "page-0-3"
    assert (after("End", "ArrowRight"), after("Home")) == ("page-0-63", "page-0-0")
    after("Tab", "Tab", "ArrowRight")
    assert column(page, "ranking", 1) == ["a.B", "a.C"]
    after("Tab", "Tab", "Enter", "Enter")
    assert column(page, "ranking", 1) == ["a.C", "a.B"]


def test_tables_sort_and_grow(show, red_build, regression):
    page, child = show(red_build), regression.process("child3")
    page.click("#ranking .more")
    assert len(column(page, "ranking", 1)) == len(child.fields)
    objects = sorted(metrics["dirty_objects"] for metrics in child.fields.values())
    for expected in (objects[::-1], objects):
        page.locator("#ranking").get_by_role("button", name="Objects").click()
        assert list(map(int, column(page, "ranking", 4))) == expected
    page.check("[name=kind][value=causes]")
    assert column(page, "ranking", 1) == list(child.causes)


def test_all_processes_together_and_side_by_side(show, red_build):
    page = show(red_build)
    page.select_option("#scope", label="All 3 processes")
    assert page.locator("#totals dd").first.inner_text() == "91364 KiB"
    assert (column(page, "ranking", 1)[0], column(page, "ranking", 3)[0]) == ("int[].[]", "64 KiB")

    page.get_by_label("Compare child2").uncheck()
    first = page.locator("#comparison tbody tr").first.locator("td").all_inner_texts()
    assert first == ["java.lang.Object.shadow$_monitor_", "15", "0"]
    page.locator("#process-table").get_by_role("button", name="child1").click()
    assert chosen_scope(page) == "child1 (pid 8151)"


def test_an_object_that_processes_share_lists_the_fields_of_all(show):
    children = [
        process("app", [dirty_object(field, 1, path="a.B.ONE")], pid)
        for pid, field in enumerate(("a.B.x", "a.B.y"))
    ]
    page = show(render("html", [report(*children)]))
    assert "in 2 processes" in page.inner_text("#page .entries")
    assert page.locator("#page .declaration").all_inner_texts() == ["int a.B.x", "int a.B.y"]


def test_another_page_is_shown_from_its_top(show):
    objects = [dirty_object(f"a.B.f{n}", page, n) for page in (1, 2) for n in range(40)]
    page = show(render("html", [report(process("app", objects))]))
    assert page.eval_on_selector("#page", "node => (node.scrollTop = 99, node.scrollTop)") == 99
    page.press("[role=listbox]", "n")
    assert page.eval_on_selector("#page", "node => node.scrollTop") == 0


def test_a_trend_crosses_its_budget_line(show, red_build):
    figure = show(red_build).locator("figure").first
    assert figure.locator("figcaption").inner_text() == "dirty_pages[totals] child3"
    assert figure.locator("circle title").all_text_contents() == [
        "1.0: 21 (1 run)",
        "1.1: 10 (1 run)",
        "now: 50 (1 run)",
    ]
    assert figure.locator(".budget text").text_content() == "max 40"
    budget = float(figure.locator(".budget line").get_attribute("y1"))
    heights = [float(dot.get_attribute("cy")) for dot in figure.locator("circle").all()]
    assert [height < budget for height in heights] == [False, False, True]
    assert figure.locator("circle.over").count() == 1


def test_a_zygote_over_its_budget_can_be_explored(show, regression, tmp_path):
    verdicts = judged(regression, tmp_path, "version: 1\nzygote: {totals: {dirty_objects: 1}}")
    page = show(render("html", [regression], verdicts))
    assert chosen_scope(page).startswith("zygote ")
    assert page.inner_text("#scope-description").endswith("against its image")


def test_an_app_image_has_its_own_map(show, recorded_report):
    measured = recorded_report("recordings-14/i-app-image")
    (app,) = measured.process().app_images.values()
    page = show(render("html", [measured]))
    page.select_option("#scope", index=1)
    assert page.locator(".pages i:not(.clean)").count() == len(app.pages) > 0


def test_several_targets_read_back_from_json(show, regression):
    reports = [replace(read_back(regression), source=name) for name in ("a.imgsnap", "b.imgsnap")]
    verdicts = [
        verdict("passed", target="a.imgsnap"),
        verdict("failed", target="b.imgsnap", pid=8165),
    ]
    page = show(render("html", reports, verdicts))
    assert chosen_scope(page) == "b.imgsnap: child2 (pid 8165)"
    assert page.locator(".pages i:not(.clean)").count() == 35
    assert len(column(page, "process-table", 1)) == 6


def test_what_was_not_measured_is_not_zero(show):
    blind = process("app", [dirty_object("a.B.x", 1)])
    blind.totals |= {"dirty_pages": None, "dirty_bytes": None}
    blind.pages[0].state = "differing"
    page = show(render("html", [report(blind)]))
    assert page.locator("#totals dd").first.inner_text() == "n/a"
    assert page.is_visible("#legend-differing")


def test_verdicts_alone_make_a_page(show):
    page = show(render("html", [], [verdict("error", headline="no such pid")]))
    assert "no such pid" in page.inner_text("main")
    assert page.is_hidden("#explore")


def test_it_follows_the_colour_scheme(show, red_build):
    page, brightness = show(red_build), {}
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        brightness[scheme] = page.evaluate(
            "['backgroundColor', 'color']"
            ".map(name => +getComputedStyle(document.body)[name].match(/\\d+/))"
        )
    assert brightness["dark"][0] < 50 < 200 < brightness["dark"][1]
    assert brightness["light"][1] < 50 < 200 < brightness["light"][0]


def test_a_whole_device_keeps_the_document_small(show):
    page = show(render("html", [crowded_report(objects=60)]))
    assert page.locator(".pages i").count() == 7680
    assert page.locator("*").count() < 7680 + 2000
    page.get_by_label("Search processes").fill("app199")
    page.locator("#process-table").get_by_role("button", name="app199").click()
    assert page.locator(".pages .dirty").count() == 60


def test_a_targets_text_stays_text(show, tmp_path):
    text = "".join(AWKWARD)
    awkward = awkward_report(text, 2)
    history = load_history(tmp_path / "history")
    history.runs = runs_of(awkward, text)
    failed = verdict("failed", text, target=text, details=text)
    page = show(render("html", [awkward], [failed], history=history))
    page.click("#ranking summary")
    page.wait_for_selector("#ranking .entries")
    assert page.title() == "Over budget: imgdiag report"
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    for part in ("header", "#verdicts", "#scope", "#page", "#ranking", "#comparison", "#trends"):
        assert printable(text) in page.text_content(part), part
