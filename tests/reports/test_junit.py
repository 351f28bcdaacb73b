import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_imgdiag.reports.junit import render_junit
from pytest_imgdiag.snapshot.file import save_snapshot
from pytest_imgdiag.text import printable
from tests.reports.builders import AWKWARD, verdict
from tests.support.command import imgdiag
from tests.support.recordings import recorded_snapshot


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


def test_a_case_carries_the_warnings_of_its_verdict():
    doubted = replace(verdict("passed"), warnings=["the baseline is much older"])
    assert suite(doubted).findtext("*/system-out") == "warning: the baseline is much older"


def test_the_failures_text_stands_alone():
    failure = suite(verdict("failed", headline="over by 1", details="a\n  b")).find("*/failure")
    assert (failure.get("message"), failure.text) == ("over by 1", "over by 1\na\n  b")


@pytest.mark.parametrize(("outcome", "tag"), [("failed", "failure"), ("error", "error")])
def test_an_empty_message_is_no_pass(outcome, tag):
    assert suite(verdict(outcome, headline="")).find(f"testcase/{tag}") is not None


@pytest.mark.parametrize("snapshots", [["a.imgsnap"], ["a.imgsnap", "b.imgsnap"]])
def test_pytest_and_the_command_line_write_the_same_cases(test_data, tmp_path, snapshots):
    for name in snapshots:
        save_snapshot(
            recorded_snapshot(test_data, "recordings-14/d-regress-zygote"), tmp_path / name
        )
    (tmp_path / "thresholds").mkdir()
    (tmp_path / "thresholds/app.yaml").write_text(
        "version: 1\ntotals: {dirty_pages: 40, dirty_methods: 0}\n"
        "classes: {a.Misspelt: {dirty_objects: 0}, 'int[]': {dirty_objects: {warn: 0}}}\n"
    )
    plugin = [f"--imgdiag-snapshot={name}" for name in snapshots]
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=1.xml", *plugin], cwd=tmp_path)
    imgdiag("check", "--junit=2.xml", *(f"--snapshot={name}" for name in snapshots), cwd=tmp_path)

    def cases(file):
        return sorted(
            (
                case.get("classname"),
                case.get("name"),
                [e.tag for e in case if e.tag != "system-out"],
            )
            for case in ElementTree.parse(tmp_path / file).iter("testcase")
        )

    assert cases("1.xml") == cases("2.xml")
    outcomes = [outcome for *_, outcome in cases("2.xml")]
    assert outcomes == [[], ["error"], [], ["failure"]] * len(snapshots)


def test_targets_keep_the_cases_of_one_rule_apart():
    cases = suite(verdict("passed", target="A"), verdict("failed", target="B"))
    names = [case.get("classname") for case in cases]
    assert names == ["thresholds.app.yaml.A", "thresholds.app.yaml.B"]


@given(st.sampled_from(AWKWARD) | st.text(st.characters(exclude_categories=())))
def test_any_text_is_kept_visibly(text):
    case, _ = suite(verdict("failed", text, target=text, details=text), verdict("passed"))
    assert case.get("name") == f"dirty_objects[classes:{printable(text)}]"
    assert case.find("failure").text.startswith(f"{case.get('name')}: failed")


def test_it_has_what_jenkins_xunit_requires_and_nothing_that_it_refuses():
    counts, remark = {"tests", "failures", "errors", "time"}, {"type", "message"}
    attributes = {
        "testsuites": counts,
        "testsuite": {*counts, "name", "skipped"},
        "testcase": {"name", "classname", "time"},
        **dict.fromkeys(("failure", "error", "skipped"), remark),
        "system-out": set(),
    }
    outcomes = ("passed", "warned", "failed", "error", "skipped")
    root = ElementTree.fromstring(render_junit([verdict(each) for each in outcomes]).encode())
    assert all(set(node.attrib) == attributes[node.tag] for node in root.iter())
    assert [float(case.get("time")) for case in root.iter("testcase")] == [0] * 5
