import json
from pathlib import Path

import pytest

from tests.support.project import GOOD, REGRESSED

REPORTS = ("--imgdiag-json=out.json", "--imgdiag-markdown=out.md", "--imgdiag-html=out.html")
RECORD = ("--imgdiag-history=history", "--imgdiag-record=1")
STOP_AT_THE_SECOND_RULE = """
import pytest
def pytest_runtest_protocol(item):
    if "fields" in item.name:
        {}
"""


def outcomes():
    return [verdict["outcome"] for verdict in json.loads(Path("out.json").read_text())["verdicts"]]


@pytest.mark.parametrize("flag", ["-x", "--maxfail=1", "--sw"])
def test_stopping_at_a_failed_rule_leaves_the_reports(project, flag):
    assert project.run(*REGRESSED, *REPORTS, *RECORD, flag).ret != 0
    assert outcomes() == ["failed"]
    assert "over budget" in Path("out.md").read_text()
    assert len(list(Path("history").rglob("*.json"))) == 1


def test_so_does_stopping_under_xdist(project):
    result = project.pytester.runpytest_subprocess(*REGRESSED, *REPORTS, "-pxdist", "-n1", "-x")
    assert result.ret != 0
    assert outcomes()[0] == "failed"


@pytest.mark.parametrize(
    ("test", "flags"),
    [
        ("def test_a(): assert False", ["-x"]),
        ("def test_a(): assert False", ["--sw"]),
        ("import pytest\ndef test_a(): pytest.exit('bye')", []),
        ("import pytest\ndef test_a(): pytest.exit('bye', 7)", []),
        ("import absent", []),
    ],
)
def test_stopping_before_the_rules_makes_each_an_error(project, test, flags):
    project.write("test_a.py", test)
    assert project.run(*GOOD, *REPORTS, *flags).ret != 0
    assert outcomes() == ["error", "error"]


@pytest.mark.parametrize(
    ("stop", "status"),
    [("raise KeyboardInterrupt", 2), ("pytest.exit('bye')", 2), ("pytest.exit('bye', 0)", 4)],
)
def test_an_interruption_between_rules_is_no_pass_and_changes_no_file(project, stop, status):
    project.write("conftest.py", STOP_AT_THE_SECOND_RULE.format(stop))
    budget = Path("thresholds/app.yaml").read_text()
    arguments = (*GOOD, *REPORTS, *RECORD, "--imgdiag-update")
    assert project.pytester.inline_run(*arguments, no_reraise_ctrlc=True).ret == status
    assert outcomes() == ["passed", "error"]
    assert "within budget" not in Path("out.md").read_text()
    assert not Path("history").exists()
    assert Path("thresholds/app.yaml").read_text() == budget
