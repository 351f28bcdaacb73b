"""Who wrote a page: the stacks of a trace, and without one the candidates."""

import pytest

from pytest_imgdiag import attach
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.tools.demo import SNAPSHOT
from tests.browser.pages import chosen_page, judged, marked_pages, object_at, pages_of
from tests.support.tracing import snapshot_with_stacks

KNOWN = "in Tasks.known <- Tasks.run <- Tasks.runAll <- Zygote.spawn <- Zygote.main"


@pytest.fixture(scope="module")
def traced(as_root, apps14, tmp_path_factory):
    return measure(snapshot_with_stacks(apps14, tmp_path_factory.mktemp("traced")))


def test_a_culprit_has_its_stack_which_opens_to_the_native_frames(show, traced, tmp_path):
    verdicts = judged(traced, tmp_path, "fields: {fixture.Counters.hits: {dirty_objects: 0}}")
    page = show(render("html", [traced], verdicts))
    assert KNOWN in page.inner_text(".culprit pre")
    (stack,) = page.locator("#page .changes .stack").all()
    assert stack.inner_text() == KNOWN
    assert "fixture.Counters.hits" in stack.locator("..").inner_text()
    stack.locator("summary").click()
    stack.locator("li").first.wait_for()
    known = traced.processes[0]
    writer = known.writer_of(*known.writes_by_field["fixture.Counters.hits"])
    assert stack.locator("li").count() == len(writer.stack)
    assert any("art::" in name for name in stack.locator(".native").all_inner_texts())


def test_callers_are_ranked_over_all_processes_and_lead_to_their_pages(show, traced):
    page = show(render("html", [traced]))
    page.check("[name=kind][value=callers]")
    rows = [row.split() for row in page.locator("#ranking tbody tr").all_inner_texts()]
    assert rows[:2] == [["More.main", "40", "KiB", "1"], ["Tasks.known", "12", "KiB", "1"]]
    page.locator("#ranking td a").nth(1).click()
    assert len(marked_pages(page)) == 3
    page.locator("#marked").get_by_role("link", name="page 788").click()
    assert "written back: fixture.Table.RESTORED[1024]" in page.inner_text("#page")
    assert KNOWN in page.inner_text("#page")


def test_a_search_finds_the_pages_that_a_method_locked(show, traced):
    page = show(render("html", [traced]))
    page.get_by_label("Search names").fill("More.main")
    assert "locked and released: java.lang.Boolean.FALSE" in page.inner_text("#hits")


def test_without_a_trace_a_field_has_its_candidates(show, art14):
    with art14.zygote("regress") as zygote, attach(children_of=zygote.pid) as target:
        page = show(render("html", [target.report()]))
    assert page.is_hidden("[name=kind][value=callers]")
    page.get_by_label("Search names").fill("Counters.regressed")
    assert page.inner_text("#hits .candidate").startswith("candidate: Tasks.regress (Tasks.java:")


def test_a_link_opens_a_page_that_its_own_code_wrote_first(show):
    with attach(snapshot=SNAPSHOT.with_name("traced.imgsnap"), name="regressed") as target:
        measured = target.report()
    writers = {page.page: page.writer for page in measured.process().pages}
    big = pages_of(object_at(measured.process(), "fixture.Table.BIG"))
    assert writers[min(big)].path != "fixture.Table.BIG"
    page = show(render("html", [measured]))
    page.locator("#ranking tr", has_text="fixture.Table.BIG").get_by_role("link").click()
    writer = writers[chosen_page(page)]
    assert writer.path == "fixture.Table.BIG"
    assert f"on the thread {writer.thread}" in page.inner_text("#page")
    assert "in Tasks.regress" in page.inner_text("#page .marked")
