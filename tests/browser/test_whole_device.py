"""The main jobs on a report of a phone's size, with the zygote's heap and LinearAlloc."""

from dataclasses import replace
from pathlib import Path

import pytest

from pytest_imgdiag import attach, measure
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.reports.formats import render
from tests.browser.pages import (
    DESKTOP,
    PHONE,
    chosen_page,
    chosen_scope,
    column,
    follow_culprit,
    history_of,
    is_on_screen,
    judged,
    marked_pages,
)
from tests.support.apps import JAVA

PROCESSES = 100
SOURCES = [*(Path(__file__).parent / "java").glob("*.java"), *JAVA.glob("plant/*.java")]


@pytest.fixture(scope="module")
def device(as_root, art14, tmp_path_factory):
    """Its report and page. The apps are copies of two real children, of which one regressed."""
    folder = tmp_path_factory.mktemp("device")
    art14.run("make-dex", folder / "apps.jar", *SOURCES)
    tasks = ("--warm=preload,plant.Warm,Ballast", "Scatter", "Scatter,plant.Jit,regress")
    with art14.zygote(*tasks, classpath=folder / "apps.jar") as zygote:
        zygote.stop()
        with attach(children_of=zygote.pid) as target:
            snapshot = target.capture()
    healthy, regressed = snapshot.processes
    apps = [replace(healthy, pid=n, name=f"app{n}") for n in range(1, PROCESSES)]
    report = measure(replace(snapshot, processes=[*apps, replace(regressed, name="red")]))
    verdicts = judged(report, folder, "totals: {dirty_pages: 25}")
    return report, render("html", [report], verdicts)


@pytest.mark.parametrize("window", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_from_a_failure_to_a_page_of_each_space(show, device, window):
    report, html = device
    page, red = show(html, window), report.process("red")
    follow_culprit(page, "fixture.Table.BIG")
    assert (chosen_scope(page), len(marked_pages(page))) == (f"red (pid {red.pid})", 16)
    # The tile has the figure that the rule judged, and the line above it has all spaces.
    assert page.locator("#totals dd").first.inner_text().startswith(str(red.totals["dirty_pages"]))
    assert page.inner_text("#spaces p").startswith(f"{red.totals['runtime_dirty_pages']} runtime ")
    drawn = page.eval_on_selector_all(
        ".section",
        "rows => rows.map(row => [row.ariaLabel, row.querySelectorAll('i:not(.clean)').length])",
    )
    *of_image, heap, linear_alloc = drawn
    assert [sum(count for _, count in of_image), heap, linear_alloc] == [
        red.totals["dirty_pages"],
        ["The zygote's heap", red.spaces["zygote_heap"].dirty_pages],
        ["LinearAlloc", red.spaces["linear_alloc"].dirty_pages],
    ]

    (hot,) = (each for each in red.runtime.methods if each.name == "int plant.State.hot(int)")
    row = next(each for each in red.runtime.objects if each.path == "Ballast.ROWS[23]")
    for search, owner in (("State.hot", hot), ("ROWS[23]", row)):
        page.get_by_label("Search names").fill(search)
        page.click("text=Mark them all")
        assert chosen_page(page) == owner.changes[0].page
        assert is_on_screen(page.locator("[aria-selected]"))
        assert search in page.inner_text("#page")
    assert "\N{MULTIPLICATION SIGN} int[]" in page.inner_text("#page")
    assert page.evaluate("document.documentElement.scrollWidth") <= window["width"]


def test_all_processes_together_and_side_by_side(show, device):
    report, html = device
    page, red = show(html), report.process("red")
    cells = sum(part.page_count for part in report.runtime.images[red.runtime.image].components)
    assert page.locator(".pages i").count() == cells > 7000
    assert page.locator("*").count() < cells + 2000
    page.select_option("#scope", label=f"All {PROCESSES} processes")
    assert column(page, "ranking", 1)[0].startswith("Ballast.ROWS")
    assert column(page, "ranking", 5)[0] == str(PROCESSES)
    assert column(page, "process-table", 2)[0] == str(red.totals["runtime_dirty_pages"])
    assert column(page, "comparison", 1)[0].startswith(("fixture.Table.BIG", "<false-dirty"))


def test_markdown_has_all_spaces_too(device):
    markdown = render("markdown", [device[0]])
    assert "in the zygote's heap" in markdown
    assert "Ballast.ROWS" in markdown


def test_rules_on_the_zygotes_heap_have_its_past_and_its_pages(show, device, tmp_path):
    report = device[0]
    red = replace(report, processes=[report.process("red")])
    rows = red.runtime.process().fields["int[].[]"]["touched_pages"]
    assert rows > red.process().fields["int[].[]"]["touched_pages"]
    history = history_of(tmp_path, {"1.0": red})
    drafted = draft_thresholds([red]).splitlines(keepends=True)
    budgets = "".join(line for line in drafted if "Ballast.ROWS" not in line)
    budgets += "fields: {'int[].[]': {touched_pages: {max: 1, growth: 0}}}"
    verdicts = judged(red, tmp_path, budgets, history.baseline("1.0"))
    page = show(render("html", [red], verdicts, history=history))
    of_rule = page.locator("figure", has_text="[fields:int[].[]]")
    assert of_rule.locator(".value").all_text_contents() == [str(rows)] * 2
    assert f"baseline {rows} in 1.0" in of_rule.text_content()
    of_culprit = page.locator("figure", has_text="pages of Ballast.ROWS").first
    then, now = map(int, of_culprit.locator(".value").all_text_contents())
    assert then == now > 0
    follow_culprit(page, "Ballast.ROWS")
    assert "The zygote's heap" in page.inner_text("#page h3")
