"""Holds the gate's verdicts to a model of the rules that is made of plain loops."""

import json
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_imgdiag import check, load_snapshot, load_thresholds, measure
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.workflows.budgeting import accept, tighten
from tests.budgets.reports import DEMO
from tests.reports.builders import varied

NAMES = ["mail", "bank", "maps"]
# What an entry names for each write. The arrays are holders, whose writes are on many pages.
FIELDS = [
    ("fixture.Counters", "hits"),
    ("fixture.Counters", "regressed"),
    ("fixture.Mutable.WRITTEN", "i"),
    ("fixture.Mutable.REGRESSED", "i"),
    ("fixture.Mutable.REGRESSED", "l"),
    ("fixture.Slots$S016", "n"),
]
HOLDERS = ["fixture.Table.BIG", "fixture.Mutable.WRITTEN.ints"]
RULES = {
    ("fields", "fixture.Mutable.i"): lambda dirty, change: change.field == "fixture.Mutable.i",
    ("fields", "int[].*"): lambda dirty, change: change.field.startswith("int[]."),
    ("classes", "fixture.Counters"): lambda dirty, change: dirty.represents == "fixture.Counters",
    ("objects", "fixture.Mutable.*"): lambda dirty, change: dirty.path.startswith(
        "fixture.Mutable."
    ),
    ("causes", "array_write"): lambda dirty, change: change.cause == "array_write",
}


@cache
def source():
    """The demo, and the real writes from which the imagined processes draw theirs."""
    report = measure(load_snapshot(DEMO))
    writes = [
        (dirty, change)
        for dirty in report.process("regressed").objects
        for change in dirty.changes
        if dirty.path in HOLDERS or (dirty.path, change.field.rpartition(".")[2]) in FIELDS
    ]
    return report, writes


def report_of(run):
    report, writes = source()
    processes = []
    for pid, (name, chosen) in enumerate(run, 1):
        own = [writes[index % len(writes)] for index in sorted({i % len(writes) for i in chosen})]
        objects = [
            replace(dirty, changes=[change for owner, change in own if owner is dirty])
            for dirty in dict.fromkeys(dirty for dirty, _ in own)
        ]
        pages = len({change.page for _, change in own})
        process = report.process("regressed")
        totals = process.totals | {"dirty_pages": pages}
        lists = {"objects": objects, "methods": [], "tables": [], "pages": []}
        processes.append(varied(process, pid=pid, name=name, totals=totals, **lists))
    return replace(report, processes=processes, measure_zygotes=list)


names = st.lists(st.sampled_from(NAMES), min_size=1, max_size=2, unique=True)
runs = st.lists(
    st.tuples(st.sampled_from(NAMES), st.sets(st.integers(0, 99), max_size=8)),
    min_size=1,
    max_size=4,
)
things = st.one_of(
    st.sampled_from(FIELDS).map(lambda pair: {"object": pair[0], "field": pair[1]}),
    st.fixed_dictionaries(
        {"holder": st.sampled_from(HOLDERS)}, optional={"pages": st.integers(1, 5)}
    ),
)
whom = st.one_of(
    st.just({}), st.builds(lambda key, own: {key: own}, st.sampled_from(["in", "not_in"]), names)
)
limits = st.fixed_dictionaries(
    {},
    optional={
        (*rule, metric): st.integers(0, 3)
        for rule in RULES
        for metric in ("dirty_objects", "touched_pages")
    },
)
files = st.fixed_dictionaries(
    {
        "accepted": st.lists(st.builds(dict.__or__, things, whom), max_size=12),
        "room": st.integers(0, 1),
        "known": st.one_of(st.none(), names),
        "limits": limits,
        "overrides": st.dictionaries(st.sampled_from(NAMES), limits, max_size=2),
    }
)


def sections(own):
    tree = {}
    for (section, name, metric), limit in own.items():
        tree.setdefault(section, {}).setdefault(name, {})[metric] = limit
    return tree


def file_text(file):
    tree = {"new": {"dirty_objects": file["room"]}, "accepted": file["accepted"]}
    tree |= sections(file["limits"])
    tree |= {"known_processes": file["known"]} if file["known"] else {}
    own = {name: {"optional": True, **sections(each)} for name, each in file["overrides"].items()}
    return json.dumps(tree | ({"processes": own} if own else {}))


def is_newcomer(file, name):
    return bool(file["known"]) and name not in file["known"] and name not in file["overrides"]


def is_accepted(file, process, dirty, change):
    for entry in file["accepted"]:
        if process.name in entry.get("not_in", ()):
            continue
        if process.name not in entry.get("in", NAMES) and not is_newcomer(file, process.name):
            continue
        if (entry.get("object"), entry.get("field")) == (
            dirty.path,
            change.field.rpartition(".")[2],
        ):
            return True
        if entry.get("holder") == dirty.path and len({c.page for c in dirty.changes}) <= entry.get(
            "pages", 99
        ):
            return True
    return False


def expected_failures(file, report):
    failures = set()
    for process in report.processes:
        writes = [(dirty, change) for dirty in process.objects for change in dirty.changes]
        new = {dirty for dirty, change in writes if not is_accepted(file, process, dirty, change)}
        if len(new) > file["room"]:
            failures.add((process.pid, "new", "", "dirty_objects", len(new)))
        for (*rule, metric), limit in (
            file["limits"] | file["overrides"].get(process.name, {})
        ).items():
            counted = [write for write in writes if RULES[tuple(rule)](*write)]
            value = len(
                {dirty if metric == "dirty_objects" else change.page for dirty, change in counted}
            )
            if value > limit:
                failures.add((process.pid, *rule, metric, value))
    return failures


def failures(report, path):
    return {
        (reading.pid, *verdict.subject[:3], reading.value)
        for verdict in check(report, load_thresholds(path), max_culprits=1)
        for reading in verdict.readings
        if reading.outcome == "failed"
    }


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("model") / "budgets.yaml"


@settings(max_examples=100)
@given(files, runs)
def test_the_verdicts_are_those_of_the_model(path, file, run):
    path.write_text(file_text(file))
    report = report_of(run)
    assert failures(report, path) == expected_failures(file, report)


@given(files, runs, runs)
def test_accept_mends_its_run_and_loosens_nothing_for_another_process(path, file, run, other_run):
    path.write_text(file_text(file))
    report = report_of(run)
    apart = {name for name in NAMES if name not in dict(run) and not is_newcomer(file, name)}
    others = report_of([(name, own) for name, own in other_run if name in apart])
    before = failures(others, path)
    accept(load_thresholds(path), [report], "wanted")
    assert not failures(report, path)
    assert failures(others, path) == before


@given(st.lists(runs, min_size=1, max_size=3), st.data())
def test_tighten_from_some_processes_leaves_the_others_passing(path, first_runs, data):
    reports = list(map(report_of, first_runs))
    path.write_text(draft_thresholds(reports, of_sweep=True))
    assert not any(failures(report, path) for report in reports)
    name = data.draw(st.sampled_from(first_runs[0]))[0]
    improved = replace(report_of([(name, set())]), asked_for=(name,))
    tighten(load_thresholds(path), [improved])
    assert not failures(improved, path)
    for run in first_runs:
        assert not failures(report_of([each for each in run if each[0] != name]), path)
