"""A view can be sent, reloaded and gone back to."""

from dataclasses import replace

import pytest

from pytest_imgdiag.reports.formats import render
from tests.browser.pages import (
    chosen_page,
    chosen_scope,
    column,
    follow_culprit,
    is_on_screen,
    judged,
    marked_pages,
)


def seen(page):
    return {
        "scope": chosen_scope(page),
        "totals": page.inner_text("#totals"),
        "page": chosen_page(page),
        "marked": marked_pages(page),
        "kind": page.get_attribute("[name=kind]:checked", "value"),
        "search": page.input_value("#search"),
        "ranking": column(page, "ranking", 1),
        "ticked": page.locator("#process-table input:checked").count(),
        "compared": page.locator("#comparison th").all_inner_texts(),
    }


def test_an_address_opens_the_same_view_elsewhere(show, red_build, browser):
    page = show(red_build)
    at_first = seen(page)
    page.select_option("#scope", label="child2 (pid 8165)")
    page.check("[name=kind][value=classes]")
    page.get_by_label("Search names").fill("java.util")
    page.locator("#ranking").get_by_role("button", name="Class").click()
    page.get_by_label("Compare child1").uncheck()
    page.locator("#ranking td a").first.click()
    page.locator(".pages .false_dirty").last.click()
    view = seen(page)
    assert all(view[part] != at_first[part] for part in view)

    page.reload()
    assert seen(page) == view
    with browser.new_page() as other:
        other.goto(page.evaluate("location.href"))
        assert seen(other) == view
        assert is_on_screen(other.locator("[aria-selected]"))


def test_back_and_forward_retrace_each_step(show, red_build):
    page = show(red_build)
    views = [seen(page)]
    for step in (
        lambda: page.select_option("#scope", label="child1 (pid 8151)"),
        lambda: page.check("[name=kind][value=causes]"),
        lambda: page.locator(".culprit a").first.click(),
        lambda: page.get_by_label("Compare child1").uncheck(),
    ):
        step()
        views.append(seen(page))
    for view in views[-2::-1]:
        page.go_back()
        assert seen(page) == view
    for view in views[1:]:
        page.go_forward()
        assert seen(page) == view


def test_after_another_site_the_picker_agrees_with_the_figures(show, red_build):
    page = show(red_build)
    page.select_option("#scope", label="child1 (pid 8151)")
    view = seen(page)
    page.goto("about:blank")
    page.go_back()
    assert seen(page) == view


@pytest.mark.parametrize(
    "address",
    [
        "process=9-9&page=-1&kind=callers&compared=x&ranking-order=up",
        "process=child1&mark=culprit&name=0&image=constructor",
        "mark=constructor&name=<img src=x>&page=%",
        "mark=culprit&name=length&search=<img src=x>",
    ],
)
def test_a_stale_or_mangled_address_still_shows_a_view(show, red_build, address):
    page = show(red_build)
    page.goto(f"{page.url}#{address}")
    page.reload()
    assert seen(page)["marked"] == set()
    assert page.locator("img").count() == 0


def test_a_link_shows_the_same_processes_in_the_next_run(show, regression, tmp_path):
    def html(*processes):
        measured = replace(regression, processes=list(processes))
        return render("html", [measured], judged(measured, tmp_path))

    page = show(html(*regression.processes))
    page.get_by_label("Compare child2").uncheck()
    follow_culprit(page, "fixture.Table.BIG")
    link, marked = page.evaluate("location.href"), marked_pages(page)

    def follow(html):
        show(html).goto("about:blank")
        page.goto(link)

    child1, child2, child3 = (replace(p, pid=9000 - p.pid) for p in regression.processes)
    follow(html(child1, child2, child3))
    assert (chosen_scope(page), marked_pages(page)) == (f"child3 (pid {child3.pid})", marked)
    compared = page.locator("#comparison th.words button").all_inner_texts()
    assert sorted(compared) == [f"child1 (pid {child1.pid})", f"child3 (pid {child3.pid})"]
    assert page.locator(".missing").count() == 0

    follow(html(child1, child2))
    of_scope, of_comparison = page.locator(".missing").all()
    assert is_on_screen(of_scope)
    assert "child3" in of_scope.inner_text()
    assert "child3" in of_comparison.inner_text()


@pytest.mark.parametrize(
    ("step", "part"),
    [
        (lambda page: page.get_by_label("Compare child2").uncheck(), "#comparison th >> nth=0"),
        (lambda page: page.get_by_label("Search names").fill("BIG"), "#hits h4 >> nth=0"),
    ],
    ids=["comparison", "search"],
)
def test_a_link_lands_on_what_was_changed_last(show, red_build, step, part):
    page = show(red_build)
    step(page)
    link = page.evaluate("location.href")
    page.goto("about:blank")
    page.goto(link)
    assert is_on_screen(page.locator(part))
