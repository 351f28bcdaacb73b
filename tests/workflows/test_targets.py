import ast
from pathlib import Path

import pytest

import pytest_imgdiag
from pytest_imgdiag import MeasurementError, UsageError, attach
from pytest_imgdiag.tools.demo import BUDGETS, SNAPSHOT
from pytest_imgdiag.workflows.targets import parse_target, short_labels


def test_type_checkers_see_the_names_that_load():
    stub = ast.parse(Path(pytest_imgdiag.__file__).with_suffix(".pyi").read_text())
    declared = [alias.asname for line in stub.body for alias in line.names]
    assert sorted(declared) == pytest_imgdiag.__all__


def test_the_library_gates_a_snapshot_without_pytest():
    thresholds = pytest_imgdiag.load_thresholds(BUDGETS)
    with attach(snapshot=SNAPSHOT, name="good") as target:
        assert all(verdict.ok for verdict in pytest_imgdiag.check(target.report(), thresholds))
    report = pytest_imgdiag.measure(pytest_imgdiag.load_snapshot(SNAPSHOT))
    assert not all(verdict.ok for verdict in pytest_imgdiag.check(report, thresholds))


def test_attach_captures_a_live_process_again_and_again(running, art14):
    process = running(art14.workload("idle"))
    with attach(f"app={process.pid}") as target:
        before = target.capture()
        process.run("regress")
        report = pytest_imgdiag.measure(target.capture(), before=before)
    assert "fixture.Counters.regressed" in report.process("app").fields


def test_attach_raises_the_packages_errors():
    with pytest.raises(UsageError, match="no process is selected"):
        attach()
    with pytest.raises(UsageError, match="pid takes a process id, not '0'"):
        attach(0)
    with pytest.raises(MeasurementError, match="does not exist"):
        attach(4194304).capture()


def test_values_as_people_type_them():
    given = {"pids": [" 12 ", "a=b=13", "=14", "12"], "min_age": "1.5s", "names": ["a b"]}
    options = parse_target(given)
    assert options.pids == ((12, None), (13, "a=b"), (14, None))
    assert (options.min_age, options.names) == (1.5, ("a b",))


@pytest.mark.parametrize(
    "given",
    [
        *({"pids": [text]} for text in ("-1", "1,2", "1 2", "²", "app=", "9" * 5000, "4194305")),
        *({"min_age": text} for text in ("nan", "inf", "-1", "1m", " ")),
        {"timeout": "0"},
        {"against": "before"},
    ],
)
def test_values_that_mean_nothing_are_refused(given):
    with pytest.raises(UsageError, match=r"^--[a-z-]+ (takes|is empty)"):
        parse_target(given)


def test_labels_are_as_short_as_tells_files_apart():
    assert list(short_labels([Path("/x/a"), Path("/y/b")]).values()) == ["a", "b"]
    assert list(short_labels([Path("/r/x/a"), Path("/r/y/a")]).values()) == ["x/a", "y/a"]
    assert set(short_labels([Path("/x/a"), Path("/x/y/../a")]).values()) == {"a"}
