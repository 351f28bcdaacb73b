from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_imgdiag.reports.junit import render_junit
from pytest_imgdiag.text import printable
from tests.reports.builders import AWKWARD, verdict


def suite(*verdicts):
    (only,) = ElementTree.fromstring(render_junit(verdicts).encode())
    return only


def test_each_outcome_has_its_element():
    outcomes = ("passed", "warned", "failed", "error", "skipped")
    cases = suite(*(verdict(outcome, outcome) for outcome in outcomes))
    tags = [[child.tag for child in case] for case in cases]
    assert tags == [[], ["system-out"], ["failure"], ["error"], ["skipped"]]
    counts = [cases.get(key) for key in ("tests", "failures", "errors", "skipped")]
    assert counts == ["5", "1", "1", "1"]


def test_the_failures_text_stands_alone():
    failure = suite(verdict("failed", headline="over by 1", details="a\n  b")).find("*/failure")
    assert (failure.get("message"), failure.text) == ("over by 1", "over by 1\na\n  b")


@pytest.mark.parametrize(("outcome", "tag"), [("failed", "failure"), ("error", "error")])
def test_an_empty_message_is_no_pass(outcome, tag):
    assert suite(verdict(outcome, headline="")).find(f"testcase/{tag}") is not None


def test_names_are_those_of_pytest():
    (case,) = suite(verdict("passed"))
    assert case.attrib == {"classname": "thresholds.app.yaml", "name": "dirty_objects[classes:a.B]"}


def test_targets_keep_the_cases_of_one_rule_apart():
    cases = suite(verdict("passed", target="A"), verdict("failed", target="B"))
    names = [case.get("classname") for case in cases]
    assert names == ["thresholds.app.yaml.A", "thresholds.app.yaml.B"]


@given(st.sampled_from(AWKWARD) | st.text(st.characters(exclude_categories=())))
def test_any_text_is_kept_visibly(text):
    case, _ = suite(verdict("failed", text, target=text, details=text), verdict("passed"))
    assert case.get("name") == f"dirty_objects[classes:{printable(text)}]"
    assert case.find("failure").text.startswith(f"{case.get('name')}: failed")
