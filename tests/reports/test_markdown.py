from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.text import printable
from tests.reports.builders import AWKWARD, awkward_report, crowded_report, verdict

GITHUB = MarkdownIt("commonmark", {"html": True}).enable(["table", "strikethrough"])


def shown(markdown):
    return ElementTree.fromstring(f"<body>{GITHUB.render(markdown)}</body>")


def texts(body, path):
    return ["".join(node.itertext()) for node in body.iterfind(path)]


def test_verdicts_come_before_the_device_wide_tables(regression):
    verdicts = [verdict("passed", "a.Fine"), verdict("failed", details="fixture.Table.BIG")]
    body = shown(render("markdown", [regression], verdicts))
    assert texts(body, "h2") == ["Dirty pages: over budget"]
    assert texts(body, "p")[:2] == [
        "2 rules: 1 failed, 1 passed.",
        "FAILED: dirty_objects[classes:a.B]: failed",
    ]
    assert texts(body, "pre") == ["\nfixture.Table.BIG\n"]
    assert texts(body, "table[2]/tbody/tr[1]/td")[0] == "fixture.Table.BIG"
    assert texts(body, "table[3]/tbody/tr[1]/td") == ["int[].[]", "64 KiB", "60 KiB", "1", "2"]


def test_the_gravest_verdicts_name_all_their_culprits_and_crowd_out_no_other():
    details = "\n".join([*["a.B.x: 0 -> 1"] * 60, "also: " + "a.B.field, " * 100 + "a.B.last"])
    verdicts = [verdict("failed", f"a.B{n}", details=details) for n in range(40)]
    body = shown(render("markdown", [], verdicts))
    assert texts(body, "pre") == [f"\n{details}\n"] * 5
    assert len(texts(body, "p/strong")) == 40


def test_one_process_has_its_own_tables(both):
    alone = replace(both, processes=[both.process("good")])
    assert texts(shown(render("markdown", [alone])), "table/thead/tr/th[1]") == [
        "Holder",
        "Field",
        "Class",
        "Cause",
    ]


@pytest.mark.parametrize(("detail", "limit"), [(False, 65_536), (True, 1 << 20)])
def test_it_fits_what_github_takes(detail, limit):
    details = "\n".join(["名<" * 1000] * 50)
    verdicts = [verdict("failed", f"a.B{n}", details=details) for n in range(1000)]
    markdown = render("markdown", [crowded_report(objects=5)], verdicts, detail=detail)
    assert limit / 2 < len(markdown.encode()) < limit
    assert "1,000 rules: 1,000 failed" in markdown
    assert texts(shown(markdown), "p")[-1].startswith("The rest is cut to fit")


def layout(text):
    verdicts = [verdict("failed", text, details=printable(text))]
    return shown(render("markdown", [awkward_report(text, 2)], verdicts))


@given(st.sampled_from(AWKWARD) | st.text("`|\\<>&*_~[]()!#a", min_size=1, max_size=12))
def test_a_targets_text_makes_no_markup(text):
    body = layout(text)
    assert [node.tag for node in body.iter()] == [node.tag for node in layout("plain").iter()]
    assert texts(body, "table[1]/tbody/tr[1]/td[1]") == [f"{printable(text)} (pid 100)"]
    assert texts(body, "pre") == [f"\n{printable(text)}\n"]
