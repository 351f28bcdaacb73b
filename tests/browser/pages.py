"""Makes reports, and reads them as a user would."""

from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.workflows.checking import check

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 844}
FALSE_DIRTY = "<false-dirty pages>"
BUDGETS = """
version: 1
totals: {dirty_pages: 40}
fields:
  fixture.Counters.regressed: {dirty_objects: 0}
  java.util.Locale.languageTag: {dirty_objects: 1}
"""


def judged(measured, folder, budgets=BUDGETS, baseline=None):
    (folder / "budgets.yaml").write_text(budgets)
    return check(measured, load_thresholds(folder / "budgets.yaml"), baseline)


def history_of(folder, reports_by_release):
    history = load_history(folder / "history")
    for release, measured in reports_by_release.items():
        history.add(runs_of(measured, release))
    return history


def column(page, table, number):
    return page.locator(f"#{table} tbody td:nth-child({number})").all_inner_texts()


def chosen_scope(page):
    return page.locator("#scope option:checked").inner_text()


def chosen_page(page):
    """The number in the panel's heading, which must be that of the cell that is selected."""
    number = int(page.inner_text("#page h3").split()[1])
    assert page.get_attribute("[aria-selected]", "title").startswith(f"page {number}, ")
    return number


def marked_pages(page):
    ids = page.eval_on_selector_all("[data-marked]", "cells => cells.map(cell => cell.id)")
    return {int(name.rpartition("-")[2]) for name in ids}


def pages_of(*objects):
    return {change.page for dirty in objects for change in dirty.changes}


def object_at(process, path):
    (dirty,) = (dirty for dirty in process.objects if dirty.path == path)
    return dirty


def is_on_screen(locator):
    """Whether its middle is in the window, with nothing over it."""
    return locator.evaluate(
        """node => {
          const { x, y, width, height } = node.getBoundingClientRect();
          return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }"""
    )


def follow_culprit(page, name):
    """Go to its pages in the process that has the most."""
    page.locator(".culprit", has_text=name).get_by_role("link").first.click()
