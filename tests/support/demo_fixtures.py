"""Real measurements that need no shared data: the bundled recording of `good` and `regressed`."""

from dataclasses import replace

import pytest

from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.snapshot.file import load_snapshot
from pytest_imgdiag.workflows.checking import check
from tests.budgets.reports import DEMO


@pytest.fixture(scope="session")
def both():
    return measure(load_snapshot(DEMO))


@pytest.fixture(scope="session")
def good(both):
    return replace(both, processes=[both.process("good")], measure_zygotes=lambda: both.zygotes)


@pytest.fixture(scope="session")
def regressed(good, both):
    return replace(good, processes=[both.process("regressed")])


@pytest.fixture
def write(tmp_path):
    """Write a threshold file and return its path."""

    def write(content, name="budgets.yaml"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def judge(write):
    """The verdicts of a threshold file's text, by rule id."""

    def judge(report, text, baseline=None, **options):
        verdicts = check(report, load_thresholds(write(text)), baseline, **options)
        return {verdict.rule_id: verdict for verdict in verdicts}

    return judge


@pytest.fixture
def judge_one(judge):
    def judge_one(*arguments, **options):
        (verdict,) = judge(*arguments, **options).values()
        return verdict

    return judge_one
