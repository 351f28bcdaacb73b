"""A verdict that belongs to no rule is a test case of its own."""

import json

import pytest

from pytest_imgdiag.workflows.gate import Gate
from tests.support.project import GOOD

ADDS_A_VERDICT = """
from dataclasses import replace
from pytest_imgdiag import Outcome
from pytest_imgdiag.workflows.gate import Gate

judge = Gate.judge

def with_one_more(*arguments, **options):
    result = judge(*arguments, **options)
    extra = {"rule_id": "more[a]", "outcome": Outcome.ERROR, "headline": "more[a]: unjudged"}
    result.verdicts.append(replace(result.verdicts[0], **extra))
    return result

Gate.judge = with_one_more
"""


@pytest.mark.parametrize(
    "flags",
    [(), ("-k", "fields"), ("-v", "-p", "xdist.plugin", "-n1")],
    ids=["all", "some", "xdist"],
)
def test_it_fails_the_run_and_shows_in_each_output(project, monkeypatch, flags):
    # This undoes the project's patch afterwards.
    monkeypatch.setattr(Gate, "judge", Gate.judge)
    project.write("conftest.py", ADDS_A_VERDICT)
    result = project.run(*GOOD, *flags, "--imgdiag-json=out.json")
    rules = 1 if "-k" in flags else 2
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.assert_outcomes(passed=rules, errors=1)
    assert project.cases()["thresholds.app.yaml", "more[a]"][0] == "error"
    verdicts = json.loads((project.path / "out.json").read_text())["verdicts"]
    assert [each["outcome"] for each in verdicts] == [*["passed"] * rules, "error"]
