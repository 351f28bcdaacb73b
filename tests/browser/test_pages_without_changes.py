"""Pages that cost memory although no byte of them differs."""

import os

import pytest

from pytest_imgdiag import attach
from pytest_imgdiag.reports.formats import render
from tests.browser.pages import FALSE_DIRTY, column, follow_culprit, marked_pages
from tests.support.command import imgdiag

WITHOUT_FRAMES = ["setpriv", "--bounding-set=-sys_admin"] if os.geteuid() == 0 else []


@pytest.fixture(scope="module")
def locking(apps14):
    """Two children, of which the second also locks twelve objects."""
    with apps14.zygote("-Doops=sync12", "Bank", "Bank,More") as zygote:
        zygote.stop()
        yield zygote


def test_side_by_side_and_the_ranking_have_the_false_dirty_pages(show, as_root, locking):
    with attach(children_of=locking.pid) as target:
        measured = target.report()
    cheap, costly = map(measured.runtime.process, locking.children)
    few, many = (each.totals["false_dirty_pages"] for each in (cheap, costly))
    assert many - few >= 8
    page = show(render("html", [measured]))
    for kind in ("objects", "fields", "classes", "causes"):
        page.check(f"[name=compared-kind][value={kind}]")
        first = page.locator("#comparison tbody tr").first.locator("td").all_inner_texts()
        assert first == [FALSE_DIRTY, f"{many} pages", f"{few} pages"]

    page.locator("#comparison td a").first.click()
    assert marked_pages(page) == {p.page for p in costly.pages if p.state == "false_dirty"}
    assert (column(page, "ranking", 1)[0], column(page, "ranking", 3)[0]) == (
        FALSE_DIRTY,
        f"{many}",
    )
    page.check("[name=kind][value=causes]")
    reached = set()
    for link in page.locator("#ranking td a").all():
        link.click()
        reached |= marked_pages(page)
    assert reached == {each.page for each in costly.pages}


def test_without_frame_numbers_no_page_is_drawn_as_clean(show, locking, tmp_path):
    snapshot = tmp_path / "blind.imgsnap"
    imgdiag("capture", "--pid", locking.children[1], "-o", snapshot, prefix=WITHOUT_FRAMES)
    with attach(snapshot=snapshot) as target:
        measured = target.report()
    totals = measured.runtime.process().totals
    assert totals["dirty_pages"] is None
    page = show(render("html", [measured]))
    assert page.locator(".pages .clean").count() == 0
    differing = sum(each.private for each in measured.runtime.process().pages)
    private = page.locator(".pages .private_dirty")
    assert private.count() == totals["private_dirty_pages"] - differing >= 8
    private.first.click()
    assert "private dirty" in page.inner_text("#page")
    assert column(page, "ranking", 3)[0] == str(private.count())


def test_a_false_dirty_page_that_is_not_marked_stays_in_sight(show, red_build):
    page = show(red_build)
    follow_culprit(page, "fixture.Table.BIG")
    outline, opacity = page.locator(".pages .false_dirty").first.evaluate(
        "cell => [getComputedStyle(cell).boxShadow, getComputedStyle(cell).opacity]"
    )
    channels = [int(each) / 255 for each in outline[4 : outline.index(")")].split(",")]
    weights = (0.2126, 0.7152, 0.0722)
    luminance = sum(
        w * ((c + 0.055) / 1.055) ** 2.4 for w, c in zip(weights, channels, strict=True)
    )
    # WCAG asks for a contrast of 3 between a graphic and its background, which here is white.
    assert (1.05 / (luminance + 0.05) >= 3, opacity) == (True, "1")
