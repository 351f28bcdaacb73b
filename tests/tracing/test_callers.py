"""A failed limit on pages ranks the callers behind them."""

import pytest

from pytest_imgdiag import save_snapshot
from pytest_imgdiag.metrics.findings import Writer
from pytest_imgdiag.metrics.stacks import caller_of, describe_stack, initializer_of
from pytest_imgdiag.snapshot.trace import Frame
from pytest_imgdiag.tools.demo import TRACED
from tests.support.command import imgdiag, imgdiag_json
from tests.support.project import junit_cases
from tests.support.tracing import snapshot_with_stacks

# Each process needs a rule of its own.
PASSES = "totals: {dirty_pages: 999}"


@pytest.fixture(scope="module")
def snapshot(as_root, apps14, tmp_path_factory):
    folder = tmp_path_factory.mktemp("callers")
    save_snapshot(snapshot_with_stacks(apps14, folder), folder / "traced.imgsnap")
    return folder / "traced.imgsnap"


@pytest.mark.parametrize(
    ("budget", "ranking"),
    [
        ("totals: {dirty_pages: 0}", "More.main (10 pages), Tasks.known (3 pages)"),
        (
            f"all_processes: {{dirty_bytes: 0}}\n{PASSES}",
            "More.main (10 pages), Tasks.known (3 pages)",
        ),
        ("totals: {false_dirty_pages: 0}", "More.main (10 pages), "),
        ("totals: {dirty_objects: 0}", None),
    ],
)
def test_junit_ranks_the_callers_of_the_pages_that_count(snapshot, tmp_path, budget, ranking):
    (tmp_path / "app.yaml").write_text(budget)
    flags = ["--thresholds", tmp_path / "app.yaml", "--junit", tmp_path / "out.xml"]
    assert imgdiag("check", "--snapshot", snapshot, *flags).returncode == 1
    text = "\n".join(text or "" for _, text in junit_cases(tmp_path / "out.xml").values())
    found = text.partition("callers, in 2 processes: ")[2]
    assert found.startswith(ranking) if ranking else "callers, in" not in text
    assert ("Tasks.known (3 pages)" in found) == ("Tasks.known" in (ranking or ""))


@pytest.mark.parametrize(
    "shared", ["[DEDUPED] ?.hashCode", "[DEDUPED] ?.<clinit>", "a.Any.<clinit> [DEDUPED]"]
)
def test_shared_code_stays_in_the_stack_but_is_no_caller(shared):
    stack = [Frame(name, "/system/framework/boot.oat", True) for name in (shared, "a.B.<clinit>")]
    writer = Writer("process", stack=stack)
    assert (caller_of(writer), initializer_of(writer)) == ("a.B.<clinit>", "a.B")
    assert describe_stack(writer) == [f"in {shared} <- a.B.<clinit>"]


def test_the_demo_ranks_the_method_that_called_shared_code():
    callers = str(imgdiag_json("report", "--snapshot", TRACED)["device_wide"]["callers"])
    assert "java.util.HashMap.put" in callers
    assert "DEDUPED" not in callers
