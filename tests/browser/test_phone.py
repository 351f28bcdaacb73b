"""The report in a window 390 px wide."""

from pytest_imgdiag import attach
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.tools.demo import TRACED
from tests.browser.pages import PHONE, chosen_page, is_on_screen
from tests.reports.builders import dirty_object, process, report, verdict


def test_every_figure_is_within_the_window(show, red_build):
    page = show(red_build, PHONE)
    page.click("#headroom summary")
    for scope in ("child3 (pid 8181)", "All 3 processes"):
        page.select_option("#scope", label=scope)
        edges = page.eval_on_selector_all(
            ".number, svg, .choices", "nodes => nodes.map(n => n.getBoundingClientRect().right)"
        )
        assert len(edges) > 100
        assert max(edges) <= PHONE["width"]
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_chosen_page_and_its_panel_are_both_on_screen_in_a_32_mb_image(show):
    objects = [dirty_object(f"a.B.f{n}", n, path=f"a.B.AT{n}") for n in (3, 4000, 8191)]
    page = show(render("html", [report(process("app", objects), pages=8192)]), PHONE)

    def assert_shows(number):
        assert chosen_page(page) == number
        assert is_on_screen(page.locator("[aria-selected]"))
        assert is_on_screen(page.locator("#page .title"))

    for number in (4000, 3, 8191):
        page.click(f"#page-0-{number}")
        assert_shows(number)
    page.get_by_label("Search names").fill("AT4000")
    page.click("text=Mark them all")
    assert_shows(4000)


def test_cells_can_be_tapped_and_headings_keep_their_words(show, red_build):
    page = show(red_build, PHONE)
    boxes = [cell.bounding_box() for cell in page.locator(".pages .false_dirty").all()]
    assert min(min(box["width"], box["height"]) for box in boxes) >= 24
    for kind in ("objects", "fields"):
        page.check(f"[name=compared-kind][value={kind}]")
        heights = [each.bounding_box()["height"] for each in page.locator("#comparison th").all()]
        assert len(heights) == 4
        assert max(heights) < 2 * min(heights)


def test_no_word_of_a_heading_breaks_where_all_spaces_are_shown(show):
    page = show(render("html", [attach(snapshot=TRACED).report()]), PHONE)
    lines_of_words = page.eval_on_selector_all(
        "th.number",
        """headings => headings.flatMap(heading => {
          const texts = document.createTreeWalker(heading, NodeFilter.SHOW_TEXT), lines = [];
          for (let text; (text = texts.nextNode()); )
            for (const word of text.data.matchAll(/[A-Za-z]+/g)) {
              const range = new Range();
              range.setStart(text, word.index);
              range.setEnd(text, word.index + word[0].length);
              lines.push(range.getClientRects().length);
            }
          return lines;
        })""",
    )
    assert max(lines_of_words) == 1


def test_a_stack_that_wraps_keeps_its_indent(show):
    stack = " <- ".join(["a.B.method"] * 12)
    page = show(render("html", [], [verdict("failed", details=f"a.B.c\n    in {stack}")]), PHONE)
    (outer,), inner = page.eval_on_selector_all(
        "#verdicts pre span",
        """lines => lines.map(line => {
          const range = new Range();
          range.selectNodeContents(line);
          return [...range.getClientRects()].map(({ left }) => left);
        })""",
    )
    assert len(inner) > 2
    assert min(inner) > outer + 20
