"""Verdicts, and the ways from them to the pages."""

import json
import re
from dataclasses import replace
from textwrap import dedent

from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.verdict import Outcome, Reading, Verdict
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.tools.demo import SNAPSHOT
from tests.browser.pages import (
    PHONE,
    chosen_page,
    chosen_scope,
    follow_culprit,
    is_on_screen,
    judged,
    marked_pages,
    object_at,
    pages_of,
)
from tests.reports.builders import process, report, verdict
from tests.support.command import imgdiag


def test_show_leads_to_the_pages_of_that_failure(show, red_build, regression):
    page, child = show(red_build), regression.process("child3")
    page.select_option("#scope", label="child1 (pid 8151)")
    failure = page.locator(".verdict", has_text="[fields:fixture.Counters.regressed]")
    failure.locator("summary").click()
    failure.get_by_text("Show child3").click()
    ((_, change),) = child.writes_by_field["fixture.Counters.regressed"]
    assert (chosen_scope(page), chosen_page(page)) == ("child3 (pid 8181)", change.page)
    assert marked_pages(page) == {change.page}
    assert is_on_screen(page.locator("[aria-selected]"))
    first = "static int fixture.Counters.regressed 0 → 77 static_write"
    assert page.locator("#page .changes li").first.inner_text() == first
    assert page.locator("#page .marked").all_inner_texts() == [first]


def test_a_culprit_leads_to_its_own_pages(show, red_build, regression):
    page, child = show(red_build), regression.process("child3")
    assert marked_pages(page) == {each.page for each in child.pages}
    follow_culprit(page, "fixture.Table.BIG")
    big = pages_of(object_at(child, "fixture.Table.BIG"))
    assert (marked_pages(page), chosen_page(page)) == (big, min(big) + 1)
    page.keyboard.press("p")
    page.keyboard.press("p")
    assert chosen_page(page) == max(big)


def test_a_page_has_the_same_name_in_a_verdict_and_on_the_map(show, regression, tmp_path):
    verdicts = judged(regression, tmp_path, "totals: {false_dirty_pages: 8}")
    page = show(render("html", [regression], verdicts))
    culprit = page.locator(".culprit").nth(2)
    culprit.get_by_role("link").first.click()
    assert culprit.inner_text().startswith(f"false-dirty page {chosen_page(page)} ")
    assert "false dirty" in page.inner_text("#page")


def test_culprits_survive_the_way_from_a_pytest_worker(regression, tmp_path):
    failed = judged(regression, tmp_path)[0]
    assert failed.culprits
    assert Verdict.from_json(json.loads(json.dumps(failed.to_json()))) == failed


def test_a_sum_leads_to_all_processes(show, regression, tmp_path):
    verdicts = judged(regression, tmp_path, "all_processes: {dirty_pages: 1}")
    page = show(render("html", [regression], verdicts))
    page.select_option("#scope", index=1)
    page.click("text=Show all processes")
    assert chosen_scope(page) == "All 3 processes"


def test_a_passing_run_shows_its_headroom_fullest_first(show, regression, tmp_path):
    budgets = """
    totals: {dirty_objects: 900, dirty_bytes: 256 KiB, dirty_pages: 55}
    fields:
      java.lang.String.count: {dirty_objects: 0}
      fixture.Counters.regressed: {dirty_objects: 1}
    """
    page = show(render("html", [regression], judged(regression, tmp_path, dedent(budgets))))
    rows = [row.split("\t") for row in page.locator(".usages tbody tr:visible").all_inner_texts()]
    assert rows[:2] == [
        ["dirty_pages[totals] child3 (pid 8181)", "50", "55", "5", "90%"],
        ["dirty_bytes[totals] child3 (pid 8181)", "200 KiB", "256 KiB", "56 KiB", "78%"],
    ]
    assert [row[1:4] for row in rows[3:]] == [["0", "0", "0"], ["1", "1", "0"]]


def test_an_unreadable_target_is_said_once_and_after_the_failures(show, tmp_path):
    (tmp_path / "broken.imgsnap").write_bytes(SNAPSHOT.read_bytes()[:999])
    rules = "".join(
        f"  fixture.Slots$S{16 * n:03}.n: {{dirty_objects: 9, reason: no {n}}}\n"
        for n in range(1, 9)
    )
    (tmp_path / "app.yaml").write_text(f"totals: {{dirty_pages: 30}}\nfields:\n{rules}")
    flags = ["--snapshot=broken.imgsnap", f"--snapshot={SNAPSHOT}", "--thresholds=app.yaml"]
    page = show(imgdiag("check", *flags, "--format=html", cwd=tmp_path).stdout)
    failure, error, _ = page.locator(".verdict > summary").all_inner_texts()
    assert failure.startswith("failed demo.imgsnap dirty_pages[totals]")
    assert error.startswith("error broken.imgsnap 9 rules: could not measure")
    assert page.text_content("#verdicts").count("could not measure") == 1
    assert page.inner_text("header .badge") == "Over budget, and could not measure everything"


def test_an_unreadable_process_hides_no_failure_of_another(show):
    errors = [verdict("error", f"a.C{n}", headline="1 process gone") for n in range(5)]
    over = replace(
        errors[0], readings=[Reading(100, "app", 2, Outcome.FAILED)], details="2 is over"
    )
    page = show(render("html", [report(process("app", []))], [*errors, over]))
    first, second = page.locator(".verdict").all_inner_texts()
    assert first.startswith("error failed 1 process gone")
    assert "2 is over" in first
    assert second.startswith("error 5 rules: 1 process gone")


def test_a_long_verdict_shows_its_file_and_line(show):
    long = verdict("failed", details="\n".join(f"line {n}" for n in range(200)))
    page = show(render("html", [], [long]), PHONE)
    assert is_on_screen(page.get_by_text("thresholds/app.yaml:3"))
    assert "line 199" not in page.inner_text("#verdicts")
    page.click("text=more lines")
    assert "line 199" in page.inner_text("#verdicts")


def test_a_failure_names_its_owner_before_it_is_opened(show, regression, tmp_path):
    budgets = "owners: {fixture.Table.*: tables}\nfields: {'int[].[]': {touched_pages: 2}}"
    page = show(render("html", [regression], judged(regression, tmp_path, budgets)))
    assert "owner: tables" in page.inner_text(".verdict > summary")
    assert "owner: tables" in page.locator(".culprit", has_text="fixture.Table.BIG").inner_text()


def test_a_failed_total_leads_to_what_is_new_and_counts_the_accepted(show, regression, tmp_path):
    healthy = replace(regression.process("child2"), name="child3")
    drafted = draft_thresholds([replace(regression, processes=[healthy])])
    budgets = re.sub(r"\bdirty_pages: \d+", "dirty_pages: 40", drafted)
    red = replace(regression, processes=[regression.process("child3")])
    page = show(render("html", [red], judged(red, tmp_path, budgets)))
    failure = page.locator(".verdict", has_text="dirty_pages[totals").first
    failure.evaluate("node => node.open = true")
    assert page.locator(".culprit").first.inner_text().startswith("fixture.Table.BIG")
    accepted = failure.get_by_role("link").last
    assert re.fullmatch(r"\d+ accepted", accepted.inner_text())

    failure.get_by_text("Show child3").click()
    new = marked_pages(page)
    assert new >= pages_of(object_at(red.process(), "fixture.Table.BIG"))
    accepted.click()
    assert marked_pages(page) - new
    assert marked_pages(page) <= pages_of(*healthy.objects)


def test_a_culprit_of_many_rules_and_processes_is_shown_once(show, regression, tmp_path):
    red = regression.process("child3")
    measured = replace(regression, processes=[replace(red, pid=n, name=f"app{n}") for n in (1, 2)])
    budgets = "totals: {dirty_pages: 9, dirty_objects: 9}\nfields: {'int[].[]': {touched_pages: 2}}"
    page = show(render("html", [measured], judged(measured, tmp_path, budgets)))
    assert page.text_content("#verdicts").count("fixture.Table.BIG had") == 1
    links = page.locator(".culprit").first.get_by_role("link")
    assert links.all_inner_texts() == ["16 pages in app1", "16 pages in app2"]
    links.last.click()
    assert (chosen_scope(page), len(marked_pages(page))) == ("app2 (pid 2)", 16)


def test_two_dozen_warnings_leave_the_verdict_on_the_first_screen(show):
    noisy = report(process("app", []), warnings=[f"warning {n} " * 20 for n in range(24)])
    page = show(render("html", [noisy], [verdict("failed")]), PHONE)
    assert is_on_screen(page.locator("#verdicts .badge").first)
    page.click("text=24 warnings")
    assert page.locator(".problems li:visible").count() == 24
