"""A view can be sent, reloaded and gone back to."""

import pytest

from tests.browser.pages import (
    chosen_page,
    chosen_scope,
    column,
    is_on_screen,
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
        other.goto(page.url)
        assert seen(other) == view
        assert is_on_screen(other.locator("[aria-selected]"))


def test_back_and_forward_retrace_each_step(show, red_build):
    page = show(red_build)
    views = [seen(page)]
    for step in (
        lambda: page.select_option("#scope", label="child1 (pid 8151)"),
        lambda: page.check("[name=kind][value=causes]"),
        lambda: page.locator(".culprit").first.click(),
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
        "process=0-8151&mark=culprit&name=0&image=constructor",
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
