"""The page map, the tables and the search."""

from dataclasses import replace

from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.art.objects import LOCK_WORD
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.text import printable
from tests.browser.pages import (
    FALSE_DIRTY,
    chosen_page,
    chosen_scope,
    column,
    is_on_screen,
    judged,
    marked_pages,
    object_at,
    pages_of,
)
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
from tests.support.imagined import imagined_snapshot


def test_from_a_red_build_to_the_guilty_field(show, red_build):
    page = show(red_build)
    assert page.title() == "Over budget: imgdiag report"
    assert "3 rules: 2 failed, 1 passed" in page.inner_text("#verdicts")
    assert chosen_scope(page) == "child3 (pid 8181)"
    page.get_by_label("Search names").fill("COUNTERS regr")
    assert column(page, "ranking", 1) == ["fixture.Counters.regressed fixture.jar"]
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

    past_the_links = ["Tab"] * page.locator("nav a:visible").count()
    assert after(*past_the_links, "Tab", "Tab", "n") == "page-0-40"
    assert "a.C.TWO" in page.inner_text("#page")
    assert after("ArrowLeft", "ArrowLeft") == "page-0-38"
    assert after("p") == "page-0-3"
    assert (after("End", "ArrowRight"), after("Home")) == ("page-0-63", "page-0-0")
    after("Tab", "Tab", "ArrowRight", "ArrowRight")
    assert column(page, "ranking", 1) == ["a.B", "a.C"]
    after("Tab", "Tab", "Enter", "Enter")
    assert column(page, "ranking", 1) == ["a.C", "a.B"]


def test_tables_sort_and_grow(show, red_build, regression):
    page, child = show(red_build), regression.process("child3")
    page.check("[name=kind][value=fields]")
    page.click("#ranking .more")
    assert set(column(page, "ranking", 1)) > {FALSE_DIRTY, "int[].[]"}
    objects = [0, *sorted(metrics["dirty_objects"] for metrics in child.fields.values())]
    for expected in (objects[::-1], objects):
        page.locator("#ranking").get_by_role("button", name="Objects").click()
        assert list(map(int, column(page, "ranking", 4))) == expected
    page.check("[name=kind][value=causes]")
    assert [name for name in column(page, "ranking", 1) if name != FALSE_DIRTY] == [*child.causes]


def test_all_processes_together_and_side_by_side(show, red_build):
    page = show(red_build)
    page.select_option("#scope", label="All 3 processes")
    assert page.locator("#totals dd").first.inner_text() == "91364 KiB"
    page.check("[name=kind][value=fields]")
    assert column(page, "ranking", 1)[:2] == [FALSE_DIRTY, "int[].[]"]
    assert column(page, "ranking", 3)[:2] == ["84 KiB", "64 KiB"]

    page.get_by_label("Compare child2").uncheck()
    page.check("[name=compared-kind][value=fields]")
    first = page.locator("#comparison tbody tr").first.locator("td").all_inner_texts()
    assert first == ["int[].[]", "16 pages, 2 objects", "unchanged"]
    page.locator("#process-table").get_by_role("link", name="child1").click()
    assert chosen_scope(page) == "child1 (pid 8151)"


def test_an_object_that_processes_share_says_who_wrote_each_field(show):
    children = [
        process("app", [dirty_object(field, 1, path="a.B.ONE")], pid)
        for pid, field in enumerate(("a.B.x", "a.B.y", "a.B.x"))
    ]
    page = show(render("html", [report(*children)]))
    assert page.locator("#page .changes li").all_inner_texts() == [
        "int a.B.x 0 → 1 instance_write in 2 processes",
        "int a.B.y 0 → 1 instance_write in app (pid 1)",
    ]
    assert page.inner_text("#page .entries").count("processes") == 1


def test_another_page_is_shown_from_its_top(show):
    objects = [dirty_object(f"a.B.f{n}", page, n) for page in (1, 2) for n in range(40)]
    page = show(render("html", [report(process("app", objects))]))
    assert page.eval_on_selector("#page", "node => (node.scrollTop = 99, node.scrollTop)") == 99
    page.press("[role=listbox]", "n")
    assert page.eval_on_selector("#page", "node => node.scrollTop") == 0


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
    page.check("[name=kind][value=fields]")
    page.locator("#ranking td a").first.click()
    page.reload()
    assert chosen_scope(page).endswith(*measured.process().app_images)
    writes = app.writes_by_field[next(iter(app.fields))]
    assert marked_pages(page) == {change.page for _, change in writes}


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


def test_objects_that_were_not_measured_are_not_unchanged(show):
    blind = process("blind", [], 1)
    blind.totals |= {"dirty_objects": None}
    page = show(render("html", [report(process("app", [dirty_object("a.B.x", 1)]), blind)]))
    assert page.locator("#comparison tbody td").all_inner_texts()[1:] == ["x = 1", "n/a"]
    assert column(page, "process-table", 6) == ["1", "n/a"]
    page.select_option("#scope", label="blind (pid 1)")
    assert page.inner_text("#ranking") == "Objects could not be measured here."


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
    page = show(render("html", [crowded_report(objects=60, pages=8192)]))
    assert page.locator(".pages i").count() == 8192
    assert page.locator("*").count() < 8192 + 2000
    page.get_by_label("Search processes").fill("app199")
    page.locator("#process-table").get_by_role("link", name="app199").click()
    assert page.locator(".pages .dirty").count() == 60


def test_a_targets_text_stays_text(show, tmp_path):
    text = "".join(AWKWARD)
    awkward = awkward_report(text, 2)
    history = load_history(tmp_path / "history")
    history.runs = runs_of(awkward, text)
    failed = verdict("failed", text, target=text, details=text)
    page = show(render("html", [awkward], [failed], history=history))
    page.check("[name=kind][value=fields]")
    page.click("#ranking summary")
    page.wait_for_selector("#ranking .entries")
    assert page.title() == "Over budget: imgdiag report"
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    for part in ("header", "#verdicts", "#scope", "#page", "#ranking", "#comparison", "#trends"):
        assert printable(text) in page.text_content(part), part


def test_a_field_leads_to_its_pages(show, red_build, regression):
    page, child = show(red_build), regression.process("child3")
    page.check("[name=kind][value=fields]")
    row = page.locator("#ranking tr", has_text="shadow$_monitor_")
    row.get_by_role("link").click()
    writes = child.writes_by_field["java.lang.Object.shadow$_monitor_"]
    assert marked_pages(page) == {change.page for _, change in writes}
    assert is_on_screen(page.locator("[aria-selected]"))
    assert "shadow$_monitor_" in page.locator("#page .entries > li").first.inner_text()

    row.locator("summary").click()
    last = row.locator(".entries a").last
    last.click()
    assert last.inner_text() == f"page {chosen_page(page)}"
    page.click("text=Clear marks")
    assert marked_pages(page) == set()


def test_holders_rank_first_and_lead_to_their_pages(show, red_build, regression):
    page = show(red_build)
    assert column(page, "ranking", 1)[0] == "fixture.Table.BIG fixture.jar"
    page.locator("#ranking td a").first.click()
    assert marked_pages(page) == pages_of(
        object_at(regression.process("child3"), "fixture.Table.BIG")
    )


def test_a_search_finds_objects_and_suspects(show, red_build, regression):
    page, child = show(red_build), regression.process("child3")
    page.get_by_label("Search names").fill("table.BIG")
    page.locator("#hits").get_by_text("10 more").click()
    page.locator("#hits .rest .title").first.wait_for()
    assert page.locator("#hits .title").all_inner_texts() == ["fixture.Table.BIG (int[])"] * 16
    page.click("text=Mark them all")
    assert marked_pages(page) == pages_of(object_at(child, "fixture.Table.BIG"))

    page.get_by_label("Search names").fill("RESTORED")
    page.locator("#hits .plain a").first.click()
    assert "false dirty" in page.inner_text("#page")
    assert "fixture.Table.RESTORED" in page.inner_text("#page")


def test_a_search_without_a_hit_does_not_read_as_clean(show, red_build):
    page = show(red_build)
    page.select_option("#scope", label="child1 (pid 8151)")
    page.get_by_label("Search names").fill("Counters.regressed")
    assert "does not show that it is clean" in page.inner_text("#hits")
    assert "No dirty" not in page.inner_text("#ranking")
    page.locator("#hits").get_by_role("link").click()
    assert chosen_scope(page) == "child3 (pid 8181)"
    assert "fixture.Counters.regressed" in page.inner_text("#page")


def test_side_by_side_tells_objects_apart_whose_counts_are_equal(show):
    def child(pid, path):
        shared = dirty_object("a.B.x", 1, path="a.B.ALL", after=7)
        return process("app", [shared, dirty_object("a.B.x", pid, 1, path=path)], pid)

    page = show(render("html", [report(child(2, "a.B.ONE"), child(3, "a.B.TWO"))]))
    assert [row.split("\t") for row in page.locator("#comparison tbody tr").all_inner_texts()] == [
        ["a.B.ONE (a.B)", "x = 1", "unchanged"],
        ["a.B.TWO (a.B)", "unchanged", "x = 1"],
        ["a.B.ALL (a.B)", "x = 7", "x = 7"],
    ]
    page.locator("#comparison tr", has_text="TWO").get_by_role("link").click()
    assert (chosen_scope(page), chosen_page(page)) == ("app (pid 3)", 3)


def test_side_by_side_matches_no_placeholders_of_two_builds(show):
    unnamed = dirty_object("<unnamed>.framework.type7.x", 1, path="a.B.ONE")
    old = process("old", [unnamed, dirty_object("a.B.x", 2, path="a.B.TWO")], 1)
    builds = report(old, replace(process("new", [unnamed], 2), image="108-1"))
    builds.images["108-1"] = builds.images["108-0"]
    page = show(render("html", [builds]))
    rows = page.locator("#comparison tbody tr").all_inner_texts()
    assert sorted(row.split("\t") for row in rows) == [
        ["a.B.ONE (<unnamed>.framework.type7)", "n/a", "x = 1"],
        ["a.B.ONE (<unnamed>.framework.type7)", "x = 1", "n/a"],
        ["a.B.TWO (a.B)", "x = 1", "n/a"],
    ]


def test_a_zygote_within_its_budget_can_be_compared(show, regression, tmp_path):
    verdicts = judged(regression, tmp_path, "zygote: {totals: {dirty_objects: 9999}}")
    page = show(render("html", [regression], verdicts))
    page.get_by_label("Compare zygote").check()
    assert page.locator("#comparison th").last.inner_text().startswith("zygote ")
    assert "unchanged" not in column(page, "comparison", 5)[0]


def test_each_abi_has_its_own_pages(show):
    wide = process("wide", [dirty_object("a.B.x", 5, path="a.B.ONE")], 1)
    narrow = replace(process("narrow", [dirty_object("a.B.y", 5, path="a.B.ONE")], 2), image="arm")
    mixed = report(wide, narrow)
    mixed.images["arm"] = replace(mixed.images["108-0"], pointer_size=4, abi="arm")
    page = show(render("html", [mixed]))
    assert page.locator("#maps h3").all_inner_texts() == ["boot.art, 64-bit", "boot.art, 32-bit"]
    page.get_by_label("Search names").fill("ONE")
    page.locator("#hits").get_by_role("link", name="page 5 of boot.art, 32-bit").click()
    page.reload()
    assert page.get_attribute("[aria-selected]", "id") == "page-1-5"
    assert page.locator("#page .declaration").all_inner_texts() == ["int a.B.y"]
    assert "in 1 of 1 process" in page.inner_text("#page")


def test_a_devices_image_has_a_cell_for_every_page(show, test_data):
    image = open_image(test_data / "firmware/16-nuwa-arm64")
    lock_word = image.class_root("java.lang.String") + LOCK_WORD
    measured = measure(imagined_snapshot(image, [lock_word]))
    page, (info,) = show(render("html", [measured])), measured.images.values()
    assert page.locator(".pages i").count() == sum(part.page_count for part in info.components)
    assert chosen_page(page) == measured.process().pages[0].page
    assert "java.lang.Class<java.lang.String>" in page.inner_text("#page")


def test_a_search_takes_a_page_number(show, red_build):
    page = show(red_build)
    for search, number in (("788", 788), ("Page 5", 5)):
        page.get_by_label("Search names").fill(search)
        page.locator("#hits").get_by_role("link").first.click()
        assert chosen_page(page) == number
    assert "child3 (pid 8181)" in page.inner_text("#page")
    page.get_by_label("Search names").fill("page 99999")
    assert page.locator("#hits a").count() == 0


def test_a_zygote_shrinks_no_bar_and_its_load_is_no_link(show, regression):
    page = show(render("html", [regression], zygotes=True))
    shares = page.eval_on_selector_all(
        "#process-table .bar", "cells => cells.map(c => +c.style.getPropertyValue('--share'))"
    )
    assert (len(shares), max(shares)) == (len(regression.processes), 1)
    page.select_option("#scope", index=len(regression.processes) + 1)
    page.check("[name=kind][value=causes]")
    load = page.locator("#ranking tr", has_text="loaded the image")
    assert (load.count(), load.locator("a, summary").count()) == (1, 0)
