import re
from pathlib import Path

from pytest_imgdiag.metrics.names import CAUSE_METRICS, CLASS_METRICS, TOTAL_METRICS, Cause
from pytest_imgdiag.metrics.runtime_owned import RUNTIME_OWNED

MANUAL = (Path(__file__).parents[2] / "docs/reference/metrics.md").read_text()


def test_the_manual_lists_exactly_the_runtime_owned_paths():
    assert re.findall(r"^\| `((?:java|jdk|sun|dalvik)\.\S+)` \|", MANUAL, re.M) == list(
        RUNTIME_OWNED
    )


def test_the_manual_names_every_metric_and_cause():
    names = {*TOTAL_METRICS, *CLASS_METRICS, *CAUSE_METRICS, *(cause.value for cause in Cause)}
    assert {name for name in names if f"`{name}`" not in MANUAL} == set()
