"""The main path, once in Firefox."""

from tests.browser.firefox import firefox_tab
from tests.browser.pages import DESKTOP

FIELD = "fixture.Counters.regressed"


def test_from_a_red_build_to_a_link_that_can_be_sent(red_build, regression, tmp_path):
    (file := tmp_path / "report.html").write_text(red_build, encoding="utf-8")
    ((_, change),) = regression.process("child3").writes_by_field[FIELD]
    with firefox_tab(tmp_path) as tab:
        tab.goto(file.as_uri())
        assert tab.box("figure circle.over")["width"] > 0
        tab.click(f".culprit a[href*='{FIELD}']")
        assert tab.text("#marked").startswith(f"{FIELD} is on 1 marked page")
        assert 0 < tab.box(f"#page-0-{change.page}[aria-selected]")["y"] < DESKTOP["height"]
        assert f"{FIELD} 0 → 77" in tab.text("#page")

        tab.click("#search")
        tab.type("table.BIG")
        link = tab.evaluate("location.href")
        tab.goto("about:blank")
        tab.goto(link)
        assert tab.text("#page h3").startswith(f"page {change.page} ")
        assert tab.text("#hits .title") == "fixture.Table.BIG (int[])"
        assert 0 < tab.box("#hits .title")["y"] < DESKTOP["height"]
        assert tab.log == []
